"""Subgroup operations. A kernel that has any runs with one subgroup as its gang."""

from __future__ import annotations

import math

from scry._compiler.codegen.arithmetic import compute
from scry._compiler.codegen.builder import Operand, literal, number
from scry._compiler.codegen.host.vectors import TRUE, Vectors
from scry._compiler.ir.fold import identity
from scry._compiler.ir.nodes import Subgroup
from scry._compiler.ir.operations import Op, SubgroupOp, Type

_PASS_OVER_NAN = {Op.FMIN: "minnum", Op.FMAX: "maxnum"}


def operate(b: Vectors, s: Subgroup, args: list[Operand], mask: Operand) -> list[Operand]:
    """The results. Arguments are scalars where they are uniform."""
    value = b.splat(args[0], b.lanes)
    if s.op is SubgroupOp.BALLOT:
        bits = b.bits(b.both(value, mask))
        words = [b.cast("trunc", b.binary("lshr", bits, shift), Type.I32) for shift in (0, 32)]
        return words + [number(Type.I32, 0)] * 2
    if s.op is SubgroupOp.FIRST:
        return [b.pick(value, b.lowest(b.bits(mask)))]
    if s.combine is None:
        lanes = b.binary("and", args[1], b.lanes - 1)
        if lanes.lanes == 1:
            return [b.pick(value, lanes)]
        table = b.table(value)
        entries = (b.entry(table, value.type, b.extract(lanes, i)) for i in range(b.lanes))
        return [b.pack([b.load(value.type, 1, entry) for entry in entries])]
    if s.op is SubgroupOp.REDUCE:
        return [reduce(b, s.combine, value, mask, s.cluster)]
    return [scan(b, s.combine, value, mask, exclusive=s.op is SubgroupOp.EXCLUSIVE)]


def reduce(b: Vectors, op: Op, value: Operand, mask: Operand, cluster: int = 0) -> Operand:
    """A scalar, unless the clusters are smaller than the gang."""
    if value.type is Type.BOOL and op is Op.OR:
        return b.any(b.both(value, mask))
    value = _seat(b, op, value, mask)
    size = min(cluster or b.lanes, b.lanes)
    for bit in reversed(range(size.bit_length() - 1)):
        partners = b.shuffle(value, None, (lane ^ 1 << bit for lane in range(b.lanes)))
        value = _combine(b, op, value, partners)
    return b.extract(value, 0) if size == b.lanes else value


def scan(b: Vectors, op: Op, value: Operand, mask: Operand, *, exclusive: bool) -> Operand:
    value, nothing = _seat(b, op, value, mask), _nothing(b, op, value.type)

    def shifted(x: Operand, by: int) -> Operand:
        return b.shuffle(nothing, x, range(b.lanes - by, 2 * b.lanes - by))

    for bit in range(b.lanes.bit_length() - 1):
        value = _combine(b, op, shifted(value, 1 << bit), value)
    if not exclusive:
        return value
    value = shifted(value, 1)
    if op in _PASS_OVER_NAN:
        first = b.splat(b.cast("trunc", b.lowest(b.bits(mask)), Type.I32), b.lanes)
        is_first = b.compare("eq", b.series(Type.I32, 1), first)
        value = b.select(is_first, literal(identity(op, value.type), b.lanes), value)
    return value


def _nothing(b: Vectors, op: Op, type: Type) -> Operand:
    if op in _PASS_OVER_NAN:
        return number(type, math.nan, b.lanes)
    return literal(identity(op, type), b.lanes)


def _seat(b: Vectors, op: Op, value: Operand, mask: Operand) -> Operand:
    return value if mask == TRUE else b.select(mask, value, _nothing(b, op, value.type))


def _combine(b: Vectors, op: Op, x: Operand, y: Operand) -> Operand:
    if op in _PASS_OVER_NAN:
        return b.intrinsic(_PASS_OVER_NAN[op], x, y)
    return compute(b, op, x.type, [x, y], precise=True)
