"""NumPy arrays and lists that stand for buffers in a call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

import numpy as np

from scry._backends.base import HOST
from scry._backends.host import bytes_of
from scry._compiler.spirv.reflect import Block, Resource
from scry._compiler.spirv.types import Array as ArrayType
from scry._compiler.spirv.types import Struct, Type, runtime_array
from scry._runtime import views
from scry._runtime.data import typecheck
from scry._runtime.data.convert import Array, as_array, checked_dtype, convert, is_python, unpack
from scry._runtime.data.layouts import DType, block_dtype, dtype_of
from scry._runtime.images.views import HasImage
from scry._runtime.views import View
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._runtime.runtime import Runtime

_COPY = "Pass a copy, and take the result from that."
_BY_KEYWORD = "Push constants and uniforms go by keyword."
_TO_BUFFER = "Its texels are image.to_buffer()."
_OVERLAP_EFFORT: Any = 100_000  # Exact overlap is NP-hard; past this, assume it.


@dataclass(eq=False)
class HostArray:
    """One array, with each binding that it was passed for."""

    resource: Resource
    original: Array
    packed: Array
    """Contiguous, in the shader's layout. It is `original` where that was so already."""
    written: bool
    view: View | None = None
    in_place: bool = False

    def fits(self, runtime: Runtime) -> bool:
        """Whether the device can use `packed` in place. It binds whole words."""
        return self.packed.nbytes > 0 and self.packed.nbytes % 4 == 0 and _on_host(runtime)

    def upload(self, runtime: Runtime) -> View:
        """A copy, or the array's own memory if the device can use that."""
        if self.view is None:
            packed, self.in_place = self.packed, self.fits(runtime)
            if self.in_place:
                self.view = views.borrow(
                    runtime, packed.ctypes.data, packed.dtype, packed.shape, None
                )
            else:
                self.view = views.upload(runtime, packed)
        return self.view

    def write_back(self) -> None:
        if self.in_place and self.view is not None:
            self.view.runtime.queue.finish()  # After this, only the user holds the memory.
            if self.written and self.packed is not self.original:
                unpack(self.original, self.packed)
            if debugger := self.view.runtime.debugger:
                debugger.report(self.view.runtime)
        elif self.written and self.view is not None:
            if self.packed is self.original:
                self.view.download(self.original)
            else:
                unpack(self.original, self.view.download())


class HostArrays:
    """The arrays of one call. Adding one checks it, and touches no device."""

    def __init__(self, kernel: str) -> None:
        self._kernel = kernel
        self.arrays: list[HostArray] = []

    def add(self, resource: Resource, value: object) -> HostArray:
        if not isinstance(value, np.ndarray):
            value = self._from_python(resource, value)
        array = as_array(value)
        if resource.stores:
            check_writable(self._kernel, resource, array)
        added = HostArray(resource, array, self._pack(resource, array), resource.stores)
        for known in self.arrays:
            if _same_memory(known, added):
                if added.written and not known.written:
                    known.original, known.packed, known.written = array, added.packed, True
                return known
        self.arrays.append(added)
        return added

    def check_overlap(self, written: Sequence[tuple[Resource, View]]) -> None:
        """`written` is the call's buffers that are, which may share an array's memory."""
        for first, second in combinations(self.arrays, 2):
            if (first.written or second.written) and overlap(first.original, second.original):
                raise ArgumentError(
                    f"{self._kernel}: the arrays for {first.resource} and {second.resource} "
                    "overlap, and one is written. Pass slices of one Buffer, or a copy of one "
                    "that is only read."
                )
        for array, (resource, view) in product(self.arrays, written):
            shares = view.span().allocation.base is not None and _on_host(view.runtime)
            # Copying the array back would undo what was written through the buffer.
            copied = not array.fits(view.runtime) or array.packed is not array.original
            clashes = array.written and copied and shares
            if clashes and overlap(array.original, bytes_of(view.span())):
                raise ArgumentError(
                    f"{self._kernel}: the array for {array.resource} overlaps the buffer for "
                    f"{resource}, and both are written. Pass slices of one Buffer."
                )

    def _pack(self, resource: Resource, array: Array) -> Array:
        what = f"{self._kernel}: the array for {resource}"
        if array.dtype.kind in "OUST":
            raise ArgumentError(f"{what} holds {array.dtype}, not numbers.")
        dtype = checked_dtype(array.dtype)
        if dtype.names and not typecheck.fits(resource, dtype, array.shape):
            layouts = [_layout(block, array) for block in resource.blocks]
            structs = [layout for layout in layouts if layout.names]
            named = [layout for layout in structs if set(layout.names or ()) == set(dtype.names)]
            named.sort(key=lambda layout: _lengths(layout) != _lengths(dtype))
            dtype = (named or structs or [dtype])[0]
        packed = convert(array, dtype, cast=False, what=what)
        typecheck.check(self._kernel, resource, packed.dtype, packed.shape, "array")
        return packed

    def _from_python(self, resource: Resource, value: object) -> Array:
        """A list, or for a binding that is no array, also a number, a mapping or a record."""
        block, given = resource.blocks[0], type(value).__name__
        is_single = not isinstance(block.content, ArrayType) and not runtime_array(block.fields)
        is_value = is_python(value) or isinstance(value, (np.number, np.void))
        if not (isinstance(value, (list, tuple, range)) or (is_single and is_value)):
            raise ArgumentError(
                f"{self._kernel}: {resource} is {block.content}, which takes a Buffer or a "
                f"NumPy array, not {given}. "
                + (_TO_BUFFER if isinstance(value, HasImage) else _BY_KEYWORD)
            )
        if resource.stores:
            raise ArgumentError(
                f"{self._kernel}: {resource} is written, and the result can't go back into a "
                f"{given}. Pass a NumPy array or a Buffer."
            )
        dtype, what = block_dtype(block), f"{self._kernel}: the {given} for {resource}"
        array = convert(value, dtype.base, cast=False, what=what)
        if typecheck.fits(resource, array.dtype, array.shape):
            return array
        return convert(array, dtype, cast=False, what=what)


def check_writable(kernel: str, resource: Resource, array: Array) -> None:
    if not array.flags.writeable or _repeats(array):
        fault = "repeats its own memory" if array.flags.writeable else "is read-only"
        raise ArgumentError(f"{kernel}: {resource} is written, but the array {fault}. {_COPY}")


def _on_host(runtime: Runtime) -> bool:
    home = runtime.backend.home
    return home is not None and home.kind == HOST


def _layout(block: Block, array: Array) -> DType:
    """The record into which a structured array is repacked."""
    members = block.fields.members
    if len(members) == 1 and array.dtype.names == (members[0].name,):
        return dtype_of(block.fields, _count(block.fields, array) or 0)
    return block_dtype(block, _count(block.content, array)).base


def _lengths(record: DType) -> dict[str, tuple[int, ...]]:
    return {name: record[name].shape[:1] for name in record.names or ()}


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


def _repeats(array: Array) -> bool:
    """Whether two elements may share bytes, which no slice or transpose brings about."""
    if array.flags.c_contiguous:
        return False
    reach = array.itemsize
    for step, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and step < reach:
            return True
        reach += step * (length - 1)
    return False


def _same_memory(known: HostArray, added: HostArray) -> bool:
    """Whether the two are the same bytes, both on the host and on the device."""
    first, second = known.original, added.original
    if not np.may_share_memory(first, second) or first.ctypes.data != second.ctypes.data:
        return False
    if known.packed is first and added.packed is second:
        return first.nbytes == second.nbytes
    dense = first.flags.c_contiguous and second.flags.c_contiguous and first.size == second.size
    same_steps = dense or (first.shape == second.shape and first.strides == second.strides)
    return same_steps and first.dtype == second.dtype and known.packed.dtype == added.packed.dtype


def overlap(first: Array, second: Array) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=_OVERLAP_EFFORT))
    except np.exceptions.TooHardError:
        return True
