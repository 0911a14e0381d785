"""Where a device notes an indirect grid that was past its limits, for the next wait to report."""

from __future__ import annotations

import numpy as np

from scry._backends.base import Span
from scry._backends.pool import Pool
from scry._runtime.queues.recording import Recording
from scry._runtime.queues.router import Router
from scry.errors import ArgumentError

_SIZE = 24  # The refused grid, and the limits.


class RefusedGrids:
    def __init__(self, device: str, pool: Pool, router: Router) -> None:
        self._device = device
        self._router = router
        self._lease = pool.allocate(_SIZE, charge=False)
        assert self._lease.allocation
        self.span = Span(self._lease.allocation, self._lease.allocation.offset, _SIZE)
        self.unread = False
        """Whether work that may write `span` has been issued since the last report."""
        self._clear()

    def replayed(self, graph: Recording) -> None:
        self.unread |= self._lease in graph.leases

    def report(self) -> None:
        """Raise if a grid has been refused since the last report."""
        if not self.unread:
            return
        self.unread = False
        note = np.zeros(_SIZE, np.uint8)
        self._router.read_now(self.span, note)
        if note.any():
            self._clear()
            grid, most = map(tuple, note.view(np.uint32).reshape(2, 3).tolist())
            raise ArgumentError(
                f"An indirect dispatch of {grid} workgroups ran nothing: the limit on "
                f"{self._device} for that kernel is {most}."
            )

    def _clear(self) -> None:
        self._router.write_now(self.span, np.zeros(_SIZE, np.uint8))
