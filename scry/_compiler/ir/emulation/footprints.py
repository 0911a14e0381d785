"""Which texels lie around a point along one axis, under each of a sampler's address modes."""

from __future__ import annotations

from typing import Literal, NamedTuple

from scry._compiler.ir.building.expressions import Expr
from scry._compiler.ir.emulation.conversion import clamp, to_float, to_int
from scry._compiler.ir.operations import Op
from scry._compiler.spirv.images import Address

Method = Literal["nearest", "linear", "gather"]

# As in hardware. A point at a texel's centre then gives just that texel, however it was rounded.
WEIGHT_BITS = 8
_STEPS = 1 << WEIGHT_BITS
_FAR = 2**30


class Footprint(NamedTuple):
    indices: list[Expr]
    """One for "nearest", and otherwise two. Only with a border may they be outside the image."""
    weight: Expr | None = None
    """Of the second."""


def footprint(
    point: Expr, size: Expr, method: Method, mode: Address, offset: Expr | None = None
) -> Footprint:
    """A linear filter's second texel is the first again where its weight is 0."""
    if mode == "repeat":
        point -= point.op(Op.FLOOR)
    elif mode == "mirror":
        point -= (point * 0.5).op(Op.FLOOR) * 2
    steps = 1 if method == "nearest" else _STEPS
    place = point * to_float(size * steps)
    if method != "nearest":
        place -= _STEPS // 2
    settled = mode == "clamp" and offset is None and method != "gather" and not point.b.slopes
    if settled:
        place = clamp(place, 0, to_float((size - 1) * steps))
    elif mode in ("clamp", "border"):
        place = clamp(place, -_FAR, _FAR)

    if method == "nearest":
        indices, weight = [to_int(place.op(Op.FLOOR))], None
    else:
        first, second, weight = split(place)
        indices = [first, first + 1 if method == "gather" else second]
    if not settled:
        indices = [_wrap(index, size, mode, offset) for index in indices]
    return Footprint(indices, weight)


def split(steps: Expr) -> tuple[Expr, Expr, Expr]:
    """From a number in 256ths: the integers below and above it, and the weight of the latter."""
    fixed = to_int(steps.op(Op.RINT))
    below, above = (each.op(Op.ASHR, WEIGHT_BITS) for each in (fixed, fixed + (_STEPS - 1)))
    weight = to_float(fixed & _STEPS - 1) * (1 / _STEPS)
    if steps.b.slopes:  # A gradient needs the next texel even where that has no weight.
        return below, below + 1, weight.sloping(lambda: [(steps, steps.like(1 / _STEPS))])
    return below, above, weight


def _wrap(index: Expr, size: Expr, mode: Address, offset: Expr | None) -> Expr:
    if offset:
        index += offset
    if mode == "border":
        return index
    if mode == "clamp":
        return index.op(Op.SMIN, size - 1).op(Op.SMAX, 0)
    period = size * 2 if mode == "mirror" else size
    if offset:  # Vectors of integers can't be divided.
        index -= to_int(((to_float(index) + 0.5) / to_float(period)).op(Op.FLOOR)) * period
    else:  # It is from -1 to the period.
        index = index.equals(period).select(index.like(0), index).op(Op.UMIN, period - 1)
    return index.op(Op.SMIN, period - 1 - index) if mode == "mirror" else index
