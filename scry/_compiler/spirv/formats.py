"""The formats of images. Each is one row, which all layers read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from scry._compiler.spirv.names import ImageFormat

Number = Literal["unorm", "snorm", "uint", "sint", "float", "ufloat"]
SampleType = Literal["f32", "u32", "i32"]

_SAMPLE_TYPES: dict[str, SampleType] = {"uint": "u32", "sint": "i32"}


@dataclass(frozen=True, eq=False)
class Format:
    """A texel is little-endian, with its first channel in the lowest bits."""

    name: str
    """WebGPU's."""
    bits: tuple[int, ...]
    """Of each channel, as they are stored."""
    number: Number
    """A `ufloat` has no sign, and five bits of exponent above its mantissa."""
    glsl: str = ""
    """The layout qualifier that declares it, if there is one."""
    spirv: int = ImageFormat.Unknown
    srgb: bool = False
    """Whether the three colours are stored with sRGB's curve."""
    bgra: bool = False
    """Whether blue is stored first and red third."""
    shared_exponent: bool = False
    """Whether the channels are only mantissas, with one exponent in the top five bits."""
    depth: bool = False

    @property
    def channels(self) -> int:
        return len(self.bits)

    @property
    def size(self) -> int:
        """Of a texel, in bytes: a power of two."""
        return -(-sum(self.bits) // 8)

    @property
    def packed(self) -> bool:
        """Whether its channels are fields of one 32-bit word, and not whole bytes."""
        return self.bits[0] % 8 != 0

    @property
    def sample_type(self) -> SampleType:
        """What a shader reads from it."""
        return _SAMPLE_TYPES.get(self.number, "f32")

    def __repr__(self) -> str:
        return self.name


def _plain(channels: str, bits: int, number: Number) -> Format:
    suffix = {"unorm": "", "snorm": "_snorm", "uint": "ui", "sint": "i", "float": "f"}[number]
    glsl = f"{channels}{bits}{suffix}"
    spirv = getattr(ImageFormat, glsl.capitalize().replace("_s", "S"))
    return Format(f"{channels}{bits}{number}", (bits,) * len(channels), number, glsl, spirv)


_NUMBERS: dict[int, tuple[Number, ...]] = {
    8: ("unorm", "snorm", "uint", "sint"),
    16: ("unorm", "snorm", "uint", "sint", "float"),
    32: ("uint", "sint", "float"),
}
_ALL = (
    *(_plain(c, bits, n) for c in ("r", "rg", "rgba") for bits in _NUMBERS for n in _NUMBERS[bits]),
    Format("rgba8unorm-srgb", (8, 8, 8, 8), "unorm", srgb=True),
    Format("bgra8unorm", (8, 8, 8, 8), "unorm", bgra=True),
    Format("bgra8unorm-srgb", (8, 8, 8, 8), "unorm", srgb=True, bgra=True),
    Format("rgb10a2unorm", (10, 10, 10, 2), "unorm", "rgb10_a2", ImageFormat.Rgb10A2),
    Format("rgb10a2uint", (10, 10, 10, 2), "uint", "rgb10_a2ui", ImageFormat.Rgb10a2ui),
    Format("rg11b10ufloat", (11, 11, 10), "ufloat", "r11f_g11f_b10f", ImageFormat.R11fG11fB10f),
    Format("rgb9e5ufloat", (9, 9, 9), "ufloat", shared_exponent=True),
    Format("depth32float", (32,), "float", depth=True),
)

FORMATS = {each.name: each for each in _ALL}
BY_GLSL = {each.glsl: each for each in _ALL if each.glsl}
BY_SPIRV = {each.spirv: each for each in _ALL if each.spirv}
