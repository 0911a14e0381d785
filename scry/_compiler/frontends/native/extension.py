"""Loads the native compilers into this process."""

from scry._compiler.frontends.native import not_loaded

try:
    import scry._native as native
except ImportError as error:
    raise not_loaded(error) from error

__all__ = ["native"]
