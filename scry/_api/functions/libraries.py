"""Whose arrays a call gives back: another library's, or else buffers, or else NumPy's."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from scry._api.buffer import Buffer
from scry._api.device import Device
from scry._api.functions.leaves import Path, Shape, is_foreign
from scry._runtime import selection, strided, views
from scry._runtime.data.layouts import DType
from scry._runtime.exchange import importing
from scry._runtime.images.views import HasImage
from scry._runtime.runtime import Runtime
from scry.errors import ArgumentError


class Part(NamedTuple):
    """An array within some bytes."""

    path: Path
    dtype: DType
    offset: int
    shape: Shape
    strides: Shape


class Library:
    """NumPy."""

    has_records = True
    on_device = False
    module: Any = np

    def empty(self, shape: Shape, dtype: DType) -> Any:
        return self.module.empty(shape, dtype)

    def zeros(self, shape: Shape, dtype: DType) -> Any:
        return self.module.zeros(shape, dtype)

    def owns(self, array: object) -> bool:
        return isinstance(array, self.module.ndarray)

    def adopt(self, array: Any, dtype: DType) -> Any:
        """A contiguous copy of its own, from any array that it can read."""
        return self.module.array(self.module.asarray(array), dtype, order="C")

    def bindable(self, array: Any) -> Any:
        """One of its own, as a dispatch takes it."""
        return array if array.flags.c_contiguous else array.copy()

    def assign(self, target: Any, source: Any) -> None:
        target[...] = source

    def cut(self, raw: Any, part: Part, dtype: DType) -> Any:
        """A copy of part of an array of bytes, as `dtype`."""
        first = raw[part.offset :][: len(raw[part.offset :]) & -part.dtype.itemsize].view(
            part.dtype
        )
        return self.adopt(self.module.lib.stride_tricks.as_strided(first, *part[3:]), dtype)


class CuPy(Library):
    has_records = False
    on_device = True

    def __init__(self) -> None:
        self.module = sys.modules["cupy"]


class Buffers(Library):
    on_device = True

    def __init__(self, device: Device) -> None:
        self._device = device
        self._runtime = device.__scry__

    def empty(self, shape: Shape, dtype: DType) -> Any:
        return Buffer(self._device, views.allocate(self._runtime, dtype, shape))

    def zeros(self, shape: Shape, dtype: DType) -> Any:
        return self._device.zeros(shape, dtype)

    def owns(self, array: object) -> bool:
        return isinstance(array, Buffer)

    def adopt(self, array: Any, dtype: DType) -> Any:
        if not isinstance(array, Buffer):
            return self._device.upload(array, dtype)
        return array.copy() if array.dtype == dtype else array.astype(dtype)

    def bindable(self, array: Any) -> Any:
        return array

    def assign(self, target: Any, source: Any) -> None:
        target.upload(source)

    def cut(self, raw: Any, part: Part, dtype: DType) -> Any:
        result = self.empty(part.shape, part.dtype)
        strided.copy(strided.whole(result.__scry__), strided.Part(raw.__scry__, *part[1:]))
        return result if dtype == part.dtype else result.astype(dtype)


class PyTorch(Library):
    has_records = False

    def __init__(self, device: Any) -> None:
        self.module = sys.modules["torch"]
        self._device = device
        self.on_device = device.type != "cpu"

    def dtype(self, dtype: DType) -> Any:
        return getattr(self.module, dtype.type.__name__.rstrip("_").replace("longlong", "int64"))

    def empty(self, shape: Shape, dtype: DType) -> Any:
        return self.module.empty(shape, dtype=self.dtype(dtype), device=self._device)

    def zeros(self, shape: Shape, dtype: DType) -> Any:
        return self.module.zeros(shape, dtype=self.dtype(dtype), device=self._device)

    def owns(self, array: object) -> bool:
        return isinstance(array, self.module.Tensor)

    def adopt(self, array: Any, dtype: DType) -> Any:
        array = array.detach() if self.owns(array) else self.module.tensor(np.asarray(array))
        return self.empty(array.shape, dtype).copy_(array)

    def bindable(self, array: Any) -> Any:
        array = array.detach() if array.requires_grad else array
        return array.contiguous() if array.is_cuda else array.contiguous().numpy()

    def assign(self, target: Any, source: Any) -> None:
        target.copy_(source)

    def cut(self, raw: Any, part: Part, dtype: DType) -> Any:
        size = part.dtype.itemsize
        typed = raw[: len(raw) & -size].view(self.dtype(part.dtype))
        steps = [stride // size for stride in part.strides]
        return self.adopt(typed.as_strided(part.shape, steps, part.offset // size), dtype)


NUMPY = Library()


def framework_of(leaves: Iterable[object]) -> str:
    """The name of the other library that has arrays here, if any."""
    found = sorted({_owner(leaf) for leaf in leaves if is_foreign(leaf)})
    if len(found) > 1:
        raise ArgumentError(f"The arguments mix arrays of {' and '.join(found)}. Convert one.")
    return found[0] if found else ""


def _owner(array: object) -> str:
    for name, kind in (("torch", "Tensor"), ("jax", "Array"), ("cupy", "ndarray")):
        if name in sys.modules and isinstance(array, getattr(sys.modules[name], kind)):
            return name
    raise ArgumentError(
        f"A Function takes arrays of NumPy, PyTorch, JAX and CuPy, not a {type(array).__name__}. "
        "Pass scry.from_dlpack(array)."
    )


def library_of(leaves: list[Any]) -> Library:
    """For any but JAX, whose arrays reach a call as NumPy's or as buffers."""
    name = framework_of(leaves)
    if name == "torch":
        devices = [leaf.device for leaf in leaves if is_foreign(leaf)]
        return PyTorch(max(devices, key=lambda device: device.type != "cpu"))
    if name:
        return CuPy()
    return next((Buffers(leaf.device) for leaf in leaves if isinstance(leaf, Buffer)), NUMPY)


def runtime_of(leaves: list[Any]) -> Runtime:
    """The device that a dispatch with these would choose."""
    for leaf in leaves:
        first = leaf[0] if isinstance(leaf, tuple | list) and leaf else leaf
        if isinstance(first, Buffer | HasImage):
            return first.__scry__.runtime
    tensors = (importing.device_of(leaf) for leaf in leaves if is_foreign(leaf))
    return next(filter(None, tensors), None) or selection.default_runtime()
