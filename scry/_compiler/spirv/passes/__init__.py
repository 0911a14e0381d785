"""Rewritings of a module: each takes one and returns another."""
