"""Uploads, downloads, copies and fills of images.

Each is a buffer's, on the bytes of one level. For an opaque image those pass through scratch
memory, a band of rows at a time. That copy on the device costs a small share of crossing the bus.
"""

from __future__ import annotations

from scry._backends.images import ImageLayout, bands
from scry._runtime import copies, views
from scry._runtime.data.convert import Array, raw
from scry._runtime.images import shapes, texels
from scry._runtime.images.views import ImageView, allocate
from scry._runtime.runtime import Runtime
from scry._runtime.views import BYTE, View

_BAND = 64 << 20
_SHARE_OF_LIMIT = 16  # Scratch memory mustn't need much of what `memory.limit` leaves.

Band = tuple[int, int]
"""A start and a size, in the bytes of a level."""


def upload(image: ImageView, stored: Array) -> None:
    """Into the first level, from `texels.encode`."""
    level, runtime, data = image.level(0), image.runtime, raw(stored)
    runtime.refuse_in_graph("An upload")
    for start, size in _bands(level):
        target = _room(level, (start, size))
        runtime.write(target.span(), data[start : start + size])
        _put(level, (start, size), target)
        del target  # So that the next band has the same memory.


def download(image: ImageView, out: Array | None = None) -> Array:
    """The first level. `out` has its shape and dtype."""
    level, format_, channels = image.level(0), image.part.layout.format, image.channels or 1
    image.runtime.refuse_in_graph("A download")
    if (
        out is not None
        and out.flags.c_contiguous
        and texels.is_stored(out.dtype, channels, format_)
    ):
        stored = out
    else:
        stored = texels.storage(format_, shapes.size_of(image.part))
    for start, size in _bands(level):
        _get(level, (start, size)).download(raw(stored)[start : start + size])
    if stored is out:
        return out
    data = texels.decode(stored, format_, channels).reshape(image.shape)
    if out is None:
        return data
    out[...] = data
    return out


def fill(image: ImageView, texel: bytes) -> None:
    """Every level."""
    for level in image.levels():
        pieces = _bands(level)
        filled = _room(level, pieces[0])
        copies.fill(image.runtime, filled.span(), texel)
        for band in pieces:
            _put(level, band, filled)


def copy(target: ImageView, source: ImageView) -> None:
    """The levels that both have, between images of one format and extent on any devices."""
    for to, from_ in zip(target.levels(), source.levels(), strict=False):
        for band in _bands(to, from_):
            _take(to, band, _get(from_, band))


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
    level = image.level(0)
    for start, size in _bands(level):
        piece = source.derive((source.layout[0] + start, BYTE, (size,), False), size)
        _take(level, (start, size), piece)


def to_buffer(image: ImageView) -> View:
    """The stored texels of the first level, in new memory."""
    level = image.level(0)
    view = _get(level, (0, level.span().size))
    return view if image.opaque else copies.duplicate(view, image.runtime)


def _bands(*levels: ImageView) -> list[Band]:
    """Which serve each of these. The first is the largest."""
    most = [levels[0].span().size]
    for level in levels:
        limit = level.runtime.pool.limit
        if level.opaque:
            most += [_BAND] if limit is None else [_BAND, limit // _SHARE_OF_LIMIT]
    return list(bands(levels[0].part.extent, levels[0].part.layout.format, min(most)))


def _room(level: ImageView, band: Band) -> View:
    """The band's own bytes, or scratch memory in their place."""
    start, size = band
    if level.opaque:
        return views.scratch(level.runtime, size)
    offset = level.offset + level.part.starts[0] + start
    return View(level.runtime, level.lease, (offset, BYTE, (size,), False), size)


def _get(level: ImageView, band: Band) -> View:
    room = _room(level, band)
    if level.opaque:
        level.runtime.queue.copy_image(room.span(), level.span().band(*band))
        level.runtime.router.catch_up()
    return room


def _put(level: ImageView, band: Band, room: View) -> None:
    if level.opaque:
        level.runtime.queue.copy_image(level.span().band(*band), room.span().part(0, band[1]))
        level.runtime.router.catch_up()


def _take(level: ImageView, band: Band, source: View) -> None:
    is_aligned = source.span().offset % level.part.layout.format.size == 0
    if not (level.opaque and source.runtime is level.runtime and is_aligned):
        room = _room(level, band)
        copies.transfer(room, source)
        source = room
    _put(level, band, source)
