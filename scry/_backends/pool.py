"""The memory pool that every backend shares.

A freed allocation waits in a list for its size class, and is handed out again at once: the queues
order work by allocation, so nothing has to wait. Only when a size has no such list are those
allocations merged back into their blocks, after the work that may use them has finished.
"""

from __future__ import annotations

import weakref
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from scry._backends.base import Allocation, Backend, Mark
from scry._backends.images import ImageLayout
from scry._support import locks
from scry.errors import OutOfMemoryError

ALIGNMENT = 256  # The most that any device asks of a binding's offset.
_LARGEST_SHARED = 16 << 20  # A larger allocation gets a block of its own.
_MIN_BLOCK = 4 << 20
_MAX_BLOCK = 128 << 20
_MIN_SPARE = 256 << 20
_MOST_LISTS = 512  # Each size of image has one, and drivers allow only thousands of blocks.


class Lease:
    """The use of an allocation, which ends at `release` or when the lease is collected.

    It has no `__init__` or `__del__`, each of which would add a fifth to an allocation's cost.
    """

    __slots__ = ("__weakref__", "allocation", "exported", "ticket")
    allocation: Allocation | None
    exported: bool
    """Whether another library shares the memory, and holds this lease."""
    ticket: _Ticket

    def release(self) -> None:
        if self.allocation is not None:
            self.allocation = None
            if not self.exported:
                self.ticket.__callback__(self.ticket)

    @staticmethod
    def ended() -> Lease:
        lease = Lease()
        lease.allocation, lease.exported = None, False
        return lease


class _Ticket(weakref.ref[Lease]):
    """Comes back to the pool when its lease ends: on any thread, at any point, perhaps twice."""

    __slots__ = ("allocation",)
    allocation: _Pooled
    """Whoever deletes this has it, since only one thread can."""


class _Loan(Lease):
    """Keeps another library's memory alive until it has ended and the work on it is done."""

    __slots__ = ("_owner", "_unwanted")

    def __init__(self, allocation: Allocation, owner: object, unwanted: deque[Any]) -> None:
        self.allocation, self.exported = allocation, True
        self._owner, self._unwanted = owner, unwanted

    def __del__(self) -> None:
        with suppress(AttributeError):  # Ctrl-C may have cut `__init__` short.
            self._unwanted.append(_Owner(self._owner))


class _Owner:
    def __init__(self, owner: object) -> None:
        self._owner = owner

    def end(self) -> None:
        self._owner = None


class _Arena:
    """A block that several allocations share."""

    def __init__(self, block: Any, size: int) -> None:
        self.block = block
        self.size = size
        self.gaps = [(0, size)]  # Free ranges as (start, end), in order.
        self._searched: dict[int, int] = {}  # By size: no gap before this offset holds it.

    def take(self, size: int) -> int | None:
        gaps, searched = self.gaps, self._searched.get(size)
        for index in range(bisect_left(gaps, (searched, 0)) if searched else 0, len(gaps)):
            start, end = gaps[index]
            if end - start >= size:
                gaps[index : index + 1] = [(start + size, end)] * (end - start > size)
                self._searched[size] = start
                return start
        self._searched[size] = self.size
        return None

    def give(self, start: int, end: int) -> None:
        self._searched.clear()
        first = last = bisect_left(self.gaps, (start, end))
        if first and self.gaps[first - 1][1] == start:
            first -= 1
            start = self.gaps[first][0]
        if last < len(self.gaps) and self.gaps[last][0] == end:
            end = self.gaps[last][1]
            last += 1
        self.gaps[first:last] = [(start, end)]


class _Pooled(Allocation):
    __slots__ = ("arena", "charged", "image", "serves")
    arena: _Arena | None
    charged: int
    image: ImageLayout | None
    """Set if its block is one of `Images.create`, which serves only such an image again."""
    serves: int
    """The size of buffer that can take it over with no change in any count, or 0."""


class Pool:
    """`marks` gives the point after all work so far on each queue. `freeing` hears of each block
    that goes back to the driver.
    """

    def __init__(
        self, backend: Backend, marks: Callable[[], Sequence[Mark]], freeing: Callable[[], None]
    ) -> None:
        self.limit: int | None = None
        self.peak = 0
        self.reserved = 0
        self.unwanted: deque[Any] = deque()  # Pipelines and graphs that finalizers gave up.
        self._backend = backend
        self._marks = marks
        self._freeing = freeing
        self._lock = locks.lock()
        self._used = 0
        self._returned: deque[_Ticket] = deque()
        self._give_back = self._returned.append
        self._made: set[_Pooled] = set()  # A ticket that went in one cycle with its lease is lost.
        self._spare: dict[int | ImageLayout, list[_Pooled]] = defaultdict(list)
        self._arenas: list[_Arena] = []
        self._cooling: deque[tuple[Sequence[Mark], list[Callable[[], None]]]] = deque()

    @property
    def used(self) -> int:
        with self._lock:
            self._collect()
            return self._used

    @property
    def untidy(self) -> bool:
        return bool(self.unwanted or self._cooling)

    def allocate(self, nbytes: int, *, charge: bool = True) -> Lease:
        """With `charge` off, the bytes are scry's own and don't show in `used`."""
        allocation = None
        if self._returned and charge and self.limit is None and self._backend.recycles:
            # A loop asks for what it has just dropped. No count changes, so that needs no lock.
            try:
                ticket = self._returned.pop()
                last = ticket.allocation
                if last.serves == nbytes > 0:
                    del ticket.allocation
                    allocation, last.base = last, None
                else:
                    self._returned.append(ticket)
            except (IndexError, AttributeError):  # Another thread was quicker.
                pass
        if allocation is None:
            allocation = self._take(nbytes, nbytes if charge else 0)
        lease = Lease()
        lease.allocation, lease.exported = allocation, False
        ticket = _Ticket(lease, self._give_back)
        ticket.allocation = allocation
        allocation.lease = lease.ticket = ticket
        return lease

    def allocate_image(self, layout: ImageLayout) -> Lease:
        """One that the backend `holds`. It counts as the bytes of its texels."""
        lease = Lease()
        allocation = lease.allocation = self._take(layout.nbytes, layout.nbytes, layout)
        ticket = _Ticket(lease, self._give_back)
        lease.exported, ticket.allocation = False, allocation
        allocation.lease = lease.ticket = ticket
        return lease

    def discharge(self, lease: Lease) -> None:
        """Make an allocation scry's own, as if it had been made with `charge` off."""
        allocation = lease.allocation
        if isinstance(allocation, _Pooled):
            with self._lock:
                self._used -= allocation.charged
                allocation.charged = allocation.serves = 0

    def borrow(self, address: int, size: int, owner: object) -> Lease:
        """A lease on another library's memory, which is valid while `owner` lives."""
        self.tidy()
        allocation = self._backend.borrow(address, size)
        lease = _Loan(allocation, owner, self.unwanted)
        allocation.lease = weakref.ref(lease)
        return lease

    def trim(self) -> None:
        """Give every unused block back to the driver, after the work on it."""
        with self._lock:
            self._collect()
            self._trim()

    def tidy(self) -> None:
        """Destroy what was given up and is no longer in use. This never waits."""
        if self._lock.acquire(blocking=False):
            try:
                self._cool([])
            finally:
                self._lock.release()

    def forget(self) -> None:
        """The backend has closed, and taken all blocks with it."""
        with self._lock:
            self._spare.clear()
            self._arenas.clear()
            self._cooling.clear()
            self._made.clear()
            self._returned = deque()
            self._give_back = self._returned.append
            self._used = self.reserved = 0

    def after_fork(self) -> None:
        self._lock = locks.lock()

    def _take(self, nbytes: int, charged: int, image: ImageLayout | None = None) -> _Pooled:
        # Eight size classes to each power of two waste an eighth at most.
        step = 1 << nbytes.bit_length() - 4 if nbytes > 4096 else ALIGNMENT
        size = (nbytes + step - 1) & -step or ALIGNMENT
        with self._lock:
            if self._returned:
                self._collect()
            if self.limit is not None and self._used + nbytes > self.limit:
                self._trim()
                raise self._exhausted(nbytes)
            if spare := self._spare.get(image or size):
                allocation = spare.pop()
            else:
                allocation = self._make(size, nbytes, image)
                self._made.add(allocation)
            allocation.charged, allocation.serves = charged, 0 if image else charged
            self._used += charged
            if self._used > self.peak:
                self.peak = self._used
        return allocation

    def _collect(self) -> None:
        while self._returned:
            try:
                ticket = self._returned.popleft()
                allocation = ticket.allocation
                del ticket.allocation
            except (IndexError, AttributeError):
                continue
            self._used -= allocation.charged
            allocation.base = None
            if self._backend.recycles:
                self._spare[allocation.image or allocation.size].append(allocation)
            else:
                self._cool([allocation])

    def _make(self, size: int, nbytes: int, image: ImageLayout | None) -> _Pooled:
        backend = self._backend
        exact = -(-nbytes // ALIGNMENT) * ALIGNMENT or ALIGNMENT
        if image or size > backend.info.limits.buffer_size:
            size = exact
        shared = backend.suballocates and backend.recycles and size <= _LARGEST_SHARED
        try:
            return self._carve(size) if shared and not image else self._dedicate(size, image)
        except OutOfMemoryError:
            self._trim()
        try:
            return (None if image else self._find_gap(exact)) or self._dedicate(exact, image)
        except OutOfMemoryError as error:
            raise self._exhausted(nbytes, error) from None

    def _carve(self, size: int) -> _Pooled:
        found = self._find_gap(size)
        if found is None:
            self._cool(self._take_spare(lambda allocation: allocation.arena is not None))
            found = self._find_gap(size)
        if found is not None:
            return found
        grown = min(max(sum(a.size for a in self._arenas), _MIN_BLOCK, 4 * size), _MAX_BLOCK)
        grown = min(grown, self._backend.info.limits.buffer_size)
        if self.limit is not None:  # One small buffer mustn't pin much of the allowance.
            grown = min(grown, self.limit // 16)
        grown = max(grown // ALIGNMENT * ALIGNMENT, size)
        arena = _Arena(self._reserve(grown), grown)
        self._arenas.append(arena)
        arena.take(size)
        return _pooled(arena.block, 0, size, arena)

    def _find_gap(self, size: int) -> _Pooled | None:
        for arena in self._arenas:
            offset = arena.take(size)
            if offset is not None:
                return _pooled(arena.block, offset, size, arena)
        return None

    def _dedicate(self, size: int, image: ImageLayout | None) -> _Pooled:
        # Spare blocks of other sizes may add up to the peak; past that, sizes aren't recurring.
        # One allocation speaks for its list: they are of one kind, unless memory has run out.
        lists = (spare for spare in self._spare.values() if spare and spare[0].arena is None)
        idle = sum(spare[0].size * len(spare) for spare in lists)
        excess = idle > max(self.peak, _MIN_SPARE) or (image and len(self._spare) > _MOST_LISTS)
        self._cool(self._take_spare(lambda allocation: allocation.arena is None) if excess else [])
        return _pooled(self._reserve(size, image), 0, size, None, image)

    def _reserve(self, size: int, image: ImageLayout | None = None) -> Any:
        if self.limit is not None and self.reserved + size > self.limit:
            raise OutOfMemoryError("The pool's blocks would pass the limit.")
        block = self._backend.images.create(image) if image else self._backend.allocate(size)
        self.reserved += size
        return block

    def _take_spare(self, wanted: Callable[[_Pooled], bool]) -> list[_Pooled]:
        taken = [a for spare in self._spare.values() for a in spare if wanted(a)]
        kept = {size: [a for a in spare if not wanted(a)] for size, spare in self._spare.items()}
        self._spare = defaultdict(list, {size: spare for size, spare in kept.items() if spare})
        return taken

    def _cool(self, allocations: list[_Pooled], timeout: float | None = 0) -> None:
        """Set these aside until all work so far is done, and dispose of what has waited enough."""
        actions: list[Callable[[], None]] = [partial(self._dispose, a) for a in allocations]
        while self.unwanted:
            item = self.unwanted.popleft()
            is_loan = isinstance(item, _Owner)
            actions.append(item.end if is_loan else partial(self._backend.release, item))
        if actions:
            self._cooling.append((self._marks(), actions))
        while self._cooling and all(mark.wait(timeout) for mark in self._cooling[0][0]):
            for action in self._cooling.popleft()[1]:
                action()

    def _dispose(self, allocation: _Pooled) -> None:
        self._made.discard(allocation)
        if allocation.arena is None:
            self._free(allocation.block, allocation.size)
        else:
            allocation.arena.give(allocation.offset, allocation.offset + allocation.size)

    def _trim(self) -> None:
        self._freeing()  # Cached calls hold the memory of their uniform blocks.
        self._collect()
        self._cool(self._take_spare(lambda _: True), timeout=None)
        for arena in [a for a in self._arenas if a.gaps == [(0, a.size)]]:
            self._arenas.remove(arena)
            self._free(arena.block, arena.size)

    def _free(self, block: Any, size: int) -> None:
        self._freeing()
        self._backend.free(block)
        self.reserved -= size

    def _exhausted(self, nbytes: int, cause: Exception | None = None) -> OutOfMemoryError:
        limit = "" if self.limit is None else f", and device.memory.limit is {self.limit:,}"
        return OutOfMemoryError(
            f"{self._backend.info.id}: can't allocate {nbytes:,} bytes. Buffers use {self._used:,} "
            f"of {self.reserved:,} reserved{limit}. {cause or 'Free some, or raise the limit.'}"
        )


def _pooled(
    block: Any, offset: int, size: int, arena: _Arena | None, image: ImageLayout | None = None
) -> _Pooled:
    allocation = _Pooled(block, offset, size)
    allocation.arena, allocation.image = arena, image
    return allocation
