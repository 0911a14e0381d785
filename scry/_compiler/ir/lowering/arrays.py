"""Arrays of buffers. Each element has a slot of its own, and an access branches to find it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.branching import over_elements
from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.flow import FlowBuilder
from scry._compiler.ir.fold import integer
from scry._compiler.ir.lowering import pointers
from scry._compiler.ir.lowering.pointers import IndirectPointer, MemoryPointer
from scry._compiler.ir.operations import Type


@dataclass(frozen=True)
class BuffersPointer(IndirectPointer):
    """Into an array of buffers."""

    count: int
    block: Callable[[int], MemoryPointer]
    """Gives the whole of one element."""
    path: tuple[tuple[n.Value, bool], ...] = ()
    """Each index, from the element's on, and whether it is signed."""

    def step(self, b: FlowBuilder, index: n.Value, signed: bool) -> Self:
        index, shape = pointers.narrow_index(b, index, signed), self.shape
        inner = shape.members[pointers.literal(index)].shape if shape.members else shape.element
        return replace(self, shape=inner, path=(*self.path, (index, signed)))

    def access(self, b: FlowBuilder, action: Callable[[MemoryPointer], Scalars]) -> Scalars:
        (chosen, is_signed), *rest = self.path

        def within(element: int) -> Scalars:
            place = self.block(element)
            for index, signed in rest:
                place = pointers.step(b, place, index, signed)
            if element == self.count - 1 and chosen != integer(Type.I32, element):
                check = n.Index(chosen, 0, integer(Type.I32, self.count), is_signed)
                place = replace(place, indices=(*place.indices, check))
            return action(replace(place, volatile=True) if self.volatile else place)

        return over_elements(b, chosen, self.count, within)

    def with_values(self, change: Callable[[n.Value], n.Value]) -> Self:
        return replace(self, path=tuple((change(index), signed) for index, signed in self.path))
