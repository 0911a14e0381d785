"""Bit operations, extended arithmetic and packed dot products."""

from __future__ import annotations

from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.expressions import Expr, dot, join_bits, split_bits, unwrap
from scry._compiler.ir.lowering.context import Context, Handler
from scry._compiler.ir.lowering.instructions.adapters import direct, each, each_pair, vector
from scry._compiler.ir.operations import INTEGERS, PACKED_DOTS, Op, Type
from scry._compiler.spirv.module import Instruction
from scry._compiler.spirv.names import Op as Spv

_SIGNS = ((False, False), (True, True), (True, False))  # As in `PACKED_DOTS`.


def highest_bit(x: Expr) -> Expr:
    """The position of the highest set bit as an I32, or -1."""
    if x.type is not Type.I64:
        return 31 - x.resize(Type.I32).op(Op.CLZ)
    low, high = split_bits(x, Type.I32)
    return high.equals(0).select(highest_bit(low), highest_bit(high) + 32)


def lowest_bit(x: Expr) -> Expr:
    return highest_bit(x & -x)


def _shift(op: Op) -> Handler:
    return each(lambda x, count: x.op(op, count.resize(x.type)))


def _bit_count(c: Context, inst: Instruction) -> Scalars:
    def count(x: Expr) -> Expr:
        if x.type is not Type.I64:
            return x.resize(Type.I32).op(Op.POPCOUNT)
        low, high = split_bits(x, Type.I32)
        return count(low) + count(high)

    return unwrap(count(x).resize(c.shapes[inst.type].scalar) for x in vector(c, inst.args[0]))


def _reverse(x: Expr) -> Expr:
    if x.type is Type.I64:
        return join_bits([_reverse(half) for half in reversed(split_bits(x, Type.I32))])
    return (x.resize(Type.I32).op(Op.REVERSE) >> 32 - x.type.bits).resize(x.type)


def _low_mask(count: Expr) -> Expr:
    return count.equals(0).select(count, count.like(-1) >> count.type.bits - count)


def _insert(base: Expr, field: Expr, offset: Expr, count: Expr) -> Expr:
    offset = offset.resize(base.type)
    mask = _low_mask(count.resize(base.type)) << offset
    return base & ~mask | field << offset & mask


def _extract_unsigned(base: Expr, offset: Expr, count: Expr) -> Expr:
    return base >> offset.resize(base.type) & _low_mask(count.resize(base.type))


def _extract_signed(base: Expr, offset: Expr, count: Expr) -> Expr:
    count = count.resize(base.type)
    spare = base.type.bits - count
    field = (base << spare - offset.resize(base.type)).op(Op.ASHR, spare)
    return count.equals(0).select(count, field)


def _add_carry(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    return x + y, (x + y).op(Op.ULT, x).select(x.like(1), 0)


def _subtract_borrow(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    return x - y, x.op(Op.ULT, y).select(x.like(1), 0)


def _multiply_extended(x: Expr, y: Expr, signed: bool) -> tuple[Expr, Expr]:
    if x.type is not Type.I64:
        wide = INTEGERS[2 * x.type.bits]
        low, high = split_bits(x.resize(wide, signed) * y.resize(wide, signed), x.type)
        return low, high
    half = Type.I32.mask
    x0, x1, y0, y1 = x & half, x >> 32, y & half, y >> 32
    middle = x1 * y0 + (x0 * y0 >> 32)
    high = x1 * y1 + (middle >> 32) + (x0 * y1 + (middle & half) >> 32)
    if signed:
        high = high - (x < 0).select(y, 0) - (y < 0).select(x, 0)
    return x * y, high


def _saturating_add(x: Expr, y: Expr, signed: bool) -> Expr:
    result = x + y
    if not signed:
        return result.op(Op.ULT, x).select(x.like(-1), result)
    limit = (x < 0).select(x.like(1 << x.type.bits - 1), x.type.mask >> 1)
    return (((x ^ result) & (y ^ result)) < 0).select(limit, result)


def _dot_product(signs: tuple[bool, bool], accumulate: bool) -> Handler:
    def handler(c: Context, inst: Instruction) -> Scalars:
        type, sides = c.shapes[inst.type].scalar, [vector(c, id) for id in inst.args[:2]]
        are_words = all(len(x) * x[0].type.bits == 32 and len(x) != 2 for x in sides)
        if c.hardware.packed_dots and are_words and type is Type.I32:
            result = join_bits(sides[0]).op(
                PACKED_DOTS[_SIGNS.index(signs)], join_bits(sides[1]), 0
            )
        else:
            left, right = (
                [x.resize(type, signed) for x in (split_bits(v[0], Type.I8) if len(v) == 1 else v)]
                for v, signed in zip(sides, signs, strict=True)
            )
            result = dot(left, right)
        if accumulate:
            result = _saturating_add(result, Expr(c.b, c.scalar(inst.args[2])), signs[0])
        return (result.value,)

    return handler


HANDLERS: dict[int, Handler] = {
    Spv.BitwiseAnd: direct(Op.AND),
    Spv.BitwiseOr: direct(Op.OR),
    Spv.BitwiseXor: direct(Op.XOR),
    Spv.Not: direct(Op.NOT),
    Spv.ShiftLeftLogical: _shift(Op.SHL),
    Spv.ShiftRightLogical: _shift(Op.LSHR),
    Spv.ShiftRightArithmetic: _shift(Op.ASHR),
    Spv.BitCount: _bit_count,
    Spv.BitReverse: each(_reverse),
    Spv.BitFieldInsert: each(_insert),
    Spv.BitFieldUExtract: each(_extract_unsigned),
    Spv.BitFieldSExtract: each(_extract_signed),
    Spv.IAddCarry: each_pair(_add_carry),
    Spv.ISubBorrow: each_pair(_subtract_borrow),
    Spv.UMulExtended: each_pair(lambda x, y: _multiply_extended(x, y, signed=False)),
    Spv.SMulExtended: each_pair(lambda x, y: _multiply_extended(x, y, signed=True)),
    Spv.UDot: _dot_product((False, False), accumulate=False),
    Spv.SDot: _dot_product((True, True), accumulate=False),
    Spv.SUDot: _dot_product((True, False), accumulate=False),
    Spv.UDotAccSat: _dot_product((False, False), accumulate=True),
    Spv.SDotAccSat: _dot_product((True, True), accumulate=True),
    Spv.SUDotAccSat: _dot_product((True, False), accumulate=True),
}
