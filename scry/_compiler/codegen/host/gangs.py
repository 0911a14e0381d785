"""Seats a workgroup's invocations in gangs: the lanes of one vector, which run together."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from scry._compiler.ir import fold
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.cooperation import involves_subgroup
from scry._compiler.ir.analysis.ranges import Ranges
from scry._compiler.ir.analysis.uniformity import Pattern, Uniformity
from scry._compiler.ir.operations import Builtin, Op, Type
from scry.errors import UnsupportedError

_SHORTEST_ROW = 4
_SUBGROUP_SIZES = range(2, 65)


@dataclass(frozen=True)
class Gangs:
    lanes: int
    count: int
    seat: n.Value
    """`gang * lanes + lane`, which the kernel supplies."""
    prelude: tuple[n.Compute, ...]
    """Computes the local built-ins, and `taken`, from the seat."""
    taken: n.Value | None
    """Whether a seat has an invocation. None if all do."""
    uniformity: Uniformity


def seat(function: n.Function, preferred: int, subgroup_size: int) -> Gangs:
    """Where it can, a gang keeps to one row, so that x is consecutive and y and z are uniform."""
    size_x, size_y, size_z = function.workgroup_size
    total = prod(function.workgroup_size)
    inputs = {value.builtin: value for value in function.inputs if isinstance(value, n.Input)}
    if any(map(involves_subgroup, n.walk(function.body))):
        if subgroup_size not in _SUBGROUP_SIZES:
            raise UnsupportedError(f"subgroups of {subgroup_size} are not compiled")
        lanes, pitch = subgroup_size, size_x
    else:
        row = size_x if size_x >= _SHORTEST_ROW else total
        lanes = min(preferred, 1 << (row - 1).bit_length())
        pitch = size_x + -size_x % lanes if row == size_x else size_x

    prelude: list[n.Compute] = []

    def define(op: Op, x: n.Value, y: n.Value | int, result: n.Value | None = None) -> n.Value:
        result = result or n.Value(Type.BOOL if op is Op.ULT else Type.I32)
        other = fold.integer(Type.I32, y) if isinstance(y, int) else y
        prelude.append(n.Compute(result, op, (x, other)))
        return result

    place, zero = n.Value(Type.I32), fold.integer(Type.I32, 0)
    x = place if total == size_x else define(Op.UREM, place, pitch)
    rows = zero if total == size_x else define(Op.UDIV, place, pitch) if pitch > 1 else place
    ids = {
        Builtin.LOCAL_X: x if size_x > 1 else zero,
        Builtin.LOCAL_Y: define(Op.UREM, rows, size_y) if size_z > 1 else rows,
        Builtin.LOCAL_Z: define(Op.UDIV, rows, size_y) if size_z > 1 else zero,
        Builtin.LOCAL_INDEX: (
            place if pitch == size_x else define(Op.ADD, define(Op.MUL, rows, size_x), x)
        ),
        Builtin.SUBGROUP_SIZE: fold.integer(Type.I32, subgroup_size),
    }
    for builtin in ids:
        if builtin in inputs:
            define(Op.ADD, ids[builtin], 0, inputs[builtin])
    taken = None
    if pitch != size_x:
        taken = define(Op.ULT, x, size_x)
    elif total % lanes:
        taken = define(Op.ULT, place, total)

    given = {place: Pattern(1, True, lanes.bit_length() - 1)} if lanes > 1 else {}
    body, count = (*prelude, *function.body), -(-pitch * size_y * size_z // lanes)
    uniformity = Uniformity(body, lanes, given, Ranges(body, {place: count * lanes - 1}))
    return Gangs(lanes, count, place, tuple(prelude), taken, uniformity)
