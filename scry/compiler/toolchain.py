"""Loads the native compilers, and keeps `fork` from copying one that is at work."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator

from scry import _locks
from scry.errors import UnsupportedError

try:
    import scry._native as native
except ImportError as error:
    raise UnsupportedError(
        f"scry's compilers (scry._native) could not be loaded: {error}. Reinstall scry-compute; "
        "in a checkout, tools/run builds them."
    ) from error

__all__ = ["native", "running"]

_gate = _locks.lock()  # held by a fork, so that new compiles can't keep it waiting
_idle = threading.Condition()
_threads: set[int] = set()


@contextlib.contextmanager
def running() -> Iterator[None]:
    """Surrounds calls of glslang, whose global lock a forked child would find held for ever."""
    try:
        with _gate, _idle:
            _threads.add(threading.get_ident())
        yield
    finally:
        with _idle:
            _threads.discard(threading.get_ident())
            _idle.notify_all()


def _before_fork() -> None:
    _gate.acquire()
    _idle.acquire()
    _idle.wait_for(lambda: not _threads)


def _after_fork() -> None:
    _idle.release()
    _gate.release()


def _reset() -> None:
    global _gate, _idle
    _gate, _idle = _locks.lock(), threading.Condition()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_reset)
