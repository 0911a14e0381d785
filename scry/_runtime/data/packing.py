"""Values into the bytes of a push-constant or uniform block."""

from __future__ import annotations

import dataclasses
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from scry._compiler.spirv.reflect import Block
from scry._compiler.spirv.types import (
    Array,
    Matrix,
    Reference,
    Scalar,
    Struct,
    Type,
    Vector,
    extent,
    round_up,
)
from scry._runtime.data.convert import CODES, NUMBERS, fit, is_padding, members_of, show, unpadded
from scry._runtime.data.layouts import dtype_of, fields_of, push_dtype
from scry._runtime.data.references import address_for
from scry.errors import ArgumentError

# `struct` takes other types too, but would drop an imaginary part or parse a NumPy string.
PLAIN = frozenset({bool, int, float, *NUMBERS})
PACK_ERRORS = (struct.error, TypeError, OverflowError)  # For a number that doesn't fit its code.


class Form(NamedTuple):
    """Some of a block's members, in order of offset."""

    names: tuple[str, ...]
    widths: tuple[int, ...]
    """Each one's components; 0 for a scalar."""
    pack: Callable[..., bytes] | None
    """From all the components to the block, if there are only scalars and vectors.

    It checks ranges at no cost, but explains nothing: `Packer.members` does.
    """


class Packer:
    """Packs one block, which messages call `what`."""

    def __init__(self, block: Block, kernel: str, what: str, *, uniform: bool) -> None:
        self._kernel = kernel
        self._what = what
        self._fields = block.fields
        self._required = block.required
        self._defaults = block.defaults
        self._members = {member.name: member for member in block.fields.members}
        self._size = push_dtype(block).itemsize
        padded = round_up(dtype_of(block.fields).itemsize, 16 if uniform else 4)
        self._lengths = range(extent(block.fields), max(self._size, padded) + 1)
        self._forms: dict[tuple[str, ...], Form] = {}

    def form(self, given: Collection[str]) -> Form:
        """The form of these members, among which must be each that the entry uses."""
        key = tuple(given)
        if key not in self._forms:
            missing = [n for n in self._members if n in self._required and n not in given]
            if missing:
                listed = ", ".join(map(repr, missing))
                raise ArgumentError(f"{self._kernel}: missing {listed} of {self._what}.")
            self._forms[key] = self._make_form(key)
        return self._forms[key]

    def members(self, form: Form, values: Sequence[Any]) -> bytes:
        """The block from a value for each of the form's members."""
        numbers = _components(form.widths, values) if any(form.widths) else values
        if form.pack and PLAIN.issuperset(map(type, numbers)):
            try:
                return form.pack(*numbers)
            except PACK_ERRORS:
                pass
        block = self._filled(())
        for name, value in zip(form.names, values, strict=True):
            if value is not None or name in self._required:
                _, offset, type_, _ = self._members[name]
                _store(block, offset, type_, value, f"{self._kernel}: {name!r}")
        return bytes(block)

    def whole(self, value: Any) -> bytes:
        """The block from bytes, a mapping or a record, or from the value of its only member."""
        form = self._forms.get(tuple(value)) if type(value) is dict else None
        if form is None:
            if isinstance(value, (bytes, bytearray, memoryview)):
                return self._bytes(bytes(value))
            if len(self._members) == 1 and not self._names_its_member(value):
                return self.members(self.form(self._members), (value,))
            value = _members(self._fields, value, f"{self._kernel}: {self._what}")
            form = self.form(value)
        return self.members(form, [value[name] for name in form.names])

    def resized(self, data: bytes) -> bytes:
        """`data` with just the block's trailing padding."""
        return data[: self._size].ljust(self._size, b"\0")

    def _names_its_member(self, value: Any) -> bool:
        """Whether `value` is a block of one member, rather than that member."""
        (member,) = self._members.values()
        names = _names_in(value)
        holds_records = isinstance(_axes(member.type)[0], Struct)
        return names is not None and (member.name in names or not holds_records)

    def _make_form(self, given: tuple[str, ...]) -> Form:
        members = sorted((self._members[name] for name in given), key=lambda m: m.offset)
        names = tuple(member.name for member in members)
        layout, end, widths = "<", 0, []
        for _, offset, type_, _ in members:
            if not isinstance(type_, (Scalar, Vector)) or offset < end:
                return Form(names, (0,) * len(names), None)
            scalar, width = (type_, 0) if isinstance(type_, Scalar) else (type_.scalar, type_.count)
            layout += f"{offset - end}x{width or 1}{CODES[scalar.kind, scalar.size]}"
            end = offset + extent(type_)
            widths.append(width)
        pack = struct.Struct(f"{layout}{self._size - end}x").pack
        if rest := int.from_bytes(self._filled(given)):
            size = self._size
            return Form(
                names, tuple(widths), lambda *n: (int.from_bytes(pack(*n)) | rest).to_bytes(size)
            )
        return Form(names, tuple(widths), pack)

    def _filled(self, given: Collection[str]) -> bytearray:
        """Zeros, but for the defaults of the members that aren't given."""
        block = bytearray(self._size)
        for name, data in self._defaults:
            if name not in given:
                start = self._members[name].offset
                block[start : start + len(data)] = data
        return block

    def _bytes(self, data: bytes) -> bytes:
        if len(data) not in self._lengths:
            raise ArgumentError(
                f"{self._kernel}: {len(data)} bytes were given for {self._what}, "
                f"but the block has {self._size}."
            )
        return self.resized(data)


def _components(widths: tuple[int, ...], values: Sequence[Any]) -> list[Any]:
    """Vectors spread out among the scalars. One that isn't a sequence of its length is a None."""
    numbers = []
    for width, value in zip(widths, values, strict=True):
        if not width:
            numbers.append(value)
        elif type(value) in (tuple, list) and len(value) == width:
            numbers += value
        elif type(value) is np.ndarray and value.shape == (width,) and value.dtype.kind in "fiub":
            numbers += value.tolist()
        else:
            numbers.append(None)
    return numbers


def _names_in(value: Any) -> Collection[str] | None:
    if isinstance(value, Mapping):
        return value.keys()
    if isinstance(value, (np.void, np.ndarray)):
        return value.dtype.names
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value)]
    return getattr(value, "_fields", None) if isinstance(value, tuple) else None


def _members(type_: Struct, value: Any, what: str) -> Mapping[str, object]:
    """Where the module is stripped of names, a record's fields go by their offsets."""
    names = [member.name for member in type_.members]
    is_record = isinstance(value, (np.void, np.ndarray)) and value.size == 1
    fields = fields_of(value.dtype) if is_record else {}
    if fields and not any(member.named or member.name in fields for member in type_.members):
        at = {member.offset: member.name for member in type_.members}
        record = np.asarray(value).reshape(())
        value = {
            at.get(offset, name): record[name]
            for name, (_, offset) in fields.items()
            if offset in at or not is_padding(name)
        }
    return members_of(value, names, what)


def _store(block: bytearray, offset: int, type_: Type, value: Any, what: str) -> None:
    if isinstance(type_, Reference):
        value = address_for(type_, value, what)
    if hasattr(value, "download"):
        raise ArgumentError(f"{what} is {type_} and goes by value, so it can't be a Buffer.")
    if isinstance(type_, Struct):
        given = _members(type_, value, what)
        for name, start, member, _ in type_.members:
            if name in given:
                _store(block, offset + start, member, given[name], f"{what}.{name}")
            elif not is_padding(name):
                raise ArgumentError(f"{what} lacks its member {name!r}.")
    elif isinstance(type_, Array) and isinstance(_axes(type_)[0], Struct | Reference):
        is_sequence = isinstance(value, (list, tuple)) or (
            isinstance(value, np.ndarray) and value.ndim
        )
        if not is_sequence or len(value) != type_.length:
            raise ArgumentError(f"{what} takes {type_.length} elements, not {show(value)}.")
        for index, item in enumerate(value):
            _store(block, offset + index * type_.stride, type_.element, item, f"{what}[{index}]")
    else:
        _store_numbers(block, offset, type_, value, what)


def _store_numbers(block: bytearray, offset: int, type_: Type, value: object, what: str) -> None:
    """They may come in the type's own shape, in that of its padded dtype, or flat."""
    scalar, shape, strides = _axes(type_)
    numbers, padded = fit(value, dtype_of(scalar), what), dtype_of(type_).shape
    if numbers.shape == (prod(shape),) and shape:
        numbers = numbers.reshape(shape)
    elif numbers.shape == padded != shape:
        numbers = unpadded(numbers, shape)
    if numbers.shape != shape:
        wanted = f"shape {shape}" if shape else "one number"
        raise ArgumentError(f"{what} is {type_}, which takes {wanted}, not {show(value)}.")
    np.ndarray(shape, numbers.dtype, block, offset, strides)[...] = numbers


def _axes(type_: Type) -> tuple[Scalar | Struct, tuple[int, ...], tuple[int, ...]]:
    """The innermost element, with the shape and strides in which it repeats."""
    match type_:
        case Vector():
            return type_.scalar, (type_.count,), (type_.scalar.size,)
        case Matrix():
            return _axes(type_.in_memory)
        case Array():
            element, shape, strides = _axes(type_.element)
            return element, (type_.length or 0, *shape), (type_.stride, *strides)
    return type_, (), ()
