"""Uploads, downloads, copies and fills of images.

Each is a buffer's, on the bytes of one level. For an opaque image those are scratch memory, and
one copy on the device joins that to the image: it costs a small share of crossing the bus.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from scry._backends.base import Span
from scry._backends.images import ImageLayout
from scry._runtime import copies, views
from scry._runtime.data.convert import Array, raw
from scry._runtime.images import shapes, texels
from scry._runtime.images.views import ImageView, allocate
from scry._runtime.runtime import Runtime
from scry._runtime.views import View


def upload(image: ImageView, stored: Array) -> None:
    """Into the first level, from `texels.encode`."""
    image.runtime.refuse_in_graph("An upload")
    _write(image, lambda target: image.runtime.write(target, raw(stored)))


def download(image: ImageView, out: Array | None = None) -> Array:
    """The first level. `out` has its shape and dtype."""
    image.runtime.refuse_in_graph("A download")
    format_, channels = image.part.layout.format, image.channels or 1
    if (
        out is not None
        and out.flags.c_contiguous
        and texels.is_stored(out.dtype, channels, format_)
    ):
        return _bytes(image).download(out)
    stored = _bytes(image).download(texels.storage(format_, shapes.size_of(image.part)))
    data = texels.decode(stored, format_, channels).reshape(image.shape)
    if out is None:
        return data
    out[...] = data
    return out


def fill(image: ImageView, texel: bytes) -> None:
    """Every level."""
    for level in image.levels():
        _write(level, lambda target: copies.fill(image.runtime, target, texel))


def copy(target: ImageView, source: ImageView) -> None:
    """The levels that both have, between images of one format and extent on any devices."""
    for to, from_ in zip(target.levels(), source.levels(), strict=False):
        from_buffer(to, _bytes(from_))


def duplicate(image: ImageView, runtime: Runtime) -> ImageView:
    """A copy on that device."""
    image.allocation()
    part = image.part
    layout = ImageLayout(part.layout.format, part.kind, part.extent, len(part.levels))
    copied = allocate(runtime, layout, image.channels)
    copy(copied, image)
    return copied


def from_buffer(image: ImageView, source: View) -> None:
    """Into the first level, from stored texels on any device."""
    level, runtime = image.level(0), image.runtime
    if not image.opaque:
        copies.transfer(_bytes(level), source)
        return
    if source.runtime is not runtime or source.span().offset % 16:
        source = copies.duplicate(source, runtime)
    runtime.queue.copy_image(level.span(), source.span())
    runtime.router.catch_up()


def to_buffer(image: ImageView) -> View:
    """The stored texels of the first level, in new memory."""
    view = _bytes(image)
    return view if image.opaque else copies.duplicate(view, image.runtime)


def _bytes(image: ImageView) -> View:
    """The first level's own, or a copy of them."""
    level, runtime = image.level(0), image.runtime
    size = level.span().size
    if not image.opaque:
        layout = (image.offset + level.part.starts[0], np.dtype(np.uint8), (size,), False)
        return View(runtime, image.lease, layout, size)
    scratch = views.scratch(runtime, size)
    runtime.queue.copy_image(scratch.span(), level.span())
    runtime.router.catch_up()
    return scratch


def _write(image: ImageView, produce: Callable[[Span], None]) -> None:
    level = image.level(0)
    if image.opaque:
        scratch = views.scratch(image.runtime, level.span().size)
        produce(scratch.span())
        from_buffer(level, scratch)
    else:
        produce(level.linear())
