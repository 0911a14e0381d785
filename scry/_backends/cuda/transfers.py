"""Copies between the host and the device, through pinned memory."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np

from scry._backends.base import Mark, Queue
from scry._backends.cuda.driver import Context
from scry._backends.pinning import LEAST_READ, LEAST_WRITE, Pins
from scry._backends.staging import CHUNK, Ring
from scry._support import locks

if TYPE_CHECKING:
    from scry._backends.base import Bytes

_INLINE = 32 << 10  # The driver puts this much in its command stream, and doesn't wait.
_SMALL = 1 << 20
_SMALL_SLOTS = 4
_LARGE_SLOTS = 16


class _Pinned:
    """A ring over pinned memory."""

    def __init__(self, context: Context, count: int, size: int) -> None:
        self.address = int(context.call("cuMemHostAlloc", count * size, 0))
        memory = (ctypes.c_uint8 * (count * size)).from_address(self.address)
        self.slots = list(np.ctypeslib.as_array(memory).reshape(count, size))
        self.addresses = range(self.address, self.address + count * size, size)
        self.ring = Ring(self.slots)


class Transfers:
    """Those of one stream. Each size of staging memory is allocated when it is first needed."""

    def __init__(self, context: Context, stream: Any, pins: Pins) -> None:
        self._context = context
        self._pins = pins
        self._stream = stream
        self._lock = locks.lock()
        self._pinned: dict[tuple[int, int], _Pinned] = {}

    def write(self, queue: Queue, address: int, data: Bytes) -> None:
        call, stream = self._context.call, self._stream
        if len(data) <= _INLINE:
            # Copied, since the driver would read memory that is itself pinned only later.
            call("cuMemcpyHtoDAsync", address, data.tobytes(), len(data), stream)
            return
        if len(data) > LEAST_WRITE and self._pins.find(data):
            self._directly(queue, "cuMemcpyHtoDAsync", address, data.ctypes.data, len(data))
            return

        def move(slot: int, start: int, size: int) -> Mark:
            call("cuMemcpyHtoDAsync", address + start, pinned.addresses[slot], size, stream)
            return queue.mark()

        with self._lock:
            small = len(data) <= _SMALL
            pinned = self._staging(_SMALL_SLOTS, _SMALL) if small else self._large()
            pinned.ring.upload(data, move)

    def read(self, queue: Queue, address: int, out: Bytes) -> None:
        call, stream = self._context.call, self._stream

        def move(slot: int, start: int, size: int) -> Mark:
            call("cuMemcpyDtoHAsync", pinned.addresses[slot], address + start, size, stream)
            return queue.mark()

        if len(out) > LEAST_READ and self._pins.find(out):
            self._directly(queue, "cuMemcpyDtoHAsync", out.ctypes.data, address, len(out))
            return
        if len(out) > _SMALL:
            with self._lock:
                pinned = self._large()
                pinned.ring.download(out, move)
            return
        with self._lock:
            pinned = self._staging(1, _SMALL)
            call("cuMemcpyDtoHAsync", pinned.address, address, len(out), stream)
            queue.finish()
            out[:] = pinned.slots[0][: len(out)]

    def destroy(self) -> None:
        with self._lock:
            while self._pinned:
                self._context.destroy("cuMemFreeHost", self._pinned.popitem()[1].address)

    def _directly(self, queue: Queue, function: str, target: int, source: int, size: int) -> None:
        # First, so that after Ctrl-C no copy is left waiting to touch the user's array.
        queue.finish()
        self._context.call(function, target, source, size, self._stream)
        queue.finish()

    def _large(self) -> _Pinned:
        return self._staging(_LARGE_SLOTS, CHUNK)

    def _staging(self, count: int, size: int) -> _Pinned:
        if (count, size) not in self._pinned:
            self._pinned[count, size] = _Pinned(self._context, count, size)
        return self._pinned[count, size]
