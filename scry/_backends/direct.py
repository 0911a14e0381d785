"""Calls into a driver that are too frequent for its usual bindings."""

from __future__ import annotations

from collections.abc import Callable

from scry.errors import DeviceError

Function = Callable[..., int]
"""It takes up to ten ints, bytes (as a pointer to them) or None, and gives a 32-bit result."""


def c_function(address: int, *, hold_gil: bool = True) -> Function:
    """Hold the GIL unless it may block: beside a busy thread, it takes milliseconds to get back."""
    try:
        from scry import _native
    except ImportError as error:
        raise DeviceError(f"scry._native could not be loaded: {error}. Reinstall scry.") from error
    return _native.c_function(address, hold_gil)
