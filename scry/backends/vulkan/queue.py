"""A queue: work is recorded as it comes, and submitted in batches."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from scry.backends.base import Allocation, Call, Grid, Mark, Queue, Span
from scry.backends.staging import CHUNK, Ring, copy_bytes
from scry.backends.vulkan.batch import MAX_REPLAYS, MAX_STAMPS, Batch, Stamp
from scry.backends.vulkan.commands import Commands
from scry.backends.vulkan.gpu import Gpu
from scry.backends.vulkan.memory import Allocator
from scry.backends.vulkan.submitter import Point, Submitter
from scry.errors import DeviceError

if TYPE_CHECKING:
    from scry.backends.base import Bytes

_SMALL = 64 << 10  # The most that vkCmdUpdateBuffer takes.
_SMALL_SLOTS = 8
_RING_SLOTS = 15  # Four queues' staging stays under 256 MiB.


class VulkanQueue(Queue):
    def __init__(self, gpu: Gpu, allocator: Allocator, submitter: Submitter) -> None:
        self.submitter = submitter
        self._gpu = gpu
        self._allocator = allocator
        self._lock = submitter.lock
        self._recorder: Any = submitter.recorder
        self._timestamps = "timestamps" in gpu.adapter.flags
        self._staging_lock = threading.Lock()
        self._ring: tuple[Ring, list[Span]] | None = None
        self._small_slots: list[Span] | None = None

    def dispatch(self, call: Call, groups: Grid, push: bytes) -> None:
        submitter = self.submitter
        with self._lock:  # `_batch`, without the cost of calling it.
            if submitter.count >= submitter.limit:
                submitter.make_room()
            submitter.count += 1
            self._recorder.dispatch(call, groups, push)

    def dispatch_indirect(self, call: Call, counts: Span, push: bytes) -> None:
        with self._lock:
            self._batch()
            self._recorder.dispatch_indirect(call, counts, push)

    def copy(self, target: Span, source: Span) -> None:
        with self._lock:
            self._batch()
            self._recorder.copy(target, source)

    def fill(self, target: Span, word: int) -> None:
        with self._lock:
            self._batch()
            self._recorder.fill(target, word)

    def write(self, target: Span, data: Bytes) -> None:
        mapped = _mapped(target)
        with self._lock:
            last_use = 0 if mapped is None else self.submitter.last_use(target.allocation)
            inline = target.size <= _SMALL and not (target.offset | target.size) % 4
            if inline and (mapped is None or last_use):
                self._batch(1 + target.size // 4096)
                self._recorder.update(target, data.tobytes())
                return
        if mapped is not None:
            self.submitter.wait(last_use, None)
            with self._gpu.in_use():
                copy_bytes(mapped, data)
            return
        with self._staging_lock, self._gpu.in_use():
            ring, slots = self._staging_ring()

            def move(slot: int, start: int, size: int) -> Mark:
                return self._send(target.part(start, size), slots[slot].part(0, size))

            ring.upload(data, move)

    def read(self, source: Span, out: Bytes) -> None:
        if source.allocation.block.readable and (mapped := _mapped(source)) is not None:
            with self._lock:
                last_use = self.submitter.last_use(source.allocation)
            self.submitter.wait(last_use, None)
            with self._gpu.in_use():
                copy_bytes(out, mapped)
        elif source.size > _SMALL or not self._read_small(source, out):
            self.mark().wait()  # Other threads can use the ring while a long kernel ends.
            with self._staging_lock, self._gpu.in_use():
                ring, slots = self._staging_ring()

                def move(slot: int, start: int, size: int) -> Mark:
                    return self._send(slots[slot].part(0, size), source.part(start, size), True)

                ring.download(out, move)

    def mark(self) -> Mark:
        return self.submitter.mark()

    def wait_for(self, mark: Mark) -> None:
        if not isinstance(mark, Point) or mark.submitter is self.submitter or mark.wait(0):
            return
        semaphore = mark.submitter.signal()
        with self._lock:
            self.submitter.flush()  # What came before needn't wait.
            self._batch().wait_for(semaphore)
            # The wait holds back only its own batch; this makes later ones follow it.
            self._recorder.barrier(always=True)
            self.submitter.flush()

    def replay(self, graph: Commands, times: int) -> None:
        for done in range(0, times, MAX_REPLAYS):
            with self._lock:
                batch = self._batch()
                self._recorder.barrier()
                try:
                    batch.follow_with(graph, min(times - done, MAX_REPLAYS))
                finally:
                    self.submitter.flush()

    def timestamp(self) -> Any:
        if not self._timestamps:
            return super().timestamp()
        with self._lock:
            batch = self._batch()
            self._recorder.barrier()
            stamp = batch.stamp(Point(self.submitter, self.submitter.submitted + 1))
            if len(batch.stamps) == MAX_STAMPS:
                self.submitter.flush()
            return stamp

    def elapsed(self, start: Any, end: Any) -> float:
        if not self._timestamps:
            return super().elapsed(start, end)
        adapter = self._gpu.adapter
        period = 1 << adapter.tick_bits  # The counter wraps.
        ticks = (_ticks(end) - _ticks(start) + period // 2) % period - period // 2
        return ticks * adapter.tick_seconds

    def _batch(self, cost: int = 1) -> Batch:
        """The batch to record one more command into. The caller holds the lock."""
        submitter = self.submitter
        batch = submitter.batch
        if batch is None or submitter.count >= submitter.limit:
            batch = submitter.make_room()
        submitter.count += cost
        return batch

    def _send(self, target: Span, source: Span, to_host: bool = False) -> Point:
        with self._lock:
            self._batch()
            self._recorder.copy(target, source)
            if to_host:
                self._recorder.show_host()
            self.submitter.flush()
            return Point(self.submitter, self.submitter.submitted)

    def _read_small(self, source: Span, out: Bytes) -> bool:
        """One copy, in the batch of the work before it. False if other threads have all slots."""
        if self._small_slots is None:
            with self._staging_lock, self._gpu.in_use():
                self._small_slots = self._small_slots or self._staging(_SMALL_SLOTS, _SMALL)
        try:
            slot = self._small_slots.pop()
        except IndexError:
            return False
        try:
            target = slot.part(0, source.size)
            self._send(target, source, True).wait()
            with self._lock:
                mapped = _mapped(target)
                if mapped is None or self._gpu.refusal:
                    raise DeviceError(self._gpu.refusal)
                out.data[:] = mapped.data  # Unlike NumPy's copy, this keeps the GIL.
        finally:
            self._small_slots.append(slot)
        return True

    def _staging_ring(self) -> tuple[Ring, list[Span]]:
        if self._ring is None:
            slots = self._staging(_RING_SLOTS, CHUNK)
            memory = slots[0].allocation.block.mapped
            self._ring = Ring([memory[s.offset : s.offset + s.size] for s in slots]), slots
        return self._ring

    def _staging(self, count: int, size: int) -> list[Span]:
        block = self._allocator.on_host(count * size)
        offsets = range(0, count * size, size)
        return [Span(Allocation(block, offset, size), offset, size) for offset in offsets]


def _mapped(span: Span) -> Bytes | None:
    mapped: Bytes | None = span.allocation.block.mapped
    return None if mapped is None else mapped[span.offset : span.offset + span.size]


def _ticks(stamp: Stamp) -> int:
    if stamp.ticks is None:
        stamp.point.wait()
        stamp.point.submitter.read_stamps()
    if stamp.ticks is None:
        raise DeviceError("The device was closed before its clock could be read.")
    return stamp.ticks
