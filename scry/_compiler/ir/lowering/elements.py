"""Makes a kernel of a function's probe: each invocation runs it on one element of some arrays.

The probe's entry point takes the arguments from variables, and leaves the results in others. See
`frontends/probes.py`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.expressions import Expr, unwrap
from scry._compiler.ir.building.writing import Writer
from scry._compiler.ir.lowering import pointers
from scry._compiler.ir.lowering.context import Context
from scry._compiler.ir.lowering.control import Walker
from scry._compiler.ir.operations import Builtin, Op, Space, Type
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.notes import PROBE

Place = tuple[int, int]
"""A set and a binding."""
PUSH: Place = (-1, -1)
INDICES: Place = (-2, -2)


class Operand(NamedTuple):
    """Where some of one variable's scalars are."""

    variable: int
    place: Place
    """A buffer, the hidden block, or INDICES."""
    scalars: tuple[tuple[int, int], ...]
    """Each one's position in the variable, and its offset in an element. For INDICES, its axis."""
    stride: int = 0
    """For INDICES, 1 asks for the number of the element, and not for its coordinates."""
    axes: tuple[int, ...] = ()
    """Those along which it has elements. Along the others it repeats."""


class Elements(NamedTuple):
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    rank: int
    block: Place
    """It starts with a u32 for the number of elements, and for each axis after the first."""
    block_size: int


def run_over_elements(
    c: Context, walker: Walker, entry: int, elements: Elements, slots: Sequence[Place]
) -> None:
    for inst in c.module.find(spv.Op.Variable):
        if c.module.names.get(inst.id, "").startswith(PROBE):
            c.allocator.declare(inst)
    memory = _Memory(c, elements, slots)
    with memory.w.when(memory.index.op(Op.ULT, memory.count)):
        for variable in dict.fromkeys(operand.variable for operand in elements.inputs):
            pointer = c.pointer(variable)
            values = list(pointers.zeros(pointer.shape))
            for operand in (each for each in elements.inputs if each.variable == variable):
                for position, value in memory.read(operand, pointer.shape.types):
                    values[position] = value.value
            c.store(pointer, tuple(values))
        if not walker.call(entry):
            raise ValueError("the function never returns")
        c.b.location = None
        for operand in elements.outputs:
            memory.write(operand, c.load(c.pointer(operand.variable)))


class _Memory:
    def __init__(self, c: Context, elements: Elements, slots: Sequence[Place]) -> None:
        self.w = w = Writer(c.b)
        self._slots, self._elements = slots, elements
        self._block = self._region(elements.block, elements.block_size)
        self.index = w.input(Builtin.GROUP_X) * prod(c.allocator.workgroup_size)
        self.index += w.input(Builtin.LOCAL_INDEX)
        words = range(max(elements.rank, 1))
        self._lengths = [w.load(w.address(self._block, 4 * at), Type.I32)[0] for at in words]
        self.count, rest = self._lengths[0], self.index
        self._coordinates = [rest] * elements.rank
        for axis in reversed(range(1, elements.rank)):
            outer = rest.op(Op.UDIV, self._lengths[axis])
            self._coordinates[axis] = rest - outer * self._lengths[axis]
            self._coordinates[0] = rest = outer

    def read(self, operand: Operand, types: Sequence[Type]) -> Iterator[tuple[int, Expr]]:
        if operand.place == INDICES and operand.stride:
            ((position, _),) = operand.scalars
            yield position, self._element(operand.axes).resize(types[position])
            return
        if operand.place == INDICES:
            for position, axis in operand.scalars:
                value = self._coordinates[axis] if axis >= 0 else self.w.number(0)
                yield position, value.resize(types[position])
            return
        for address, type, positions in self._runs(operand, types):
            values = self.w.load(address, type, len(positions))
            for position, value in zip(positions, values, strict=True):
                yield position, value.op(Op.NE, 0) if types[position] is Type.BOOL else value

    def write(self, operand: Operand, values: Sequence[n.Value]) -> None:
        b = self.w.b
        for address, type, positions in self._runs(operand, [value.type for value in values]):
            own = (values[position] for position in positions)
            stored = (Expr(b, b.from_bool(type, x) if x.type is Type.BOOL else x) for x in own)
            b.emit(n.Store(address, unwrap(stored)))

    def _region(self, place: Place, size: int) -> n.Region:
        if place == PUSH:
            return n.Region(Space.PUSH, "arguments", size)
        return n.Region(Space.BUFFER, "an argument", size, slot=self._slots.index(place))

    def _runs(
        self, operand: Operand, types: Sequence[Type]
    ) -> Iterator[tuple[n.Address, Type, list[int]]]:
        """Scalars that are accessed together."""
        in_block = operand.place == self._elements.block
        region, subscripts = self._block, []
        if not in_block:
            region = self._region(operand.place, operand.stride * (not operand.axes))
        if operand.axes:
            length = self.w.b.length(region, 0, operand.stride)
            subscripts.append((self._element(operand.axes), operand.stride, length))
        runs: list[tuple[int, Type, list[int]]] = []
        for position, offset in sorted(operand.scalars, key=lambda scalar: scalar[1]):
            type = types[position]
            type = (Type.I32 if in_block else Type.I8) if type is Type.BOOL else type
            start, last, members = runs[-1] if runs else (0, None, [])
            if last is type and offset == start + len(members) * type.size and len(members) < 4:
                members.append(position)
            else:
                runs.append((offset, type, [position]))
        return (
            (self.w.address(region, start, *subscripts), type, some) for start, type, some in runs
        )

    def _element(self, axes: tuple[int, ...]) -> Expr:
        if len(axes) == self._elements.rank:
            return self.index
        element = self._coordinates[axes[0]] if axes else self.w.number(0)
        for axis in axes[1:]:
            element = element * self._lengths[axis] + self._coordinates[axis]
        return element
