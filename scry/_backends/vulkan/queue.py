"""A queue: work is recorded as it comes, and submitted in batches."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any

from scry._backends.base import Call, Grid, ImageSpan, Mark, Queue, Span
from scry._backends.staging import copy_bytes
from scry._backends.vulkan.batch import MAX_REPLAYS, MAX_STAMPS, Stamp
from scry._backends.vulkan.commands import Commands
from scry._backends.vulkan.gpu import Gpu
from scry._backends.vulkan.submitter import Point, Submitter
from scry._backends.vulkan.transfers import Transfers
from scry.errors import DeviceError

if TYPE_CHECKING:
    from scry._backends.base import Bytes

_MANY = 1 << 16  # Fewer invocations than this seldom go through all of a large buffer.
_MAX_INLINE = 64 << 10  # The most that vkCmdUpdateBuffer takes.


class VulkanQueue(Queue):
    def __init__(self, gpu: Gpu, transfers: Transfers, submitter: Submitter) -> None:
        self.submitter = submitter
        self._gpu = gpu
        self._transfers = transfers
        self._lock = submitter.lock
        self._recorder: Any = submitter.recorder
        self._timestamps = "timestamps" in gpu.adapter.flags
        self._batch = submitter.take

    def dispatch(self, call: Any, groups: Grid, push: bytes) -> None:
        submitter = self.submitter
        with self._lock:
            if submitter.count < submitter.limit and not call.large:
                submitter.count += 1  # `submitter.take`, without the cost of calling it.
                self._recorder.dispatch(call, groups, push)
                return
            self._batch()
            self._recorder.dispatch(call, groups, push)
            large = call.large and prod(groups) * prod(call.program.workgroup_size) >= _MANY
            submitter.keep_busy(call.size if large else 0)

    def dispatch_indirect(self, call: Call, counts: Span, push: bytes) -> None:
        with self._lock:
            self._batch()
            self._recorder.dispatch_indirect(call, counts, push)

    def copy(self, target: Span, source: Span) -> None:
        with self._lock:
            self._batch()
            self._recorder.copy(target, source)

    def copy_image(self, target: Span, source: Span) -> None:
        with self._lock:
            self._batch()
            self._recorder.copy_image(target, source)

    def prepare_image(self, image: ImageSpan) -> None:
        block = image.allocation.block
        if not block.prepared:
            with self._lock:
                self._batch()
                self._recorder.prepare_image(image)
                block.prepared = True

    def fill(self, target: Span, word: int) -> None:
        with self._lock:
            self._batch()
            self._recorder.fill(target, word)

    def write(self, target: Span, data: Bytes) -> None:
        allocation = target.allocation
        mapped = allocation.block.mapped is not None
        if target.size <= _MAX_INLINE and not (target.offset | target.size) % 4:
            with self._lock:
                if not mapped or self.submitter.last_use(allocation):
                    self._batch(1 + target.size // 4096)
                    self._recorder.update(target, data.tobytes())
                    return
        if mapped:
            self.submitter.wait_for_use(allocation)
            self._gpu.guarded(copy_bytes, allocation.block.bytes_of(target), data)
        else:
            self._transfers.write(self.submitter, target, data)

    def read(self, source: Span, out: Bytes) -> None:
        allocation = source.allocation
        if allocation.block.readable:
            self.submitter.wait_for_use(allocation)
            self._gpu.guarded(copy_bytes, out, allocation.block.bytes_of(source))
        else:
            self._transfers.read(self.submitter, source, out)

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
            point, stamp = Point(self.submitter, self.submitter.submitted + 1), batch.stamp()
            if len(batch.stamps) == MAX_STAMPS:
                self.submitter.flush()
            return point, stamp

    def elapsed(self, start: Any, end: Any) -> float:
        if not self._timestamps:
            return super().elapsed(start, end)
        adapter = self._gpu.adapter
        period = 1 << adapter.tick_bits  # The counter wraps.
        ticks = (_ticks(*end) - _ticks(*start) + period // 2) % period - period // 2
        return ticks * adapter.tick_seconds


def _ticks(point: Point, stamp: Stamp) -> int:
    if stamp.ticks is None:
        point.wait()
        point.submitter.read_stamps()
    if stamp.ticks is None:
        raise DeviceError("The device was closed before its clock could be read.")
    return stamp.ticks
