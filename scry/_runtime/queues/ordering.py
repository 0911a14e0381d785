"""Program order across queues: a queue waits for another only where they share memory."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scry._backends.base import Allocation, Queue, Span

_MAX_USES = 32  # For each allocation; past it, a queue's uses are merged into one range.
_MAX_ALLOCATIONS = 4096


class _Use(NamedTuple):
    queue: Queue
    start: int
    end: int
    writes: bool


class Ordering:
    """Tracks uses of memory from the moment that a device first has a second queue."""

    def __init__(self, main: Queue) -> None:
        self.issued = 0  # Numbers the work, across all queues.
        self._uses: dict[Allocation | None, dict[_Use, int]] = defaultdict(dict)
        self._untracked = {main: 0}  # The last work of each queue whose uses aren't known.
        self._waited: dict[tuple[Queue, Queue], int] = defaultdict(lambda: -1)
        self._main = main
        self._thread = threading.local()

    def catch_up(self) -> None:
        """A call that this thread began before tracking did may since have reached the queue."""
        if not hasattr(self._thread, "known"):
            self.issued += 1
            self._untracked[self._main] = self.issued
            self._thread.known = True

    def before(self, queue: Queue, reads: Sequence[Span], writes: Sequence[Span]) -> None:
        self.catch_up()
        for other, number in self._untracked.items():
            self._follow(queue, other, number)
        for memory, start, end, writing in _ranges(reads, writes):
            for use, number in self._uses.get(memory, {}).items():
                if (writing or use.writes) and start < use.end and use.start < end:
                    self._follow(queue, use.queue, number)

    def after(self, queue: Queue, reads: Sequence[Span], writes: Sequence[Span]) -> None:
        self.issued += 1
        for memory, start, end, writing in _ranges(reads, writes):
            uses = self._uses[memory]
            uses[_Use(queue, start, end, writing)] = self.issued
            if len(uses) > _MAX_USES:
                self._uses[memory] = _merged(uses)
        if len(self._uses) > _MAX_ALLOCATIONS:
            queues = {use.queue for uses in self._uses.values() for use in uses}
            self._untracked.update(dict.fromkeys(queues, self.issued))
            self._uses.clear()

    def _follow(self, queue: Queue, other: Queue, number: int) -> None:
        if other is not queue and self._waited[queue, other] < number:
            queue.wait_for(other.mark())
            self._waited[queue, other] = self.issued


def _ranges(
    reads: Sequence[Span], writes: Sequence[Span]
) -> Iterator[tuple[Allocation | None, int, int, bool]]:
    """Memory that another library has is also tracked by address, under None."""
    for spans, writing in ((reads, False), (writes, True)):
        for allocation, start, size in spans:
            yield allocation, start, start + size, writing
            if (base := allocation.base) is not None:
                yield None, base + start, base + start + size, writing


def _merged(uses: dict[_Use, int]) -> dict[_Use, int]:
    groups: dict[tuple[Queue, bool], list[_Use]] = defaultdict(list)
    for use in uses:
        groups[use.queue, use.writes].append(use)
    return {
        _Use(queue, min(use.start for use in group), max(use.end for use in group), writes): max(
            uses[use] for use in group
        )
        for (queue, writes), group in groups.items()
    }
