"""Constants, and operations on them."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache

from scry._compiler.ir.nodes import FLOAT_FORMATS, Const
from scry._compiler.ir.operations import Op, Type


@lru_cache(maxsize=512)
def integer(type: Type, number: int) -> Const:
    """The constant with these bits, wrapped to the type's width."""
    return Const(type, number & type.mask)


def constant(type: Type, number: float) -> Const:
    """The constant of any type that is nearest to `number`."""
    if not type.is_float:
        return integer(type, int(number))
    try:
        raw = struct.pack(FLOAT_FORMATS[type], number)
    except OverflowError:
        raw = struct.pack(FLOAT_FORMATS[type], math.copysign(math.inf, number))
    return integer(type, int.from_bytes(raw, "little"))


def identity(op: Op, type: Type) -> Const:
    """What a subgroup reduction by `op` gives for no lanes."""
    highest = type.mask >> 1
    special = {
        Op.MUL: 1,
        Op.FMUL: 1,
        Op.AND: -1,
        Op.UMIN: -1,
        Op.SMIN: highest,
        Op.SMAX: highest + 1,
        Op.FMIN: math.inf,
        Op.FMAX: -math.inf,
    }
    return constant(type, special.get(op, 0))


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _exact_float(number: int) -> float:
    if abs(number) > 1 << 53:
        raise OverflowError  # Going through a double would round twice.
    return float(number)


_Table = dict[Op, Callable[..., float]]

# On `Const.number`: floats as themselves, and integers as unsigned.
_PLAIN: _Table = {
    **dict.fromkeys((Op.ADD, Op.FADD), operator.add),
    **dict.fromkeys((Op.SUB, Op.FSUB), operator.sub),
    **dict.fromkeys((Op.MUL, Op.FMUL), operator.mul),
    **dict.fromkeys((Op.EQ, Op.FEQ), operator.eq),
    **dict.fromkeys((Op.NE, Op.FNE), operator.ne),
    **dict.fromkeys((Op.ULT, Op.FLT), operator.lt),
    **dict.fromkeys((Op.ULE, Op.FLE), operator.le),
    **dict.fromkeys((Op.UMIN, Op.FMIN), min),
    **dict.fromkeys((Op.UMAX, Op.FMAX), max),
    **dict.fromkeys((Op.TRUNC, Op.ZEXT, Op.FCONVERT), operator.pos),
    **dict.fromkeys((Op.FTOU, Op.FTOS), math.trunc),
    Op.UDIV: operator.floordiv,
    Op.UREM: operator.mod,
    Op.FDIV: operator.truediv,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.NOT: operator.invert,
    Op.FNEG: operator.neg,
    Op.FABS: abs,
    Op.UTOF: _exact_float,
    Op.POPCOUNT: int.bit_count,
    Op.CLZ: lambda a: 32 - a.bit_length(),
}
_SIGNED: _Table = {
    Op.SDIV: _quotient,
    Op.SREM: lambda a, b: a - b * _quotient(a, b),
    Op.SMIN: min,
    Op.SMAX: max,
    Op.SLT: operator.lt,
    Op.SLE: operator.le,
    Op.SEXT: operator.pos,
    Op.STOF: _exact_float,
}
_SHIFTS = {Op.SHL: operator.lshift, Op.LSHR: operator.rshift, Op.ASHR: operator.rshift}


def fold(op: Op, type: Type, args: Sequence[Const]) -> Const | None:
    """The result of an operation on constants, or None to leave it to the device."""
    if op is Op.BITCAST:
        return integer(type, args[0].bits)
    if op in _SHIFTS:
        value = args[0].signed if op is Op.ASHR else args[0].bits
        return integer(type, _SHIFTS[op](value, args[1].bits % type.bits))
    try:
        if op in _PLAIN:
            return constant(type, _PLAIN[op](*(arg.number for arg in args)))
        if op in _SIGNED:
            return constant(type, _SIGNED[op](*(arg.signed for arg in args)))
    except (ArithmeticError, ValueError):
        return None
    return None
