"""`Timer`: how long work takes, by the device's clock."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._runtime.runtime import Runtime


class Timer:
    """Made by `with device.timer() as timer:`. It times the stream that it is entered on."""

    def __init__(self, runtime: Runtime) -> None:
        runtime.check()
        self._runtime = runtime
        self._queue = runtime.backend.queue
        self._stamps: list[Any] = []
        self._seconds: float | None = None

    def __enter__(self) -> Self:
        self._runtime.refuse_in_graph("A timer")
        self._queue = self._runtime.router.current()[0]
        self._stamps, self._seconds = [self._queue.timestamp()], None
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None:
            self._runtime.check()
            self._runtime.router.join(self._queue)
            self._stamps.append(self._queue.timestamp())

    @property
    def seconds(self) -> float:
        """From the end of the work before the block to the end of the work in it. This waits."""
        if self._seconds is None:
            if len(self._stamps) != 2:
                raise ArgumentError("A timer can be read only after its `with` block has run.")
            self._runtime.check()
            self._seconds = self._queue.elapsed(*self._stamps)
            self._runtime.after_wait()
        return self._seconds

    def __repr__(self) -> str:
        # Reading the time waits for the device, which a repr must not.
        reading = "not read yet" if self._seconds is None else f"{self._seconds * 1e3:.3f} ms"
        return f"<Timer on {self._runtime.info.id}: {reading}>"
