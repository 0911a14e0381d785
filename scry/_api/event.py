"""`Event`, and waiting without blocking an event loop."""

from __future__ import annotations

from collections.abc import Coroutine, Generator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scry._api.device import deadline_of, remaining
from scry._backends.base import Mark

if TYPE_CHECKING:
    from scry._api.buffer import Buffer
    from scry._api.device import Device

_SLICE = 0.05  # A cancelled task's worker thread is free again within this many seconds.


class Event:
    """A point in a stream's work. Poll it with `done`, block with `wait`, or `await` it."""

    def __init__(self, device: Device, mark: Mark) -> None:
        self._device = device
        self._mark = mark

    def done(self) -> bool:
        """Whether the work before this point has finished."""
        return self.wait(0)

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for that work, and say whether it finished within `timeout` seconds."""
        self._device._check()
        if not self._mark.wait(remaining(deadline_of(timeout))):
            return False
        # Looking for faults reads from the device, which would wait for later work too.
        if timeout is None or all(mark.wait(0) for mark in self._device._router.marks()):
            self._device._after_wait()
        return True

    def __await__(self) -> Generator[Any, None, None]:
        return self._finished().__await__()

    def __repr__(self) -> str:
        return f"<Event on {self._device.info.id}>"

    async def _finished(self) -> None:
        import asyncio

        while not self.done():
            await asyncio.to_thread(self._mark.wait, _SLICE)


def download_async(
    buffer: Buffer[Any], out: NDArray[Any] | None
) -> Coroutine[Any, Any, NDArray[Any]]:
    device = buffer.device
    device._refuse_in_graph("A download")
    snapshot = buffer.copy()  # Later calls may change the buffer before the read begins.
    ready = device.event()

    async def download() -> NDArray[Any]:
        import asyncio

        await ready
        result = np.empty(buffer.shape, buffer.dtype) if out is None else out
        return await asyncio.to_thread(snapshot.download, result)

    return download()
