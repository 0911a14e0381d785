"""`Runtime`: all the state of one open device."""

from __future__ import annotations

import atexit
import os
import sys
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Any, Protocol

from scry._backends.base import Backend, Mark, Program, Queue, Span
from scry._backends.pool import Pool
from scry._runtime.addresses import Addresses
from scry._runtime.deadlines import deadline_of, remaining
from scry._runtime.pipelines import Pipelines
from scry._runtime.plans import Plans
from scry._runtime.queues.notes import Note, Reader
from scry._runtime.queues.profiler import profilers
from scry._runtime.queues.router import Router
from scry._support import locks
from scry.errors import DeviceError, WaitTimeoutError

if TYPE_CHECKING:
    from scry._backends.base import Bytes

_open: weakref.WeakSet[Runtime] = weakref.WeakSet()
_abandoned: deque[Backend] = deque()  # Of runtimes that were collected while open.
_drivers: set[str] = set()  # The GPU backends that this process has used.


class Debugger(Protocol):
    """See `debugging.py`."""

    @property
    def spans(self) -> list[Span]: ...
    def checked(self, programs: Any) -> Any: ...
    def dispatching(self, runtime: Runtime, program: Program) -> AbstractContextManager[None]: ...
    def replayed(self) -> None: ...
    def report(self, runtime: Runtime) -> None: ...
    def check_download(self, runtime: Runtime, span: Span, dtype: Any, shape: Any) -> None: ...


class HasRuntime:
    """What users hold for a runtime. It is how this layer knows a `Device` when it is given one."""

    __scry__: Runtime


class Runtime:
    """A backend, with the memory pool, pipelines and queues that scry keeps for it."""

    def __init__(self, backend: Backend) -> None:
        _close_abandoned()
        if not backend.survives_fork:
            _drivers.add(backend.info.backend)
        self.backend = backend
        self.info = backend.info
        self.router = Router(backend)
        self.pipelines = Pipelines(backend)
        self.plans = Plans()
        self.addresses = Addresses(backend)
        self.pool = Pool(backend, self.router.marks, self.pipelines.forget_calls)
        self.queue: Queue = backend.queue
        """Where work goes: the backend's queue, or the router while anything needs that."""
        self.refusal = ""
        """Why it can't be used any more."""
        self.debugger: Debugger | None = None
        self.notes: dict[Reader, Note] = {}
        self.handle: Callable[[], Any] = lambda: None
        """A weak reference to what users hold for it."""
        self.lock = locks.reentrant()
        self._abandon = weakref.finalize(self, _abandoned.append, backend)
        self._abandon.atexit = False
        _open.add(self)
        self.reroute()

    @property
    def usable(self) -> bool:
        return not (self.refusal or self.backend.lost)

    def check(self) -> None:
        """Raise unless it is usable."""
        if self.refusal:
            raise DeviceError(self.refusal)
        if self.backend.lost:
            raise DeviceError(f"{self.info.id} was lost. Open it again with scry.device().")

    def refuse_in_graph(self, what: str) -> None:
        """Raise if this thread or task is recording a graph."""
        self.check()
        if self.queue is self.router:
            self.router.refuse_in_graph(what)

    def reroute(self) -> None:
        """Call this when a graph, a stream or a profile begins or ends."""
        with self.lock:
            self.router.refusal = self.refusal
            self.queue = self.router if self.router.needed else self.backend.queue

    def note(self, reader: Reader, words: int) -> Note:
        """The note that this function reads. Set its `unread` once work on it has been issued."""
        with self.lock:
            if reader not in self.notes:
                self.notes[reader] = Note(self.pool, self.router, words, reader)
            return self.notes[reader]

    def write(self, target: Span, data: Bytes) -> None:
        if target.size:
            self.queue.write(target, data)
            self.router.catch_up()

    def read(self, source: Span, out: Bytes) -> None:
        if source.size:
            self.queue.read(source, out)
        self.after_wait()

    def synchronize(self, timeout: float | None) -> None:
        """Wait for all work so far, on every stream."""
        if timeout is None and self.queue is not self.router:
            self.queue.finish()
        else:
            self.check()
            deadline, ticket = deadline_of(timeout), self.router.ticket()
            for mark in self.router.marks():
                if not mark.wait(remaining(deadline)):
                    raise self.still_busy(timeout)
            self.router.settle(ticket)
            self.reroute()
        self.after_wait()

    def wait(self, mark: Mark, timeout: float | None) -> bool:
        """Whether the work before `mark` finished in time."""
        self.check()
        if not mark.wait(remaining(deadline_of(timeout))):
            return False
        # Looking for faults reads from the device, which would wait for later work too.
        if timeout is None or all(each.wait(0) for each in self.router.marks()):
            self.after_wait()
        return True

    def after_wait(self) -> None:
        """Report what the device has refused, and destroy what it no longer uses."""
        if self.debugger:
            self.debugger.report(self)
        if self.notes:
            for note in list(self.notes.values()):
                note.report()
        if self.pool.untidy:
            self.pool.tidy()

    def still_busy(self, timeout: float | None) -> WaitTimeoutError:
        return WaitTimeoutError(f"{self.info.id} was still busy after {timeout} s.")

    def close(self) -> None:
        try:
            if self.debugger and self.usable:  # Closing is a wait too.
                self.debugger.report(self)
        finally:
            self._close()

    def _close(self) -> None:
        if self._refuse(f"{self.info.id} is closed. Open it again with scry.device()."):
            for profiler in profilers:  # Timestamps go with the backend.
                with suppress(DeviceError):
                    profiler.resolve()
            self.backend.close()
            self.pipelines.clear()
            self.pool.forget()
            self.notes.clear()

    def after_fork(self) -> None:
        self.lock = locks.reentrant()
        for part in (self.pool, self.pipelines, self.router, self.addresses):
            part.after_fork()
        if not self.backend.survives_fork:
            self._refuse(
                f"{self.info.id} was opened before this process was forked, and a GPU driver "
                "doesn't survive that. Start workers with multiprocessing's 'spawn' method."
            )

    def _refuse(self, reason: str) -> bool:
        """Turn all further use away. False if that was already so."""
        with self.lock:
            if self.refusal:
                return False
            self.refusal = reason
            self.reroute()
        self._abandon.detach()
        _open.discard(self)
        return True


def reroute_all() -> None:
    for runtime in list(_open):
        runtime.reroute()


def _close_abandoned() -> None:
    while _abandoned:
        _abandoned.popleft().close()


@atexit.register
def _close_all() -> None:
    # After Ctrl-C the work may be endless; the driver reclaims everything when the process ends.
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        return
    _close_abandoned()
    for runtime in list(_open):
        runtime.close()


def _skip_native_exit_handlers() -> None:
    """A driver's would wait for ever for threads that a forked child doesn't have."""
    import ctypes

    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):  # Python's own clean-up has run by the time this does.
        libc.on_exit(libc["_exit"], None)


def _after_fork() -> None:
    _abandoned.clear()
    if _drivers:
        _skip_native_exit_handlers()
    for runtime in list(_open):
        runtime.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
