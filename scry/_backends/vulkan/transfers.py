"""Transfers between the host and memory that it can't map, through reused staging memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from scry._backends.base import Allocation, Mark, Span
from scry._backends.pinning import LEAST_READ, LEAST_WRITE, Pins
from scry._backends.staging import Ring
from scry._backends.vulkan.gpu import Gpu
from scry._backends.vulkan.memory import Allocator, Block
from scry._backends.vulkan.submitter import Submitter
from scry._support import locks
from scry.errors import DeviceError

if TYPE_CHECKING:
    from scry._backends.base import Bytes

SMALL = 64 << 10
_SMALL_SLOTS = 16
# Two slots for each thread. Eight threads fill the bus; reading is bound by the host's memory, and
# gains from more. Smaller pieces lose to the Python that runs between them.
_UPLOAD_SLOTS = (16, 8 << 20)
_DOWNLOAD_SLOTS = (20, 6 << 20)
# From here on, a transfer goes to the copy engine's queue, where it overlaps other streams' work.
_LARGE = 2 << 20


class _Staging:
    """A block of staging memory in slots, allocated on first use."""

    def __init__(self, allocate: Callable[[int], Block], count: int, size: int) -> None:
        self.lock = locks.lock()
        self.slots: list[Span] = []
        self.ring: Ring
        self._allocate = allocate
        self._count = count
        self._size = size

    def prepare(self) -> None:
        if not self.slots:
            size = self._size
            block = self._allocate(self._count * size)
            starts = range(0, self._count * size, size)
            slots = [Span(Allocation(block, start, size), start, size) for start in starts]
            self.ring = Ring([block.bytes_of(slot) for slot in slots])
            self.slots = slots


class Transfers:
    def __init__(self, gpu: Gpu, allocator: Allocator, copy_engine: Submitter, pins: Pins) -> None:
        self._pins = pins
        self._gpu = gpu
        self._copy_engine = copy_engine
        self._going = _Staging(allocator.for_uploads, *_UPLOAD_SLOTS)
        self._coming = _Staging(allocator.for_downloads, *_DOWNLOAD_SLOTS)
        self._small = _Staging(allocator.for_downloads, _SMALL_SLOTS, SMALL)
        self._free_small: list[Span] = []

    def write(self, queue: Submitter, target: Span, data: Bytes) -> None:
        if target.size > LEAST_WRITE and (pinned := self._pinned(data)):
            queue.wait_for_use(target.allocation)
            self._directly(target, pinned, to_host=False)
            return
        staging, large = self._going, target.size >= _LARGE
        carrier = self._copy_engine if large else queue
        if large:  # Waits on the host stand in for semaphores to and from the copy engine.
            queue.wait_for_use(target.allocation)

        def move(slot: int, start: int, size: int) -> Mark:
            return carrier.send(target.part(start, size), staging.slots[slot].part(0, size))

        with staging.lock:
            self._gpu.guarded(staging.prepare)
            try:
                self._gpu.guarded(staging.ring.upload, data, move)
            finally:
                if large:
                    carrier.mark().wait()

    def read(self, queue: Submitter, source: Span, out: Bytes) -> None:
        if source.size <= SMALL and self._read_small(queue, source, out):
            return
        queue.mark().wait()  # Not under the lock: others can read while a long kernel ends.
        if source.size > LEAST_READ and (pinned := self._pinned(out)):
            self._directly(pinned, source, to_host=True)
            return
        staging = self._coming
        carrier = self._copy_engine if source.size >= _LARGE else queue

        def move(slot: int, start: int, size: int) -> Mark:
            return carrier.send(staging.slots[slot].part(0, size), source.part(start, size), True)

        with staging.lock:
            self._gpu.guarded(staging.prepare)
            try:
                self._gpu.guarded(staging.ring.download, out, move)
            except BaseException:
                carrier.mark().wait()  # Nothing may still read the source once it is returned.
                raise

    def _pinned(self, data: Bytes) -> Span | None:
        if found := self._pins.find(data):
            pinned, offset = found
            return Span(Allocation(pinned.block, 0, pinned.size), offset, data.size)
        return None

    def _directly(self, target: Span, source: Span, *, to_host: bool) -> None:
        try:
            self._copy_engine.wait(
                self._copy_engine.send(target, source, to_host).serial, None, spin=True
            )
        except BaseException:
            self._copy_engine.mark().wait()  # Nothing may still use the array once it is returned.
            raise

    def _read_small(self, queue: Submitter, source: Span, out: Bytes) -> bool:
        """One copy, in the batch of the work before it. False if other threads have all slots."""
        if not self._small.slots:
            with self._small.lock:
                if not self._small.slots:
                    self._gpu.guarded(self._small.prepare)
                    self._free_small += self._small.slots
        try:
            slot = self._free_small.pop()
        except IndexError:
            return False
        target = slot.part(0, source.size)
        # An interrupted wait gives the slot up, since its copy may yet run.
        queue.send(target, source, True).wait()
        with queue.lock:
            if self._gpu.refusal:
                raise DeviceError(self._gpu.refusal)
            # Unlike NumPy's copy, this one keeps the GIL.
            out.data[:] = target.allocation.block.bytes_of(target).data
        self._free_small.append(slot)
        return True
