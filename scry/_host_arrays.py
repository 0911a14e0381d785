"""NumPy arrays and lists that stand for buffers in a call."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from scry import _typecheck
from scry._convert import Array, as_array, checked_dtype, convert, unpack
from scry._dtypes import block_dtype
from scry.errors import ArgumentError
from scry.spirv.reflect import Resource
from scry.spirv.types import Array as ArrayType
from scry.spirv.types import Struct, Type, runtime_array

if TYPE_CHECKING:
    from scry._buffer import Buffer
    from scry._device import Device

_OVERLAP_EFFORT = 100_000  # Exact overlap is NP-hard; past this, assume it.


@dataclass(eq=False)
class HostArray:
    """One array, with each binding that it was passed for."""

    resource: Resource
    original: Array
    packed: Array
    """Contiguous, in the shader's layout. It is `original` where that was so already."""
    written: bool
    buffer: Buffer[Any] | None = None

    def upload(self, device: Device) -> Buffer[Any]:
        if self.buffer is None:
            self.buffer = device.upload(self.packed)
        return self.buffer

    def write_back(self) -> None:
        if self.written and self.buffer is not None:
            if self.packed is self.original:
                self.buffer.download(out=self.original)
            else:
                unpack(self.original, self.buffer.download())


class HostArrays:
    """The arrays of one call. Adding one checks it, and touches no device."""

    def __init__(self, kernel: str) -> None:
        self._kernel = kernel
        self.arrays: list[HostArray] = []

    def add(self, resource: Resource, value: Array | list[Any] | tuple[Any, ...]) -> HostArray:
        start = f"{self._kernel}: {resource}"
        if not isinstance(value, np.ndarray):
            if resource.stores:
                raise ArgumentError(
                    f"{start} is written, and the result can't go back into a "
                    f"{type(value).__name__}. Pass a NumPy array or a Buffer."
                )
            value = self._from_list(resource, value)
        array = as_array(value)
        if resource.stores and not array.flags.writeable:
            raise ArgumentError(f"{start} is written, but the array is read-only. Pass a copy.")
        if resource.stores and any(
            n > 1 and not s for n, s in zip(array.shape, array.strides, strict=True)
        ):
            raise ArgumentError(f"{start} is written, but the array repeats its own memory.")
        packed = self._pack(resource, array)
        for known in self.arrays:
            if _same_view(known.original, array) and known.packed.dtype == packed.dtype:
                if resource.stores and not known.written:
                    known.original, known.packed, known.written = array, packed, True
                return known
        self.arrays.append(HostArray(resource, array, packed, resource.stores))
        return self.arrays[-1]

    def check_overlap(self) -> None:
        for first, second in combinations(self.arrays, 2):
            if (first.written or second.written) and _overlap(first.original, second.original):
                raise ArgumentError(
                    f"{self._kernel}: the arrays for {first.resource} and {second.resource} "
                    "overlap, and one is written. Pass a copy, or slices of one Buffer."
                )

    def _pack(self, resource: Resource, array: Array) -> Array:
        dtype = checked_dtype(array.dtype)
        if dtype.names and not _typecheck.fits(resource, dtype, array.shape):
            structs = [b for b in resource.blocks if block_dtype(b).base.names]
            named = [b for b in structs if block_dtype(b).base.names == dtype.names]
            for block in (named or structs)[:1]:
                dtype = block_dtype(block, _count(block.content, array)).base
        packed = convert(array, dtype, cast=False, what=f"the array for {resource}")
        _typecheck.check(self._kernel, resource, packed.dtype, packed.shape, "array")
        return packed

    def _from_list(self, resource: Resource, value: list[Any] | tuple[Any, ...]) -> Array:
        dtype = block_dtype(resource.blocks[0])
        what = f"{self._kernel}: the list for {resource}"
        array = convert(value, dtype.base, cast=False, what=what)
        if _typecheck.fits(resource, array.dtype, array.shape):
            return array
        return convert(array, dtype, cast=False, what=what)


def _count(content: Type, array: Array) -> int | None:
    """The length that `array` gives to the runtime array after a header."""
    if isinstance(content, ArrayType) or not runtime_array(content):
        return None
    outer = array.ndim
    while isinstance(content, Struct):
        last = max(content.members, key=lambda member: member.offset)
        if last.name not in (array.dtype.names or ()):
            return 0
        content, array = last.type, array[last.name]
    return int(array.shape[outer]) if array.ndim > outer else 0


def _same_view(first: Array, second: Array) -> bool:
    if first is second:
        return True
    if first.dtype != second.dtype or first.size != second.size:
        return False
    dense = first.flags.c_contiguous and second.flags.c_contiguous
    same_steps = dense or (first.shape == second.shape and first.strides == second.strides)
    return (
        same_steps
        and np.may_share_memory(first, second)
        and first.ctypes.data == second.ctypes.data
    )


def _overlap(first: Array, second: Array) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=_OVERLAP_EFFORT))  # type: ignore[call-overload]
    except np.exceptions.TooHardError:
        return True
