"""Locks that Ctrl-C can't leave held.

From CPython 3.14, a signal handler may raise after a C `__enter__` has returned and before the
`with` block is guarded, so that `__exit__` never runs.
"""

from __future__ import annotations

import sys
import threading
from typing import Any, TypeVar, cast

T = TypeVar("T")


class _Guarded:
    """Only a slot keeps `__exit__` the lock's own C method. A handler could preempt a def."""

    __slots__ = ("__exit__", "_acquisitions", "acquire", "release")

    def __init__(self, inner: Any) -> None:
        self.__exit__, self.acquire, self.release = inner.__exit__, inner.acquire, inner.release
        self._acquisitions = iter(inner.acquire, None)

    def __enter__(self) -> None:
        # Handlers run after a call, but not after a step of an iterator or a return.
        for _ in self._acquisitions:
            return


def _safe(inner: T) -> T:
    return cast(T, _Guarded(inner)) if sys.version_info >= (3, 14) else inner


def lock() -> threading.Lock:
    return _safe(threading.Lock())


def reentrant() -> threading.RLock:
    return _safe(threading.RLock())
