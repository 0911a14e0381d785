"""What the compiler and the runtime agree on about images and samplers.

A call's images are either all the device's own, or all **emulated**. An emulated image is an
ordinary storage slot of texels. Its format and its samplers are compiled into the program, and
what may differ between calls of one program, such as its size, is a row of a hidden uniform block.
"""

from __future__ import annotations

import struct
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from scry._compiler.spirv.formats import Format, SampleType

ImageKind = Literal["1d", "2d", "3d", "1d-array", "2d-array", "cube", "cube-array", "buffer"]
Filter = Literal["nearest", "linear"]
Address = Literal["clamp", "repeat", "mirror", "border"]
Compare = Literal[
    "never", "less", "equal", "less-equal", "greater", "not-equal", "greater-equal", "always"
]

MAX_LEVELS = 16

# A row of the table, in bytes.
ROW_EXTENT = 0
"""Four u32: the first level's width, height, and depth or layers, and the number of levels.

What an image lacks is 1. A cube is six layers: +x, -x, +y, -y, +z, -z. A level's width, height and
depth are `max(1, first >> level)`. Only a texel buffer can have a width of 0.
"""
ROW_STARTS = 16
"""A u32 for each level: the index of its first texel in the slot.

From there a level's texels lie without gaps, as `[z or layer][y][x]`.
"""
ROW_TEXTURE = 80
"""A u64: a CUDA texture object, where `Emulated.texture` is set."""
ROW_SIZE = 96

_ROW = struct.Struct(f"<4I{MAX_LEVELS}IQ8x")


class ImageType(NamedTuple):
    """An image as a shader declares it, with what the entry does with it."""

    kind: ImageKind
    sample_type: SampleType
    format: Format | None = None
    depth: bool = False
    """Whether it is declared as a depth image."""
    atomic: bool = False

    def __str__(self) -> str:
        what = "depth" if self.depth else self.format or self.sample_type
        return f"image<{self.kind}, {what}>"


class SamplerState(NamedTuple):
    """Coordinates are always normalized, and there is no anisotropy and no bias."""

    filter: Filter = "linear"
    level_filter: Filter = "linear"
    address: tuple[Address, Address, Address] = ("clamp", "clamp", "clamp")
    border: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Transparent black, opaque black or opaque white."""
    compare: Compare | None = None

    @property
    def is_linear(self) -> bool:
        return "linear" in (self.filter, self.level_filter)


class Emulated(NamedTuple):
    """All that generated code knows of one image."""

    slot: int
    """Its index in the program's slots. The slot keeps the image's set and binding."""
    format: Format
    mipmapped: bool = False
    """False promises that it has one level."""
    texture: bool = False
    """Whether its row has a texture object, made with the one sampler that it is used with.

    Then it is a 2D image of one level that holds no integers, and that sampler doesn't compare.
    """


@dataclass(frozen=True)
class Emulation:
    images: tuple[Emulated, ...]
    """In the order of their slots. The one at index `i` has row `i` of the table."""
    samplers: Mapping[tuple[int, int], tuple[SamplerState, ...]]
    """By the set and binding of each sampler and combined image: one for each of its elements.

    A sampler has no slot of its own in such a program.
    """
    table: int
    """The index of the slot that holds the rows."""


def may_be_texture(kind: ImageKind, format_: Format, samplers: Collection[SamplerState]) -> bool:
    """Whether an image of one level that is read with these can have `Emulated.texture`."""
    is_plain = format_.sample_type == "f32" and not (format_.packed or format_.bgra)
    return kind == "2d" and is_plain and [state.compare for state in samplers] == [None]


def table_row(extent: Sequence[int], starts: Sequence[int], texture: int = 0) -> bytes:
    return _ROW.pack(*extent, len(starts), *starts, *[0] * (MAX_LEVELS - len(starts)), texture)
