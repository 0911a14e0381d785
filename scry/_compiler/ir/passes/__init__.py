"""Rewrites of a function, one in each file. `rewriting` has what they share."""
