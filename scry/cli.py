"""The `scry` command's entry point, which installed scripts name."""

from scry._cli import main

__all__ = ["main"]
