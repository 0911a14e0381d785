"""Where the texels of an emulated image lie, as its row of the table says."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple, TypeAlias

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.expressions import Expr, Vector, unwrap, wrap
from scry._compiler.ir.building.flow import FlowBuilder
from scry._compiler.ir.emulation import conversion
from scry._compiler.ir.operations import Op, Space, Type
from scry._compiler.spirv.images import (
    MAX_LEVELS,
    ROW_EXTENT,
    ROW_STARTS,
    ROW_TEXTURE,
    Emulated,
    ImageKind,
)

X, Y, Z = range(3)
Position: TypeAlias = Mapping[int, Expr]
"""A texel's index along each axis that its image has. A layer, or a cube's face, is along Z."""

AXES: dict[ImageKind, tuple[int, ...]] = {
    "buffer": (X,),
    "1d": (X,),
    "1d-array": (X, Z),
    "2d": (X, Y),
    **dict.fromkeys(("3d", "2d-array", "cube", "cube-array"), (X, Y, Z)),
}


class Level(NamedTuple):
    extent: Vector
    start: Expr
    """The index of its first texel."""


class Texels:
    """One image. Making one loads its row, so do that where all its uses can see the values."""

    def __init__(self, b: FlowBuilder, image: Emulated, name: str, table: n.Region, row: int):
        self.format = image.format
        self.mipmapped = image.mipmapped
        self._b = b
        self._region = n.Region(Space.BUFFER, name, 0, slot=image.slot)
        self._table = table
        self._row = row
        *extent, levels = self._field(ROW_EXTENT, Type.I32, 4)
        self.base = Level(extent, *self._field(ROW_STARTS, Type.I32))
        self.levels = levels if image.mipmapped else levels.like(1)
        self.texture = self._field(ROW_TEXTURE, Type.I64)[0].value if image.texture else None

    def level(self, number: Expr | None, kind: ImageKind) -> Level:
        """Of a level that the image lacks, it gives something that is safe to use."""
        if number is None or not self.mipmapped or number.value == number.like(0).value:
            return self.base
        halved = [(size >> number).op(Op.UMAX, 1) for size in self.base.extent]
        extent = halved if kind == "3d" else [*halved[:Z], self.base.extent[Z]]
        index = n.Index(number.op(Op.UREM, MAX_LEVELS).value, 4, number.like(MAX_LEVELS).value)
        address = n.Address(self._table, self._row + ROW_STARTS, (index,), 4, "")
        return Level(extent, Expr(self._b, self._b.load(address, Type.I32, 1, False)[0]))

    def address(self, level: Level, at: Position, wanted: Expr | None = None) -> n.Address:
        """It is out of bounds if the position is outside the level, or if `wanted` is false."""
        width, row = level.extent[X], self._first_in_row(level, at)
        tests = [at[axis].op(Op.ULT, level.extent[axis]) for axis in at if axis != X]
        tests += [wanted] if wanted else []
        if level is not self.base:
            return self._single(row + at[X], [*tests, at[X].op(Op.ULT, width)])
        # With x as an index of its own, consumers see that a row's texels are consecutive.
        rows = self._count() - width + 1
        return self._address((at[X], width), (_only_if(row, tests), rows))

    def inner_address(self, level: Level, at: Position, tests: Vector) -> n.Address:
        """For a position that lies in the level wherever all of `tests` hold."""
        return self._single(self._first_in_row(level, at) + at[X], tests)

    def read(self, address: n.Address, *, volatile: bool = False) -> list[Expr]:
        """A texel's raw channels."""
        loaded = self._b.load(address, *conversion.words(self.format), volatile)
        return conversion.decode(self.format, wrap(self._b, loaded))

    def write(self, address: n.Address, channels: Vector, *, volatile: bool) -> None:
        words = unwrap(conversion.encode(self.format, channels))
        self._b.emit(n.Store(address, words, volatile, self._b.location))

    def _first_in_row(self, level: Level, at: Position) -> Expr:
        width, height, _ = level.extent
        zero = width.like(0)
        return level.start + (at.get(Z, zero) * height + at.get(Y, zero)) * width

    def _count(self) -> Expr:
        return Expr(self._b, self._b.length(self._region, 0, self.format.size))

    def _single(self, index: Expr, tests: Vector) -> n.Address:
        return self._address((_only_if(index, tests), self._count()))

    def _address(self, *pairs: tuple[Expr, Expr]) -> n.Address:
        size = self.format.size
        indices = tuple(
            n.Index(index.value, size, length.value, nearby=True) for index, length in pairs
        )
        return n.Address(self._region, 0, indices, size, self._region.name)

    def _field(self, offset: int, type: Type, width: int = 1) -> list[Expr]:
        address = n.Address(self._table, self._row + offset, (), 16, "")
        return wrap(self._b, self._b.load(address, type, width, False))


def _only_if(index: Expr, tests: Vector) -> Expr:
    return reduce(Expr.__and__, tests).select(index, -1) if tests else index
