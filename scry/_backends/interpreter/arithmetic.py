"""The IR's operations on lanes. Integers are held unsigned, and viewed as signed when needed."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from scry._backends.interpreter.lanes import Lanes
from scry._compiler.ir.nodes import Compute, Const
from scry._compiler.ir.operations import Op, Type

Operation = Callable[..., Lanes]

SCALARS: dict[Type, Any] = {
    Type.BOOL: np.bool_,
    Type.I8: np.uint8,
    Type.I16: np.uint16,
    Type.I32: np.uint32,
    Type.I64: np.uint64,
    Type.F16: np.float16,
    Type.F32: np.float32,
    Type.F64: np.float64,
}
UNSIGNED: dict[int, Any] = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}
SIGNED: dict[int, Any] = {1: np.int8, 2: np.int16, 4: np.int32, 8: np.int64}

_U32 = np.uint32


def scalar(constant: Const) -> Lanes:
    if constant.type is Type.BOOL:
        return np.bool_(constant.bits)
    return UNSIGNED[constant.type.size](constant.bits).view(SCALARS[constant.type])


def select(condition: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    if type(condition) is ndarray:
        return np.where(condition, chosen, otherwise)
    return chosen if condition else otherwise


def _remainder(a: Lanes, b: Lanes) -> Lanes:
    # NumPy has SIMD division by a scalar, but no such remainder.
    return a % b if type(b) is ndarray else a - a // b * b


def _signed_quotient(a: Lanes, b: Lanes) -> Lanes:
    unsigned = UNSIGNED[a.itemsize]
    size = (abs(a).view(unsigned) // abs(b).view(unsigned)).view(a.dtype)
    sign = (a ^ b) >> a.dtype.type(8 * a.itemsize - 1)
    return (size ^ sign) - sign


def _popcount(a: Lanes) -> Lanes:
    a = a - (a >> _U32(1) & _U32(0x55555555))
    a = (a & _U32(0x33333333)) + (a >> _U32(2) & _U32(0x33333333))
    return (a + (a >> _U32(4)) & _U32(0x0F0F0F0F)) * _U32(0x01010101) >> _U32(24)


def _reverse(a: Lanes) -> Lanes:
    for shift, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F)):
        a = a >> _U32(shift) & _U32(mask) | (a & _U32(mask)) << _U32(shift)
    return a.byteswap()


def _fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return a * b + c


_PLAIN: dict[Op, Operation] = {
    **dict.fromkeys((Op.ADD, Op.FADD), operator.add),
    **dict.fromkeys((Op.SUB, Op.FSUB), operator.sub),
    **dict.fromkeys((Op.MUL, Op.FMUL), operator.mul),
    **dict.fromkeys((Op.EQ, Op.FEQ), operator.eq),
    **dict.fromkeys((Op.NE, Op.FNE), operator.ne),
    **dict.fromkeys((Op.ULT, Op.FLT), operator.lt),
    **dict.fromkeys((Op.ULE, Op.FLE), operator.le),
    Op.UDIV: operator.floordiv,
    Op.UREM: _remainder,
    Op.UMIN: np.minimum,
    Op.UMAX: np.maximum,
    Op.POPCOUNT: _popcount,
    Op.CLZ: lambda a: _U32(32) - np.frexp(a.astype(np.float64))[1].astype(_U32),
    Op.REVERSE: _reverse,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.NOT: operator.invert,
    Op.FDIV: operator.truediv,
    Op.FMA: _fma,
    Op.FNEG: operator.neg,
    Op.FABS: abs,
    Op.FMIN: np.fmin,
    Op.FMAX: np.fmax,
    Op.FLOOR: np.floor,
    Op.CEIL: np.ceil,
    Op.FTRUNC: np.trunc,
    Op.RINT: np.rint,
    Op.SQRT: np.sqrt,
    Op.RSQRT: lambda a: np.reciprocal(np.sqrt(a)),
    Op.EXP: np.exp,
    Op.EXP2: np.exp2,
    Op.LOG: np.log,
    Op.LOG2: np.log2,
    Op.SIN: np.sin,
    Op.COS: np.cos,
    Op.SELECT: select,
}
_ON_SIGNED: dict[Op, Operation] = {
    Op.SDIV: _signed_quotient,
    Op.SREM: lambda a, b: a - _signed_quotient(a, b) * b,
    Op.SMIN: np.minimum,
    Op.SMAX: np.maximum,
    Op.ASHR: operator.rshift,
}
_SIGNED_COMPARISONS = {Op.SLT: operator.lt, Op.SLE: operator.le}
_SHIFTS = {Op.SHL: operator.lshift, Op.LSHR: operator.rshift}

# The ufunc of each operation that atomics and subgroups combine by. Their names agree.
COMBINERS: dict[str, np.ufunc] = {
    **dict.fromkeys((Op.ADD, Op.FADD), np.add),
    **dict.fromkeys((Op.MUL, Op.FMUL), np.multiply),
    **dict.fromkeys((Op.UMIN, Op.SMIN), np.minimum),
    **dict.fromkeys((Op.UMAX, Op.SMAX), np.maximum),
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.FMIN: np.fmin,
    Op.FMAX: np.fmax,
}


def combined_as(op: str, type: Type) -> Any:
    """The dtype on which `COMBINERS[op]` has the operation's meaning."""
    return SIGNED[type.size] if op in (Op.SMIN, Op.SMAX) else SCALARS[type]


def operation(statement: Compute) -> Operation:
    """The function from a statement's arguments to its result."""
    op, source = statement.op, statement.args[0].type
    if op in _PLAIN:
        return _PLAIN[op]
    if len(statement.args) == 1:
        return _conversion(op, source, statement.result.type)
    signed, unsigned = SIGNED[source.size], UNSIGNED[source.size]
    if op in _SIGNED_COMPARISONS:
        compare = _SIGNED_COMPARISONS[op]
        return lambda a, b: compare(_as(a, signed), _as(b, signed))

    def on_signed(a: Lanes, b: Lanes) -> Lanes:
        return _as(_ON_SIGNED[op](_as(a, signed), _as(b, signed)), unsigned)

    function = _SHIFTS.get(op, on_signed)
    if op not in (Op.SHL, Op.LSHR, Op.ASHR):
        return function
    widest = unsigned(source.bits - 1)
    return lambda a, count: function(a, count & widest)


def _as(value: Lanes, kind: Any) -> Lanes:
    """An integer with the other signedness. For a scalar, a cast is much faster than a view."""
    return value.view(kind) if type(value) is ndarray else kind(value)


def _conversion(op: Op, source: Type, target: Type) -> Operation:
    result = SCALARS[target]
    if op is Op.BITCAST:
        return lambda a: a.view(result)
    if op in (Op.SEXT, Op.STOF):
        return lambda a: _as(a, SIGNED[source.size]).astype(result)
    if op is Op.FTOS:
        return lambda a: _as(a.astype(SIGNED[target.size]), result)
    if op is Op.FTOU and target is not Type.I64:
        # Out of range, NumPy's direct cast differs between its SIMD loop and that loop's tail.
        return lambda a: a.astype(np.int64).astype(result)
    return lambda a: a.astype(result)
