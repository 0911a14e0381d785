"""`Device`: an open device, and the owner of its memory, pipelines and queues."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from math import prod
from typing import TYPE_CHECKING, Any, NoReturn, Self, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scry._api.buffer import Buffer, KnownType, ShapeLike, U, as_shape
from scry._api.memory import Memory
from scry._backends.base import Backend, Queue, Span
from scry._backends.pool import Pool
from scry._runtime.blocks import Blocks
from scry._runtime.data.convert import NUMBERS, as_array, checked_dtype, convert, raw
from scry._runtime.data.layouts import DType
from scry._runtime.programs.pipelines import Pipelines
from scry._runtime.queues.router import Router, profiles
from scry._support import locks
from scry.errors import ArgumentError, DeviceError, OutOfMemoryError, WaitTimeoutError

if TYPE_CHECKING:
    from scry._api.event import Event
    from scry._api.graph import Graph
    from scry._api.stream import Stream
    from scry._api.timer import Timer
    from scry._backends.base import Bytes
    from scry._backends.info import DeviceInfo
    from scry._runtime.calls.indirect import IndirectGuard

entered: Blocks[Device] = Blocks("scry.entered")
open_devices: weakref.WeakSet[Device] = weakref.WeakSet()
_drivers: set[str] = set()  # The GPU backends that this process has used.
_abandoned: deque[Backend] = deque()  # Of devices that were collected while open.


class Device:
    """An open device. Get one from `scry.device()`; `with device:` makes it the default."""

    def __init__(self, backend: Backend) -> None:
        if not isinstance(backend, Backend):
            raise ArgumentError(f"Call scry.device({backend!r}), not scry.Device, to open one.")
        close_abandoned()
        if not backend.survives_fork:
            _drivers.add(backend.info.backend)
        self._backend = backend
        self._router = Router(backend)
        self._pipelines = Pipelines(backend)
        self._pool = Pool(backend, self._router.marks, self._pipelines.forget_calls)
        self._max_size = backend.info.limits.buffer_size
        self._refusal = ""  # Why it can't be used any more.
        self._guard: IndirectGuard | None = None
        self._lock = locks.reentrant()
        # Where work goes: straight to the backend, unless a graph, stream or profile needs it.
        self._queue: Queue = backend.queue
        self._abandon = weakref.finalize(self, _abandoned.append, backend)
        self._abandon.atexit = False
        open_devices.add(self)
        self._reroute()

    @property
    def info(self) -> DeviceInfo:
        return self._backend.info

    @property
    def memory(self) -> Memory:
        return Memory(self)

    def __repr__(self) -> str:
        return f"<Device {self.info.id}: {self.info.name}{', closed' if self._refusal else ''}>"

    @overload
    def upload(self, data: NDArray[U], dtype: None = None) -> Buffer[U]: ...
    @overload
    def upload(self, data: NDArray[np.generic], dtype: None = None) -> Buffer[np.generic]: ...  # type: ignore[overload-cannot-match]
    @overload
    def upload(self, data: object, dtype: type[U] | np.dtype[U]) -> Buffer[U]: ...
    @overload
    def upload(self, data: object, dtype: KnownType) -> Buffer[np.generic]: ...  # type: ignore[overload-cannot-match]
    @overload
    def upload(self, data: object, dtype: DTypeLike | None = None) -> Buffer[Any]: ...
    def upload(self, data: object, dtype: DTypeLike | None = None) -> Buffer[Any]:
        """A new buffer holding `data`. With a `dtype` it is cast, repacked by name and padded."""
        if dtype is None:
            data = as_array(data)
            dtype = data.dtype
        array = convert(data, checked_dtype(dtype), cast=True)
        buffer = self._allocate(array.dtype, array.shape)
        self._write(buffer._span(), raw(array))
        return buffer

    @overload
    def empty(self, shape: ShapeLike, dtype: type[U] | np.dtype[U]) -> Buffer[U]: ...
    @overload
    def empty(self, shape: ShapeLike, dtype: KnownType) -> Buffer[np.generic]: ...  # type: ignore[overload-cannot-match]
    @overload
    def empty(self, shape: ShapeLike, dtype: DTypeLike) -> Buffer[Any]: ...
    def empty(self, shape: ShapeLike, dtype: DTypeLike) -> Buffer[Any]:
        """A new buffer, which may hold old data."""
        lengths = (shape,) if type(shape) is int and shape >= 0 else as_shape(shape)
        if type(dtype) is type and dtype in NUMBERS:
            return self._allocate(NUMBERS[dtype], lengths)
        element = checked_dtype(dtype)
        return self._allocate(element.base, lengths + element.shape)

    @overload
    def zeros(self, shape: ShapeLike, dtype: type[U] | np.dtype[U]) -> Buffer[U]: ...
    @overload
    def zeros(self, shape: ShapeLike, dtype: KnownType) -> Buffer[np.generic]: ...  # type: ignore[overload-cannot-match]
    @overload
    def zeros(self, shape: ShapeLike, dtype: DTypeLike) -> Buffer[Any]: ...
    def zeros(self, shape: ShapeLike, dtype: DTypeLike) -> Buffer[Any]:
        """A new buffer of zeros."""
        buffer = self.empty(shape, dtype)
        if buffer.nbytes:  # The allocation always has room for the rest of the last word.
            self._queue.fill(buffer._span().part(0, (buffer.nbytes + 3) & -4), 0)
            self._router.catch_up()
        return buffer

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait for all work so far, on every stream. Past `timeout` seconds, raise TimeoutError."""
        if timeout is None and self._queue is not self._router:
            self._queue.finish()
        else:
            self._check()
            deadline = deadline_of(timeout)
            ticket = self._router.ticket()
            for mark in self._router.marks():
                if not mark.wait(remaining(deadline)):
                    raise self._still_busy(timeout)
            self._router.settle(ticket)
            self._reroute()
        self._after_wait()

    def record(self) -> Graph:
        """`with device.record() as graph:` captures work, to run with `graph.replay()`."""
        from scry._api.graph import Graph

        return Graph(self)

    def stream(self) -> Stream:
        """`with device.stream() as stream:` holds work that may overlap other streams' work."""
        from scry._api.stream import Stream

        return Stream(self)

    def timer(self) -> Timer:
        """`with device.timer() as timer:` measures the work inside by the device's clock."""
        from scry._api.timer import Timer

        return Timer(self)

    def event(self) -> Event:
        """The point after the work so far on the current stream."""
        from scry._api.event import Event

        self._refuse_in_graph("An event")
        return Event(self, self._queue.mark())

    def close(self) -> None:
        """Wait for all work and release the device. Its buffers raise from then on."""
        if self._refuse(f"{self.info.id} is closed. Open it again with scry.device()."):
            for profile in profiles:  # Timestamps go with the backend.
                with suppress(DeviceError):
                    profile._resolve()
            self._backend.close()
            self._pipelines.clear()
            self._pool.forget()
            self._guard = None

    def __enter__(self) -> Self:
        self._check()
        entered.enter(self, self)
        return self

    def __exit__(self, *exception: object) -> None:
        entered.leave(self)

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(
            f"A Device belongs to its process. Call scry.device({self.info.id!r}) in the other one."
        )

    def _check(self) -> None:
        if self._refusal:
            raise DeviceError(self._refusal)
        if self._backend.lost:
            raise DeviceError(f"{self.info.id} was lost. Open it again with scry.device().")

    def _refuse(self, reason: str) -> bool:
        """Turn all further use away. False if that was already so."""
        with self._lock:
            if self._refusal:
                return False
            self._refusal = reason
            self._reroute()
        self._abandon.detach()
        open_devices.discard(self)
        return True

    def _reroute(self) -> None:
        with self._lock:
            self._router.refusal = self._refusal
            self._queue = self._router if self._router.needed else self._backend.queue

    def _refuse_in_graph(self, what: str) -> None:
        self._check()
        if self._queue is self._router:
            self._router.refuse_in_graph(what)

    def _allocate(self, dtype: DType, shape: tuple[int, ...], typed: bool = True) -> Buffer[Any]:
        nbytes = prod(shape) * dtype.itemsize
        if self._refusal or self._backend.lost or nbytes > self._max_size:
            self._check()
            raise OutOfMemoryError(
                f"{self.info.id}: can't allocate {nbytes:,} bytes; "
                f"the limit for one buffer is {self._max_size:,}."
            )
        router = self._router
        recording = router.make_room() if self._queue is router else None
        buffer = Buffer(self, self._pool.allocate(nbytes), (0, dtype, shape, typed), nbytes)
        if recording:
            router.adopt(recording, buffer)
        return buffer

    def _scratch(self, nbytes: int) -> Buffer[np.uint8]:
        """Untyped memory. It may be dropped as soon as the work on it has been issued."""
        return self._allocate(_BYTE, (nbytes,), typed=False)

    def _constant(self, data: bytes) -> Buffer[np.uint8]:
        """Scratch memory holding `data`, written now even while a graph is being recorded."""
        buffer = self._scratch(len(data))
        queue = self._queue
        write = self._router.write_now if queue is self._router else queue.write
        write(buffer._span(), np.frombuffer(data, np.uint8))
        return buffer

    def _write(self, target: Span, data: Bytes) -> None:
        if target.size:
            self._queue.write(target, data)
            self._router.catch_up()

    def _read(self, source: Span, out: Bytes) -> None:
        if source.size:
            self._queue.read(source, out)
        self._after_wait()

    def _still_busy(self, timeout: float | None) -> WaitTimeoutError:
        return WaitTimeoutError(f"{self.info.id} was still busy after {timeout} s.")

    def _after_wait(self) -> None:
        if self._guard is not None:
            self._guard.report(self)
        if self._pool.untidy:
            self._pool.tidy()


_BYTE = np.dtype(np.uint8)


def deadline_of(timeout: object) -> float | None:
    if timeout is None:
        return None
    if not isinstance(timeout, (int, float, np.number)) or not float(timeout) >= 0:
        raise ArgumentError(f"A timeout is None or seconds from 0 up, not {timeout!r}.")
    return time.monotonic() + min(float(timeout), threading.TIMEOUT_MAX)


def remaining(deadline: float | None) -> float | None:
    return None if deadline is None else max(deadline - time.monotonic(), 0)


def close_abandoned() -> None:
    while _abandoned:
        _abandoned.popleft().close()


@atexit.register
def _close_all() -> None:
    # After Ctrl-C the work may be endless; the driver reclaims everything when the process ends.
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        return
    close_abandoned()
    for device in list(open_devices):
        device.close()


def _skip_native_exit_handlers() -> None:
    """A driver's would wait for ever for threads that a forked child doesn't have."""
    import ctypes

    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):  # Python's own clean-up has run by the time this does.
        libc.on_exit(libc._exit, None)


def _after_fork() -> None:
    _abandoned.clear()
    if _drivers:
        _skip_native_exit_handlers()
    for device in list(open_devices):
        device._lock = locks.reentrant()
        for part in (device._pool, device._pipelines, device._router):
            part.after_fork()
        if not device._backend.survives_fork:
            device._refuse(
                f"{device.info.id} was opened before this process was forked, and a GPU driver "
                "doesn't survive that. Start workers with multiprocessing's 'spawn' method."
            )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
