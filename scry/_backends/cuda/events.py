"""CUDA events as marks and timestamps."""

from __future__ import annotations

import ctypes
import time
from typing import Any

from scry._backends.base import Mark
from scry._backends.cuda.driver import Context, direct

_DISABLE_TIMING = 2
_PER_THREAD_STREAM = 2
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
        mark = EventMark(self, self._take())
        self.context.call("cuEventRecord", mark.event, stream)
        return mark

    def order(self, first: int, second: int) -> None:
        """Hold the later work of one stream back until that of another so far is done."""
        context, event = self.context, self._take()
        # The default streams are named by small numbers, which mean nothing without a context.
        if (
            min(first, second) <= _PER_THREAD_STREAM
            or context.record_event(int(event), first)
            or context.wait_event(second, int(event), 0)
        ):
            context.call("cuEventRecord", event, first)
            context.call("cuStreamWaitEvent", second, event, 0)
        self.spare.append(event)

    def destroy(self) -> None:
        while self._all:
            self.context.destroy("cuEventDestroy", self._all.pop())

    def _take(self) -> Any:
        try:
            return self.spare.pop()
        except IndexError:
            self._all.append(event := self.context.call("cuEventCreate", self._flags))
            return event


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

    def seconds_since(self, start: EventMark) -> float:
        # The bindings look this call up in its version of CUDA 12.8, which older drivers lack.
        context, measure = self._events.context, direct("cuEventElapsedTime")
        milliseconds = ctypes.c_float()
        arguments = ctypes.addressof(milliseconds), int(start.event), int(self.event)
        (result,) = context.attempt(lambda: (measure(*arguments),))
        if result:
            raise context.failure("cuEventElapsedTime", result)
        return milliseconds.value / 1000

    def __del__(self) -> None:
        self._events.spare.append(self.event)
