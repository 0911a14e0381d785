"""Starts recorded work that the program hasn't waited for."""

from __future__ import annotations

import threading
import time
from contextlib import AbstractContextManager, suppress
from queue import SimpleQueue
from typing import Protocol

from scry.errors import ScryError

_TICK_SECONDS = 0.003
_IDLE_TICKS = 30


class Submitter(Protocol):
    count: int
    """Of the work that is recorded and not yet submitted."""
    submitted: int

    @property
    def lock(self) -> AbstractContextManager[object]: ...

    def offer(self) -> object:
        """Submit the recorded work, unless that would have to wait."""

    def pause(self) -> None:
        """The flusher is going to sleep: the next work must wake it."""


class Flusher:
    """A thread that ticks while there is work and sleeps otherwise.

    Waking a thread costs more than a dispatch does, so a busy program never has to.
    """

    def __init__(self) -> None:
        self.submitters: list[Submitter] = []
        self._asleep = True
        self._alarm: SimpleQueue[None] = SimpleQueue()
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name="scry-flush", daemon=True)
        with suppress(RuntimeError):  # At exit no thread starts, and closing submits the work.
            self._thread.start()

    def wake(self) -> None:
        if self._asleep:
            self._asleep = False
            self._alarm.put(None)

    def stop(self) -> None:
        self._stopped = True
        self._alarm.put(None)
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        while not self._stopped:
            self._alarm.get()
            idle, seen = 0, 0
            while idle < _IDLE_TICKS and not self._stopped:
                time.sleep(_TICK_SECONDS)
                self._flush(pause=False)
                submitted = sum(submitter.submitted for submitter in self.submitters)
                waiting = any(submitter.count for submitter in self.submitters)
                idle, seen = 0 if waiting or submitted != seen else idle + 1, submitted
            self._asleep = True
            self._flush(pause=True)  # So that the next recording calls `wake`.

    def _flush(self, *, pause: bool) -> None:
        for submitter in self.submitters:
            if submitter.count or pause:
                # A failure marks the device as lost, which the program's next call reports.
                with submitter.lock, suppress(ScryError):
                    if pause:
                        submitter.pause()
                    submitter.offer()
