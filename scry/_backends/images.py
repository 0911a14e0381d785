"""Images, as backends see them.

Every image has one **linear order**: level after level, each at a multiple of 256 bytes, and in a
level `[z or layer][y][x]` without gaps. Most devices keep an image just so, in an ordinary
allocation. An **opaque** image is the device's own object, but its spans still count bytes in that
order, so all that orders work by spans serves it too.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, product
from math import prod
from typing import NamedTuple

from scry._compiler.spirv.formats import Format
from scry._compiler.spirv.images import ImageKind

LEVEL_ALIGNMENT = 256

Extent = tuple[int, int, int]


class ImageLayout(NamedTuple):
    """A whole image."""

    format: Format
    kind: ImageKind
    extent: Extent
    """The first level's width, height, and depth or layers."""
    levels: int

    @property
    def layers(self) -> int:
        return 1 if self.kind == "3d" else self.extent[2]

    @property
    def nbytes(self) -> int:
        return self.whole().end

    def extent_at(self, level: int) -> Extent:
        width, height, depth = self.extent
        if not level:
            return self.extent
        depth = depth >> level if self.kind == "3d" else depth
        return max(width >> level, 1), max(height >> level, 1), max(depth, 1)

    def whole(self) -> ImagePart:
        return part_of(self, self.kind, range(self.levels), range(self.layers))


@dataclass(frozen=True, eq=False)
class ImagePart:
    """Some levels of some layers, seen as an image of a kind. Get one from `part_of`."""

    layout: ImageLayout
    kind: ImageKind
    levels: range
    layers: range

    @cached_property
    def extent(self) -> Extent:
        width, height, depth = self.layout.extent_at(self.levels[0])
        return width, height, depth if self.kind == "3d" else len(self.layers)

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """Of each of its levels, in bytes from the start of the whole image."""
        layout, size = self.layout, self.layout.format.size
        extents = [layout.extent_at(level) for level in range(self.levels.stop)]
        sizes = (prod(extent) * size + LEVEL_ALIGNMENT - 1 & -LEVEL_ALIGNMENT for extent in extents)
        wholes = list(accumulate(sizes, initial=0))
        skipped = self.layers[0] * size
        return tuple(wholes[at] + skipped * prod(extents[at][:2]) for at in self.levels)

    @cached_property
    def end(self) -> int:
        last = self.level(len(self.levels) - 1)
        return self.starts[-1] + prod(last.extent) * self.layout.format.size

    def level(self, index: int) -> ImagePart:
        return part_of(self.layout, self.kind, self.levels[index : index + 1], self.layers)

    def meets(self, other: ImagePart) -> bool:
        """Whether two parts of one image share texels."""
        pairs = (self.levels, other.levels), (self.layers, other.layers)
        return all(a.start < b.stop and b.start < a.stop for a, b in pairs)


# A call's key holds parts, which hash quickly by identity. This makes equal ones the same object.
part_of = lru_cache(maxsize=4096)(ImagePart)


def bands(extent: Extent, format_: Format, most: int) -> Iterator[tuple[int, int]]:
    """A level in pieces, each as a start and a size in bytes: whole slices, or rows of one.

    None has more than `most` bytes, unless it is one row.
    """
    width, height, depth = extent
    row = width * format_.size
    rows = max(most // row, 1)
    slices = max(rows // height, 1)
    for z, y in product(range(0, depth, slices), range(0, height, rows)):
        yield (z * height + y) * row, min(slices, depth - z) * min(rows, height - y) * row
