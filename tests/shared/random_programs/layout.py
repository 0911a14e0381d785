"""Where values lie in a buffer, by the rules of std430 and WGSL, or of std140."""

import struct
from functools import lru_cache
from typing import NamedTuple

CODES = {"bool": "<I", "i32": "<i", "u32": "<I", "f32": "<f"}


class Layout(NamedTuple):
    align: int
    size: int
    offsets: tuple = ()


def round_up(size, align):
    return size + -size % align


@lru_cache(256)
def layout(type, std140):
    if not type.parts:
        return Layout(4, 4)
    if type.kind == "vector":
        return Layout(8 if type.width == 2 else 16, 4 * type.width, (0, 4, 8, 12)[: type.width])
    least = 16 if std140 else 4
    offsets, end, widest = [], 0, least
    for at, part in enumerate(type.parts):
        align, size = type.attributes[at] if type.attributes else (0, 0)
        natural = layout(part, std140)
        align = max(align, natural.align, 4 if type.kind == "struct" else least)
        offsets.append(round_up(end, align))
        end, widest = offsets[-1] + (size or natural.size), max(widest, align)
    return Layout(widest, round_up(end, widest), tuple(offsets))


def pack(type, value, std140=False):
    if not type.parts:
        return struct.pack(CODES[type.kind], value)
    _, size, offsets = layout(type, std140)
    data = b""
    for part, offset, each in zip(type.parts, offsets, value, strict=True):
        data = data.ljust(offset, b"\xee") + pack(part, each, std140)
    return data.ljust(size, b"\xee")


def unpack(type, data, start=0):
    if not type.parts:
        return struct.unpack_from(CODES[type.kind], data, start)[0]
    places = zip(type.parts, layout(type, False).offsets, strict=True)
    return tuple(unpack(part, data, start + offset) for part, offset in places)
