"""`Stream`: work that may overlap other streams' work."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from scry._api.event import Event
from scry._runtime.queues.router import scopes

if TYPE_CHECKING:
    from scry._api.device import Device


class Stream:
    """Takes the work that this thread or task issues inside `with stream:`, which may be entered
    again and again. A buffer that several streams use still sees program order.
    """

    def __init__(self, device: Device) -> None:
        device._check()
        self._device = device
        self._queue = device._backend.open_queue()

    def __enter__(self) -> Self:
        self._device._check()
        router = self._device._router
        router.enter(self._queue, self._device._reroute)
        scopes.enter(self, (router, self._queue))
        return self

    def __exit__(self, *exception: object) -> None:
        if scopes.leave(self):
            self._device._router.leave(self._queue)
            self._device._reroute()

    def event(self) -> Event:
        """The point after this stream's work so far."""
        self._device._refuse_in_graph("An event")
        return Event(self._device, self._queue.mark())

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait for this stream's work so far. Past `timeout` seconds, raise TimeoutError."""
        if not self.event().wait(timeout):
            raise self._device._still_busy(timeout)

    def __repr__(self) -> str:
        return f"<Stream on {self._device.info.id}>"
