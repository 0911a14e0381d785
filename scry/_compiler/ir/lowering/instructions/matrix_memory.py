"""Loads and stores of cooperative matrices, as each lane's accesses of its own elements.

So they are bounded, and checked by the sanitizer, like any others.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.branching import choose
from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.expressions import Expr, Vector, unwrap, wrap
from scry._compiler.ir.lowering import pointers
from scry._compiler.ir.lowering.builtins import lane
from scry._compiler.ir.lowering.context import Context, Handler
from scry._compiler.ir.lowering.instructions.adapters import vector
from scry._compiler.ir.lowering.instructions.matrices import scalars_of, words_of
from scry._compiler.ir.lowering.instructions.memory import follow, with_access
from scry._compiler.ir.lowering.pointers import MemoryPointer, Pointer
from scry._compiler.ir.lowering.references import ReferencePointer
from scry._compiler.ir.lowering.routines import CHAINS
from scry._compiler.ir.lowering.shapes import Lacking, Shape, array_of
from scry._compiler.ir.operations import Op, Space, Type
from scry._compiler.spirv.matrices import B
from scry._compiler.spirv.module import Instruction
from scry._compiler.spirv.names import Op as Spv

_ARRAYS = (Spv.TypeArray, Spv.TypeRuntimeArray)
_LINE = 16  # The bytes that one lane names in a spread load.
_ROW_MAJOR, _COLUMN_MAJOR = 0, 1


class _Tile(NamedTuple):
    """Where a matrix lies in an array. `start` and `stride` count in `unit` bytes."""

    c: Context
    shape: Shape
    array: MemoryPointer | ReferencePointer
    start: Expr
    stride: Expr
    unit: int
    by_rows: bool

    @property
    def in_runs(self) -> bool:
        """Whether the adjacent slots of a lane are adjacent in memory."""
        return self.shape.layout.run > 1 and self.by_rows != (self.shape.layout.matrix.use == B)

    def if_aligned(
        self, size: int, quick: Callable[[], Scalars], slow: Callable[[], Scalars]
    ) -> Scalars:
        """Vulkan demands the alignment, but a GPU would fault on a shader that lacks it."""
        array = self.array
        if not isinstance(array, MemoryPointer):
            return slow()
        if any(part % size for part in (array.offset, *(i.stride for i in array.indices))):
            return slow()
        aligned = ((self.start | self.stride) & max(size // self.unit - 1, 0)).equals(0)
        return choose(self.c.b, [(aligned.value, quick)], slow)

    def piece(self, row: Expr, column: Expr, type: Type, width: int) -> Pointer:
        """Of `width` scalars, which start at an element."""
        size, element = type.size * width, self.shape.scalar.size
        line, within = (row, column) if self.by_rows else (column, row)
        start, stride = (_rescaled(x, self.unit, size) for x in (self.start, self.stride))
        index = (start + line * stride + _rescaled(within, element, size)).value
        array = replace(self.array, shape=array_of(type, width, self.array.shape.size // size))
        if isinstance(array, ReferencePointer):
            return array.step(self.c.b, index, False)
        return pointers.step(self.c.b, array, index, False)

    def pieces(self, type: Type, width: int) -> list[Pointer]:
        """This lane's, in the order of its slots."""
        layout, step = self.shape.layout, type.size * width // self.shape.scalar.size
        row, column = layout.of_lane(lane(self.c.b))
        offsets = map(layout.of_slot, range(0, layout.slots, step))
        return [self.piece(row + down, column + across, type, width) for down, across in offsets]


def _rescaled(count: Expr, old: int, new: int) -> Expr:
    return count * (old // new) if old >= new else count.op(Op.UDIV, new // old)


def _on_tile(
    c: Context, shape: Shape, operands: tuple[int, ...], work: Callable[[_Tile], Scalars]
) -> Scalars:
    """`operands` are the pointer, the order, the stride, and those of any access."""
    pointer, order, *rest = operands
    chain = c.module.defs[pointer]
    if chain.op not in CHAINS or c.literal(order) not in (_ROW_MAJOR, _COLUMN_MAJOR) or not rest:
        raise Lacking("a cooperative matrix that doesn't lie in an array, by rows or by columns")
    base, *indexes = chain.args
    levels = [c.pointer(base).shape]
    for index in indexes[:-1]:
        level = levels[-1]
        levels.append(level.members[c.literal(index)].shape if level.members else level.element)
    # A matrix may run on through the rows of an array of arrays.
    first = max((at + 1 for at, level in enumerate(levels) if level.op not in _ARRAYS), default=0)
    if first == len(levels):
        raise Lacking("a cooperative matrix that doesn't lie in an array")
    strides = [level.stride for level in levels[first:]]
    unit = math.gcd(*strides, _LINE)
    start = lane(c.b).like(0)
    for index, stride in zip(indexes[first:], strides, strict=True):
        word = Expr(c.b, pointers.narrow_index(c.b, c.scalar(index), False))
        start += word * (stride // unit)
    pitch = Expr(c.b, c.scalar(rest[0])).resize(Type.I32) * (strides[-1] // unit)
    by_rows = c.literal(order) == _ROW_MAJOR

    def run(array: MemoryPointer | ReferencePointer) -> Scalars:
        if 0 < array.shape.size < max(_LINE, shape.scalar.size):
            raise Lacking("a cooperative matrix in an array of less than 16 bytes")
        return work(_Tile(c, shape, array, start, pitch, unit, by_rows))

    array = with_access(follow(c, c.pointer(base), tuple(indexes[:first])), tuple(rest[1:]))
    return run(array) if isinstance(array, ReferencePointer) else c.access(array, (), run)


def _run_type(shape: Shape) -> tuple[Type, int]:
    """How a run of slots is accessed: small elements go as one word."""
    run, type = shape.layout.run, shape.scalar
    return (Type.I32, 1) if run * type.size == 4 else (type, run)


def _load_tile(tile: _Tile) -> Scalars:
    c, shape = tile.c, tile.shape
    type, width = _run_type(shape)
    packed = type is not shape.scalar

    def load(type: Type, width: int) -> Vector:
        return wrap(c.b, tuple(x for piece in tile.pieces(type, width) for x in c.load(piece)))

    def slow() -> Scalars:
        return unwrap((words_of if packed else list)(load(shape.scalar, 1)))

    shared = isinstance(tile.array, MemoryPointer) and tile.array.region.space is Space.WORKGROUP
    if packed and shared and (tile.in_runs or shape.scalar.size == 2):
        values = tile.if_aligned(_LINE, lambda: _spread(tile), slow)
    elif tile.in_runs:
        values = tile.if_aligned(type.size * width, lambda: unwrap(load(type, width)), slow)
    else:
        return unwrap(load(shape.scalar, 1))
    return unwrap(scalars_of(wrap(c.b, values), shape.scalar)) if packed else values


def _spread(tile: _Tile) -> Scalars:
    """Each word of a lane is from a block of eight lines, which eight lanes name."""
    b, layout = tile.c.b, tile.shape.layout
    own, blocks = lane(b), layout.slots // layout.run
    row, column = (own & 7, own.like(0)) if tile.by_rows else (own.like(0), own & 7)
    for bit in range(blocks.bit_length() - 1):
        down, across = layout.of_slot(layout.run << bit)
        row, column = row + (own >> 3 + bit & 1) * down, column + (own >> 3 + bit & 1) * across
    line = tile.piece(row, column, Type.I32, 4)
    assert isinstance(line, MemoryPointer)
    results = tuple(n.Value(Type.I32) for _ in range(blocks))
    spread = n.Spread.ROWS if tile.in_runs else n.Spread.COLUMNS
    address = pointers.address(b, line, 0, _LINE)
    b.emit(n.Load(results, Type.I32, address, location=b.location, spread=spread))
    return results


def _store_tile(tile: _Tile, values: Vector) -> Scalars:
    def store(parts: Vector, type: Type, width: int) -> Scalars:
        for at, piece in enumerate(tile.pieces(type, width)):
            tile.c.store(piece, unwrap(parts[at * width :][:width]))
        return ()

    def slow() -> Scalars:
        return store(values, tile.shape.scalar, 1)

    def quick() -> Scalars:
        return store(values if type is tile.shape.scalar else words_of(values), type, width)

    type, width = _run_type(tile.shape)
    return tile.if_aligned(type.size * width, quick, slow) if tile.in_runs else slow()


def _store(c: Context, inst: Instruction) -> None:
    pointer, matrix, *rest = inst.args
    values = vector(c, matrix)
    _on_tile(c, c.shapes.of(matrix), (pointer, *rest), lambda tile: _store_tile(tile, values))


HANDLERS: dict[int, Handler] = {
    Spv.CooperativeMatrixLoadKHR: lambda c, inst: _on_tile(
        c, c.shapes[inst.type], inst.args, _load_tile
    ),
    Spv.CooperativeMatrixStoreKHR: _store,
}
