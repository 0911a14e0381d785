"""Tests for NaN and infinity by a float's bits, which Metal's fast math can't take for false."""

from __future__ import annotations

import math
from collections.abc import Iterator

from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import Op, Type
from scry._compiler.ir.passes.rewriting import rewrite

_SIGN = 1 << 31
_INFINITY = n.Const(Type.I32, 0x7F800000)


def classify_by_bits(function: n.Function) -> n.Function:
    return rewrite(function, _rule)


def _rule(s: n.Statement) -> Iterator[n.Statement]:
    if not (isinstance(s, n.Compute) and s.op in (Op.FEQ, Op.FNE) and s.args[0].type.bits < 64):
        yield s
        return
    value, other = sorted(s.args, key=lambda each: isinstance(each, n.Const))
    infinite = other.number if isinstance(other, n.Const) and math.isinf(other.number) else 0
    if not (infinite or value is other):
        yield s
        return
    if value.type is not Type.F32:
        narrow, value = value, n.Value(Type.F32)
        yield n.Compute(value, Op.FCONVERT, (narrow,), location=s.location)
    bits, size = n.Value(Type.I32), n.Value(Type.I32)
    yield n.Compute(bits, Op.BITCAST, (value,), location=s.location)
    args: tuple[n.Value, n.Value]
    if infinite:
        wanted = n.Const(Type.I32, _INFINITY.bits | _SIGN * (infinite < 0))
        op, args = Op.EQ if s.op is Op.FEQ else Op.NE, (bits, wanted)
    else:
        yield n.Compute(size, Op.AND, (bits, n.Const(Type.I32, _SIGN - 1)), location=s.location)
        op, args = (Op.ULE, (size, _INFINITY)) if s.op is Op.FEQ else (Op.ULT, (_INFINITY, size))
    yield n.Compute(s.result, op, args, location=s.location)
