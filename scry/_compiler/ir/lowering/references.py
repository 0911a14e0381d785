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
from scry._compiler.ir.operations import Op, Space, Type
from scry._compiler.spirv.references import LOW_BITS, OFFSET_BITS, REFUSED, ROW

_HIGH = 1 << LOW_BITS
_DEEPEST_ORIGIN = 8  # In operations on push constants.


@dataclass(frozen=True)
class ReferencePointer(IndirectPointer):
    window: Window
    name: str
    origin: n.Value
    """The reference that it was reached from, which decides its buffer."""
    offset: int = 0
    terms: tuple[tuple[n.Value, int, bool], ...] = ()
    """Each index that is no constant, its stride, and whether it is signed."""

    def address(self, b: FlowBuilder) -> n.Value:
        address = Expr(b, self.origin) + self.offset
        for index, stride, signed in self.terms:
            address += Expr(b, index).resize(Type.I64, signed) * stride
        return address.value

    def step(self, b: FlowBuilder, index: n.Value, signed: bool) -> Self:
        shape = self.shape
        if not shape.members:
            # A negative subscript is out of range: NVIDIA's driver reads it as unsigned.
            moved = self.advance(index, shape.stride, signed=False)
            return replace(moved, shape=shape.element, name=f"{self.name}[...]")
        member = shape.members[pointers.literal(index)]
        return replace(
            self,
            shape=member.shape,
            name=".".join(filter(None, (self.name, member.name))),
            volatile=self.volatile or member.volatile,
            offset=self.offset + member.offset,
        )

    def advance(self, count: n.Value, stride: int, signed: bool) -> Self:
        if isinstance(count, n.Const):
            number = count.signed if signed else count.bits
            return replace(self, offset=self.offset + number * stride)
        return replace(self, terms=(*self.terms, (count, stride, signed)))

    def access(self, b: FlowBuilder, action: Callable[[MemoryPointer], Scalars]) -> Scalars:
        return action(self.window.resolve(b, self))

    def with_values(self, change: Callable[[n.Value], n.Value]) -> Self:
        terms = tuple((change(index), stride, signed) for index, stride, signed in self.terms)
        return replace(self, origin=change(self.origin), terms=terms)


class Window:
    """`slot` is the first after the program's own."""

    def __init__(self, slot: int, *, checked: bool) -> None:
        self.pushed: set[n.Value] = set()
        """The values that were loaded from fixed places in the push constants."""
        self._region = n.Region(Space.BUFFER, "references", 0, slot)
        self._table = n.Region(Space.BUFFER, "addresses", 0, slot + 1) if checked else None

    def resolve(self, b: FlowBuilder, pointer: ReferencePointer) -> MemoryPointer:
        unit, last = pointer.shape.scalar_align, list[n.Index]()
        if self._table is None:
            high, low = _split(Expr(b, pointer.address(b)), unit)
        else:
            row = _Row(self._table, Expr(b, pointer.origin))
            is_array = [index.type for index, _, _ in pointer.terms] == [Type.I32]
            if is_array and self._is_uniform(b, pointer.origin, _DEEPEST_ORIGIN):
                address, element = row.as_array(pointer)
                last.append(element)
            else:
                address = Expr(b, pointer.address(b))
            high, low = row.locate(address, 0 if last else pointer.shape.size, unit)
        indices = (
            n.Index(high.value, _HIGH, b.length(self._region, 1 - _HIGH, _HIGH)),
            n.Index(low.value, unit, integer(Type.I32, _HIGH // unit)),
            *last,
        )
        name = pointer.name or "a reference"
        return MemoryPointer(pointer.shape, self._region, name, pointer.volatile, indices=indices)

    def _is_uniform(self, b: FlowBuilder, value: n.Value, depth: int) -> bool:
        if isinstance(value, n.Const) or value in self.pushed:
            return True
        source = b.definitions.get(value) if depth else None
        return source is not None and all(self._is_uniform(b, x, depth - 1) for x in source.args)


class _Row:
    """What the table says of a reference's buffer."""

    def __init__(self, table: n.Region, origin: Expr) -> None:
        b, self._origin = origin.b, origin
        self._serial = (origin >> OFFSET_BITS).resize(Type.I32)
        rows = b.length(table, 0, ROW.size)
        row = n.Index((self._serial & Expr(b, rows) - 1).value, ROW.size, rows)
        loaded = b.load(n.Address(table, 0, (row,), 16, ""), Type.I64, 3, volatile=False)
        self._start, self._size, self._position = wrap(b, loaded)

    def locate(self, address: Expr, size: int, unit: int) -> tuple[Expr, Expr]:
        """The two indices of `size` bytes, which are out of range unless the buffer holds them."""
        offset = address - self._start
        fits = offset.op(Op.ULE, self._size) & offset.like(size).op(Op.ULE, self._size - offset)
        valid = fits & self._start.op(Op.NE, 0) & (address & unit - 1).equals(0)
        high, low = _split(self._position + offset, unit)
        distance = (address - (self._origin >> OFFSET_BITS << OFFSET_BITS)).resize(Type.I32)
        return valid.select(high, self._serial | REFUSED), valid.select(low, distance)

    def as_array(self, pointer: ReferencePointer) -> tuple[Expr, n.Index]:
        """The address of the first element that the index may reach, and an index from there.

        All lanes then share the check but for one comparison, and a CPU can load them as a vector.
        """
        ((index, stride, signed),), size = pointer.terms, pointer.shape.size
        first = self._origin + pointer.offset
        back = (first - self._start).op(Op.UDIV, stride).op(Op.UMIN, _HIGH * signed)
        first -= back * stride
        room = (self._size - (first - self._start) - size + stride).op(Op.SMAX, 0)
        count = room.op(Op.UDIV, stride).op(Op.UMIN, Type.I32.mask).resize(Type.I32)
        element = back.resize(Type.I32) + Expr(first.b, index)
        return first, n.Index(element.value, stride, count.value, signed=True)


def _split(position: Expr, unit: int) -> tuple[Expr, Expr]:
    low = position.resize(Type.I32) & _HIGH - 1
    return (position >> LOW_BITS).resize(Type.I32), low >> unit.bit_length() - 1
