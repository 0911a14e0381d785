"""What every CPU device shares: blocks of host memory, and a queue that works as it is called."""

from __future__ import annotations

import ctypes
import os
import sys
import weakref
from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from scry._backends.base import HOST, Allocation, Backend, Call, Grid, Home, Queue, Shared, Span
from scry._backends.info import DeviceInfo
from scry._backends.window import checked_address
from scry._support import locks
from scry.errors import ArgumentError, DeviceError, OutOfMemoryError

if TYPE_CHECKING:
    from scry._backends.base import Bytes

_ALIGNMENT = 256
_FREED: Bytes = np.empty(0, np.uint8)
_queues: weakref.WeakSet[HostQueue] = weakref.WeakSet()


class HostBlock:
    """Zeroed host memory. Only `data` holds it, so it goes at `free` whoever keeps the block."""

    def __init__(self, size: int) -> None:
        padded = np.zeros(size + _ALIGNMENT, np.uint8)
        start = -padded.ctypes.data % _ALIGNMENT
        self.data: Bytes = padded[start : start + size]
        self.address: int = self.data.ctypes.data

    def free(self) -> None:
        self.data = _FREED


def bytes_of(span: Span) -> Bytes:
    """The span's memory itself. Keep it no longer than the call that was given the span."""
    data: Bytes = span.allocation.block.data
    if data is _FREED:
        raise DeviceError("A buffer was freed, or its device closed, while a call was using it.")
    return data[span.offset : span.offset + span.size]


class HostQueue(Queue):
    """Does each call before it returns, one thread at a time. A subclass gives `run`."""

    def __init__(self, device_id: str) -> None:
        self.lock = locks.reentrant()
        self.closed = False
        self._device_id = device_id
        _queues.add(self)

    @abstractmethod
    def run(self, call: Call, groups: Grid, push: bytes) -> None:
        """Do a dispatch. The lock is held, and the device is open."""

    def check_open(self) -> None:
        if self.closed:
            raise DeviceError(f"{self._device_id} is closed. Open it again with scry.device().")

    def write(self, target: Span, data: Bytes) -> None:
        with self.lock:
            self.check_open()
            bytes_of(target)[:] = data

    def read(self, source: Span, out: Bytes) -> None:
        with self.lock:
            self.check_open()
            out[:] = bytes_of(source)

    def copy(self, target: Span, source: Span) -> None:
        with self.lock:
            self.check_open()
            bytes_of(target)[:] = bytes_of(source)

    def fill(self, target: Span, word: int) -> None:
        with self.lock:
            self.check_open()
            bytes_of(target).view(np.uint32).fill(word)

    def dispatch(self, call: Call, groups: Grid, push: bytes) -> None:
        with self.lock:
            self.check_open()
            self.run(call, groups, push)


class HostBackend(Backend):
    """A device whose blocks are `HostBlock`s. A subclass gives `build`."""

    queue: HostQueue
    survives_fork = True
    home: Home = Home(HOST, 0)
    block_type = HostBlock

    def __init__(self, info: DeviceInfo, queue: HostQueue) -> None:
        self.info = info
        self.queue = queue
        self._blocks: set[HostBlock] = set()
        self._reserved = 0

    def allocate(self, size: int) -> HostBlock:
        self.queue.check_open()
        # The system may promise more than it has, and end the process when that is touched.
        if 0 < self.info.memory < self._reserved + size:
            raise OutOfMemoryError(f"The host has {self.info.memory:,} bytes of memory.")
        try:
            block = self.block_type(size)
        except (MemoryError, ValueError):
            raise OutOfMemoryError("The host is out of memory.") from None
        self._blocks.add(block)
        self._reserved += size
        return block

    def free(self, block: HostBlock) -> None:
        self._blocks.discard(block)
        self._reserved -= len(block.data)
        block.free()

    def share(self, span: Span) -> Shared:
        return Shared(self.home, span.allocation.block.address + span.offset, bytes_of(span))

    def reference(self, span: Span, serial: int) -> int:
        return checked_address(span, serial)

    def borrow(self, address: int, size: int) -> Allocation:
        block, offset = self.block_type(0), address % _ALIGNMENT
        block.address = address - offset
        memory = ctypes.c_uint8 * ((offset + size + 3) & -4)
        block.data = np.ctypeslib.as_array(memory.from_address(block.address))
        return Allocation(block, offset, size, block.address)

    def close(self) -> None:
        self.queue.closed = True
        with self.queue.lock:
            for block in list(self._blocks):
                self.free(block)


def host_memory() -> int:
    """The machine's memory in bytes, or 0 where that can't be told."""
    if sys.platform == "win32":
        kibibytes = ctypes.c_ulonglong()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kibibytes))
        return kibibytes.value << 10
    try:
        return max(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), 0)
    except (ValueError, OSError):
        return 0


def integer_options(
    device_id: str, options: Mapping[str, object], known: tuple[str, ...]
) -> dict[str, int]:
    """The options that are not None, each checked to be known and a whole number above 0."""
    checked = {}
    for name, value in options.items():
        if name not in known:
            raise ArgumentError(f"{device_id} has no option {name!r}. It has {', '.join(known)}.")
        if value is None:
            continue
        if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
            raise ArgumentError(f"{name} must be a whole number above 0, not {value!r}.")
        checked[name] = int(value)
    return checked


def _renew_locks() -> None:
    # The thread that held one at the fork doesn't exist in the child.
    for queue in list(_queues):
        queue.lock = locks.reentrant()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
