"""Host data into the dtype and layout that a buffer or a shader has.

Arrays are cast only where `cast` says that the user named the dtype. Python numbers and lists
take the destination's type if they fit.
"""

from __future__ import annotations

import dataclasses
import re
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scry._runtime.data import advice
from scry._runtime.data.layouts import DType, describe, fields_of, unpadded_shape
from scry.errors import ArgumentError

Array = NDArray[Any]

# The usual dtypes by scalar type, to save `checked_dtype` where allocation must be quick.
NUMBERS = {np.dtype(code).type: np.dtype(code) for code in "?bhilqBHILQefd"}
_PYTHON_DATA = (bool, int, float, complex, list, tuple, range, Mapping)
# The `struct` module's code for each kind and size of number.
CODES: dict[tuple[str, int], str] = {
    (np.dtype(code).kind, np.dtype(code).itemsize): code for code in "bhiqBHIQefd"
}
_REAL = (int, float, np.integer, np.floating, np.bool_)
_PADDING = re.compile(r"_.*|pad(ding)?(_?\d+|_[a-z])?")


def checked_dtype(dtype: Any) -> DType:
    """A dtype that a buffer can hold, in this machine's byte order."""
    try:
        if dtype is None:
            raise TypeError("NumPy would take None for float64")
        result: DType = np.dtype(dtype)
    except (TypeError, ValueError, OverflowError, SyntaxError) as error:
        raise ArgumentError(f"{dtype!r} is not a dtype: {error}.") from None
    if result.isbuiltin == 1 and result.kind in "fiubc":
        return result
    if result.hasobject or result.kind in "UST" or not result.itemsize:
        raise ArgumentError(f"A buffer holds numbers or records of numbers, not {result}.")
    native = result.newbyteorder("=")
    return result if native == result else native


def as_array(data: object) -> Array:
    """`data` as NumPy sees it, without a copy where it is an array already."""
    # Asked in this order, since np.ma takes milliseconds to import.
    if isinstance(data, np.ndarray) and hasattr(data, "mask") and np.ma.is_masked(data):
        raise ArgumentError("A buffer has no mask. Pass array.filled(value).")
    if isinstance(data, bytes):
        return np.frombuffer(data, np.uint8)
    try:
        return np.asarray(data)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"Can't make an array of this {type(data).__name__}: {error}") from None


def convert(data: object, dtype: DType, *, cast: bool, what: str = "the data") -> Array:
    """A contiguous array of `dtype` elements. A subarray dtype adds its shape to the result's."""
    if type(data) is not np.ndarray:
        if isinstance(data, (bytes, bytearray)):
            return _from_bytes(data, dtype, what)
        if dtype.base.names is not None and (is_python(data) or dataclasses.is_dataclass(data)):
            data = _records(data, dtype.base, what)
        elif is_python(data):
            data = fit(data, dtype.base, what)
    source = as_array(data)
    if source.dtype == dtype:
        return _contiguous(source)
    outer = _outer_shape(source.shape, dtype, what)
    if source.dtype == dtype.base and source.shape == outer + dtype.shape:
        return _contiguous(source)
    target = np.zeros(outer, dtype)
    if source.shape == (0,):
        source = source.reshape(target.shape)
    repack(unpadded(target, source.shape), source, cast=cast, what=what)
    return target


def is_python(data: object) -> bool:
    return isinstance(data, _PYTHON_DATA) and not isinstance(data, np.generic)


def is_padding(name: str) -> bool:
    """Whether a field is named as filler, so that one side may lack it."""
    return _PADDING.fullmatch(name) is not None


def repack(target: Array, source: Array, *, cast: bool, what: str) -> None:
    """Copy between arrays of one shape: by field name, into the leading part of padded vectors."""
    wanted, given = fields_of(target.dtype), fields_of(source.dtype)
    if wanted and given:
        shared = [name for name in wanted if name in given]
        if not shared or not all(map(is_padding, wanted.keys() ^ given.keys())):
            raise ArgumentError(
                f"{what} has the fields {', '.join(given)}, but {', '.join(wanted)} are expected."
            )
        for name in shared:
            field = f"field {name!r} of {what}"
            _check_shape(given[name][0].shape, wanted[name][0], field)
            repack(unpadded(target[name], source[name].shape), source[name], cast=cast, what=field)
        return
    same = source.dtype.newbyteorder("=") == target.dtype
    if not (same or (cast and advice.castable(source.dtype, target.dtype))):
        convert = f"convert it with .astype({'np.' * (target.dtype.kind != 'V')}{target.dtype})"
        remedy = advice.for_dtype(source.dtype, source.shape, target.dtype, convert)
        raise ArgumentError(
            f"{what} holds {describe(source.dtype)}, "
            f"but {describe(target.dtype)} is expected. {remedy}"
        )
    np.copyto(target, source, casting="unsafe")


def unpack(target: Array, source: Array) -> None:
    """Undo `repack(source, target)`: copy the device's layout back into the user's."""
    source = unpadded(source, target.shape)
    if target.dtype.names is None:
        target[...] = source
        return
    for name in target.dtype.names:
        if name in (source.dtype.names or ()):
            unpack(target[name], source[name])


def unpadded(padded: Array, shape: tuple[int, ...]) -> Array:
    """The part of `padded` that data of `shape` fills. Only the last axis can be padding."""
    if padded.shape == shape:
        return padded
    return padded[..., : shape[-1]] if padded.ndim == len(shape) else padded[..., 0]


def fit(value: object, dtype: DType, what: str) -> Array:
    """`value` as plain `dtype`, if no number changes by more than rounding to a float."""
    if dtype.kind == "V" and dtype.name == "bfloat16":
        with np.errstate(all="ignore"):
            return fit(value, np.dtype(np.float32), what).astype(dtype)
    try:
        source = as_array(value)
        if source.dtype.kind == "f" and dtype.kind in "iu" and is_python(value):
            source = np.asarray(value, object)  # NumPy makes floats of -1 beside 2**63.
        if dtype.kind not in "fiubc" or isinstance(value, (bytes, bytearray)):
            raise TypeError
        if source.dtype.kind == "O":
            if not all(isinstance(item, _REAL) for item in source.flat):
                raise TypeError
        elif source.dtype.kind not in ("fiubc" if dtype.kind == "c" else "fiub"):
            raise TypeError
    except (TypeError, ValueError):
        raise ArgumentError(f"{what} must be of type {dtype}, not {show(value)}.") from None
    try:
        with np.errstate(all="ignore"):
            result: Array = source.astype(dtype)
            if dtype.kind in "fc":
                exact = source.astype(np.complex128)
                fits = np.array_equal(np.isfinite(result), np.isfinite(exact))
            else:
                fits = np.array_equal(result, source)
    except (OverflowError, ValueError):
        fits = False
    if not fits:
        limits = f" ({np.iinfo(dtype).min} to {np.iinfo(dtype).max})" if dtype.kind in "iu" else ""
        raise ArgumentError(f"{what} is {show(value)}, which doesn't fit {dtype}{limits}.")
    return result


def members_of(value: object, names: Sequence[str], what: str) -> Mapping[str, object]:
    """A mapping, NumPy record, dataclass or tuple as a mapping, with no name outside `names`."""
    if isinstance(value, (np.void, np.ndarray)) and value.dtype.names and value.size == 1:
        record = np.asarray(value).reshape(())
        value = {n: record[n] for n in value.dtype.names if n in names or not is_padding(n)}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    elif isinstance(value, tuple) and len(value) == len(names):
        value = dict(zip(names, value, strict=True))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if not isinstance(value, Mapping):
        raise ArgumentError(
            f"{what} must be a mapping or a record of {', '.join(names)}, not {show(value)}."
        )
    for name in value:
        if name not in names:
            raise ArgumentError(f"{what} has no member {name!r}. It has: {', '.join(names)}.")
    return value


def number_bytes(value: object, dtype: DType) -> bytes | None:
    """A quick `fit` for one Python number. None where only `convert` can tell."""
    if type(value) in (int, float) and (code := CODES.get((dtype.kind, dtype.itemsize))):
        with suppress(struct.error, OverflowError):
            return struct.pack(f"<{code}", value)
    return None


def raw(array: Array) -> NDArray[np.uint8]:
    """The bytes of a contiguous array."""
    return np.frombuffer(array, np.uint8) if array.dtype.kind in "fiu" else _viewed(array)


def show(value: object) -> str:
    """A short repr, for messages."""
    import reprlib

    try:
        return reprlib.repr(value)
    except ValueError:  # Python won't print an int of thousands of digits.
        return f"a huge {type(value).__name__}"


def _viewed(array: Array) -> NDArray[np.uint8]:
    return np.asarray(array).reshape(-1).view(np.uint8)


def _contiguous(source: Array) -> Array:
    if source.flags.c_contiguous:
        return source
    if source.dtype.names is None:
        return np.ascontiguousarray(source)
    # Copying field by field would leave the padding as whatever the heap held.
    opaque = source.view(np.dtype((np.void, source.dtype.itemsize)))
    return np.ascontiguousarray(opaque).view(source.dtype)


def _from_bytes(data: bytes | bytearray, dtype: DType, what: str) -> Array:
    """Bytes have no type to cast from, so they are the elements' own."""
    if len(data) % dtype.itemsize:
        raise ArgumentError(
            f"{what} is {len(data)} bytes, which is no whole number of {describe(dtype)}."
        )
    return np.frombuffer(data, dtype.base).reshape(-1, *dtype.shape)


def _outer_shape(shape: tuple[int, ...], dtype: DType, what: str) -> tuple[int, ...]:
    """What is left of `shape` after the axes of one `dtype` element, padded or not."""
    if shape == (0,):
        return shape
    bare = unpadded_shape(dtype)
    # A list of std140 scalars is never one scalar with its padding.
    for inner in (bare,) if not bare and len(shape) == 1 else (dtype.shape, bare):
        outer = shape[: max(len(shape) - len(inner), 0)]
        if outer + inner == shape:
            return outer
    forms = dict.fromkeys(", ".join(map(str, inner)) for inner in (bare, dtype.shape))
    expected = " or ".join(f"(n, {form})" for form in forms)
    raise ArgumentError(f"{what} has shape {shape}, but {expected} is expected.")


def _check_shape(shape: tuple[int, ...], field: DType, what: str) -> None:
    if shape not in (field.shape, unpadded_shape(field)):
        raise ArgumentError(f"{what} has shape {shape}, but {field.shape} is expected.")


def _records(data: object, dtype: DType, what: str) -> Array:
    """One record, or lists of them, converted a field at a time."""
    shape, items = [], [data]
    while items and all(map(_is_row, items)):
        rows: list[Any] = items
        if len({len(row) for row in rows}) > 1:
            raise ArgumentError(f"{what} holds lists of different lengths.")
        shape.append(len(rows[0]))
        items = [item for row in rows for item in row]
    fields = fields_of(dtype)
    records = [members_of(item, list(fields), what) for item in items]
    target = np.zeros(len(records), dtype)
    for name, (field, _) in fields.items() if records else ():
        column = [record[name] for record in records if name in record]
        if len(column) == len(records):
            label = f"field {name!r} of {what}"
            values = (fit if field.base.names is None else _records)(column, field.base, label)
            if not (values.size or field.itemsize):  # An empty list can't show its other axes.
                continue
            _check_shape(values.shape[1:], field, label)
            unpadded(target[name], values.shape)[...] = values
        elif column or not is_padding(name):
            raise ArgumentError(f"{what} lacks its member {name!r}.")
    return target.reshape(shape)


def _is_row(item: object) -> bool:
    return isinstance(item, list) or (isinstance(item, np.ndarray) and item.ndim > 0)
