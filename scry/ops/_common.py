"""What all operations share: their kernels, and the checks on their arguments."""

from __future__ import annotations

import operator
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import NDArray

import scry
from scry import ArgumentError, Buffer, Device, Kernel, UnsupportedError
from scry.ops._numbers import number_of

T = TypeVar("T", bound=np.generic)
Input = Buffer[T] | NDArray[T]
DType = np.dtype[Any]
Shape = tuple[int, ...]

F32, U32 = np.dtype(np.float32), np.dtype(np.uint32)

_SHADERS = Path(__file__).parent.parent / "shaders"
_MOST_ELEMENTS = (1 << 32) - (1 << 20)  # Indices have 32 bits, also those past the last tile's end.


@lru_cache(maxsize=512)
def kernel(name: str, /, **defines: str | int) -> Kernel:
    title = f"ops.{name.partition('/')[0]}"
    return Kernel.from_file(_SHADERS / f"{name}.comp", defines=defines, name=title)


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def device_of(op: str, *values: object) -> Device:
    """That of the buffers among `values`, or with none, the default device."""
    found = None
    for value in values:
        if isinstance(value, Buffer) and value.device is not found:
            if found:
                raise ArgumentError(
                    f"ops.{op}: the buffers are on different devices, {found.info.id} and "
                    f"{value.device.info.id}. Move them to one with buffer.to(device)."
                )
            found = value.device
    return found or scry.device()


def as_buffer(op: str, name: str, value: object, device: Device) -> Buffer[Any]:
    if isinstance(value, np.ndarray):
        return device.upload(value)
    if not isinstance(value, Buffer):
        raise ArgumentError(
            f"ops.{op}: {name} must be a Buffer or a NumPy array, not {type(value).__name__}."
        )
    return value


def numeric(op: str, name: str, value: object, device: Device) -> Buffer[Any]:
    """`value` as a buffer of a dtype that the shaders have."""
    buffer = as_buffer(op, name, value, device)
    if number_of(buffer.dtype) is None:
        raise ArgumentError(
            f"ops.{op}: {name} holds {buffer.dtype}, but must hold bools, integers, or floats of "
            "16 to 64 bits. " + _remedy(buffer.dtype)
        )
    return buffer


def _remedy(dtype: DType) -> str:
    if dtype.names:
        return "Pass one field at a time."
    if dtype.kind == "c":
        return "Pass the real and imaginary parts apart."
    if dtype.kind in "mM" or not np.can_cast(dtype, np.float64, "same_kind"):
        return "Turn it into numbers first."
    return "Upload it with scry.upload(data, dtype=np.float32)."


def operand(op: str, name: str, value: object, *others: object) -> Buffer[Any]:
    """A numeric buffer that one binding can hold, on the device of the call's `others`."""
    buffer = numeric(op, name, value, device_of(op, value, *others))
    check_size(op, name, buffer.size, buffer.device, buffer.dtype.itemsize)
    return buffer


def most_elements(device: Device, itemsize: int = 4) -> int:
    """For a smaller dtype too, a kernel may need temporary memory of 32 bits for each element."""
    return min(device.info.limits.storage_binding_size // max(itemsize, 4), _MOST_ELEMENTS)


def check_size(op: str, name: str, size: int, device: Device, itemsize: int = 4) -> None:
    if size > (most := most_elements(device, itemsize)):
        raise UnsupportedError(
            f"ops.{op}: {name} has {size:,} elements, but the binding limit of {device.info.id} "
            f"is {most:,}. Work on slices of it."
        )


def same_shape(first: Shape, second: Shape) -> bool:
    """As in `Buffer.copy_from`, either may be flat."""
    return first == second or (prod(first) == prod(second) and min(len(first), len(second)) < 2)


def check_out(op: str, out: object, shape: Shape, dtype: DType) -> None:
    if not isinstance(out, Buffer):
        raise ArgumentError(f"ops.{op}: out must be a Buffer, not {type(out).__name__}.")
    if out.dtype != dtype:
        raise ArgumentError(f"ops.{op}: the result is {dtype}, but out holds {out.dtype}.")
    if not same_shape(out.shape, shape):
        raise ArgumentError(f"ops.{op}: the result has shape {shape}, but out has {out.shape}.")


class Output:
    """Where a result goes. Kernels write `target`, which overlaps none of `inputs`.

    With `apart`, it is never `out`. Unless it is `bound` whole, it may be of any size.
    """

    def __init__(
        self,
        op: str,
        out: Buffer[Any] | None,
        shape: Shape,
        dtype: DType,
        device: Device,
        *inputs: Buffer[Any],
        apart: bool = False,
        bound: bool = True,
    ) -> None:
        if bound:
            check_size(op, "the result", prod(shape), device, dtype.itemsize)
        if out is not None:
            check_out(op, out, shape, dtype)
            out.untyped()  # One that was freed is refused now, before anything is written.
        direct = out is not None and not apart and not any(map(out.overlaps, inputs))
        self.target = out if out is not None and direct else device.empty(shape, dtype)
        self._out = self.target if out is None else out

    def finish(self) -> Buffer[Any]:
        if self._out is not self.target:
            self._out.copy_from(self.target)
        return self._out


class Lines(NamedTuple):
    """An array as three axes, with the one that is worked along in the middle."""

    outer: int
    length: int
    inner: int


def axis_index(op: str, axis: SupportsIndex, shape: Shape) -> int:
    try:
        return range(len(shape))[operator.index(axis)]
    except (TypeError, IndexError):
        raise ArgumentError(f"ops.{op}: a buffer of shape {shape} has no axis {axis!r}.") from None


def lines_along(axis: int | None, shape: Shape) -> Lines:
    if axis is None:
        return Lines(1, prod(shape), 1)
    return Lines(prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :]))


def table(device: Device, values: NDArray[T]) -> Buffer[T]:
    """Host values on the device. Unlike an upload, a fill can be recorded in a graph."""
    buffer = device.empty(values.shape, values.dtype)
    buffer.fill(values)
    return buffer
