"""The queue that stands before a backend's own while a graph, stream or profile is in use.

With none of them, a device sends work straight to its backend, so they cost nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from itertools import chain, repeat
from typing import TYPE_CHECKING

from scry._backends.base import Backend, Call, Command, Grid, Mark, Queue, Span
from scry._runtime.blocks import Blocks
from scry._runtime.queues.ordering import Ordering
from scry._runtime.queues.profiler import Work, download_name, profilers
from scry._runtime.queues.recording import Recording
from scry._support import locks
from scry.errors import ArgumentError, DeviceError

if TYPE_CHECKING:
    from scry._backends.base import Bytes
    from scry._backends.pool import Lease
    from scry._runtime.plans import Trace

# The `record` and `stream` blocks that this thread or task is in.
scopes: Blocks[tuple[Router, Recording | Queue]] = Blocks("scry.scopes")
# While a built-in is being planned: what hears of the work that this thread or task runs.
tracing: ContextVar[Trace | None] = ContextVar("scry.tracing", default=None)


class Router(Queue):
    def __init__(self, backend: Backend) -> None:
        self.refusal = ""
        self._backend = backend
        self._lock = locks.reentrant()
        self._blocks = 0  # Open `with` blocks, in all threads.
        self._queues = [backend.queue]
        self._recordings: list[Recording] = []  # The open ones, in all threads.
        self._ordering: Ordering | None = None

    @property
    def needed(self) -> bool:
        return bool(self.refusal or self._blocks or self._ordering or profilers)

    def enter(self, target: Recording | Queue, reroute: Callable[[], None]) -> None:
        with self._lock:
            self._blocks += 1
        reroute()  # First, so that each call that begins once order is tracked comes this way.
        with self._lock:
            if isinstance(target, Recording):
                self._recordings.append(target)
            elif target is not self._backend.queue:
                if target not in self._queues:
                    self._queues = [*self._queues, target]
                self._ordering = self._ordering or Ordering(self._backend.queue)

    def leave(self, target: Recording | Queue) -> None:
        with self._lock:
            self._blocks -= 1
            if isinstance(target, Recording):
                self._recordings.remove(target)
                target.close()

    def catch_up(self) -> None:
        """Call this after issuing work, which may have gone by just as a first stream began."""
        if self._ordering:
            with self._lock:
                if self._ordering:
                    self._ordering.catch_up()

    def make_room(self) -> Recording | None:
        """Before an allocation: the recording that it will be a temporary of, tidied."""
        recording = self.current()[1]
        if recording is None or not self._backend.recycles:
            return None
        with self._lock:
            recording.temporaries.share()
        return recording

    def adopt(self, recording: Recording, view: object, lease: Lease) -> None:
        with self._lock:
            recording.temporaries.add(view, lease)

    def current(self) -> tuple[Queue, Recording | None]:
        """This thread's or task's queue, and the graph that it is recording."""
        if self.refusal:
            raise DeviceError(self.refusal)
        queue, recording = self._backend.queue, None
        for router, target in scopes.values():
            if router is self:
                if isinstance(target, Recording):
                    recording = target if target.open else recording
                elif self._ordering:  # A task can outlive the block that it was made in.
                    queue = target
        return queue, recording

    def refuse_in_graph(self, what: str) -> None:
        if self.current()[1] is not None:
            raise ArgumentError(
                f"{what} can't be recorded in a graph, which holds only work on the device. "
                "Move it outside the `with device.record()` block."
            )

    def marks(self) -> list[Mark]:
        return [queue.mark() for queue in self._queues]

    def join(self, queue: Queue) -> None:
        """Make the main queue wait for the streams, so that a timer around them covers them."""
        if self._ordering and queue is self._backend.queue:
            for other in self._queues[1:]:
                queue.wait_for(other.mark())

    def claim(self, span: Span) -> Queue:
        """The current queue, ordered as if it wrote here: another library reads or writes it."""
        queue = self.current()[0]
        self._exclude((span,))
        for step in (Ordering.before, Ordering.after):
            self._order(step, queue, (), (span,))
        return queue

    def pin(self, span: Span) -> None:
        """Its address is known, so no graph may move it."""
        self._exclude((span,))

    def keep(self, leases: Iterable[Lease]) -> None:
        """The graph that is being recorded, if any, uses these without binding them."""
        if recording := self.current()[1]:
            with self._lock:
                recording.leases.update(leases)

    def ticket(self) -> int:
        return self._ordering.issued if self._ordering else -1

    def settle(self, ticket: int) -> None:
        """All queues have finished what they had at `ticket`. If that is all, stop tracking."""
        with self._lock:
            if not self._blocks and self.ticket() == ticket:
                self._ordering = None

    def after_fork(self) -> None:
        self._lock = locks.reentrant()

    def write(self, target: Span, data: Bytes) -> None:
        self.refuse_in_graph("An upload")
        self.write_now(target, data)

    def write_now(self, target: Span, data: Bytes) -> None:
        self._transfer("upload", Command("write", (target, data)), (), (target,))

    def read(self, source: Span, out: Bytes) -> None:
        self.refuse_in_graph("A download")
        self.read_now(source, out)

    def read_now(self, source: Span, out: Bytes) -> None:
        self._transfer(download_name.get(), Command("read", (source, out)), (source,), ())

    def copy(self, target: Span, source: Span) -> None:
        self._issue("copy", Command("copy", (target, source)), (source,), (target,))

    def copy_image(self, target: Span, source: Span) -> None:
        self._issue("copy", Command("copy_image", (target, source)), (source,), (target,))

    def fill(self, target: Span, word: int) -> None:
        self._issue("fill", Command("fill", (target, word)), (), (target,))

    def dispatch(self, call: Call, groups: Grid, push: bytes) -> None:
        command = Command("dispatch", (call, groups, push))
        self._issue(call.program.name, command, call.spans, call.writes)

    def dispatch_indirect(self, call: Call, counts: Span, push: bytes) -> None:
        command = Command("dispatch_indirect", (call, counts, push))
        self._issue(call.program.name, command, (*call.spans, counts), call.writes)

    def replay(self, graph: Recording, times: int) -> None:
        self._issue("replay", Command("replay", (graph, times)), graph.reads, graph.writes)

    def mark(self) -> Mark:
        return self.current()[0].mark()

    def _issue(
        self, name: str, command: Command, reads: Sequence[Span], writes: Sequence[Span]
    ) -> None:
        queue, recording = self.current()
        if self._recordings:
            self._exclude((*reads, *writes), recording)
        if recording is not None:
            with self._lock:
                recording.add(command, reads, writes)
            return
        if self._ordering is None:
            self._run(self._backend.queue, name, command)
            self.catch_up()
            return
        with self._lock:
            queue = queue if self._ordering else self._backend.queue
            self._order(Ordering.before, queue, reads, writes)
            self._run(queue, name, command)
            self._order(Ordering.after, queue, reads, writes)

    def _transfer(
        self, name: str, command: Command, reads: Sequence[Span], writes: Sequence[Span]
    ) -> None:
        """A transfer can take long, so other threads' work goes on meanwhile."""
        queue, _ = self.current()
        self._exclude((*reads, *writes))
        self._order(Ordering.before, queue, reads, writes)
        try:
            self._run(queue, name, command)
        finally:
            self._order(Ordering.after, queue, (), writes)

    def _exclude(self, spans: Sequence[Span], user: Recording | None = None) -> None:
        with self._lock:
            for recording in self._recordings:
                if recording is not user:
                    recording.temporaries.exclude(spans)

    def _order(
        self, step: Callable[..., None], queue: Queue, reads: Sequence[Span], writes: Sequence[Span]
    ) -> None:
        with self._lock:
            if self._ordering:
                step(self._ordering, queue, reads, writes)

    def _run(self, queue: Queue, name: str, command: Command) -> None:
        if trace := tracing.get():
            trace.note(command)
        if command.method == "replay" and any(each.opens_graphs for each in profilers):
            graph, times = command.args
            for inner in chain.from_iterable(repeat(graph.commands(), times)):
                first = inner.args[0]
                self._run(
                    queue,
                    first.program.name
                    if isinstance(first, Call)
                    else inner.method.partition("_")[0],
                    inner,
                )
            return
        start = queue.timestamp() if profilers else None
        if command.method == "replay":
            graph, times = command.args
            graph.run(queue, times)
        else:
            getattr(queue, command.method)(*command.args)
        if start is not None:
            work = Work(
                self._backend, queue, self._queues.index(queue), name, start, queue.timestamp()
            )
            for profiler in profilers:
                profiler.note(work, command)
