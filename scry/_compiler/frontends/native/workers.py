"""Calls glslang and the validator in processes of their own.

Some input makes such C++ fail an assertion or follow a bad pointer, which no process can
survive. A worker also ends at once on Ctrl-C, and no `fork` copies the locks that it holds.
"""

from __future__ import annotations

import atexit
import contextlib
import marshal
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import IO, Any, cast

from scry._compiler.frontends.native import not_loaded
from scry.errors import UnsupportedError

_PROGRAM = os.path.join(os.path.dirname(__file__), "worker.py")


class RefusedError(Exception):
    """A `scry._native.Error`, for those who don't load that."""

    args: tuple[str, int | None]


class CrashError(Exception):
    """The call ended its worker."""


def call(function: str, *args: object) -> Any:
    """Call a function of `scry._native`. Its last argument may be a function to call back."""
    # A frozen application, or one that embeds Python, would only start itself again.
    if not os.path.basename(sys.executable or "").lower().startswith("python"):
        return _call_here(function, args)
    with _turns:
        worker = _take()
        try:
            kind, value = worker.ask(function, args)
        except BaseException:
            worker.close()
            raise
        _idle.append(worker)
    if kind == "missing":
        raise not_loaded(value)
    if kind == "refused":
        raise RefusedError(*value)
    return value


def _call_here(function: str, args: tuple[object, ...]) -> Any:
    from scry._compiler.frontends.native.extension import native
    from scry._compiler.frontends.slang import library

    try:
        return getattr(library if function == "compile_slang" else native, function)(*args)
    except native.Error as error:
        raise RefusedError(*error.args) from None


class _Worker:
    def __init__(self) -> None:
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-S", "-P", _PROGRAM],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the caller to handle.
            )
        except OSError as error:
            raise UnsupportedError(
                f"scry could not start its compiler's process: {error}"
            ) from None
        self._requests = cast(IO[bytes], self.process.stdin)
        self._replies = cast(IO[bytes], self.process.stdout)
        _all.add(self)

    def ask(self, function: str, args: tuple[object, ...]) -> tuple[str, Any]:
        reply = self._exchange(function, tuple(... if callable(a) else a for a in args))
        while reply[0] == "call":
            reply = self._exchange("result", cast(Callable[..., object], args[-1])(*reply[1]))
        return reply

    def _exchange(self, kind: str, value: Any) -> tuple[str, Any]:
        # A buffer lasts for one message, so that a forked child finds none to flush.
        data = memoryview(marshal.dumps((kind, value)))
        try:
            while data:
                data = data[self._requests.write(data) :]
            with open(self._replies.fileno(), "rb", closefd=False) as replies:
                return cast("tuple[str, Any]", marshal.load(replies))
        except (EOFError, OSError):
            raise CrashError from None

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.disown()

    def disown(self) -> None:
        self._requests.close()
        self._replies.close()
        _all.discard(self)


_all: set[_Worker] = set()
_idle: list[_Worker] = []
_turns = threading.Semaphore(os.cpu_count() or 1)


def _take() -> _Worker:
    with contextlib.suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.close()
        return worker
    return _Worker()


@atexit.register
def _close_idle() -> None:
    with contextlib.suppress(IndexError):
        while True:
            _idle.pop().close()


def _leave_to_parent() -> None:
    global _turns
    for worker in list(_all):
        worker.process.returncode = 0  # It isn't this process's to wait for.
        worker.disown()
    _idle.clear()
    _turns = threading.Semaphore(os.cpu_count() or 1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
