"""The fast path of a dispatch: a cache of calls that have been checked and bound.

The general path fills it. `shortcuts.py` writes the function that looks a call up and issues it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from scry._backends.base import Call, Grid, Span
from scry._runtime.calls import shortcuts
from scry._runtime.calls.placement import alignment_of
from scry._runtime.calls.shortcuts import Given, Shape, Shortcut, Sort
from scry._runtime.calls.signature import Plan, Values
from scry._runtime.pipelines import CallCache
from scry._runtime.views import View
from scry._support import locks

if TYPE_CHECKING:
    from scry._backends.pool import Lease
    from scry._runtime.images.views import ImageView
    from scry._runtime.runtime import Runtime

_Key = tuple[object, ...]


class Uniforms:
    """The memory of a call's uniform blocks, which is written only when their values change."""

    def __init__(self, contents: Sequence[bytes], views: Sequence[View | None]) -> None:
        """A block that the entry doesn't use has no view."""
        self._lock = locks.lock()
        self._contents: Sequence[bytes | None] = tuple(contents)
        self._spans = [None if view is None else view.span() for view in views]
        # Leases rather than views, or a kernel would keep the device open.
        self._leases = [view.lease for view in views if view is not None]
        for view in filter(None, views):
            view.runtime.pool.discharge(view.lease)

    def dispatch(
        self,
        runtime: Runtime,
        call: Call,
        groups: Grid,
        push: bytes,
        contents: tuple[bytes, ...],
        place: tuple[Any, ...],
    ) -> bool:
        """False if the call needs memory of its own: in a graph or stream, or beside a thread.

        `place` is empty, or the last arguments of `Queue.dispatch_at`.
        """
        queue = runtime.queue
        if queue is runtime.router or not self._lock.acquire(False):
            return False
        try:
            if contents != self._contents:
                before, self._contents = self._contents, (None,) * len(contents)
                for span, old, new in zip(self._spans, before, contents, strict=True):
                    if span and new != old:
                        queue.write(span, np.frombuffer(new, np.uint8))
                self._contents = contents
            if place:
                queue.dispatch_at(call, groups, push, *place)
            else:
                queue.dispatch(call, groups, push)
        finally:
            self._lock.release()
        runtime.router.catch_up()
        return True


class Ready(NamedTuple):
    """A call that has been checked and bound, and the largest grid that is one launch of it."""

    call: Call
    most_x: int
    most_y: int
    most_z: int
    uniforms: Uniforms | None


class BufferPath:
    """The calls of one shape that give the same sort of thing for each resource, one a view."""

    def __init__(self, shape: Shape, plan: Plan, given: tuple[Given, ...]) -> None:
        calls = _Calls(plan, given)
        self.remember = calls.remember
        finders: dict[str, Any] = {"find": calls.by_place.get, "rebind": calls.rebind}
        self._write = partial(shortcuts.write, shape, plan, given, **finders)
        self._has_uniforms = Sort.BYTES in given
        self.shortcut = self._write()

    @cached_property
    def indirect(self) -> Shortcut | None:
        return None if self._has_uniforms else self._write(indirect=True)


class _Keeping(Ready):
    table: Lease | None
    """That of its emulated images."""


class HandlePath:
    """The same for a kernel that has images, samplers or arrays of resources."""

    indirect = None

    def __init__(self, shape: Shape, plan: Plan, given: tuple[Given, ...]) -> None:
        self._calls: CallCache[_Key, Ready] = CallCache()
        self._keyed = shortcuts.keyed(plan, given)
        finders: dict[str, Any] = {"find": self._calls.get, "rebind": lambda key, views: None}
        self.shortcut = shortcuts.write(shape, plan, given, **finders)

    def remember(
        self, views: Sequence[View | ImageView], ready: Ready, values: Values, table: Lease | None
    ) -> None:
        """Take a call that the general path has checked and run."""
        key = tuple(part for index in self._keyed for part in shortcuts.key_of(values[index]))
        kept = _Keeping(*ready)
        kept.table = table
        if all(view.lease.allocation for view in views):  # Another thread may have freed one.
            views[0].runtime.pipelines.remember(self._calls, key, kept)


class _Movable(NamedTuple):
    """A call that serves for like tensors at any address."""

    ready: Ready
    device: Callable[[], Runtime | None]
    number: int
    misaligned: int
    """The bits that no address may have."""
    fixed: tuple[int, ...]
    """Each slot's address in the call as it was bound."""


class TensorPath:
    """The same for calls that give some tensors of one library, on a CUDA device."""

    indirect = None

    def __init__(self, shape: Shape, plan: Plan, given: tuple[Given, ...]) -> None:
        self._form = shape, plan, given
        self._calls: CallCache[_Key, _Movable] = CallCache()
        self.shortcut = shortcuts.write(shape, plan, given, find=self._calls.get)

    def remember(
        self, runtime: Runtime, ready: Ready, args: tuple[Any, ...], named: Mapping[str, Any]
    ) -> None:
        """Take a call that the general path has checked and run."""
        backend, call = runtime.backend, ready.call
        assert backend.home
        alignments = [alignment_of(each, runtime.info.limits) for _, each in self._form[1].used]
        movable = _Movable(
            ready._replace(call=backend.bind(call.program, call.pipeline, call.spans)),
            weakref.ref(runtime),
            backend.home.number,
            max(alignments, default=1) - 1,
            tuple(map(backend.address, call.spans)),
        )

        def learn(key: _Key) -> None:
            runtime.pipelines.remember(self._calls, key, movable)

        # A shortcut that finds nothing only works out the key.
        shortcuts.write(*self._form, find=learn)((0, 0, 0), args, named)


class _Calls:
    def __init__(self, plan: Plan, given: tuple[Given, ...]) -> None:
        # Each is a `Ready`, as a plain tuple, which Python unpacks more quickly.
        self.by_place: CallCache[_Key, tuple[object, ...]] = CallCache()
        self._by_likeness: CallCache[_Key, Ready] = CallCache()
        viewed = [at for at, each in enumerate(given) if each is Sort.VIEW]
        # For each slot: its resource, and its place among the views if it has one.
        self._slots = [(r, viewed.index(at) if at in viewed else None) for at, r in plan.used]

    def remember(self, views: Sequence[View], ready: Ready) -> None:
        """Take a call that the general path has checked and run."""
        pipelines = views[0].runtime.pipelines
        key = tuple(part for view in views for part in (view.lease.allocation, view.layout))
        if all(key[::2]):  # Another thread may have freed one by now.
            pipelines.remember(self.by_place, key, tuple(ready))
            pipelines.remember(self._by_likeness, _likeness(views), ready)

    def rebind(self, key: _Key, views: Sequence[View]) -> tuple[object, ...] | None:
        """Bind a call that is like an earlier one but for where its buffers are."""
        earlier, allocations = self._by_likeness.get(_likeness(views)), key[::2]
        if earlier is None or not all(allocations):
            return None
        call, runtime, spans = earlier.call, views[0].runtime, []
        for (resource, at), span in zip(self._slots, call.spans, strict=True):
            if at is not None:
                allocation: Any = allocations[at]
                offset = allocation.offset + views[at].layout[0]
                if offset % alignment_of(resource, runtime.info.limits):
                    return None
                span = tuple.__new__(Span, (allocation, offset, span.size))
            spans.append(span)
        ready = runtime.backend.bind(call.program, call.pipeline, spans), *earlier[1:]
        runtime.pipelines.remember(self.by_place, key, ready)
        return ready


def _likeness(views: Sequence[View]) -> _Key:
    """All that the general path checks of a call's buffers, but their alignment."""
    return tuple([(view.runtime.backend, view.layout[1:]) for view in views])
