"""Between an array's shape, in NumPy's order, and an image's extent, in a shader's."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np

from scry._backends.images import ImageLayout, ImagePart
from scry._compiler.spirv.formats import Format
from scry._compiler.spirv.images import ImageKind
from scry._runtime.data.convert import show
from scry.errors import ArgumentError, LimitError

if TYPE_CHECKING:
    from scry._backends.info import DeviceInfo

CUBE_FACES = 6

# For each kind, what its arrays' axes are: x, y, or z, which is also for layers.
_AXES: dict[ImageKind, str] = {
    "1d": "x",
    "2d": "yx",
    "3d": "zyx",
    "1d-array": "zx",
    "2d-array": "zyx",
    "cube": "zyx",
    "cube-array": "zyx",
    "buffer": "x",
}
_MAX_TEXELS = 1 << 31  # Generated code counts them, with all levels, in 32 bits.


def checked_kind(kind: object) -> ImageKind:
    kinds = [each for each in _AXES if each != "buffer"]
    if not isinstance(kind, str) or kind not in kinds:
        raise ArgumentError(f"An image's kind is one of {', '.join(kinds)}, not {show(kind)}.")
    return cast("ImageKind", kind)


def size_of(part: ImagePart) -> tuple[int, ...]:
    """In NumPy's order, without channels."""
    return tuple(part.extent["xyz".index(axis)] for axis in _AXES[part.kind])


def split(shape: tuple[int, ...], kind: ImageKind, what: str) -> tuple[tuple[int, ...], int | None]:
    """An array's size, and the length of its axis of channels if it has one."""
    count = len(_AXES[kind])
    if len(shape) == count or (len(shape) == count + 1 and 1 <= shape[-1] <= 4):
        return shape[:count], shape[-1] if len(shape) > count else None
    raise ArgumentError(
        f"{what} has shape {shape}, but that of a {kind} image is ({_names(kind)}), "
        "or that and 1 to 4 channels."
    )


def layout_of(
    format_: Format, kind: ImageKind, size: tuple[int, ...], levels: object = 1
) -> ImageLayout:
    if len(size) != len(_AXES[kind]) or (0 in size and kind != "buffer"):
        raise ArgumentError(
            f"The size of a {kind} image is ({_names(kind)}), each 1 or more, not {size}."
        )
    lengths = dict(zip(_AXES[kind], size, strict=True))
    width, height, depth = (lengths.get(axis, 1) for axis in "xyz")
    faces = depth % CUBE_FACES == 0 if kind == "cube-array" else depth == CUBE_FACES
    if kind.startswith("cube") and not (faces and width == height):
        raise ArgumentError(
            f"A cube is six square faces, so a {kind} image can't have the size {size}."
        )
    most = max(width, height, depth if kind == "3d" else 1).bit_length()
    count = most if isinstance(levels, str) and levels == "all" else levels
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or not 0 < count <= most:
        raise ArgumentError(
            f"levels is 'all' or 1 to {most} for a {kind} image of size {size}, not {show(levels)}."
        )
    return ImageLayout(format_, kind, (width, height, depth), int(count))


def check_limits(layout: ImageLayout, info: DeviceInfo) -> None:
    limits, (width, height, depth) = info.limits, layout.extent
    if layout.kind == "buffer":
        demands = []
    elif layout.kind == "3d":
        demands = [("along a side", max(layout.extent), limits.image_size_3d)]
    else:
        demands = [("along a side", max(width, height), limits.image_size)]
        demands += [("layers", depth, limits.image_layers)]
    for what, needed, most in [*demands, ("texels", width * height * depth, _MAX_TEXELS)]:
        if needed > most:
            raise LimitError(
                f"A {layout.kind} image of extent {show(layout.extent)} has "
                f"{show(needed)} {what}, but the limit on {info.id} is {most}."
            )


def _names(kind: ImageKind) -> str:
    third = "depth" if kind == "3d" else "faces" if kind.startswith("cube") else "layers"
    return ", ".join({"x": "width", "y": "height", "z": third}[axis] for axis in _AXES[kind])
