"""Indirect dispatch: counts that only the device knows are checked on the device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from scry._api.buffer import Buffer
from scry._backends.base import Grid
from scry._runtime.calls.builtin import builtin
from scry._runtime.data.convert import raw
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._api.device import Device
    from scry._runtime.queues.recording import Recording

COUNTS_SIZE = 12
_REPORT_SIZE = 24  # The refused grid, and the limits.


def check_counts(kernel: str, counts: object) -> Buffer[Any]:
    if not isinstance(counts, Buffer):
        raise ArgumentError(
            f"{kernel}: dispatch_indirect takes a Buffer of three uint32, not "
            f"{type(counts).__name__}. For counts on the host, use dispatch_groups."
        )
    if counts._span().size < COUNTS_SIZE or (counts._view[3] and counts.dtype != np.uint32):
        raise ArgumentError(f"{kernel}: dispatch_indirect takes three uint32, not {counts!r}.")
    return counts


class IndirectGuard:
    """One device's record of an indirect grid that was past its limits."""

    def __init__(self, device: Device) -> None:
        lease = device._pool.allocate(_REPORT_SIZE, charge=False)
        view = (0, np.dtype(np.uint8), (_REPORT_SIZE,), False)
        self._report = Buffer(device, lease, view, _REPORT_SIZE)
        self._unread = False
        self._clear(device)

    @classmethod
    def of(cls, device: Device) -> IndirectGuard:
        with device._lock:
            if device._guard is None:
                device._guard = cls(device)
            return device._guard

    def checked(self, device: Device, counts: Buffer[Any], most: Grid) -> Buffer[np.uint8]:
        """A copy of `counts` that is zero if they are past `most`."""
        copy = device._scratch(COUNTS_SIZE)
        device._queue.copy(copy._span(), counts._span().part(0, COUNTS_SIZE))
        builtin("guard_counts").dispatch(1, copy, self._report, x=most[0], y=most[1], z=most[2])
        self._unread = True
        return copy

    def replayed(self, graph: Recording) -> None:
        self._unread |= self._report._lease in graph.leases

    def report(self, device: Device) -> None:
        """Raise if a grid has been refused since the last report."""
        if not self._unread:
            return
        self._unread = False
        report = np.zeros((2, 3), np.uint32)
        device._router.read_now(self._report._span(), raw(report))
        if report.any():
            self._clear(device)
            grid, most = map(tuple, report.tolist())
            raise ArgumentError(
                f"An indirect dispatch of {grid} workgroups ran nothing: the limit on "
                f"{device.info.id} for that kernel is {most}."
            )

    def _clear(self, device: Device) -> None:
        device._router.write_now(self._report._span(), np.zeros(_REPORT_SIZE, np.uint8))
