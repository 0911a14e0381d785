"""Batches on their way through one VkQueue: opened, submitted, waited for and recycled."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from scry._backends.base import Allocation, Mark, Span
from scry._backends.vulkan.adapter import UNIFIED_MEMORY
from scry._backends.vulkan.api import NULL, argument, failure, new, vk
from scry._backends.vulkan.batch import Batch
from scry._backends.vulkan.gpu import DeviceQueue, Gpu
from scry._backends.vulkan.recorder import Recorder
from scry.errors import DeviceError

# A submission costs as much as several dispatches, so work goes in batches. They start small and
# grow, which keeps an idle device from waiting long.
FIRST_BATCH_SIZE = 16
BATCH_SIZE = 128
# A submission takes from 10 to over 50 µs, depending on the system, so these are multiples of that.
_RESTED = 16  # This long after a submission, the program is in no tight loop.
_WORTH_SUBMITTING = 2
_BYTES_A_SECOND = 3e12  # Of the fastest GPUs. On others, work takes longer than is reckoned.
_MAX_IN_FLIGHT = 32  # Past this, recording waits for the device, so that memory stays flat.
# Waking from a blocking wait takes 30 to 250 µs, so a wait polls first: briefly with the GIL
# held, and then without it for as long as that delay would show.
_POLL_SECONDS = 200e-6
_SPIN_SECONDS = 10e-3
_SLICE_SECONDS = 0.05  # Signals are handled only between blocking calls.


class Point(Mark):
    """The end of a batch."""

    __slots__ = ("serial", "submitter")

    def __init__(self, submitter: Submitter, serial: int) -> None:
        self.submitter = submitter
        self.serial = serial

    def wait(self, timeout: float | None = None) -> bool:
        return self.submitter.wait(self.serial, timeout)


class Submitter:
    """To record, hold `lock` and call `take`.

    `limit` is 0 whenever anything else needs attention first, as a batch's first dispatch does, so
    that one comparison is all that the others pay.
    """

    def __init__(
        self, gpu: Gpu, queue: DeviceQueue, wake: Callable[[], None], *, polls: bool = True
    ) -> None:
        self.lock = queue.lock
        self.recorder = Recorder(gpu, copies_only=queue.family != gpu.adapter.family)
        self.count = 0
        self.limit = 0
        self.batch: Batch | None = None
        self.submitted = 0
        self._finished = 0
        self._size = FIRST_BATCH_SIZE
        self._submitted_at = 0.0
        self._cost = 10e-6  # Of a submission.
        self._work = 0.0  # The least time that the open batch's large dispatches will take.
        self._gpu = gpu
        self._family = queue.family
        self._wake = wake
        self._flying: deque[Batch] = deque()
        self._spare: list[Batch] = []
        self._made: list[Batch] = []
        self._host_reads = UNIFIED_MEMORY in gpu.adapter.flags
        # A software device needs the core that polling would take.
        self._polls = polls and gpu.adapter.info.is_gpu

        self._queue = queue.handle
        self._queue_argument = argument(self._queue)
        self._end = gpu.functions.held("vkEndCommandBuffer")
        self._submit = gpu.functions.held("vkQueueSubmit")
        self._status = gpu.functions.held("vkGetFenceStatus")
        gpu.on_refusal.append(self.pause)

    def take(self, cost: int = 1) -> Batch:
        """The batch to record one more command into."""
        batch = self.batch
        if batch is None or self.count >= self.limit:
            batch = self.make_room()
        self.count += cost
        return batch

    def send(self, target: Span, source: Span, to_host: bool = False) -> Point:
        """Submit a copy at once, after all that has been recorded."""
        with self.lock:
            self.take()
            self.recorder.copy(target, source)
            if to_host:
                self.recorder.show_host()
            self.flush()
            return Point(self, self.submitted)

    def make_room(self) -> Batch:
        """Leave an open batch with room in it. This may let go of the lock meanwhile."""
        while True:
            self._check()
            if self.count >= self._size:
                self._size = min(self._size + FIRST_BATCH_SIZE, BATCH_SIZE)
                self.flush()
            if len(self._flying) < _MAX_IN_FLIGHT or self._finished >= self._flying[0].serial:
                break
            oldest = self._flying[0].serial
            try:
                self.lock.release()
                self.wait(oldest, None)
            finally:
                self.lock.acquire()
        batch = self.batch or self._open()
        self._wake()
        return batch

    def keep_busy(self, size: int) -> None:
        """After a dispatch that goes through `size` bytes: submit, if the device would be idle."""
        flying = self._flying
        self._work += size / _BYTES_A_SECOND
        if self._work > _WORTH_SUBMITTING * self._cost:
            due = len(flying) < 2 or self._has_finished(flying[-2])
        else:
            rested = time.perf_counter() - self._submitted_at > _RESTED * self._cost
            due = rested and not self.limit and (not flying or self._has_finished(flying[-1]))
        if due:
            self.flush()
        else:
            self.limit = self._size

    def pause(self) -> None:
        """Send the next recording through `make_room`."""
        self.limit = 0

    def offer(self) -> None:
        self.flush()

    def flush(self) -> None:
        """Submit what has been recorded. The caller holds the lock."""
        batch = self.batch
        if self._gpu.refusal or batch is None or not self.count:
            self._check()
            return
        start = time.perf_counter()
        self.recorder.end_label()
        if self._host_reads:
            self.recorder.show_host()
        self.batch, self.count, self.limit = None, 0, 0
        batch.serial = self.submitted = self.submitted + 1
        # Ctrl-C can land after any call, and recorded work must not be lost to it.
        result = 0
        try:
            try:
                self._flying.append(batch)
            finally:
                result = self._end(batch.argument)
        finally:
            result = result or self._submit(
                self._queue_argument, 1, batch.submit_argument, batch.fence_argument
            )
        if result:
            self._gpu.lose(str(failure(result, "vkQueueSubmit")).rstrip("."))
        self._open()  # While the device works, rather than in the next call.
        self._submitted_at, self._work = time.perf_counter(), 0.0
        self._cost = min(self._submitted_at - start, 1.5 * self._cost)  # One slow one means little.

    def mark(self) -> Point:
        with self.lock:
            self.flush()
            return Point(self, self.submitted)

    def wait(self, serial: int, timeout: float | None, *, spin: bool = False) -> bool:
        """`spin` is for a short wait on a submitter that otherwise doesn't poll."""
        if serial <= self._finished:
            return True
        start, thread = time.perf_counter(), threading.get_ident()
        waiters: set[int] = set()
        try:
            with self.lock:
                if serial > self.submitted:
                    self.flush()
                self._check()
                if serial <= self._finished:
                    return True
                batch = self._flying[serial - self._flying[0].serial]
                patience = min(_POLL_SECONDS * self._polls, 1 if timeout is None else timeout)
                finished = self._poll(batch, start + patience)
                if finished or timeout == 0:
                    return finished
                waiters = batch.waiters
                waiters.add(thread)
            return self._block(
                batch, None if timeout is None else start + timeout, spin or self._polls
            )
        finally:
            waiters.discard(thread)

    def last_use(self, allocation: Allocation) -> int:
        """The serial of the last unfinished batch that may use it, or 0. The lock is held."""
        batch = self.batch
        if batch is not None and self.count and (allocation in batch.used or batch.semaphores):
            return self.submitted + 1
        for batch in reversed(self._flying):
            if batch.serial <= self._finished or self._has_finished(self._flying[-1]):
                break
            if allocation in batch.used or batch.semaphores:
                return batch.serial
        return 0

    def wait_for_use(self, allocation: Allocation) -> None:
        with self.lock:
            serial = self.last_use(allocation)
        self.wait(serial, None)

    def signal(self) -> Any:
        """A new semaphore that is signalled after all work so far."""
        with self.lock:
            self.flush()
            semaphore = self._gpu.create("Semaphore", new("VkSemaphoreCreateInfo"))
            info = new("VkSubmitInfo", signalSemaphoreCount=1, pSignalSemaphores=[semaphore])
            result = self._gpu.functions.vkQueueSubmit(self._queue, 1, info, NULL)
            self._gpu.check(result, "vkQueueSubmit")
            return semaphore

    def read_stamps(self) -> None:
        with self.lock:
            for batch in self._flying:
                if batch.serial <= self._finished:
                    batch.read_stamps()

    def close(self) -> None:
        """The device is idle, and refuses new work."""
        with self.lock:
            while self._made:
                self._made.pop().destroy_all()
            self._flying.clear()
            self._spare.clear()
            self.batch, self.count, self.limit = None, 0, 0

    def _check(self) -> None:
        if self._gpu.refusal:
            raise DeviceError(self._gpu.refusal)

    def _open(self) -> Batch:
        flying = self._flying
        # The newest was submitted a moment ago; asking about it would only delay a wait.
        while len(flying) > 1 and not flying[0].waiters and self._has_finished(flying[0]):
            batch = flying[0]
            batch.retire()
            self._spare += [batch]  # No call comes between these two, so no Ctrl-C can.
            del flying[0]
        if not self._spare:
            self._made.append(Batch(self._gpu, self._family))
            self._spare.append(self._made[-1])
        self.recorder.begin(self._spare[-1])
        batch = self.batch = self._spare[-1]
        del self._spare[-1]
        return batch

    def _has_finished(self, batch: Batch) -> bool:
        return batch.serial <= self._finished or self._poll(batch, 0.0)

    def _poll(self, batch: Batch, deadline: float) -> bool:
        status, device, fence = self._status, self._gpu.argument, batch.fence_argument
        while (result := status(device, fence)) == vk.VK_NOT_READY:
            if time.perf_counter() >= deadline:
                return False
        if result:
            self._gpu.check(result, "vkGetFenceStatus")
        self._note_finished(batch)
        return True

    def _block(self, batch: Batch, deadline: float | None, spin: bool) -> bool:
        gpu, wait = self._gpu, self._gpu.functions.vkWaitForFences
        spin_until = time.perf_counter() + _SPIN_SECONDS * spin
        while True:
            now = time.perf_counter()
            left = _SLICE_SECONDS if deadline is None else max(deadline - now, 0)
            nanoseconds = 0 if now < spin_until else int(min(left, _SLICE_SECONDS) * 1e9)
            try:
                result = gpu.guarded(wait, gpu.handle, 1, batch.fence, 1, nanoseconds)
            except DeviceError:
                if batch.serial > self._finished:
                    raise
                return True
            if result != vk.VK_TIMEOUT:
                break
            if not left:
                return False
        gpu.check(result, "vkWaitForFences")
        with self.lock:
            self._note_finished(batch)
        return True

    def _note_finished(self, batch: Batch) -> None:
        if batch.serial > self._finished:
            self._finished = batch.serial
            if batch.serial == self.submitted and not self.count:
                self.recorder.forget_hazards()
                self._size = FIRST_BATCH_SIZE
