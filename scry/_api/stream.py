"""`Stream`: work that may overlap other streams' work."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from scry._api.event import Event
from scry._runtime.queues.router import scopes

if TYPE_CHECKING:
    from scry._runtime.runtime import Runtime


class Stream:
    """Takes the work that this thread or task issues inside `with stream:`, which may be entered
    again and again. A buffer that several streams use still sees program order.
    """

    def __init__(self, runtime: Runtime) -> None:
        runtime.check()
        self._runtime = runtime
        self._queue = runtime.backend.open_queue()

    def __enter__(self) -> Self:
        self._runtime.check()
        router = self._runtime.router
        router.enter(self._queue, self._runtime.reroute)
        scopes.enter(self, (router, self._queue))
        return self

    def __exit__(self, *exception: object) -> None:
        if scopes.leave(self):
            self._runtime.router.leave(self._queue)
            self._runtime.reroute()

    def event(self) -> Event:
        """The point after this stream's work so far."""
        self._runtime.refuse_in_graph("An event")
        return Event(self._runtime, self._queue.mark())

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait for this stream's work so far. Past `timeout` seconds, raise TimeoutError."""
        if not self.event().wait(timeout):
            raise self._runtime.still_busy(timeout)

    def __repr__(self) -> str:
        return f"<Stream on {self._runtime.info.id}>"
