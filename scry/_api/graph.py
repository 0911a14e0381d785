"""`Graph`: work that is captured once and replayed without Python in the loop."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Self

from scry._runtime.grids import count_of
from scry._runtime.queues.recording import Recording
from scry._runtime.queues.router import scopes
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._runtime.runtime import Runtime


class Graph:
    """Made by `with device.record() as graph:`. It keeps its buffers and kernels alive."""

    def __init__(self, runtime: Runtime) -> None:
        runtime.refuse_in_graph("Another recording")
        self._runtime = runtime
        self._recording: Recording | None = None
        self._built = False

    def __enter__(self) -> Self:
        runtime = self._runtime
        if self._recording is not None:
            raise ArgumentError("A graph is recorded once. Call device.record() for another.")
        runtime.refuse_in_graph("Another recording")
        self._recording = Recording(runtime.backend)
        runtime.router.enter(self._recording, runtime.reroute)
        scopes.enter(self, (runtime.router, self._recording))
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        runtime, recording = self._runtime, self._recording
        if recording is None or not scopes.leave(self):
            return
        try:
            runtime.router.leave(recording)
        finally:
            runtime.reroute()
        if kind is not None:
            self._recording = Recording(runtime.backend)
            self._recording.close()
            return
        runtime.check()
        if not self._lost_a_buffer(recording):
            recording.build(runtime.pool.unwanted)
        self._built = True

    def replay(self, times: int = 1) -> None:
        """Run the captured work `times` times over, on the buffers' present contents."""
        runtime, recording = self._runtime, self._recording
        times = count_of(times, "times")
        runtime.check()
        if recording is None or recording.open:
            raise ArgumentError("A graph can be replayed only after its `with` block has ended.")
        if not self._built:
            raise ArgumentError("This graph's recording ended in an exception; record it again.")
        if self._lost_a_buffer(recording):
            raise ArgumentError("A buffer that this graph uses was freed; record it again.")
        if not (times and recording.count):
            return
        if recording.has_references:
            recording.refresh(runtime.addresses.reach(), runtime.pool.unwanted)
        queue = runtime.queue
        if queue is runtime.router:
            queue.replay(recording, times)
        else:
            recording.run(queue, times)
            runtime.router.catch_up()
        if runtime.debugger:
            runtime.debugger.replayed()
        for note in list(runtime.notes.values()):
            note.replayed(recording)

    def __len__(self) -> int:
        """How many dispatches, copies and fills it holds."""
        return min(self._recording.count, sys.maxsize) if self._recording else 0

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<Graph of {len(self)} command{'s' * (len(self) != 1)} on {self._runtime.info.id}>"

    @staticmethod
    def _lost_a_buffer(recording: Recording) -> bool:
        return any(lease.allocation is None for lease in recording.leases)
