"""From a call's arguments to work on a queue. All checks are here, above the backends."""
