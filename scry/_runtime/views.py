"""`View`: a typed range of a device's memory, and the ways to get one."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

import numpy as np

from scry._backends.base import Span
from scry._runtime.data.convert import Array, raw
from scry._runtime.data.layouts import DType, describe
from scry.errors import ArgumentError, OutOfMemoryError, UnsupportedError

if TYPE_CHECKING:
    from scry._backends.pool import Lease
    from scry._runtime.runtime import Runtime

Layout = tuple[int, DType, tuple[int, ...], bool]
"""A view's offset in its allocation, its dtype, its shape, and whether it is typed.

With the allocation, that is all that decides how it binds. It is a plain tuple because each
dispatch uses it as a key.
"""

BYTE = np.dtype(np.uint8)


class View:
    __slots__ = ("__weakref__", "base", "layout", "lease", "nbytes", "runtime")

    def __init__(
        self, runtime: Runtime, lease: Lease, layout: Layout, nbytes: int, base: View | None = None
    ) -> None:
        self.runtime = runtime
        self.lease = lease
        self.layout = layout
        self.nbytes = nbytes
        self.base = base
        """The view that was allocated, unless this is it."""

    @property
    def dtype(self) -> DType:
        return self.layout[1]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout[2]

    @property
    def typed(self) -> bool:
        """One that is not is bytes, which any binding accepts."""
        return self.layout[3]

    def __repr__(self) -> str:
        kind = describe(self.dtype) if self.typed else "untyped"
        state = ", freed" if self.lease.allocation is None else ""
        return f"<Buffer {kind}, shape {self.shape}, on {self.runtime.info.id}{state}>"

    def span(self) -> Span:
        """Its bytes, if they can still be used."""
        allocation = self.lease.allocation
        if self.runtime.refusal:
            self.runtime.check()
        if allocation is None:
            raise ArgumentError(f"{self!r} was used after free().")
        return tuple.__new__(Span, (allocation, allocation.offset + self.layout[0], self.nbytes))

    def derive(self, layout: Layout, nbytes: int) -> View:
        """Another view of the same allocation."""
        if self.lease.allocation is None or self.runtime.refusal:
            self.span()
        return View(self.runtime, self.lease, layout, nbytes, self.base or self)

    def address(self) -> int:
        """For shaders. From now on, each kernel with references is ordered with its buffer."""
        span, runtime = self.span(), self.runtime
        if "buffer_references" not in runtime.info.features:
            raise UnsupportedError(
                f"Buffers have no addresses on {runtime.info.id}, which lacks buffer_references. "
                "Choose a device with scry.device(requires={'buffer_references'})."
            )
        whole = (self.base or self).span()
        if runtime.queue is runtime.router:
            runtime.router.pin(whole)
        return runtime.addresses.take(self.lease, whole) + span.offset - whole.offset

    def download(self, out: Array | None = None) -> Array:
        """Wait, and give the contents. `out` is contiguous, and of the same size."""
        span, (_, dtype, shape, _) = self.span(), self.layout
        result = np.empty(shape, dtype) if out is None else out
        self.runtime.read(span, raw(result))
        if self.runtime.debugger and self.typed:
            self.runtime.debugger.check_download(self.runtime, span, dtype, shape)
        return result

    def free(self) -> None:
        lease = self.lease
        lease.release()
        self.runtime.addresses.note_freed(lease)
        if lease.exported:  # From here on, only the other library keeps the memory alive.
            self.lease = lease.ended()


class HasView:
    """What users hold for a view. It is how this layer knows a `Buffer` when it is given one."""

    __slots__ = ("__scry__",)
    __scry__: View


def allocate(runtime: Runtime, dtype: DType, shape: tuple[int, ...], typed: bool = True) -> View:
    """New memory, which may hold old data."""
    nbytes, most = prod(shape) * dtype.itemsize, runtime.info.limits.buffer_size
    if nbytes > most:
        runtime.check()
        raise OutOfMemoryError(
            f"{runtime.info.id}: can't allocate {nbytes:,} bytes; "
            f"the limit for one buffer is {most:,}."
        )
    return allocate_as(runtime, (0, dtype, shape, typed), nbytes)


def allocate_as(runtime: Runtime, layout: Layout, nbytes: int) -> View:
    """The same, for a size that is known to be within the limit."""
    router = runtime.router
    if runtime.queue is not router and not runtime.backend.lost:
        return View(runtime, runtime.pool.allocate(nbytes), layout, nbytes)
    runtime.check()
    recording = router.make_room()
    view = View(runtime, runtime.pool.allocate(nbytes), layout, nbytes)
    if recording:
        router.adopt(recording, view, view.lease)
    return view


def upload(runtime: Runtime, array: Array) -> View:
    """A copy of a contiguous array."""
    view = allocate(runtime, array.dtype, array.shape)
    runtime.write(view.span(), raw(array))
    return view


def borrow(
    runtime: Runtime, address: int, dtype: DType, shape: tuple[int, ...], owner: object
) -> View:
    """Another library's memory, which is valid while `owner` lives."""
    nbytes = prod(shape) * dtype.itemsize
    lease = runtime.pool.borrow(address, nbytes, owner)
    return View(runtime, lease, (0, dtype, shape, True), nbytes)


def scratch(runtime: Runtime, nbytes: int) -> View:
    """Untyped memory. It may be dropped as soon as the work on it has been issued."""
    return allocate(runtime, BYTE, (nbytes,), typed=False)


def constant(runtime: Runtime, data: bytes) -> View:
    """Scratch memory holding `data`, written now even while a graph is being recorded."""
    view, queue = scratch(runtime, len(data)), runtime.queue
    write = runtime.router.write_now if queue is runtime.router else queue.write
    write(view.span(), np.frombuffer(data, np.uint8))
    return view
