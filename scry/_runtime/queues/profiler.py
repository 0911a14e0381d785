"""Times each piece of work that goes through a router."""

from __future__ import annotations

import time
from contextvars import ContextVar
from typing import Any, NamedTuple

from scry._backends.base import Backend, Command, Queue

_KINDS = {
    "write": "upload",
    "read": "download",
    "dispatch_indirect": "dispatch",
    "copy_image": "copy",
}


class Timing(NamedTuple):
    name: str
    kind: str
    device: str
    stream: int
    start: float
    seconds: float
    nbytes: int


class Work(NamedTuple):
    """A command, between two timestamps of its queue."""

    backend: Backend
    queue: Queue
    stream: int
    name: str
    start: Any
    end: Any


class Profiler:
    def __init__(self, opens_graphs: bool) -> None:
        self.opens_graphs = opens_graphs
        self._pending: list[tuple[Work, str, int]] = []
        self._timings: list[Timing] = []
        self._began = time.perf_counter()
        self._origins: dict[Backend, tuple[Any, float]] = {}

    def __len__(self) -> int:
        return len(self._timings) + len(self._pending)

    def note(self, work: Work, command: Command) -> None:
        kind = _KINDS.get(command.method, command.method)
        nbytes = 0 if kind in ("dispatch", "replay") else command.args[0].size
        if work.backend not in self._origins:  # Each device's clock is pinned to the host's once.
            self._origins[work.backend] = (work.start, time.perf_counter() - self._began)
        self._pending.append((work, kind, nbytes))

    def resolve(self) -> list[Timing]:
        """Wait for the work so far, and give its timings in the order issued."""
        pending, self._pending = self._pending, []
        for (backend, queue, stream, name, start, end), kind, nbytes in pending:
            origin, offset = self._origins[backend]
            began, seconds = offset + queue.elapsed(origin, start), queue.elapsed(start, end)
            self._timings.append(
                Timing(name, kind, backend.info.id, stream, began, seconds, nbytes)
            )
        return self._timings


profilers: list[Profiler] = []
"""Those that are recording."""
download_name = ContextVar("scry.download_name", default="download")
