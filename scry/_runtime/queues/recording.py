"""What a graph captures, and how that is run."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, repeat
from typing import TYPE_CHECKING, Any, NamedTuple

from scry._backends.base import NOWHERE, Allocation, Backend, Call, Command, Queue, Span
from scry._runtime.pipelines import Owned
from scry._runtime.queues.temporaries import Temporaries

if TYPE_CHECKING:
    from scry._backends.pool import Lease

_MOST_INLINED = 256  # Commands. A longer replay inside a graph is kept as a reference and a count.


class _Step(NamedTuple):
    command: Command
    reads: Sequence[Span]
    writes: Sequence[Span]


class Recording:
    """Its leases, reads and writes are whole once it is closed, and it runs once it is built."""

    def __init__(self, backend: Backend) -> None:
        self.open = True
        self.count = 0
        """Of the commands that one replay runs."""
        self.leases: set[Lease] = set()
        self.reads: tuple[Span, ...] = ()
        self.writes: tuple[Span, ...] = ()
        self.temporaries = Temporaries(self._move)
        self._backend = backend
        self._steps: list[_Step] = []
        self._parts: list[tuple[Owned | Recording, int]] = []  # Each with how often it runs.

    def add(self, command: Command, reads: Sequence[Span], writes: Sequence[Span]) -> None:
        if command.method == "replay":
            graph, times = command.args
            self.count += graph.count * times
            if graph.count * times <= _MOST_INLINED:
                self._steps += graph._steps * times
            else:
                self._steps.append(_Step(command, reads, writes))
        else:
            self.count += 1
            self.temporaries.use(len(self._steps), command, reads, writes)
            self._steps.append(_Step(command, reads, writes))
        used = (span.allocation for span in (*reads, *writes))
        self.leases.update(allocation.lease() for allocation in used if allocation is not NOWHERE)

    def close(self) -> None:
        self.open = False
        self.temporaries.close()
        self.reads = tuple({span for step in self._steps for span in step.reads})
        self.writes = tuple({span for step in self._steps for span in step.writes})

    def build(self, unwanted: deque[Any]) -> None:
        commands = (step.command for step in self._steps)
        for nested, run in groupby(commands, lambda command: command.method == "replay"):
            if nested:
                self._parts += (command.args for command in run)
            else:
                self._parts.append((Owned(self._backend.capture(list(run)), unwanted), 1))

    def run(self, queue: Queue, times: int) -> None:
        (first, _), *others = self._parts
        if not others and isinstance(first, Owned):
            queue.replay(first.handle, times)
            return
        pending = [self._repeated(times)]  # Graphs may nest deeper than Python's calls do.
        while pending:
            part, count = next(pending[-1], (None, 0))
            if part is None:
                pending.pop()
            elif isinstance(part, Owned):
                queue.replay(part.handle, count)
            else:
                pending.append(part._repeated(count))

    def _repeated(self, times: int) -> Iterator[tuple[Owned | Recording, int]]:
        if len(self._parts) == 1:
            return ((part, count * times) for part, count in self._parts)
        return chain.from_iterable(repeat(self._parts, times))

    def _move(self, steps: Sequence[int], old: Allocation, new: Allocation) -> None:
        """Make these steps, which are all that use `old`, use `new` in its place."""

        def moved(value: Any) -> Any:
            if isinstance(value, Call):
                return self._backend.bind(value.program, value.pipeline, [*map(moved, value.spans)])
            if isinstance(value, Span) and value.allocation is old:
                return Span(new, value.offset - old.offset + new.offset, value.size)
            return value

        for at in steps:
            (method, args), reads, writes = self._steps[at]
            command = Command(method, tuple(map(moved, args)))
            self._steps[at] = _Step(command, [*map(moved, reads)], [*map(moved, writes)])
        self.leases.remove(old.lease())
