"""Buffer references. An access through one is an ordinary access to the window.

`spirv/references.py` describes the window, and the table by which CPU devices check each access.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.expressions import Expr, wrap
from scry._compiler.ir.building.flow import FlowBuilder
from scry._compiler.ir.fold import integer
from scry._compiler.ir.lowering import pointers
from scry._compiler.ir.lowering.pointers import IndirectPointer, MemoryPointer
from scry._compiler.ir.lowering.shapes import Shape
from scry._compiler.ir.operations import Op, Space, Type
from scry._compiler.spirv.references import LOW_BITS, OFFSET_BITS, REFUSED, ROW

_HIGH = 1 << LOW_BITS


class Window:
    """`slot` is the first after the program's own."""

    def __init__(self, slot: int, *, checked: bool) -> None:
        self._region = n.Region(Space.BUFFER, "references", 0, slot)
        self._table = n.Region(Space.BUFFER, "addresses", 0, slot + 1) if checked else None

    def resolve(self, b: FlowBuilder, pointer: ReferencePointer) -> MemoryPointer:
        unit, address = pointer.shape.scalar_align, Expr(b, pointer.address)
        if self._table:
            high, low = self._look_up(self._table, Expr(b, pointer.origin), address, pointer.shape)
        else:
            high, low = _split(address, unit)
        indices = (
            n.Index(high.value, _HIGH, b.length(self._region, 1 - _HIGH, _HIGH)),
            n.Index(low.value, unit, integer(Type.I32, _HIGH // unit)),
        )
        name = pointer.name or "a reference"
        return MemoryPointer(pointer.shape, self._region, name, pointer.volatile, indices=indices)

    @staticmethod
    def _look_up(table: n.Region, origin: Expr, address: Expr, shape: Shape) -> tuple[Expr, Expr]:
        b, unit = origin.b, shape.scalar_align
        serial, rows = (origin >> OFFSET_BITS).resize(Type.I32), b.length(table, 0, ROW.size)
        row = n.Index((serial & Expr(b, rows) - 1).value, ROW.size, rows)
        start, size, position = wrap(
            b, b.load(n.Address(table, 0, (row,), 16, ""), Type.I64, 3, False)
        )
        offset = address - start
        inside = offset.op(Op.ULT, size) & (size - offset).op(Op.UMIN, shape.size).equals(
            shape.size
        )
        valid = inside & (address & unit - 1).equals(0)
        high, low = _split(position + offset, unit)
        distance = (address - (origin >> OFFSET_BITS << OFFSET_BITS)).resize(Type.I32)
        return valid.select(high, serial | REFUSED), valid.select(low, distance)


def _split(position: Expr, unit: int) -> tuple[Expr, Expr]:
    low = position.resize(Type.I32) & _HIGH - 1
    return (position >> LOW_BITS).resize(Type.I32), low >> unit.bit_length() - 1


@dataclass(frozen=True)
class ReferencePointer(IndirectPointer):
    window: Window
    name: str
    origin: n.Value
    """The reference that it was reached from, which decides its buffer."""
    address: n.Value

    def step(self, b: FlowBuilder, index: n.Value, signed: bool) -> Self:
        shape = self.shape
        if not shape.members:
            moved = self.advance(b, index, shape.stride, signed)
            return replace(moved, shape=shape.element, name=f"{self.name}[...]")
        member = shape.members[pointers.literal(index)]
        return replace(
            self,
            shape=member.shape,
            name=".".join(filter(None, (self.name, member.name))),
            volatile=self.volatile or member.volatile,
            address=b.op(Op.ADD, self.address, integer(Type.I64, member.offset)),
        )

    def advance(self, b: FlowBuilder, count: n.Value, stride: int, signed: bool) -> Self:
        distance = Expr(b, count).resize(Type.I64, signed) * stride
        return replace(self, address=(Expr(b, self.address) + distance).value)

    def access(self, b: FlowBuilder, action: Callable[[MemoryPointer], Scalars]) -> Scalars:
        return action(self.window.resolve(b, self))

    def with_values(self, change: Callable[[n.Value], n.Value]) -> Self:
        return replace(self, origin=change(self.origin), address=change(self.address))
