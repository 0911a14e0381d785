"""How large a shader the lowering accepts."""

from __future__ import annotations

from scry._compiler.spirv.analysis.inlining import MAX_OPERATIONS
from scry.errors import UnsupportedError

MAX_STEPS = MAX_OPERATIONS
"""SPIR-V instructions after inlining, and the scalars that they work on."""
MAX_NESTING = 150
"""Bodies inside each other, so that a consumer may recurse with a few frames for each."""
MAX_TYPE_DEPTH = 64
MAX_VALUE_SCALARS = 65_536
"""Scalars in one value, such as an array that is loaded whole."""
MAX_REGISTER_SCALARS = 256
"""A larger variable is kept in memory."""
MAX_LOCAL_BYTES = 512 << 10
"""The dynamically indexed variables of one invocation."""


def exceeded(what: str, limit: int, remedy: str) -> UnsupportedError:
    return UnsupportedError(f"The shader has more than {limit:,} {what}, scry's limit. {remedy}")


def too_large() -> UnsupportedError:
    remedy = "Turn repeated calls and copies of whole arrays into loops, or split the kernel."
    return exceeded("operations after inlining", MAX_STEPS, remedy)
