"""The buffers of a device whose addresses have been taken, and that references may so reach."""

from __future__ import annotations

import itertools
import weakref
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from scry._backends.base import Backend, Span
from scry._compiler.spirv.references import SERIALS
from scry._support import locks
from scry.errors import LimitError

if TYPE_CHECKING:
    from scry._backends.pool import Lease

_MOST = SERIALS // 4


class Reach:
    """The buffers that were addressed and alive at one time. It compares by identity."""

    def __init__(self, spans: tuple[Span, ...]) -> None:
        self.spans = spans


class _Entry(NamedTuple):
    lease: weakref.ref[Lease]
    span: Span
    serial: int

    @property
    def alive(self) -> bool:
        lease = self.lease()
        return lease is not None and lease.allocation is not None


class Addresses:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._lock = locks.lock()
        self._known: weakref.WeakKeyDictionary[Lease, int] = weakref.WeakKeyDictionary()
        self._rows: dict[int, _Entry] = {}
        """By serial number modulo `_capacity`, so that a table of that many rows holds them."""
        self._capacity = 16
        self._serials = itertools.count(1)
        self._reach: Reach | None = None
        self._ended: deque[object] = deque(maxlen=1)  # Finalizers add to it, so it takes no lock.

    def take(self, lease: Lease, whole: Span) -> int:
        """The address of all that a lease holds."""
        with self._lock:
            if lease not in self._known:
                serial = self._free_serial()
                address = whole.allocation.address = self._backend.reference(whole, serial)
                self._rows[serial % self._capacity] = _Entry(
                    weakref.ref(lease, self._ended.append), whole, serial
                )
                self._known[lease], self._reach = address, None
            return self._known[lease]

    def note_freed(self, lease: Lease) -> None:
        if self._rows and lease in self._known:
            self._ended.append(None)

    def reach(self) -> Reach:
        """The same object for as long as no address is taken, and no such buffer ends."""
        with self._lock:
            if self._ended or self._reach is None:
                self._reach = None
                self._ended.clear()
                self._forget_ended()
                self._reach = Reach(tuple(entry.span for entry in self._rows.values()))
            return self._reach

    def after_fork(self) -> None:
        self._lock = locks.lock()

    def _forget_ended(self) -> None:
        self._rows = {row: entry for row, entry in self._rows.items() if entry.alive}

    def _free_serial(self) -> int:
        """Serial numbers aren't used again for long, so that a stale address reaches nothing."""
        if 2 * len(self._rows) >= self._capacity:
            self._forget_ended()
            if len(self._rows) >= _MOST:
                raise LimitError(f"At most {_MOST:,} buffers at a time can have addresses.")
            if 4 * len(self._rows) >= self._capacity:
                self._capacity *= 2
                self._rows = {entry.serial % self._capacity: entry for entry in self._rows.values()}
        numbers = (number % SERIALS for number in self._serials)
        return next(each for each in numbers if each and each % self._capacity not in self._rows)
