"""SPIR-V's built-in variables, from the few that a consumer supplies."""

from __future__ import annotations

import math

from scry._compiler.ir.building.builder import Builder
from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.expressions import Expr, unwrap
from scry._compiler.ir.fold import integer
from scry._compiler.ir.lowering.shapes import Lacking
from scry._compiler.ir.operations import GROUP_COUNTS, GROUP_IDS, LOCAL_IDS, Builtin, Op, Type
from scry._compiler.spirv.module import name_of
from scry._compiler.spirv.names import BuiltIn


def builtin(b: Builder, which: int, workgroup_size: tuple[int, int, int]) -> Scalars:
    def supplied(*names: Builtin) -> list[Expr]:
        return [Expr(b, b.input(name)) for name in names]

    zero = Expr(b, integer(Type.I32, 0))
    index, width = supplied(Builtin.LOCAL_INDEX, Builtin.SUBGROUP_SIZE)
    axes = zip(supplied(*LOCAL_IDS), workgroup_size, strict=True)
    local = [axis if size > 1 else zero for axis, size in axes]
    match which:
        case BuiltIn.LocalInvocationId:
            values = local
        case BuiltIn.LocalInvocationIndex:
            values = [index]
        case BuiltIn.WorkgroupId:
            values = supplied(*GROUP_IDS)
        case BuiltIn.NumWorkgroups:
            values = supplied(*GROUP_COUNTS)
        case BuiltIn.WorkgroupSize:
            values = [zero + size for size in workgroup_size]
        case BuiltIn.GlobalInvocationId:
            parts = zip(supplied(*GROUP_IDS), workgroup_size, local, strict=True)
            values = [group * size + offset for group, size, offset in parts]
        case BuiltIn.DeviceIndex:
            values = [zero]
        case BuiltIn.SubgroupSize:
            values = [width]
        case BuiltIn.SubgroupLocalInvocationId:
            values = [lane(b)]
        case BuiltIn.SubgroupId:
            values = [index.op(Op.UDIV, width)]
        case BuiltIn.NumSubgroups:
            values = [(width + (math.prod(workgroup_size) - 1)).op(Op.UDIV, width)]
        case _:
            values = _mask(b, which, width)
    return unwrap(values)


def lane(b: Builder) -> Expr:
    """The invocation's position in its subgroup."""
    return Expr(b, b.input(Builtin.LOCAL_INDEX)) & (Expr(b, b.input(Builtin.SUBGROUP_SIZE)) - 1)


def lanes_below(count: Expr) -> list[Expr]:
    """A ballot of the first `count` lanes."""
    bits = [(count - first).op(Op.SMAX, 0) for first in range(0, 128, 32)]
    return [(some < 32).select((some.like(1) << some) - 1, -1) for some in bits]


def _mask(b: Builder, which: int, width: Expr) -> list[Expr]:
    own = lane(b)
    ranges = {
        BuiltIn.SubgroupEqMask: (own, own + 1),
        BuiltIn.SubgroupGeMask: (own, width),
        BuiltIn.SubgroupGtMask: (own + 1, width),
        BuiltIn.SubgroupLeMask: (own.like(0), own + 1),
        BuiltIn.SubgroupLtMask: (own.like(0), own),
    }
    if which not in ranges:
        raise Lacking(f"the built-in {name_of(BuiltIn, which)}")
    start, stop = map(lanes_below, ranges[which])
    return [high ^ low for low, high in zip(start, stop, strict=True)]
