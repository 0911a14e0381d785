"""`texels.encode` and `texels.decode` for data that is on a device, and that stays there."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

import numpy as np

from scry._compiler.spirv.formats import FORMATS, Format
from scry._runtime import copies, views
from scry._runtime.calls.launch import Launcher
from scry._runtime.data.layouts import DType
from scry._runtime.images import texels
from scry._runtime.images.views import HasImage, texel_buffer
from scry._runtime.programs.builtin import compiled
from scry._runtime.views import BYTE, HasView, View

_WORKGROUP = 128
_CHUNK = 1 << 20  # Texels. Every device binds that many, and runs them in one launch.
_READABLE = tuple(map(np.dtype, ("u1", "u2", "f2", "f4")))


def encodes(dtype: DType, format_: Format) -> bool:
    """Others have to be checked against the format's range, which needs the host."""
    return _is_own(dtype, format_) or (format_.sample_type == "f32" and dtype in _READABLE)


def encode(data: View, channels: int, format_: Format) -> View:
    if texels.is_stored(data.dtype, channels, format_):
        return data
    if _is_own(data.dtype, format_):
        return _with_channels(data, format_, channels, format_.channels)
    given = texels.natural(data.dtype, channels)
    if channels != given.channels:
        data = _with_channels(data, given, channels, given.channels)
    elif data.span().offset % given.size:
        data = copies.duplicate(data, data.runtime)
    return _converted(data, given, format_)


def decodes(format_: Format) -> bool:
    return not format_.packed or format_.sample_type == "f32"


def decode(stored: View, format_: Format, channels: int) -> View:
    if format_.packed:
        wide = FORMATS["rgba32float"]
        stored, format_ = _converted(stored, format_, wide), wide
    if texels.is_stored(texels.dtype_of(format_), channels, format_):
        return stored
    return _with_channels(stored, format_, format_.channels, channels)


def _is_own(dtype: DType, format_: Format) -> bool:
    return dtype == texels.dtype_of(format_) and not format_.packed


def _with_channels(source: View, format_: Format, before: int, after: int) -> View:
    dtype = texels.dtype_of(format_)
    alpha = texels.encode(np.zeros((1, 3), dtype), format_)[0, 3]
    job = {"size": dtype.itemsize, "before": before, "after": after, "swap": int(format_.bgra)}
    job["one"] = int.from_bytes(alpha.tobytes(), "little")
    count = source.nbytes // (before * dtype.itemsize)
    target = views.scratch(source.runtime, count * after * dtype.itemsize)
    for pieces in _chunks(count, source, target):
        job["bytes"] = pieces[1].nbytes
        buffers = HasView(), HasView()
        buffers[0].__scry__, buffers[1].__scry__ = pieces
        groups = -(-job["bytes"] // (4 * _WORKGROUP)), 1, 1
        _launcher("channels").check_and_run(groups, buffers, job)
    return target


def _converted(source: View, before: Format, after: Format) -> View:
    count = source.nbytes // before.size
    target = views.scratch(source.runtime, count * after.size)
    for from_, to in _chunks(count, source, target):
        images = HasImage(texel_buffer(from_, before)), HasImage(texel_buffer(to, after))
        groups = -(-to.nbytes // (after.size * _WORKGROUP)), 1, 1
        _launcher("texels").check_and_run(groups, images, {})
    return target


def _chunks(count: int, *wholes: View) -> Iterator[list[View]]:
    """The same texels of each."""
    for start in range(0, count, _CHUNK):
        pieces = []
        for view in wholes:
            size = view.nbytes // count
            nbytes = min(_CHUNK, count - start) * size
            pieces.append(
                view.derive((view.layout[0] + start * size, BYTE, (nbytes,), False), nbytes)
            )
        yield pieces


@cache
def _launcher(name: str) -> Launcher:
    return Launcher(compiled(name, {}))
