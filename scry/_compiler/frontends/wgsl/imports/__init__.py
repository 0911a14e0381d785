"""WGSL in several modules, as WESL and naga_oil have it.

The `wesl` crate prints a new text from its syntax tree, which loses the lines that errors and the
sanitizer name. Here every line stays where it was, and only names change.
"""
