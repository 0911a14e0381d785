"""An in-order command queue."""

from __future__ import annotations

import struct
import time
from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl as cl

from scry._backends.base import Grid, Mark, Queue, Span
from scry._backends.opencl.driver import Driver

if TYPE_CHECKING:
    from scry._backends.base import Bytes

_SPIN = 0.002  # Seconds. Even the shortest sleep would add much to a wait that is shorter.
_LONGEST_SLEEP = 0.001
_MOST_COPIED = 1 << 20
# A driver may block a launch when many are pending, and would then hold the GIL and ignore Ctrl-C.
_BATCH = 256
_BATCHES_AHEAD = 2
_TIMED = cl.command_queue_properties.PROFILING_ENABLE
_pack_size = struct.Struct("3N").pack


class EventMark(Mark):
    def __init__(self, driver: Driver, event: Any) -> None:
        self.event = event
        self._driver = driver

    def wait(self, timeout: float | None = None) -> bool:
        # Polled, since the driver's own waits have no timeout and don't answer Ctrl-C.
        start = time.monotonic()
        with self._driver.calling():
            while (status := self.event.command_execution_status) > 0:
                waited = time.monotonic() - start
                if timeout is not None and waited >= timeout:
                    return False
                if waited > _SPIN or not self._driver.info.is_gpu:
                    self._driver.check_open()
                    time.sleep(min(waited / 64, _LONGEST_SLEEP))
        if status < 0:
            raise self._driver.failure("A command", status)
        return True


class OpenClQueue(Queue):
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        with driver.calling():
            self._queue = cl.CommandQueue(driver.context, None, _TIMED)
        self._handle = self._queue.int_ptr
        self._left_in_batch = _BATCH
        self._batches: deque[Mark] = deque()
        self._writes: deque[Any] = deque()
        """Each holds its data, and would wait if it were dropped."""

    def dispatch(self, call: Any, groups: Grid, push: bytes) -> None:
        driver, kernel, (last, size) = self._driver, call.kernel, call.last
        if groups is not last:
            size = _pack_size(*map(int.__mul__, groups, call.program.workgroup_size))
            call.last = groups, size
        failed = 0
        with driver.lock:
            if driver.closed:
                driver.check_open()
            if kernel.bound is not call.arguments:
                for at, value in enumerate(call.arguments):
                    failed = failed or driver.set_argument(kernel.handle, at, len(value), value)
                kernel.bound = call.arguments
            if push != kernel.push and (count := call.program.push_size):
                kernel.push = push = bytes(push)
                failed = failed or driver.set_argument(
                    kernel.handle, len(call.arguments), count, push
                )
            failed = failed or driver.launch(
                self._handle, kernel.handle, 3, None, size, call.local_size, 0, None, None
            )
            if failed:
                kernel.bound = kernel.push = None
                raise driver.failure(
                    f"Launching {call.program.name}", failed - (failed >> 31 << 32) * (failed > 0)
                )
            if not driver.nvidia:  # That one starts work unasked.
                driver.flush(self._handle)
        self._left_in_batch -= 1
        if self._left_in_batch <= 0:
            self._end_batch()

    def write(self, target: Span, data: Bytes) -> None:
        blocks = data.size > _MOST_COPIED
        if blocks:
            self.finish()
        with self._driver.calling():
            given = {"dst_offset": target.offset, "is_blocking": blocks}
            event = cl.enqueue_copy(
                self._queue, target.allocation.block, data if blocks else data.copy(), **given
            )
            with self._driver.lock:
                self._writes.append(event)
                while self._writes and self._writes[0].command_execution_status <= 0:
                    self._writes.popleft()
        self._count()

    def read(self, source: Span, out: Bytes) -> None:
        self.finish()
        with self._driver.calling():
            cl.enqueue_copy(self._queue, out, source.allocation.block, src_offset=source.offset)

    def copy(self, target: Span, source: Span) -> None:
        offsets = {"dst_offset": target.offset, "src_offset": source.offset}
        with self._driver.calling():
            blocks = target.allocation.block, source.allocation.block
            cl.enqueue_copy(self._queue, *blocks, byte_count=source.size, **offsets)
        self._count()

    def fill(self, target: Span, word: int) -> None:
        with self._driver.calling():
            block, pattern = target.allocation.block, np.uint32(word)
            cl.enqueue_fill_buffer(self._queue, block, pattern, target.offset, target.size)
        self._count()

    def mark(self) -> EventMark:
        with self._driver.calling():
            event = cl.enqueue_marker(self._queue)
            self._queue.flush()
        return EventMark(self._driver, event)

    def wait_for(self, mark: Mark) -> None:
        if isinstance(mark, EventMark):
            with self._driver.calling():
                cl.enqueue_barrier(self._queue, wait_for=[mark.event])

    def timestamp(self) -> EventMark:
        return self.mark()

    def elapsed(self, start: EventMark, end: EventMark) -> float:
        end.wait()
        with self._driver.calling():
            return float(end.event.profile.end - start.event.profile.end) * 1e-9

    def _count(self) -> None:
        self._left_in_batch -= 1
        if self._left_in_batch <= 0:
            self._end_batch()

    def _end_batch(self) -> None:
        self._left_in_batch = _BATCH
        self._batches.append(self.mark())
        if len(self._batches) > _BATCHES_AHEAD:
            self._batches.popleft().wait()
