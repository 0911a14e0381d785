"""Host data into the dtype and layout that a buffer or a shader has.

Arrays are cast only where `cast` says that the user named the dtype. Python numbers and lists
take the destination's type if they fit.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scry._dtypes import PADDED_SCALAR, DType, describe, fields_of
from scry.errors import ArgumentError

Array = NDArray[Any]

# The usual dtypes by scalar type, to save `checked_dtype` where allocation must be quick.
NUMBERS = {np.dtype(code).type: np.dtype(code) for code in "?bhilqBHILQefd"}
_PYTHON_DATA = (bool, int, float, complex, list, tuple, range, Mapping)


def checked_dtype(dtype: Any) -> DType:
    """A dtype that a buffer can hold, in this machine's byte order."""
    try:
        if dtype is None:
            raise TypeError("NumPy would take None for float64")
        result: DType = np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{dtype!r} is not a dtype: {error}.") from None
    if result.isbuiltin == 1 and result.kind in "fiubc":
        return result
    if result.hasobject or result.kind in "UST" or not result.base.itemsize:
        raise ArgumentError(f"A buffer holds numbers or records of numbers, not {result}.")
    native = result.newbyteorder("=")
    return result if native == result else native


def as_array(data: object) -> Array:
    """`data` as NumPy sees it, without a copy where it is an array already."""
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise ArgumentError("A buffer has no mask. Pass array.filled(value).")
    if isinstance(data, bytes):
        return np.frombuffer(data, np.uint8)
    try:
        return np.asarray(data)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"Can't make an array of this {type(data).__name__}: {error}") from None


def convert(data: object, dtype: DType, *, cast: bool, what: str = "the data") -> Array:
    """A contiguous array of `dtype` elements. A subarray dtype adds its shape to the result's."""
    if is_python(data):
        if dtype.base.names is not None:
            return _records(data, dtype.base, what)
        data = fit(data, dtype.base, what)
    source = as_array(data)
    if source.dtype == dtype:
        return source if source.flags.c_contiguous else _contiguous(source)
    if dtype.metadata and PADDED_SCALAR in dtype.metadata and source.ndim == 1:
        source = source[:, None]
    outer = source.ndim - len(dtype.shape)
    if outer < 0 or (dtype.shape and not outer and source.size > dtype.itemsize):
        raise _wrong_shape(what, source.shape, dtype.shape)
    if source.dtype == dtype.base and source.shape[outer:] == dtype.shape:
        return np.ascontiguousarray(source)
    target = np.zeros(source.shape[:outer], dtype)
    repack(target, source, cast=cast, what=what)
    return target


def is_python(data: object) -> bool:
    return isinstance(data, _PYTHON_DATA) and not isinstance(data, np.generic)


def is_padding(name: str) -> bool:
    """Whether a field that the shader lacks is named as filler."""
    return name.startswith(("_", "pad"))


def repack(target: Array, source: Array, *, cast: bool, what: str) -> None:
    """Copy by field name, into the leading part of each padded vector."""
    if target.dtype.names is not None and source.dtype.names is not None:
        missing = [name for name in target.dtype.names if name not in source.dtype.names]
        extra = [name for name in source.dtype.names if name not in target.dtype.names]
        if not all(map(is_padding, missing + extra)):
            raise ArgumentError(
                f"{what} has the fields {', '.join(source.dtype.names)}, "
                f"but {', '.join(target.dtype.names)} are expected."
            )
        corner = unpadded(target, source.shape, what)
        for name in target.dtype.names:
            if name not in missing:
                repack(corner[name], source[name], cast=cast, what=f"field {name!r} of {what}")
        return
    if source.dtype.newbyteorder("=") != target.dtype:
        plain = source.dtype.names is None and target.dtype.names is None
        lossy = source.dtype.kind == "c" and target.dtype.kind != "c"
        castable = plain and source.dtype.kind in "fiubc" and not lossy
        if not (cast and castable):
            remedy = f" Convert it with .astype(np.{target.dtype})." if castable else ""
            raise ArgumentError(
                f"{what} holds {describe(source.dtype)}, "
                f"but {describe(target.dtype)} is expected.{remedy}"
            )
    np.copyto(unpadded(target, source.shape, what), source, casting="unsafe")


def unpack(target: Array, source: Array) -> None:
    """Undo `repack(source, target)`: copy the device's layout back into the user's."""
    source = unpadded(source, target.shape, "the result")
    if target.dtype.names is None:
        target[...] = source
        return
    for name in target.dtype.names:
        if name in (source.dtype.names or ()):
            unpack(target[name], source[name])


def unpadded(padded: Array, shape: tuple[int, ...], what: str) -> Array:
    """The part of `padded` that data of `shape` fills. Only the last axis can be padding."""
    if padded.shape == shape:
        return padded
    if padded.shape[:-1] == shape and padded.dtype.itemsize * padded.shape[-1] == 16:
        return padded[..., 0]
    if len(shape) == padded.ndim and padded.shape[:-1] == shape[:-1]:
        # Layouts pad a vec3 to four components, and in std140 any vector to 16 bytes.
        have, room = shape[-1], padded.shape[-1]
        if 0 < have < room and ((have, room) == (3, 4) or padded.dtype.itemsize * room == 16):
            return padded[..., :have]
    raise _wrong_shape(what, shape, padded.shape)


def fit(value: object, dtype: DType, what: str) -> Array:
    """`value` as plain `dtype`, if no number changes by more than rounding to a float."""
    try:
        source = np.asarray(value)
        if source.dtype.kind == "f" and dtype.kind in "iu" and is_python(value):
            source = np.asarray(value, object)  # NumPy makes floats of -1 beside 2**63.
        if source.dtype.kind == "O":
            if not all(isinstance(item, (int, float, np.number)) for item in source.flat):
                raise TypeError
        elif source.dtype.kind not in ("fiubc" if dtype.kind == "c" else "fiub"):
            raise TypeError
    except (TypeError, ValueError):
        raise ArgumentError(
            f"{what} must be numbers of type {dtype}, not {_show(value)}."
        ) from None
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
        raise ArgumentError(f"{what} is {_show(value)}, which doesn't fit {dtype}{limits}.")
    return result


def store(target: Array, value: object, what: str) -> None:
    """Fill zeroed `target` from Python values, or arrays of any type whose values fit."""
    names = target.dtype.names
    if names is None:
        source = fit(value, target.dtype, what)
        unpadded(target, source.shape, what)[...] = source
    elif target.ndim:
        if not isinstance(value, (list, tuple, np.ndarray)) or _length(value) != len(target):
            raise ArgumentError(f"{what} must be {len(target)} records, not {_show(value)}.")
        for index, item in enumerate(value):
            store(target[index, ...], item, f"{what}[{index}]")
    else:
        members = members_of(value, names, what)
        for name in names:
            if name not in members:
                raise ArgumentError(f"{what} lacks its member {name!r}.")
            store(target[name], members[name], f"{what}.{name}")


def members_of(value: object, names: tuple[str, ...], what: str) -> Mapping[str, object]:
    """A mapping, a NumPy record or a tuple as a mapping, with no name outside `names`."""
    if isinstance(value, (np.void, np.ndarray)) and value.dtype.names and value.size == 1:
        record = np.asarray(value).reshape(())
        value = {n: record[n] for n in value.dtype.names if n in names or not is_padding(n)}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    elif isinstance(value, tuple) and len(value) == len(names):
        value = dict(zip(names, value, strict=True))
    if not isinstance(value, Mapping):
        raise ArgumentError(
            f"{what} must be a mapping or a record of {', '.join(names)}, not {_show(value)}."
        )
    for name in value:
        if name not in names:
            raise ArgumentError(f"{what} has no member {name!r}. It has: {', '.join(names)}.")
    return value


def raw(array: Array) -> NDArray[np.uint8]:
    """The bytes of a contiguous array."""
    return np.frombuffer(array, np.uint8) if array.dtype.kind in "fiu" else _viewed(array)


def _viewed(array: Array) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def _contiguous(source: Array) -> Array:
    if not fields_of(source.dtype):
        return np.ascontiguousarray(source)
    # Copying field by field would leave the padding as whatever the heap held.
    opaque = source.view(np.dtype((np.void, source.dtype.itemsize)))
    return np.ascontiguousarray(opaque).view(source.dtype)


def _records(data: object, dtype: DType, what: str) -> Array:
    shape, item = [], data
    while isinstance(item, list):
        shape.append(len(item))
        item = item[0] if item else None
    target = np.zeros(shape, dtype)
    store(target, data, what)
    return target


def _length(value: list[Any] | tuple[Any, ...] | Array) -> int | None:
    return None if isinstance(value, np.ndarray) and not value.ndim else len(value)


def _show(value: object) -> str:
    import reprlib

    if isinstance(value, int) and value.bit_length() > 256:
        return f"an int of {value.bit_length()} bits"
    return reprlib.repr(value)


def _wrong_shape(what: str, given: tuple[int, ...], expected: tuple[int, ...]) -> ArgumentError:
    return ArgumentError(f"{what} has shape {given}, which doesn't fit shape {expected}.")
