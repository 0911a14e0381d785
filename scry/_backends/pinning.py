"""Host memory that a device transfers directly, with no copy through staging memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scry._backends.base import Bytes

PAGE = 64 << 10
"""A multiple of the size of a page, on every system."""
LEAST_READ = 64 << 10
"""A smaller download is as quick through staging memory."""
LEAST_WRITE = 1 << 20
"""A direct upload waits for the work before it, which a smaller one isn't worth."""


@dataclass(eq=False)
class Pinned:
    """Whole pages, which this keeps alive for as long as the driver knows them."""

    pages: Bytes | None
    address: int
    size: int
    block: Any = None


class Pins:
    """All the pinned memory of one device."""

    def __init__(self) -> None:
        self._all: set[Pinned] = set()

    def add(self, pages: Bytes, block: Any = None) -> Pinned:
        pinned = Pinned(pages, pages.ctypes.data, pages.size, block)
        self._all.add(pinned)
        return pinned

    def remove(self, pinned: Pinned) -> None:
        """The driver has let go of it."""
        self._all.discard(pinned)
        pinned.pages = None

    def each(self) -> list[Pinned]:
        return list(self._all)

    def find(self, data: Bytes) -> tuple[Pinned, int] | None:
        """The memory that holds all of `data`, and where in it that starts."""
        for pinned in self.each():
            if 0 <= (offset := data.ctypes.data - pinned.address) <= pinned.size - data.size:
                return pinned, offset
        return None
