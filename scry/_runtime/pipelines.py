"""A device's pipelines, shared by all kernels that come to the same program."""

from __future__ import annotations

import weakref
from collections import deque
from typing import Any, TypeVar

from scry._backends.base import Backend, Program
from scry._support import locks

K = TypeVar("K")
V = TypeVar("V")

_MAX_CALLS = 1024  # In each cache.


class CallCache(dict[K, V]):
    """What has been prepared for calls. Fill it through `Pipelines.remember`, which also empties it
    before any memory that it may name goes back to the driver.
    """

    __slots__ = ("__weakref__",)


class Owned:
    """A backend's pipeline or graph, released some time after the last reference to this goes."""

    __slots__ = ("__weakref__", "_unwanted", "handle")

    def __init__(self, handle: Any, unwanted: deque[Any]) -> None:
        self.handle = handle
        self._unwanted = unwanted

    def __del__(self) -> None:
        if self.handle is not None:
            self._unwanted.append(self.handle)


class Pipelines:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._lock = locks.lock()
        self._by_key: weakref.WeakValueDictionary[str, Owned] = weakref.WeakValueDictionary()
        # A program belongs to its kernel, so these entries go when the kernel does.
        self._by_program: weakref.WeakKeyDictionary[Program, Owned] = weakref.WeakKeyDictionary()
        self._caches: weakref.WeakValueDictionary[int, CallCache[Any, Any]]
        self._caches = weakref.WeakValueDictionary()

    def get(self, program: Program, unwanted: deque[Any]) -> Any:
        with self._lock:
            owned = self._by_program.get(program) or self._by_key.get(program.key)
            if owned is not None:
                self._by_program[program] = owned
                return owned.handle
        # Built outside the lock, so that threads build in parallel. A twin is simply released.
        built = Owned(self._backend.build(program), unwanted)
        with self._lock:
            owned = self._by_program[program] = self._by_key.setdefault(program.key, built)
        return owned.handle

    def remember(self, cache: CallCache[K, V], key: K, value: V) -> None:
        with self._lock:
            if len(cache) >= _MAX_CALLS:
                cache.clear()
            cache[key] = value
            if id(cache) not in self._caches:
                self._caches[id(cache)] = cache

    def forget_calls(self) -> None:
        """Drop the cached calls, which would otherwise keep freed blocks reachable."""
        with self._lock:
            for cache in self._caches.values():
                cache.clear()
            self._caches.clear()

    def clear(self) -> None:
        self.forget_calls()
        with self._lock:
            for owned in self._by_key.values():
                owned.handle = None
            self._by_program.clear()

    def after_fork(self) -> None:
        self._lock = locks.lock()
