"""Shader types as NumPy dtypes."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from scry._compiler.spirv.reflect import Block
from scry._compiler.spirv.types import (
    Array,
    Matrix,
    Scalar,
    Struct,
    Type,
    Vector,
    alignment,
    extent,
    round_up,
)
from scry.errors import ArgumentError

DType = np.dtype[Any]

# The metadata of a subarray that std140 pads: the shape that is left of its last axis. The usual
# padding, of three components to four, has none, since np.save warns of metadata.
_UNPADDED = "scry.unpadded"
_MAX_ITEMSIZE = 2**31 - 1
_MAX_AXES = 31


def block_dtype(block: Block, count: int | None = None) -> DType:
    """The dtype of an element, or with `count` of the whole block."""
    if isinstance(block.content, Array) and count is None:
        return element_dtype(block.content)
    return dtype_of(block.content, count or 0)


def listed_dtype(block: Block) -> DType:
    """As `block_dtype`, but bytes where no NumPy dtype can hold the element."""
    try:
        return block_dtype(block)
    except ArgumentError:
        return np.dtype(np.uint8)


def push_dtype(block: Block) -> DType:
    """The block from byte 0 to the end of its last member."""
    dtype = dtype_of(block.fields, room=extent(block.fields))
    return with_itemsize(dtype, round_up(dtype.itemsize, 4))


def dtype_of(type_: Type, count: int = 0, room: int | None = None) -> DType:
    """The dtype of a value. A runtime array has `count` elements; a struct ends within `room`."""
    match type_:
        case Scalar():
            return np.dtype(f"<{type_.kind}{type_.size}")
        case Vector():
            return subarray(dtype_of(type_.scalar), type_.count)
        case Matrix():
            return dtype_of(type_.in_memory)
        case Array():
            return subarray(element_dtype(type_), count if type_.length is None else type_.length)
        case Struct():
            return _struct_dtype(type_, count, room)


def element_dtype(array: Array) -> DType:
    """The dtype of one element, padded to the array's stride."""
    dtype = dtype_of(array.element, room=array.stride)
    if dtype.itemsize >= array.stride:
        return dtype
    if dtype.names is not None:
        return with_itemsize(dtype, array.stride)
    rows, rest = (dtype.shape[0], dtype.shape[1:]) if dtype.shape else (1, ())
    row_size = dtype.itemsize // rows
    if array.stride % row_size:
        return with_itemsize(np.dtype([("value", dtype)]), array.stride)
    shape = (array.stride // row_size, *rest)
    if rest or (dtype.shape, shape) == ((3,), (4,)):
        return _shaped(dtype.base, shape, dtype.metadata)
    return _shaped(dtype.base, shape, {_UNPADDED: dtype.shape})


def subarray(element: DType, count: int) -> DType:
    """`count` elements, flattened into one subarray where NumPy would nest two."""
    return _shaped(element.base, (count, *element.shape), element.metadata)


def unpadded_shape(dtype: DType) -> tuple[int, ...]:
    """The shape of a subarray without its padding. Any four components may be a padded three."""
    if dtype.metadata and _UNPADDED in dtype.metadata:
        return (*dtype.shape[:-1], *dtype.metadata[_UNPADDED])
    return (*dtype.shape[:-1], 3) if dtype.shape[-1:] == (4,) else dtype.shape


def fields_of(dtype: DType) -> dict[str, tuple[DType, int]]:
    """The dtype and offset of each field; none if `dtype` isn't structured."""
    fields: Mapping[str, tuple[Any, ...]] = dtype.fields or {}
    return {name: (fields[name][0], fields[name][1]) for name in dtype.names or ()}


def with_itemsize(dtype: DType, itemsize: int) -> DType:
    return _structured(fields_of(dtype), itemsize)


def describe(dtype: DType) -> str:
    """A dtype with its layout, for messages."""
    if dtype.shape:
        return f"{describe(dtype.base)}{list(dtype.shape)}"
    if dtype.names is None:
        return str(dtype)
    fields = (
        f"{name}: {describe(d)} at {offset}" for name, (d, offset) in fields_of(dtype).items()
    )
    return f"{{{', '.join(fields)}}} ({dtype.itemsize} bytes)"


def _struct_dtype(struct: Struct, count: int, room: int | None) -> DType:
    fields = {}
    starts = sorted(member.offset for member in struct.members)
    ends = dict(zip(starts, [*starts[1:], room], strict=False))
    for member in struct.members:
        end = ends[member.offset]
        dtype = dtype_of(member.type, count, None if end is None else end - member.offset)
        fields[member.name] = (dtype, member.offset)
    size = max((offset + dtype.itemsize for dtype, offset in fields.values()), default=0)
    last = max(struct.members, key=lambda member: member.offset, default=None)
    if last and not (isinstance(last.type, Array) and last.type.length is None):
        padded = round_up(extent(struct), alignment(struct))
        # A struct that can't hold its trailing padding is in scalar layout, and has none.
        size = max(size, padded if room is None or padded <= room else 0)
    return _structured(fields, size)


def _shaped(base: DType, shape: tuple[int, ...], metadata: Mapping[str, Any] | None) -> DType:
    _check_size(base.itemsize * prod(shape))
    if len(shape) > _MAX_AXES:
        raise ArgumentError(f"A NumPy dtype can't hold arrays that nest {len(shape)} deep.")
    dtype = np.dtype((base, shape))
    return np.dtype(dtype, metadata=dict(metadata)) if metadata else dtype


def _check_size(itemsize: int) -> None:
    if itemsize > _MAX_ITEMSIZE:
        raise ArgumentError(
            f"A NumPy dtype holds at most {_MAX_ITEMSIZE:,} bytes, but this one needs "
            f"{itemsize:,}. Bind buffer.untyped() instead."
        )


def _structured(fields: dict[str, tuple[DType, int]], itemsize: int) -> DType:
    _check_size(itemsize)
    formats = [dtype for dtype, _ in fields.values()]
    offsets = [offset for _, offset in fields.values()]
    return np.dtype(
        {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": itemsize}
    )
