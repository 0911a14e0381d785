"""bfloat16, which the IR holds as an I16: the upper half of an F32. It has no arithmetic."""

from __future__ import annotations

from scry._compiler.ir.building.expressions import Expr
from scry._compiler.ir.operations import Type

_QUIET = 0x400000


def widen(x: Expr) -> Expr:
    return (x.resize(Type.I32) << 16).as_float()


def narrow(x: Expr) -> Expr:
    """From a float of any width, to the nearest."""
    x = x.resize(Type.F32)
    bits = x.as_int()
    rounded = x.is_nan().select(bits | _QUIET, bits + 0x7FFF + (bits >> 16 & 1))
    return (rounded >> 16).resize(Type.I16)
