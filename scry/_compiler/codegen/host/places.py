"""Where regions lie, and what an address comes to for the lanes of a gang.

Local arrays are interleaved: the scalar at offset `n` is a vector at `n * lanes`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from scry._compiler.codegen.builder import Operand, byte_string, number
from scry._compiler.codegen.host.abi import ALIGNMENT, FIRST_VIEW
from scry._compiler.codegen.host.values import Values
from scry._compiler.codegen.host.vectors import TRUE, Vectors, clear
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import Space, Type

_STACK_BYTES = 16 << 10  # For local arrays, in all. LLVM can turn those into registers.
_ZEROS = "@zeros"


class Place(NamedTuple):
    """An address with its uniform indices applied."""

    space: Space
    pointer: str
    inside: Operand
    """Whether those are in bounds. Outside a buffer they are clamped instead."""
    moving: tuple[n.Index, ...]
    """The other indices."""


class Places:
    def __init__(self, b: Vectors, values: Values) -> None:
        self.shared_size = 0
        self._b = b
        self._values = values
        self._starts: dict[n.Region, str | int] = {}

    def define(self, function: n.Function, *, suspends: bool) -> None:
        """Write, at the kernel's start, where each region is and how long each array is."""
        b, stack = self._b, 0
        for region in sorted(function.regions, key=lambda region: region.size):
            size = region.size * b.lanes
            if region.space is Space.BUFFER:
                self._starts[region] = b.assign(f"load ptr, ptr {self._view(region, 0)}")
            elif region.space is Space.PUSH:
                self._starts[region] = "%push"
            elif region.space is Space.CONSTANT:
                self._starts[region] = name = f"@table{len(self._starts)}"
                b.declare(f"{name} = private constant {byte_string(region.data)}, align 16")
            elif region.space is Space.WORKGROUP:
                self._starts[region] = b.at("%shared", self.shared_size)
                self.shared_size += region.size + -region.size % ALIGNMENT
            elif suspends or stack + size > _STACK_BYTES:
                self._starts[region] = b.lasting(max(size, 1))
            else:
                self._starts[region] = b.alloca(f"[{size} x i8], align 32", zeroed=size)
                stack += size
        for value in function.inputs:
            if isinstance(value, n.Length):
                view = b.load(Type.I64, 1, self._view(value.region, 1))
                room = b.intrinsic("smax", b.binary("sub", view, value.offset), number(Type.I64, 0))
                count = b.binary("udiv", room, value.stride)
                count = b.intrinsic("umin", count, number(Type.I64, Type.I32.mask))
                self._values[value] = b.cast("trunc", count, Type.I32)

    def clear(self, regions: Sequence[n.Region]) -> None:
        for region in regions:
            self._b.do(clear(self._start(region), region.size))

    def resolve(self, address: n.Address) -> Place:
        b, values, space = self._b, self._values, address.region.space
        scale = b.lanes if space is Space.LOCAL else 1
        pointer, inside = b.at(self._start(address.region), address.offset * scale), TRUE
        moving = []
        for index in address.indices:
            if not values.uniformity[index.value].uniform:
                moving.append(index)
                continue
            value, length = values[index.value], values[index.length]
            if space is Space.BUFFER:
                inside = b.both(inside, b.compare("ult", value, length))
            else:
                value = b.intrinsic("umin", value, b.binary("sub", length, 1))
            pointer = b.at(pointer, self.scaled(value, index.stride * scale))
        return Place(space, pointer, inside, tuple(moving))

    def scaled(self, index: Operand, stride: int) -> Operand:
        return self._b.binary("mul", self._b.cast("zext", index, Type.I64), stride)

    def readable(self, pointer: str, inside: Operand) -> str:
        """The pointer, or else one to a vector's worth of zeros."""
        if inside == TRUE:
            return pointer
        self._b.declare(f"{_ZEROS} = private constant [32 x i8] zeroinitializer, align 16")
        return self._b.assign(f"select {inside}, ptr {pointer}, ptr {_ZEROS}")

    def spread(self, place: Place, size: int) -> tuple[Operand, Operand]:
        """Each lane's offset from the place, and whether that is in bounds.

        An index that is out of bounds counts as 0. `size` is that of the scalar accessed.
        """
        b, values, inside = self._b, self._values, place.inside
        is_buffer, is_local = place.space is Space.BUFFER, place.space is Space.LOCAL
        type = Type.I64 if is_buffer else Type.I32
        offsets = b.series(type, size) if is_local else number(type, 0, b.lanes)
        for index in place.moving:
            value, length = values.vector(index.value), values.vector(index.length)
            if is_buffer:
                fits = b.compare("ult", value, length)
                inside = b.both(inside, fits)
                value = b.select(fits, value, number(Type.I32, 0, b.lanes))
                offset = self.scaled(value, index.stride)
            else:
                value = b.intrinsic("umin", value, b.binary("sub", length, 1))
                offset = b.binary("mul", value, index.stride * (b.lanes if is_local else 1))
            offsets = b.binary("add", offsets, offset)
        return offsets, inside

    def _start(self, region: n.Region) -> str:
        start = self._starts[region]
        return start if isinstance(start, str) else self._b.at(self._b.context, start)

    def _view(self, region: n.Region, word: int) -> str:
        return self._b.at("%arguments", 8 * (FIRST_VIEW + 2 * region.slot + word))
