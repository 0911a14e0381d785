"""Values into the bytes of a push-constant or uniform block."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from scry._convert import members_of, store
from scry._dtypes import dtype_of, push_dtype
from scry.errors import ArgumentError
from scry.spirv.reflect import Block
from scry.spirv.types import Member, Scalar, Struct, Vector, extent

_CODES = {
    "i8": "b", "i16": "h", "i32": "i", "i64": "q",
    "u8": "B", "u16": "H", "u32": "I", "u64": "Q",
    "f16": "e", "f32": "f", "f64": "d",
}  # fmt: skip


class Packer:
    """Packs one block. `label` starts each message."""

    def __init__(self, block: Block, label: str, what: str) -> None:
        self._block = block
        self._label = label
        self._what = what
        self._dtype = push_dtype(block)
        self._names = tuple(member.name for member in block.fields.members)
        self._compiled: dict[tuple[str, ...], Callable[..., bytes]] = {}

    def compile(self, names: tuple[str, ...]) -> Callable[..., bytes]:
        """A function from the values of these members, in order of offset, to the block.

        It is one `struct` call where it can be, which checks ranges at no cost but explains
        nothing: after any exception from it, `members` gives the answer or the message.
        """
        if names not in self._compiled:
            self._compiled[names] = self._compile(names)
        return self._compiled[names]

    def order(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(member.name for member in self._members(names))

    def members(self, names: tuple[str, ...], values: Sequence[object]) -> bytes:
        try:
            return self.compile(names)(*values)
        except (struct.error, TypeError, ValueError, OverflowError):
            return self._pack(names, values)

    def whole(self, value: object) -> bytes:
        """The block from bytes, a mapping or a record, or from the value of its only member."""
        if isinstance(value, (bytes, bytearray, memoryview)):
            return self._bytes(bytes(value))
        first = self._block.fields.members[0]
        is_record = bool(getattr(getattr(value, "dtype", None), "names", None))
        if len(self._names) == 1 and not (is_record or hasattr(value, "keys")):
            return self.members(self._names, (value,))
        if len(self._names) == 1 and isinstance(first.type, Struct) and not self._wraps(value):
            return self.members(self._names, (value,))
        given = members_of(value, self._names, f"{self._label}: {self._what}")
        self.require(given)
        names = self.order(list(given))
        return self.members(names, [given[name] for name in names])

    def require(self, given: Any) -> None:
        """Raise unless each member that the entry uses is among the names `given`."""
        missing = [n for n in self._names if n in self._block.used_fields and n not in given]
        if missing:
            listed = ", ".join(map(repr, missing))
            raise ArgumentError(f"{self._label}: missing {listed} of {self._what}.")

    def _wraps(self, value: Any) -> bool:
        keys = value.keys() if hasattr(value, "keys") else value.dtype.names
        return self._names[0] in keys

    def _members(self, names: Sequence[str]) -> list[Member]:
        chosen = (member for member in self._block.fields.members if member.name in names)
        return sorted(chosen, key=lambda member: member.offset)

    def _compile(self, names: tuple[str, ...]) -> Callable[..., bytes]:
        layout, end, widths = "<", 0, []
        for member in self._members(names):
            type_ = member.type
            if not isinstance(type_, (Scalar, Vector)) or member.offset < end:
                return lambda *values: self._pack(names, values)
            scalar, width = (type_, 0) if isinstance(type_, Scalar) else (type_.scalar, type_.count)
            layout += f"{member.offset - end}x{width or 1}{_CODES[str(scalar)]}"
            end = member.offset + extent(type_)
            widths.append(width)
        pack = struct.Struct(f"{layout}{self._dtype.itemsize - end}x").pack
        if not any(widths):
            return pack

        def pack_vectors(*values: Any) -> bytes:
            parts = []
            for width, value in zip(widths, values, strict=True):
                if width and (type(value) not in (tuple, list) or len(value) != width):
                    return self._pack(names, values)
                parts.append(value if width else (value,))
            return pack(*chain.from_iterable(parts))

        return pack_vectors

    def _pack(self, names: tuple[str, ...], values: Sequence[object]) -> bytes:
        record = np.zeros((), self._dtype)
        types = {member.name: member.type for member in self._block.fields.members}
        for name, value in zip(names, values, strict=True):
            if value is None and name not in self._block.used_fields:
                continue
            what = f"{self._label}: {name!r}"
            if hasattr(value, "download"):
                raise ArgumentError(f"{what} is {types[name]} in {self._what}, not a buffer.")
            if isinstance(types[name], Vector):
                _check_length(value, record[name].size, f"{what} is {types[name]}")
            store(record[name], value, what)
        return record.tobytes()

    def _bytes(self, data: bytes) -> bytes:
        least, size = extent(self._block.fields), self._dtype.itemsize
        if not least <= len(data) <= max(size, dtype_of(self._block.fields).itemsize):
            raise ArgumentError(
                f"{self._label}: {self._what} has {size} bytes, but {len(data)} were given."
            )
        return data[:size].ljust(size, b"\0")


def _check_length(value: Any, count: int, what: str) -> None:
    """A vector by itself has no padding to leave out."""
    try:
        length = len(value)
    except TypeError:
        length = 1
    if length != count:
        raise ArgumentError(f"{what}, which takes {count} numbers, not {length}.")
