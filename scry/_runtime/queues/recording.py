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
    from scry._runtime.addresses import Reach

_MOST_INLINED = 256  # Commands. A longer replay inside a graph is kept as a reference and a count.


class _Step(NamedTuple):
    command: Command
    reads: Sequence[Span]
    writes: Sequence[Span]


def _call_with_references(command: Command) -> Call | None:
    call = command.args[0]
    return call if isinstance(call, Call) and call.program.has_references else None


class Recording:
    """Its leases, reads and writes are whole once it is closed, and it runs once it is built."""

    def __init__(self, backend: Backend) -> None:
        self.open = True
        self.count = 0
        """Of the commands that one replay runs."""
        self.leases: set[Lease] = set()
        self.reads: tuple[Span, ...] = ()
        self.writes: tuple[Span, ...] = ()
        self.has_references = False
        """If so, `refresh` must come before each run."""
        self.temporaries = Temporaries(self._move)
        self._backend = backend
        self._bound_writes: tuple[Span, ...] = ()
        self._reach: Reach | None = None
        self._steps: list[_Step] = []
        self._parts: list[tuple[Owned | Recording, int]] = []  # Each with how often it runs.

    def add(self, command: Command, reads: Sequence[Span], writes: Sequence[Span]) -> None:
        if command.method == "replay":
            graph, times = command.args
            self.count += graph.count * times
            self.has_references |= graph.has_references
            self.leases |= graph.leases
            writes = graph._bound_writes
            if graph.count * times <= _MOST_INLINED:
                self._steps += graph._steps * times
            else:
                self._steps.append(_Step(command, reads, writes))
        else:
            self.count += 1
            if call := _call_with_references(command):  # What it reaches isn't the graph's to keep.
                self.has_references, writes = True, writes[: len(writes) - len(call.reached)]
            self.temporaries.use(len(self._steps), command, reads, writes)
            self._steps.append(_Step(command, reads, writes))
        used = (span.allocation for span in (*reads, *writes))
        self.leases.update(allocation.lease() for allocation in used if allocation is not NOWHERE)

    def close(self) -> None:
        self.open = False
        self.temporaries.close()
        self.reads = tuple({span for step in self._steps for span in step.reads})
        self._bound_writes = tuple({span for step in self._steps for span in step.writes})
        self.writes = self._bound_writes

    def build(self, unwanted: deque[Any]) -> None:
        parts: list[tuple[Owned | Recording, int]] = []
        commands = (step.command for step in self._steps)
        for nested, run in groupby(commands, lambda command: command.method == "replay"):
            if nested:
                parts += (command.args for command in run)
            else:
                parts.append((Owned(self._backend.capture(list(run)), unwanted), 1))
        self._parts = parts

    def refresh(self, reach: Reach, unwanted: deque[Any]) -> None:
        """Let its references, and its inner graphs', reach the buffers that there now are."""
        pending = [self]
        while pending:
            graph = pending.pop()
            if graph._reach is not reach:
                graph._steps = [graph._reaching(step, reach) for step in graph._steps]
                graph.build(unwanted)
                graph.writes, graph._reach = (*graph._bound_writes, *reach.spans), reach
            inner = (part for part, _ in graph._parts if isinstance(part, Recording))
            pending += dict.fromkeys(
                part for part in inner if part.has_references and part._reach is not reach
            )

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

    def commands(self) -> list[Command]:
        return [step.command for step in self._steps]

    def _reaching(self, step: _Step, reach: Reach) -> _Step:
        if not (call := _call_with_references(step.command)):
            return step
        call = self._backend.bind(call.program, call.pipeline, (*call.spans, *reach.spans))
        return step._replace(command=Command(step.command.method, (call, *step.command.args[1:])))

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
