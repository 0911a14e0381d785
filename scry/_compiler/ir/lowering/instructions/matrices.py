"""Products of cooperative matrices: on tensor cores, or by shuffles among the lanes."""

from __future__ import annotations

from collections.abc import Sequence

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.expressions import (
    Expr,
    Vector,
    join_bits,
    split_bits,
    unwrap,
    wrap,
)
from scry._compiler.ir.fold import integer
from scry._compiler.ir.lowering import bfloats
from scry._compiler.ir.lowering.builtins import lane
from scry._compiler.ir.lowering.context import Context, Handler
from scry._compiler.ir.lowering.instructions.adapters import vector
from scry._compiler.ir.lowering.shapes import Shape
from scry._compiler.ir.operations import Op, SubgroupOp, Type
from scry._compiler.spirv.matrices import SATURATING, Product, product_of
from scry._compiler.spirv.module import Instruction
from scry._compiler.spirv.names import Op as Spv


def words_of(values: Vector) -> list[Expr]:
    """Narrow scalars packed into I32s. Others stay as they are."""
    count = 32 // values[0].type.bits
    if count < 2:
        return list(values)
    return [join_bits(values[at : at + count]) for at in range(0, len(values), count)]


def scalars_of(words: Vector, type: Type) -> list[Expr]:
    return [x for word in words for x in (split_bits(word, type) if type.bits < 32 else [word])]


def _multiply(c: Context, inst: Instruction) -> Scalars:
    product, (flags,) = product_of(c.module, inst), inst.args[3:] or (0,)
    if c.shapes[inst.type].layout.tensor_cores:
        return _on_tensor_cores(c, inst, product, flags)
    shapes = (*map(c.shapes.of, inst.args[:3]), c.shapes[inst.type])
    result, lanes = shapes[3], shapes[3].layout.lanes
    total = Type.F64 if Type.F64 in (s.scalar for s in shapes) else Type.F32
    if not (result.bfloat or result.scalar.is_float):
        total = Type.I64 if flags & SATURATING or result.scalar is Type.I64 else Type.I32
    a, b, sums = (
        [_widened(x, shape, total, bool(flags >> at & 1)) for x in vector(c, id)]
        for at, (id, shape) in enumerate(zip(inst.args[:3], shapes, strict=False))
    )
    left, right = _Dealt(c, a, lanes), _Dealt(c, b, lanes)
    depth, width = product.a.columns, product.b.columns
    down, across = result.layout.of_lane(lane(c.b))
    downs, acrosses = zip(*(divmod(each, width) for each in range(lanes)), strict=True)
    for slot in range(len(sums)):
        row, column = result.layout.of_slot(slot)
        for k in range(depth):
            x = left.at(row * depth + k, down * depth, [each * depth for each in downs])
            y = right.at(k * width + column, across, acrosses)
            sums[slot] = x.op(Op.FMA, y, sums[slot]) if total.is_float else x * y + sums[slot]
    return unwrap(_narrowed(x, result, flags) for x in sums)


def _widened(x: Expr, shape: Shape, total: Type, signed: bool) -> Expr:
    return (bfloats.widen(x) if shape.bfloat else x).resize(total, signed)


def _narrowed(x: Expr, shape: Shape, flags: int) -> Expr:
    if shape.bfloat:
        return bfloats.narrow(x)
    if flags & SATURATING and x.type.is_int and shape.scalar is not Type.I64:
        least = -(1 << shape.scalar.bits - 1) * (flags >> 3 & 1)
        x = x.op(Op.SMAX, least).op(Op.SMIN, least + shape.scalar.mask)
    return x.resize(shape.scalar)


class _Dealt:
    """A matrix whose elements have been dealt out to the lanes in turn."""

    def __init__(self, c: Context, values: Vector, lanes: int) -> None:
        self._b, self._values, self._lanes = c.b, values, lanes
        self._known: dict[int, Expr] = {}

    def at(self, first: int, step: Expr, steps: Sequence[int]) -> Expr:
        """The element `first + step`, where `steps` lists the value of `step` in each lane."""
        if first not in self._known:
            lanes, places = self._lanes, [first + each for each in steps]
            own = [place % lanes for place in places] == list(range(lanes))
            place = step + first if any(steps) else step.like(first)
            slots = sorted({each // lanes for each in places})
            found = [self._from(slot, None if own else place) for slot in slots]
            value = found[0]
            for slot, other in zip(slots[1:], found[1:], strict=True):
                value = place.op(Op.UDIV, lanes).equals(slot).select(other, value)
            self._known[first] = value
        return self._known[first]

    def _from(self, slot: int, source: Expr | None) -> Expr:
        value, moved = self._values[slot], []
        if source is None:
            return value
        for word in split_bits(value, Type.I32):
            results, args = (n.Value(Type.I32),), unwrap((word, source))
            self._b.emit(n.Subgroup(results, SubgroupOp.SHUFFLE, args, location=self._b.location))
            moved += wrap(self._b, results)
        return join_bits(moved).convert(Op.BITCAST, value.type)


def _on_tensor_cores(c: Context, inst: Instruction, product: Product, flags: int) -> Scalars:
    """One instruction for each eight columns."""
    a, b, sums = (words_of(vector(c, id)) for id in inst.args[:3])
    factors = [each.component for each in product[:2]]
    total = product.c.component
    if total == "i32":
        factors, total = ["s8" if flags >> at & 1 else "u8" for at in range(2)], "s32"
    saturates = ".satfinite" * bool(flags & SATURATING and total == "s32")
    form = f"m16n8k{product.a.columns}.row.col{saturates}.{'.'.join((total, *factors, total))}"
    strips, found = product.b.columns // 8, []
    for strip in range(strips):
        right, old = (x[strip * len(x) // strips :][: len(x) // strips] for x in (b, sums))
        results, args = tuple(n.Value(x.type) for x in old), unwrap((*a, *right, *old))
        c.b.emit(n.Subgroup(results, SubgroupOp.MULTIPLY, args, form=form, location=c.b.location))
        found += wrap(c.b, results)
    return unwrap(scalars_of(found, c.shapes[inst.type].scalar))


HANDLERS: dict[int, Handler] = {
    Spv.CooperativeMatrixMulAddKHR: _multiply,
    Spv.CooperativeMatrixLengthKHR: lambda c, inst: (
        integer(Type.I32, c.shapes[inst.args[0]].length),
    ),
}
