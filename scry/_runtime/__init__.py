"""A device's state, and the way from a call's arguments to work on a queue."""
