"""The IR's pure operations in LLVM, on scalars or on vectors of any width.

None of them gives poison or traps, whatever its arguments, and none calls a library.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

from scry._compiler.codegen import transcendental
from scry._compiler.codegen.builder import Builder, Operand, number
from scry._compiler.ir.operations import Op, Type

Native = Mapping[tuple[Op, Type], Callable[..., Operand]]
"""A target's own instructions, by operation and result type. Each takes (builder, *arguments)."""

_PLAIN = {Op.ADD, Op.SUB, Op.MUL, Op.AND, Op.OR, Op.XOR}
_FLOAT = {Op.FADD, Op.FSUB, Op.FMUL, Op.FDIV}
_SHIFTS = {Op.SHL, Op.LSHR, Op.ASHR}
_INTRINSICS = {
    Op.UMIN: "umin",
    Op.UMAX: "umax",
    Op.SMIN: "smin",
    Op.SMAX: "smax",
    Op.POPCOUNT: "ctpop",
    Op.REVERSE: "bitreverse",
    Op.FMA: "fmuladd",
    Op.FABS: "fabs",
    Op.FLOOR: "floor",
    Op.CEIL: "ceil",
    Op.FTRUNC: "trunc",
    Op.RINT: "rint",
    Op.SQRT: "sqrt",
}
_PREDICATES = {
    Op.EQ: "eq",
    Op.NE: "ne",
    Op.ULT: "ult",
    Op.ULE: "ule",
    Op.SLT: "slt",
    Op.SLE: "sle",
    Op.FEQ: "oeq",
    Op.FNE: "une",
    Op.FLT: "olt",
    Op.FLE: "ole",
}
_CASTS = {
    Op.TRUNC: "trunc",
    Op.ZEXT: "zext",
    Op.SEXT: "sext",
    Op.UTOF: "uitofp",
    Op.STOF: "sitofp",
    Op.BITCAST: "bitcast",
}
_TO_INTEGER = {Op.FTOU: "fptoui", Op.FTOS: "fptosi"}


def compute(
    b: Builder,
    op: Op,
    type: Type,
    args: Sequence[Operand],
    *,
    precise: bool = False,
    native: Native = MappingProxyType({}),
) -> Operand:
    """Write one operation, whose result is of `type`. Scalars among vectors are broadcast."""
    lanes = max(arg.lanes for arg in args)
    if lanes > 1:
        args = [b.splat(arg, lanes) for arg in args]
    if special := native.get((op, type)) or _COMPOSED.get(op):
        return special(b, *args)
    x = args[0]
    if op in _PLAIN:
        return b.binary(op, x, args[1])
    if op in _FLOAT:
        return b.binary(op if precise else f"{op} contract", x, args[1])
    if op in _PREDICATES:
        return b.compare(_PREDICATES[op], x, args[1])
    if op in _INTRINSICS:
        return b.intrinsic(_INTRINSICS[op], *args)
    if op in _CASTS:
        return b.cast(_CASTS[op], x, type)
    if op in _SHIFTS:
        return b.binary(op, x, b.binary("and", args[1], type.bits - 1))
    if op in _TO_INTEGER:
        return b.freeze(b.cast(_TO_INTEGER[op], x, type))
    return _convert_float(b, x, type)


def _convert_float(b: Builder, x: Operand, type: Type) -> Operand:
    if type.bits > x.type.bits:
        return b.cast("fpext", x, type)
    if x.type is Type.F64 and type is Type.F16:
        x = _narrow_to_odd(b, x)
    return b.cast("fptrunc", x, type)


def _narrow_to_odd(b: Builder, x: Operand) -> Operand:
    """An F32 that rounds to the same F16 as `x`. Few CPUs make that conversion in one step."""
    nearest = b.cast("fptrunc", x, Type.F32)
    wide = b.cast("fpext", nearest, Type.F64)
    beyond = b.compare("ogt", b.intrinsic("fabs", wide), b.intrinsic("fabs", x))
    bits = b.binary("sub", b.cast("bitcast", nearest, Type.I32), b.cast("zext", beyond, Type.I32))
    inexact = b.cast("zext", b.compare("one", wide, x), Type.I32)
    return b.cast("bitcast", b.binary("or", bits, inexact), Type.F32)


def _signed_divisor(b: Builder, x: Operand, y: Operand) -> Operand:
    """`y`, or 1 where dividing by it would trap."""
    lowest = b.compare("eq", x, 1 << x.type.bits - 1)
    overflows = b.binary("and", lowest, b.compare("eq", y, -1))
    traps = b.binary("or", b.compare("eq", y, 0), overflows)
    return b.select(traps, number(y.type, 1, y.lanes), y)


def _unsigned_divisor(b: Builder, y: Operand) -> Operand:
    return b.intrinsic("umax", y, number(y.type, 1, y.lanes))


_COMPOSED: dict[Op, Callable[..., Operand]] = {
    Op.UDIV: lambda b, x, y: b.binary("udiv", x, _unsigned_divisor(b, y)),
    Op.UREM: lambda b, x, y: b.binary("urem", x, _unsigned_divisor(b, y)),
    Op.SDIV: lambda b, x, y: b.binary("sdiv", x, _signed_divisor(b, x, y)),
    Op.SREM: lambda b, x, y: b.binary("srem", x, _signed_divisor(b, x, y)),
    Op.CLZ: lambda b, x: b.intrinsic("ctlz", x, "i1 false"),
    Op.NOT: lambda b, x: b.binary("xor", x, -1),
    Op.FNEG: lambda b, x: b.emit(x.type, x.lanes, f"fneg {x}"),
    Op.FMIN: lambda b, x, y: b.select(b.compare("olt", y, x), y, x),
    Op.FMAX: lambda b, x, y: b.select(b.compare("ogt", y, x), y, x),
    Op.RSQRT: lambda b, x: b.binary("fdiv", number(x.type, 1, x.lanes), b.intrinsic("sqrt", x)),
    Op.SELECT: Builder.select,
    Op.EXP: transcendental.exp,
    Op.EXP2: transcendental.exp2,
    Op.LOG: transcendental.log,
    Op.LOG2: transcendental.log2,
    Op.SIN: transcendental.sin,
    Op.COS: transcendental.cos,
}
