"""`Event`: a point in a stream's work."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from scry._backends.base import Mark

if TYPE_CHECKING:
    from scry._runtime.runtime import Runtime

_SLICE = 0.05  # A cancelled task's worker thread is free again within this many seconds.


class Event:
    """A point in a stream's work. Poll it with `done`, block with `wait`, or `await` it."""

    def __init__(self, runtime: Runtime, mark: Mark) -> None:
        self._runtime = runtime
        self._mark = mark

    def done(self) -> bool:
        """Whether the work before this point has finished."""
        return self.wait(0)

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for that work, and say whether it finished within `timeout` seconds."""
        return self._runtime.wait(self._mark, timeout)

    def __await__(self) -> Generator[Any, None, None]:
        return self._finished().__await__()

    def __repr__(self) -> str:
        return f"<Event on {self._runtime.info.id}>"

    async def _finished(self) -> None:
        import asyncio

        while not self.done():
            await asyncio.to_thread(self._mark.wait, _SLICE)
