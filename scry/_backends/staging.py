"""Large host copies on several threads, overlapped with a device's DMA.

One thread copies at a fifth of the bus's speed, and less into pages that were never touched.
"""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from scry._backends.base import Mark

if TYPE_CHECKING:
    from scry._backends.base import Bytes

CHUNK = 4 << 20
MAX_THREADS = 12
_MIN_PIECE = 1 << 20  # A smaller one isn't worth waking a thread for.
_NAPS, _NAP_SECONDS = 100, 20e-6
_SLICE_SECONDS = 0.05

Move = Callable[[int, int, int], Mark]


class _Job:
    """The pieces of one transfer, which threads take in turn."""

    def __init__(self, total: int, largest_piece: int, most_threads: int) -> None:
        threads = min(most_threads, _thread_count())
        piece = min(largest_piece, max(total // (2 * threads) & -4096, _MIN_PIECE))
        self._pieces = deque((at, min(piece, total - at)) for at in range(0, total, piece))
        self.threads = max(1, min(threads, total // _MIN_PIECE))
        self._abandoned = False

    def __iter__(self) -> Iterator[tuple[int, int]]:
        with suppress(IndexError):
            while not self._abandoned:
                yield self._pieces.popleft()

    def reached(self, mark: Mark) -> bool:
        """Wait for `mark`, unless another thread fails or is interrupted first."""
        # A backend's own wait spins with the GIL held, which the other copying threads need.
        for _ in range(_NAPS if self.threads > 1 else 0):
            if mark.wait(0):
                return True
            time.sleep(_NAP_SECONDS)
        while not mark.wait(_SLICE_SECONDS):
            if self._abandoned:
                return False
        return True

    def run(self, work: Callable[[int], None]) -> None:
        """`work(lane)` on each thread, this one included. All have ended when it returns."""

        def guarded(lane: int) -> None:
            try:
                work(lane)
            except BaseException:
                self._abandoned = True
                raise

        others = []
        try:
            with suppress(RuntimeError):  # No thread can start once the interpreter is exiting.
                for lane in range(1, self.threads):
                    others.append(_workers().submit(guarded, lane))
            work(0)
            others = [other for other in others if not other.cancel()]
            for other in others:
                other.result()
        finally:
            self._abandoned = True
            if others:
                wait([other for other in others if not other.cancel()])


class Ring:
    """Staging memory, cut into slots. It serves one transfer at a time.

    `move(slot, start, size)` starts the DMA between a slot and bytes `start` to `start + size`
    of the transfer, and returns the point at which it is done. Any thread may call it. Each
    copying thread has two slots and starts its own DMA, so no thread waits on another.
    """

    def __init__(self, slots: Sequence[Bytes]) -> None:
        self._slots = slots
        self._marks = [Mark()] * len(slots)
        self._turn = 0

    def upload(self, data: Bytes, move: Move) -> None:
        """Returns when `data` has been copied; the last DMA may still be running."""

        def work(lane: int) -> None:
            for (start, size), slot in zip(job, self._turns(job, lane), strict=False):
                if job.reached(self._marks[slot]):
                    self._slots[slot][:size] = data[start : start + size]
                    self._marks[slot] = move(slot, start, size)

        job = self._job(len(data))
        job.run(work)

    def download(self, out: Bytes, move: Move) -> None:
        def receive(slot: int, start: int, size: int) -> None:
            if job.reached(self._marks[slot]):
                out[start : start + size] = self._slots[slot][:size]

        def work(lane: int) -> None:
            moving: deque[tuple[int, int, int]] = deque()
            for (start, size), slot in zip(job, self._turns(job, lane), strict=False):
                if job.reached(self._marks[slot]):
                    self._marks[slot] = move(slot, start, size)
                    moving.append((slot, start, size))
                if len(moving) >= min(2, len(self._slots)):
                    receive(*moving.popleft())
            for piece in moving:
                receive(*piece)

        job = self._job(len(out))
        job.run(work)

    def _job(self, total: int) -> _Job:
        return _Job(total, len(self._slots[0]), max(len(self._slots) // 2, 1))

    def _turns(self, job: _Job, lane: int) -> Iterator[int]:
        """A thread's slots. One by itself goes round them all, and so seldom waits for one."""
        while True:
            if job.threads > 1:
                yield from (2 * lane, 2 * lane + 1)
            else:
                self._turn = (self._turn + 1) % len(self._slots)
                yield self._turn


def copy_bytes(target: Bytes, source: Bytes) -> None:
    """Copy between two host arrays, on several threads if they are large."""
    if len(source) <= CHUNK:
        target[:] = source
        return

    def work(lane: int) -> None:
        for start, size in job:
            target[start : start + size] = source[start : start + size]

    job = _Job(len(source), 4 * CHUNK, MAX_THREADS)
    job.run(work)


@cache
def _thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


@cache
def _workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_thread_count(), thread_name_prefix="scry-copy")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.cache_clear)
