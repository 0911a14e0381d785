"""Variable pointers.

A pointer that is selected, stored, returned or compared becomes a handle: an I64 with its region's
number in the top bits and a byte offset below. Null is 0, and so is a pointer that left its array.
An access through a handle branches over the regions that it may name, so the IR needs no pointers.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.flow import FlowBuilder
from scry._compiler.ir.fold import integer
from scry._compiler.ir.lowering.pointers import HandlePointer, MemoryPointer, literal, narrow_index
from scry._compiler.ir.operations import Op, Space, Type
from scry._compiler.spirv import names as spv

_OFFSET_BITS = 48
_NULL = integer(Type.I64, 0)


class Handles:
    def __init__(self, builder: FlowBuilder) -> None:
        self.b = builder
        self._numbers: dict[n.Region, int] = {}

    def from_memory(self, pointer: MemoryPointer) -> HandlePointer:
        handle: n.Value = _i64(self._number(pointer.region) << _OFFSET_BITS | pointer.offset)
        for index in pointer.indices:
            length = index.length.bits if isinstance(index.length, n.Const) else 0
            handle = self._subscript(handle, index.value, index.stride, length)
        return HandlePointer(pointer.shape, handle, (pointer.region,), pointer.volatile)

    def step(self, pointer: HandlePointer, index: n.Value) -> HandlePointer:
        """A pointer to one member or element."""
        shape = pointer.shape
        if shape.op == spv.Op.TypeStruct:
            member = shape.members[literal(index)]
            handle = self.b.op(Op.ADD, pointer.handle, _i64(member.offset))
            volatile = pointer.volatile or member.volatile
            return HandlePointer(member.shape, handle, pointer.regions, volatile)
        handle = self._subscript(pointer.handle, index, shape.stride, shape.length)
        return replace(pointer, shape=shape.element, handle=handle)

    def advance(self, pointer: HandlePointer, elements: n.Value, stride: int) -> HandlePointer:
        """A pointer a signed number of elements further on."""
        b = self.b
        wide = b.resize(Type.I64, elements, signed=True)
        fits = b.op(Op.EQ, wide, b.resize(Type.I64, b.resize(Type.I32, wide), signed=True))
        return replace(pointer, handle=self._move(pointer.handle, wide, stride, fits))

    def access(
        self, pointer: HandlePointer, missing: Scalars, action: Callable[[MemoryPointer], Scalars]
    ) -> Scalars:
        """Do `action` in the region that the handle names. With none, the result is `missing`."""
        return self.branch(pointer, missing, lambda region: action(self._resolve(pointer, region)))

    def branch(
        self, pointer: HandlePointer, missing: Scalars, action: Callable[[n.Region], Scalars]
    ) -> Scalars:
        b = self.b
        key, done = b.new_key(), b.begin_block()
        number = b.op(Op.LSHR, pointer.handle, _i64(_OFFSET_BITS))
        for region in pointer.regions:
            matches = b.op(Op.EQ, number, _i64(self._number(region)))
            if matches != integer(Type.BOOL, 0):
                arm = b.begin_if(matches)
                b.assign(key, action(region))
                b.jump(done)
                b.end_if(arm)
        b.assign(key, missing)
        b.jump(done)
        b.end_block(done)
        return b.variables.pop(key)

    def offset(self, pointer: HandlePointer) -> n.Value:
        return self.b.op(Op.AND, pointer.handle, _i64((1 << _OFFSET_BITS) - 1))

    def _resolve(self, pointer: HandlePointer, region: n.Region) -> MemoryPointer:
        """The region is read as an array of overlapping objects, one at each aligned offset."""
        b, shape = self.b, pointer.shape
        unit = shape.scalar_align
        position = narrow_index(b, b.op(Op.UDIV, self.offset(pointer), _i64(unit)), signed=False)
        if region.space is Space.BUFFER:
            length = b.length(region, shape.size - unit, unit)
        else:
            length = integer(Type.I32, (region.size - shape.size) // unit + 1)
        index = n.Index(position, unit, length)
        return MemoryPointer(shape, region, region.name + "[]", pointer.volatile, indices=(index,))

    def _subscript(self, handle: n.Value, index: n.Value, stride: int, length: int) -> n.Value:
        """A runtime array has length 0 here: the access itself is checked against the view."""
        b = self.b
        fits = b.op(Op.ULT, index, integer(Type.I32, length)) if length else integer(Type.BOOL, 1)
        return self._move(handle, b.resize(Type.I64, index), stride, fits)

    def _move(self, handle: n.Value, count: n.Value, stride: int, fits: n.Value) -> n.Value:
        b = self.b
        moved = b.op(Op.ADD, handle, b.op(Op.MUL, count, _i64(stride)))
        same_region = b.op(Op.ULT, b.op(Op.XOR, moved, handle), _i64(1 << _OFFSET_BITS))
        return b.op(Op.SELECT, b.op(Op.AND, fits, same_region), moved, _NULL)

    def _number(self, region: n.Region) -> int:
        return self._numbers.setdefault(region, len(self._numbers) + 1)


def _i64(number: int) -> n.Const:
    return integer(Type.I64, number)
