"""Arithmetic, comparisons and conversions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.expressions import Expr, join_bits, split_bits, unwrap
from scry._compiler.ir.lowering import bfloats
from scry._compiler.ir.lowering.context import Context, Handler
from scry._compiler.ir.lowering.instructions.adapters import direct, each, vector, whole
from scry._compiler.ir.lowering.instructions.elementary import copy_sign
from scry._compiler.ir.lowering.shapes import Lacking
from scry._compiler.ir.operations import Op, Type
from scry._compiler.spirv.module import Instruction
from scry._compiler.spirv.names import Decoration, FPRoundingMode
from scry._compiler.spirv.names import Op as Spv

_SMALLEST_NORMAL_HALF = 2.0**-14
_LARGEST_HALF = 65504.0


def _signed_modulo(x: Expr, y: Expr) -> Expr:
    """With the sign of `y`."""
    rest = x.op(Op.SREM, y)
    return (rest.op(Op.NE, 0) & ((rest ^ y) < 0)).select(rest + y, rest)


def _quantize(x: Expr) -> Expr:
    """By the bits, as drivers drop a conversion to F16 and back. A tie goes to the even side."""
    bits = abs(x).as_int()
    rounded = (bits + 0xFFF + (bits >> 13 & 1) & ~0x1FFF).as_float()
    rounded = (rounded < _SMALLEST_NORMAL_HALF).select(x.like(0), rounded)
    rounded = (rounded > _LARGEST_HALF).select(x.like(math.inf), rounded)
    return x.is_nan().select(x, copy_sign(rounded, x)).sloping(lambda: [(x, x.like(1))])


def _converted(c: Context, inst: Instruction, convert: Callable[[Expr, Type], Expr]) -> Scalars:
    values, result = vector(c, inst.args[0]), c.shapes[inst.type]
    if c.shapes.of(inst.args[0]).bfloat:
        values = list(map(bfloats.widen, values))
    if result.bfloat:
        return unwrap(bfloats.narrow(convert(x, Type.F32)) for x in values)
    return unwrap(convert(x, result.scalar) for x in values)


def _conversion(convert: Callable[[Expr, Type], Expr]) -> Handler:
    return lambda c, inst: _converted(c, inst, convert)


def _float_convert(c: Context, inst: Instruction) -> Scalars:
    (mode,) = c.module.decorations(inst.id).get(Decoration.FPRoundingMode, (FPRoundingMode.RTE,))
    if mode != FPRoundingMode.RTE and c.shapes[inst.type].bfloat:
        raise Lacking("bfloat16 that isn't rounded to the nearest")
    return _converted(c, inst, lambda x, type: _round_to(x, type, mode))


def _round_to(x: Expr, type: Type, mode: int) -> Expr:
    """Round to nearest, then move to the neighbour if that went the wrong way."""
    nearest = x.resize(type)
    if mode == FPRoundingMode.RTE:
        return nearest
    back, bits = nearest.resize(x.type), nearest.as_int()
    grew = abs(back) > abs(x)
    wrong = {FPRoundingMode.RTZ: grew, FPRoundingMode.RTP: back < x, FPRoundingMode.RTN: back > x}
    rounded = wrong[mode].select(grew.select(bits - 1, bits + 1), bits).as_float()
    return rounded.sloping(lambda: [(x, rounded.like(1))])


def _bitcast(c: Context, inst: Instruction) -> Scalars:
    values, type = vector(c, inst.args[0]), c.shapes[inst.type].scalar
    group = type.bits // values[0].type.bits
    if group == 1:
        return unwrap(x.convert(Op.BITCAST, type) for x in values)
    if group == 0:
        return unwrap(part for x in values for part in split_bits(x, type))
    joined = (join_bits(values[at : at + group]) for at in range(0, len(values), group))
    return unwrap(x.convert(Op.BITCAST, type) for x in joined)


HANDLERS: dict[int, Handler] = {
    Spv.IAdd: direct(Op.ADD),
    Spv.ISub: direct(Op.SUB),
    Spv.IMul: direct(Op.MUL),
    Spv.UDiv: direct(Op.UDIV),
    Spv.SDiv: direct(Op.SDIV),
    Spv.UMod: direct(Op.UREM),
    Spv.SRem: direct(Op.SREM),
    Spv.SMod: each(_signed_modulo),
    Spv.SNegate: each(Expr.__neg__),
    Spv.FAdd: direct(Op.FADD),
    Spv.FSub: direct(Op.FSUB),
    Spv.FMul: direct(Op.FMUL),
    Spv.FDiv: direct(Op.FDIV),
    Spv.FNegate: direct(Op.FNEG),
    Spv.FRem: each(lambda x, y: x - y * (x / y).op(Op.FTRUNC)),
    Spv.FMod: each(lambda x, y: x - y * (x / y).op(Op.FLOOR)),
    Spv.VectorTimesScalar: each(Expr.__mul__),
    Spv.MatrixTimesScalar: each(Expr.__mul__),
    Spv.QuantizeToF16: each(_quantize),
    Spv.IsNan: each(Expr.is_nan),
    Spv.IsInf: each(lambda x: abs(x).equals(math.inf)),
    Spv.Select: each(Expr.select),
    Spv.Any: whole(lambda flags: [reduce(Expr.__or__, flags)]),
    Spv.All: whole(lambda flags: [reduce(Expr.__and__, flags)]),
    Spv.LogicalAnd: direct(Op.AND),
    Spv.LogicalOr: direct(Op.OR),
    Spv.LogicalNot: direct(Op.NOT),
    Spv.LogicalNotEqual: direct(Op.XOR),
    Spv.LogicalEqual: each(lambda x, y: ~(x ^ y)),
    Spv.IEqual: direct(Op.EQ),
    Spv.INotEqual: direct(Op.NE),
    Spv.ULessThan: direct(Op.ULT),
    Spv.ULessThanEqual: direct(Op.ULE),
    Spv.UGreaterThan: direct(Op.ULT, swapped=True),
    Spv.UGreaterThanEqual: direct(Op.ULE, swapped=True),
    Spv.SLessThan: direct(Op.SLT),
    Spv.SLessThanEqual: direct(Op.SLE),
    Spv.SGreaterThan: direct(Op.SLT, swapped=True),
    Spv.SGreaterThanEqual: direct(Op.SLE, swapped=True),
    Spv.FOrdEqual: direct(Op.FEQ),
    Spv.FOrdNotEqual: each(lambda x, y: (x < y) | (x > y)),
    Spv.FOrdLessThan: direct(Op.FLT),
    Spv.FOrdLessThanEqual: direct(Op.FLE),
    Spv.FOrdGreaterThan: direct(Op.FLT, swapped=True),
    Spv.FOrdGreaterThanEqual: direct(Op.FLE, swapped=True),
    Spv.FUnordEqual: each(lambda x, y: ~((x < y) | (x > y))),
    Spv.FUnordNotEqual: direct(Op.FNE),
    Spv.FUnordLessThan: each(lambda x, y: ~(x >= y)),
    Spv.FUnordLessThanEqual: each(lambda x, y: ~(x > y)),
    Spv.FUnordGreaterThan: each(lambda x, y: ~(x <= y)),
    Spv.FUnordGreaterThanEqual: each(lambda x, y: ~(x < y)),
    Spv.ConvertFToU: _conversion(lambda x, type: x.convert(Op.FTOU, type)),
    Spv.ConvertFToS: _conversion(lambda x, type: x.convert(Op.FTOS, type)),
    Spv.ConvertUToF: _conversion(lambda x, type: x.convert(Op.UTOF, type)),
    Spv.ConvertSToF: _conversion(lambda x, type: x.convert(Op.STOF, type)),
    Spv.UConvert: _conversion(Expr.resize),
    Spv.SConvert: _conversion(lambda x, type: x.resize(type, signed=True)),
    Spv.FConvert: _float_convert,
    Spv.Bitcast: _bitcast,
}
