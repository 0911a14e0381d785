"""What `debug=True` adds to a program. Each fault that it finds becomes a `Print` of a finding."""
