"""Which checks a program gets."""

from __future__ import annotations

from typing import NamedTuple

UNSET = 0x7FA5_5EED
"""What each word of a variable holds until it is set, where that is checked. It is a NaN."""


class Checks(NamedTuple):
    bounds: bool = False
    division: bool = False
    nan: bool = False
    unset: bool = False
    """Reads of local variables that nothing has set."""
    trace: tuple[int, int, int] | None = None
    """The invocation whose lines and variables are printed."""
    log: tuple[int, int] | None = None
    """The set and binding of the buffer to print to. Without it, the consumer does the printing."""
