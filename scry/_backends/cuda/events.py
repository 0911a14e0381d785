"""CUDA events as marks and timestamps."""

from __future__ import annotations

import time
from typing import Any

from scry._backends.base import Mark
from scry._backends.cuda.driver import Context

_DISABLE_TIMING = 2
_SPIN = 0.004  # Seconds. Even the shortest sleep would add much to a wait that is shorter.
_LONGEST_SLEEP = 0.001


class Events:
    """Hands out one kind of event, and takes each back when its mark is collected."""

    def __init__(self, context: Context, *, timed: bool) -> None:
        self.context = context
        self.spare: list[Any] = []
        self._flags = 0 if timed else _DISABLE_TIMING
        self._all: list[Any] = []

    def record(self, stream: Any) -> EventMark:
        try:
            event = self.spare.pop()
        except IndexError:
            event = self.context.call("cuEventCreate", self._flags)
            self._all.append(event)
        mark = EventMark(self, event)
        self.context.call("cuEventRecord", event, stream)
        return mark

    def destroy(self) -> None:
        while self._all:
            self.context.destroy("cuEventDestroy", self._all.pop())


class EventMark(Mark):
    def __init__(self, events: Events, event: Any) -> None:
        self.event = event
        self._events = events
        self._passed = False

    def wait(self, timeout: float | None = None) -> bool:
        # Polled, since the driver's own waits have no timeout and don't answer Ctrl-C.
        start = time.monotonic()
        while not (self._passed or self._events.context.ready("cuEventQuery", self.event)):
            waited = time.monotonic() - start
            if timeout is not None and waited >= timeout:
                return False
            if waited > _SPIN:
                time.sleep(min(waited / 64, _LONGEST_SLEEP))
        self._passed = True
        return True

    def __del__(self) -> None:
        self._events.spare.append(self.event)
