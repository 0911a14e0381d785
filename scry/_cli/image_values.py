"""Images and samplers from the command line, and pictures of the images that a kernel writes."""

from __future__ import annotations

import io
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from scry._api.sampler import Sampler
from scry._compiler.spirv.formats import Format
from scry._compiler.spirv.images import Address, Compare, Filter, ImageType
from scry._compiler.spirv.reflect import Resource
from scry._runtime.data.convert import Array
from scry._runtime.images import pictures, shapes, texels
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from collections.abc import Callable

    from scry._api.device import Device

_ZEROS = re.compile(r"zeros:([0-9]+(?:[,x][0-9]+)*)(?::([\w-]+))?")
_OPTIONS = {
    word: option
    for option, words in (("filter", Filter), ("address", Address), ("compare", Compare))
    for word in get_args(words)
}
_BLANK = {"f32": "rgba8unorm", "u32": "rgba32uint", "i32": "rgba32sint"}
_INSTALL = "Pictures need Pillow. Install it with `pip install pillow` (scry's images extra)."


@dataclass(frozen=True)
class ImageValue:
    data: Array
    format: Format
    declared: ImageType
    sampler: Sampler | None
    path: str | None

    def put(self, device: Device) -> tuple[Any, Callable[[], Array]]:
        """A new argument, and the way to read it afterwards."""
        image: Any
        if self.declared.kind == "buffer":
            image = device.upload(self.data)
        else:
            image = device.image(self.data, self.format.name, kind=self.declared.kind)
        return (image, self.sampler) if self.sampler else image, image.download

    @property
    def extent(self) -> tuple[int, int, int]:
        size, _ = shapes.split(self.data.shape, self.declared.kind, "The image")
        return shapes.layout_of(self.format, self.declared.kind, size).extent

    def png(self, data: Array) -> bytes | None:
        """Of what it holds after the call, if that is a picture."""
        if self.declared.kind != "2d" or not pictures.have_pillow():
            return None
        pictures.picture(np.atleast_3d(data), self.format).save(file := io.BytesIO(), "PNG")
        return file.getvalue()


def sampler(text: str) -> Sampler | None:
    """From words such as `nearest+repeat`, or None if it is anything else."""
    words = re.split("[+,]", text)
    if not all(word in _OPTIONS for word in words):
        return None
    options: dict[str, Any] = {_OPTIONS[word]: word for word in words}
    return Sampler(**options)


def parse(text: str, resource: Resource, load: Callable[[str], Array]) -> ImageValue | Sampler:
    """`load` reads a .npy file."""
    declared = resource.blocks[0].image
    if declared is None:
        if found := sampler(text):
            return found
        words = ", ".join(_OPTIONS)
        raise ArgumentError(f"{resource} is a sampler, so join with + some of: {words}.")
    path, _, words = text.rpartition("@")
    own = sampler(words) if path and resource.kind.has_sampler else None
    path = path if own else text
    if zeros := _ZEROS.fullmatch(path):
        blank = "depth32float" if declared.depth else _BLANK[declared.sample_type]
        format_ = texels.named(zeros[2] or (declared.format.name if declared.format else blank))
        size = tuple(map(int, re.split("[,x]", zeros[1])))
        shapes.layout_of(format_, declared.kind, size)
        try:
            data = np.zeros(
                size + (format_.channels,) * (format_.channels > 1), texels.dtype_of(format_)
            )
        except (ValueError, OverflowError) as error:
            raise ArgumentError(f"Cannot make zeros of size {size}: {error}") from None
        return ImageValue(data, format_, declared, own, None)
    data = load(path) if path.lower().endswith(".npy") else _read_picture(path, declared)
    what = f"'{path}', for {resource},"
    _, channels = shapes.split(data.shape, declared.kind, what)
    format_ = texels.for_binding(declared, data.dtype, channels or 1, what)
    texels.check(data.dtype, channels or 1, format_, what)
    return ImageValue(data, format_, declared, own, path)


def _read_picture(path: str, declared: ImageType) -> Array:
    """With the channels of the declared format. Without one, grey is the same in each colour."""
    if not pictures.have_pillow():
        raise ArgumentError(_INSTALL)
    import PIL.Image

    channels = declared.format.channels if declared.format else 1 if declared.depth else 4
    try:
        with PIL.Image.open(path) as picture:
            if picture.mode in ("I", "I;16", "F"):  # Converting these would cut them to 8 bits.
                data = np.asarray(picture, np.uint16 if picture.mode == "I" else None)
                return np.dstack([data] * min(channels, 3))
            data = np.asarray(picture.convert("L" if channels == 1 else "RGBA"))
            return np.atleast_3d(data)[..., :channels]
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ArgumentError(
            f"Cannot read '{path}': {reason}. An image is a picture such as x.png, a .npy file, "
            "or zeros:HEIGHT,WIDTH."
        ) from None
