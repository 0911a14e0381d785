"""`device.memory`: the pool's statistics and controls."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._runtime.runtime import Runtime


class Memory:
    """A device's memory for buffers, in bytes. Staging memory on the host isn't counted."""

    __slots__ = ("_runtime",)

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @property
    def used(self) -> int:
        """The sizes of the live buffers, added up."""
        return 0 if self._runtime.refusal else self._runtime.pool.used

    @property
    def reserved(self) -> int:
        """What the pool holds from the driver: `used`, and room for more."""
        return 0 if self._runtime.refusal else self._runtime.pool.reserved

    @property
    def peak(self) -> int:
        """The most that `used` has been."""
        return self._runtime.pool.peak

    @property
    def limit(self) -> int | None:
        """No allocation takes `used` or `reserved` past this. None leaves it to the driver."""
        return self._runtime.pool.limit

    @limit.setter
    def limit(self, limit: int | None) -> None:
        if limit is not None and not (isinstance(limit, (int, np.integer)) and limit >= 0):
            raise ArgumentError(f"A memory limit is None or a count of bytes, not {limit!r}.")
        self._runtime.check()
        self._runtime.pool.limit = None if limit is None else int(limit)
        if limit is not None and self.reserved > limit:
            self.trim()

    def trim(self) -> None:
        """Give unused memory back to the driver, after waiting for any work on it."""
        self._runtime.check()
        self._runtime.pool.trim()

    def __repr__(self) -> str:
        limit = "no limit" if self.limit is None else f"limit {self.limit:,}"
        return (
            f"<Memory of {self._runtime.info.id}: {self.used:,} bytes used, "
            f"{self.reserved:,} reserved, peak {self.peak:,}, {limit}>"
        )
