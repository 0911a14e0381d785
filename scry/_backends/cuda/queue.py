"""A CUDA stream as a queue."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from threading import get_ident
from typing import TYPE_CHECKING, Any

from scry._backends.base import Command, Grid, Mark, Queue, Span
from scry._backends.cuda.driver import NOT_READY, SUCCESS, Context
from scry._backends.cuda.events import EventMark, Events
from scry._backends.cuda.memory import address_of
from scry._backends.cuda.transfers import Transfers

if TYPE_CHECKING:
    from scry._backends.base import Bytes
    from scry._backends.cuda.graphs import Graph, IndirectLaunches
    from scry._backends.pinning import Pins

_NON_BLOCKING = 1
_DEFAULT_STREAM = 1  # Or 0, as PyTorch and CuPy name it.
_WRONG_CONTEXT = {201, 400}
_POLLS = range(100)
# The driver blocks a launch when about a thousand are pending, and then it would hold the GIL and
# ignore Ctrl-C. So a queue waits by itself once it is this far ahead of the device.
_BATCH = 256
_BATCHES_AHEAD = 2


class CudaQueue(Queue):
    """The main queue is ordered with CUDA's default stream, on which other libraries start out."""

    stream: int

    def __init__(
        self,
        context: Context,
        marks: Events,
        stamps: Events,
        pins: Pins,
        indirect: IndirectLaunches | None,
        *,
        main: bool,
    ) -> None:
        self._context = context
        self._marks = marks
        self._stamps = stamps
        self._indirect = indirect
        self._stream = context.call("cuStreamCreate", 0 if main else _NON_BLOCKING)
        self.stream = int(self._stream)
        self._in_order = {self.stream, 0, _DEFAULT_STREAM} if main else {self.stream}
        self._transfers = Transfers(context, self._stream, pins)
        self._left_in_batch = _BATCH
        self._batches: deque[Mark] = deque()

    def dispatch(
        self, call: Any, groups: Grid, push: bytes, addresses: Sequence[int] | None = None
    ) -> None:
        # A launch like the last one only has its push constants copied into place. That place is
        # one thread's, so there is no lock.
        last_groups, stream, thread, config, place, move, pointers = call.last
        new_grid = groups is not last_groups and groups != last_groups
        if new_grid or stream is not self.stream or thread != get_ident():
            config, place, move, pointers = call.prepare(groups, self.stream, push)
        if addresses:
            move(*addresses)
        place[:] = push
        launch = self._context.launch
        if result := launch(config, call.handle, pointers, None):
            self._relaunch(result, (config, call.handle, pointers, None))
        self._left_in_batch -= 1
        if self._left_in_batch <= 0:
            self._end_batch()

    def dispatch_at(
        self, call: Any, groups: Grid, push: bytes, addresses: Sequence[int], stream: int
    ) -> None:
        if stream in self._in_order:
            self.dispatch(call, groups, push, addresses)
        else:
            self.follow(stream)
            self.dispatch(call, groups, push, addresses)
            self.precede(stream)

    def dispatch_indirect(self, call: Any, counts: Span, push: bytes) -> None:
        if self._indirect is None:
            super().dispatch_indirect(call, counts, push)
        else:
            self._indirect.launch(call, counts, push, self._stream)
            self._count(_BATCH // 16)

    def write(self, target: Span, data: Bytes) -> None:
        self._transfers.write(self, address_of(target), data)

    def read(self, source: Span, out: Bytes) -> None:
        self._transfers.read(self, address_of(source), out)

    def copy(self, target: Span, source: Span) -> None:
        addresses = address_of(target), address_of(source)
        self._context.call("cuMemcpyDtoDAsync", *addresses, source.size, self._stream)
        self._count(1)

    def fill(self, target: Span, word: int) -> None:
        address, words = address_of(target), target.size // 4
        self._context.call("cuMemsetD32Async", address, word, words, self._stream)
        self._count(1)

    def replay(self, graph: Graph, times: int) -> None:
        for _ in range(times):
            for part in graph.parts:
                if isinstance(part, Command):
                    getattr(self, part.method)(*part.args)
                else:
                    part.launch(self._stream)
                    self._count(_BATCH // 16)

    def mark(self) -> Mark:
        if self._context.query_stream(self.stream) == SUCCESS:
            return Mark()
        return self._marks.record(self._stream)

    def finish(self) -> None:
        # Short work is over before an event could be recorded.
        for _ in _POLLS:
            result = self._context.query_stream(self.stream)
            if result == SUCCESS:
                return
            if result in _WRONG_CONTEXT:
                break
            if result != NOT_READY:
                raise self._context.failure("cuStreamQuery", result)
        self.mark().wait()

    def wait_for(self, mark: Mark) -> None:
        if isinstance(mark, EventMark):
            self._context.call("cuStreamWaitEvent", self._stream, mark.event, 0)

    def precede(self, stream: int | None) -> None:
        if stream is None:
            self.finish()
        elif stream not in self._in_order:
            self._marks.order(self.stream, stream)
            self._count(2)

    def follow(self, stream: int) -> None:
        if stream not in self._in_order:
            self._marks.order(stream, self.stream)
            self._count(2)

    def timestamp(self) -> EventMark:
        return self._stamps.record(self._stream)

    def elapsed(self, start: EventMark, end: EventMark) -> float:
        start.wait()
        end.wait()
        return end.seconds_since(start)

    def destroy(self) -> None:
        self._context.destroy("cuStreamSynchronize", self._stream)
        self._transfers.destroy()
        self._context.destroy("cuStreamDestroy", self._stream)

    def _relaunch(self, result: int, arguments: tuple[object, ...]) -> None:
        """Launches don't check that the context is current, as it nearly always is."""
        context = self._context
        if result in _WRONG_CONTEXT:
            context.settle_in()
            (result,) = context.attempt(lambda: (context.launch(*arguments),))
        if result:
            raise context.failure("cuLaunchKernelEx", result)

    def _count(self, launches: int) -> None:
        self._left_in_batch -= launches
        if self._left_in_batch <= 0:
            self._end_batch()

    def _end_batch(self) -> None:
        self._left_in_batch = _BATCH
        self._batches.append(self.mark())
        if len(self._batches) > _BATCHES_AHEAD:
            self._batches.popleft().wait()
