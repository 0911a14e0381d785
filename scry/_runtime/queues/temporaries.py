"""Lets the buffers that are made and dropped during a recording share memory.

A buffer has memory of its own for as long as the user can reach it. Once it is dropped, its
commands move to the memory of a temporary whose last use came before its first.
"""

from __future__ import annotations

import heapq
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from scry._backends.base import Allocation, Command, Span

if TYPE_CHECKING:
    from scry._backends.pool import Lease


@dataclass(eq=False)
class _Temporary:
    allocation: Allocation
    lease: weakref.ref[Lease]
    view: weakref.ref[object]
    written: int
    """The offset up to which it has been written."""
    steps: list[int] = field(default_factory=list)


class Temporaries:
    """`move(steps, old, new)` makes those steps of the recording use another allocation."""

    def __init__(self, move: Callable[[Sequence[int], Allocation, Allocation], None]) -> None:
        self._move: Callable[[Sequence[int], Allocation, Allocation], None] | None = move
        self._live: dict[Allocation, _Temporary] = {}
        self._dropped: deque[_Temporary] = deque()
        # By size, a heap of the memory that is shared, with the last step that uses each.
        self._shared: dict[int, list[tuple[int, int, Allocation]]] = defaultdict(list)

    def add(self, view: object, lease: Lease) -> None:
        allocation = lease.allocation
        assert allocation
        watch = weakref.ref(view, lambda _: self._dropped.append(temporary))
        temporary = _Temporary(allocation, weakref.ref(lease), watch, allocation.offset)
        self._live[allocation] = temporary

    def use(
        self, step: int, command: Command, reads: Sequence[Span], writes: Sequence[Span]
    ) -> None:
        if not self._live:
            return
        loads = reads
        if command.method == "dispatch":
            slots = command.args[0].program.slots
            loads = [span for span, slot in zip(reads, slots, strict=True) if slot.loads]
        for allocation, offset, size in loads:
            # What is read before it is written may carry a value from one replay to the next.
            temporary = self._live.get(allocation)
            if temporary and offset + size > (temporary.written + 3) & -4:
                del self._live[allocation]
        for allocation, offset, size in writes:
            temporary = self._live.get(allocation)
            if temporary and offset <= temporary.written:
                temporary.written = max(temporary.written, offset + size)
        for allocation in self._live.keys() & {span.allocation for span in (*reads, *writes)}:
            self._live[allocation].steps.append(step)

    def exclude(self, spans: Iterable[Span]) -> None:
        """Something outside the recording uses these, so they must stay where they are."""
        for span in spans:
            self._live.pop(span.allocation, None)

    def share(self) -> None:
        """Find a place for each temporary that has been dropped."""
        dropped = [self._dropped.popleft() for _ in range(len(self._dropped))]
        for temporary in sorted(dropped, key=lambda each: each.steps[:1]):
            own, steps, lease = temporary.allocation, temporary.steps, temporary.lease()
            if self._live.get(own) is not temporary:
                continue
            del self._live[own]
            if not (steps and lease and lease.allocation and self._move):
                continue
            shared, place = self._shared[own.size], own
            if shared and shared[0][0] < steps[0]:
                place = heapq.heappop(shared)[2]
                self._move(steps, own, place)
            heapq.heappush(shared, (steps[-1], id(place), place))

    def close(self) -> None:
        self.share()
        self._live.clear()
        self._move = None  # It would keep the graph's memory until the next collection of cycles.
