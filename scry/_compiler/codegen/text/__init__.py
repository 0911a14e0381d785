"""The IR's control flow as source text, for any language with C's braces, `break` and `return`.

A writer gives `code.Code` its `Dialect`, and `control.write_body` a function that writes each
statement which is not control flow.
"""
