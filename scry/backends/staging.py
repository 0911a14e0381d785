"""Large host copies on several threads, overlapped with a device's DMA.

One thread copies at a third of the bus's speed, and less into pages that were never touched.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from scry.backends.base import Mark

if TYPE_CHECKING:
    from scry.backends.base import Bytes

CHUNK = 4 << 20
_MAX_THREADS = 8


class Ring:
    """Staging memory, cut into slots that are used in turn. For one thread at a time.

    `move(slot, start, size)` starts the DMA between a slot and bytes `start` to `start + size`
    of the transfer, and returns the point at which it is done.
    """

    def __init__(self, slots: Sequence[Bytes]) -> None:
        self._slots = slots
        self._chunk = len(slots[0])
        self._marks = [Mark()] * len(slots)
        self._next = 0

    def upload(self, data: Bytes, move: Callable[[int, int, int], Mark]) -> None:
        """Returns when `data` has been copied; the last DMA may still be running."""
        pending: deque[tuple[Future[None], int, int, int]] = deque()

        def send() -> None:
            copied, slot, start, size = pending.popleft()
            copied.result()
            self._marks[slot] = move(slot, start, size)

        with _copier(len(data) > self._chunk) as copy:
            for start, size in self._chunks(len(data)):
                while pending and (pending[0][0].done() or len(pending) >= self._ahead):
                    send()
                slot = self._take()
                copied = copy(self._slots[slot][:size], data[start : start + size])
                pending.append((copied, slot, start, size))
            while pending:
                send()

    def download(self, out: Bytes, move: Callable[[int, int, int], Mark]) -> None:
        moving: deque[tuple[int, int, int]] = deque()
        copying: dict[int, Future[None]] = {}

        def receive() -> None:
            slot, start, size = moving.popleft()
            self._marks[slot].wait()
            copying[slot] = copy(out[start : start + size], self._slots[slot][:size])

        with _copier(len(out) > self._chunk) as copy:
            for start, size in self._chunks(len(out)):
                if len(moving) >= max(1, len(self._slots) // 4):
                    receive()
                slot = self._take()
                if slot in copying:
                    copying.pop(slot).result()
                self._marks[slot] = move(slot, start, size)
                moving.append((slot, start, size))
            while moving:
                receive()

    @property
    def _ahead(self) -> int:
        return max(1, len(self._slots) * 3 // 4)

    def _chunks(self, total: int) -> Iterator[tuple[int, int]]:
        for start in range(0, total, self._chunk):
            yield start, min(self._chunk, total - start)

    def _take(self) -> int:
        slot = self._next
        self._marks[slot].wait()
        self._next = (slot + 1) % len(self._slots)
        return slot


def copy_bytes(target: Bytes, source: Bytes) -> None:
    """Copy between two host arrays, on several threads if they are large."""
    if len(source) <= CHUNK:
        target[:] = source
        return
    with _copier(threaded=True) as copy:
        for start in range(0, len(source), CHUNK):
            copy(target[start : start + CHUNK], source[start : start + CHUNK])


@contextmanager
def _copier(threaded: bool) -> Iterator[Callable[[Bytes, Bytes], Future[None]]]:
    """A function that starts a copy. All have ended when the block is left, even by Ctrl-C."""
    started: list[Future[None]] = []

    def copy(target: Bytes, source: Bytes) -> Future[None]:
        if threaded:
            try:
                started.append(_workers().submit(np.copyto, target, source))
                return started[-1]
            except RuntimeError:  # No thread can start once the interpreter is exiting.
                pass
        target[:] = source
        return _DONE

    try:
        yield copy
    finally:
        wait(started)


@cache
def _workers() -> ThreadPoolExecutor:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ThreadPoolExecutor(min(cores or 1, _MAX_THREADS), thread_name_prefix="scry-copy")


_DONE: Future[None] = Future()
_DONE.set_result(None)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.cache_clear)
