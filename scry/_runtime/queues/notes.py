"""Memory in which a device notes a fault that only it can see, for the next wait to report."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from scry._backends.base import Span
from scry._backends.pool import Pool
from scry._runtime.queues.recording import Recording
from scry._runtime.queues.router import Router

Reader = Callable[[NDArray[np.uint32]], None]
"""Given words that aren't all zero, it says what they mean, as a rule by raising."""


class Note:
    def __init__(self, pool: Pool, router: Router, words: int, reader: Reader) -> None:
        self._router = router
        self._reader = reader
        self.lease = pool.allocate(4 * words, charge=False)
        assert self.lease.allocation
        self.span = Span(self.lease.allocation, self.lease.allocation.offset, 4 * words)
        self.unread = False
        """Whether work that may write `span` has been issued since the last report."""
        self._clear()

    def replayed(self, graph: Recording) -> None:
        self.unread |= self.lease in graph.leases

    def report(self) -> None:
        if not self.unread:
            return
        self.unread = False
        content = np.zeros(self.span.size, np.uint8)
        self._router.read_now(self.span, content)
        if content.any():
            self._clear()
            self._reader(content.view(np.uint32))

    def _clear(self) -> None:
        self._router.write_now(self.span, np.zeros(self.span.size, np.uint8))
