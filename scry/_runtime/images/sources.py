"""Images from what users have: arrays, Pillow's images, tensors and buffers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from scry._backends.base import HOST
from scry._runtime import views
from scry._runtime.data.convert import Array, as_array, raw
from scry._runtime.exchange import importing
from scry._runtime.images import conversions, levels, shapes, texels, transfers
from scry._runtime.images.views import ImageView, allocate
from scry._runtime.views import HasView, View
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._runtime.runtime import Runtime

_DATA = "The data"


def taken(data: Any) -> Array | View:
    """`data` where it is: on the host, or on a device."""
    if isinstance(data, HasView):
        return data.__scry__
    on_host = isinstance(data, np.ndarray) or (
        hasattr(data, "__dlpack_device__") and data.__dlpack_device__()[0] == HOST
    )
    if importing.is_tensor(data) and not on_host:
        return importing.from_dlpack(data, None, None)
    return texels.as_colours(data)


def create(runtime: Runtime, data: object, name: object, kind: object, count: object) -> ImageView:
    source, known = taken(data), shapes.checked_kind(kind)
    size, channels = shapes.split(source.shape, known, _DATA)
    format_ = texels.natural(source.dtype, channels or 1) if name is None else texels.named(name)
    texels.check(source.dtype, channels or 1, format_, _DATA)
    image = allocate(runtime, shapes.layout_of(format_, known, size, count), channels)
    store(image, source)
    levels.generate(image)
    return image


def empty(
    runtime: Runtime, size: tuple[int, ...], name: object, kind: object, count: object
) -> ImageView:
    format_ = texels.named(name)
    layout = shapes.layout_of(format_, shapes.checked_kind(kind), size, count)
    return allocate(runtime, layout, format_.channels if format_.channels > 1 else None)


def store(image: ImageView, source: Array | View) -> None:
    """Replace the first level. An untyped buffer is the texels as they are stored."""
    format_, nbytes = image.part.layout.format, image.level(0).span().size
    if isinstance(source, View) and not source.typed:
        if source.nbytes != nbytes:
            raise ArgumentError(f"Can't copy {source.nbytes} bytes into an image of {nbytes}.")
        transfers.from_buffer(image, source)
        return
    size, shape = shapes.size_of(image.part), source.shape
    if isinstance(source, View) and shape == (np.prod(image.shape),):  # A buffer may be flat.
        shape = image.shape
    if shape[: len(size)] != size or len(shape) > len(size) + 1:
        raise ArgumentError(f"The image has shape {image.shape}, but the data has shape {shape}.")
    channels = shape[-1] if len(shape) > len(size) else 1
    texels.check(source.dtype, channels, format_, _DATA)
    if isinstance(source, View):
        if conversions.encodes(source.dtype, format_):
            transfers.from_buffer(image, conversions.encode(source, channels, format_))
            return
        image.runtime.refuse_in_graph(f"A copy of {source.dtype} into {format_}")
        source = source.download()
    transfers.upload(image, texels.encode(source.reshape(*size, channels), format_))


def to_buffer(image: ImageView) -> View:
    """The first level, as `download` gives it."""
    format_, runtime = image.part.layout.format, image.runtime
    dtype = texels.dtype_of(format_)
    if not conversions.decodes(format_):
        runtime.refuse_in_graph(f"A copy of {format_} into a buffer")
        return views.upload(runtime, transfers.download(image))
    view = conversions.decode(transfers.to_buffer(image), format_, image.channels or 1)
    view.layout = (0, dtype, image.shape, True)
    return view


def fill(image: ImageView, value: object) -> None:
    colour, what = as_array(value), "The fill value"
    if colour.ndim > 1:
        raise ArgumentError(f"{what} is a number or one for each channel, not {colour.shape}.")
    colour = colour if colour.ndim else np.repeat(colour, image.channels or 1)
    transfers.fill(
        image, raw(texels.encode(colour[None], image.part.layout.format, what)).tobytes()
    )
