"""The fast path of a dispatch: a cache of calls whose buffers have been checked and bound.

Looping over the arguments would cost more than all the rest of such a call, so each shape of call
gets a function with the loops written out, as in `dataclasses`. For saxpy(x, y, a=..., n=...):

    def shortcut(groups, v0, v1, v2, v3):
        if not (isinstance(v0, HasView) and isinstance(v1, HasView)):
            return False
        b0, b1 = v0.__scry__, v1.__scry__
        key = (b0.lease.allocation, b0.layout, b1.lease.allocation, b1.layout)
        ready = find(key) or rebind(key, (b0, b1))
        if ready is None:
            return False
        ...  # Check the grid, pack a and n, and issue the call.
        return True

False is a miss: nothing has been done, and the general path runs the call or says what is wrong
with it. The function's text holds only indexes, never a name from a shader.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from scry._backends.base import Call, Grid, Span
from scry._runtime.calls.placement import alignment_of
from scry._runtime.calls.signature import Members, Plan, Source, Whole
from scry._runtime.data.packing import PACK_ERRORS, PLAIN
from scry._runtime.exchange.importing import is_tensor
from scry._runtime.pipelines import CallCache
from scry._runtime.views import HasView, View
from scry._support import locks

if TYPE_CHECKING:
    from scry._runtime.runtime import Runtime

_Key = tuple[object, ...]


class Shortcut(Protocol):
    def __call__(self, groups: Grid, /, *values: Any) -> bool:
        """Issue the call and give True, or do nothing and give False."""


class Given(Enum):
    """What a call gives for one resource."""

    VIEW = auto()
    BYTES = auto()
    NONE = auto()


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
        self, runtime: Runtime, call: Call, groups: Grid, push: bytes, contents: tuple[bytes, ...]
    ) -> bool:
        """False if the call needs memory of its own: in a graph or stream, or beside a thread."""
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


class FastPath:
    """The calls of one shape that give the same sort of thing for each resource, one a view."""

    def __init__(self, plan: Plan, given: tuple[Given, ...]) -> None:
        self._calls = _Calls(plan, given)
        self.remember = self._calls.remember
        self.shortcut = _write_shortcut(plan, given, self._calls)


class _Calls:
    def __init__(self, plan: Plan, given: tuple[Given, ...]) -> None:
        self.by_place: CallCache[_Key, Ready] = CallCache()
        self._by_likeness: CallCache[_Key, Ready] = CallCache()
        viewed = [at for at, each in enumerate(given) if each is Given.VIEW]
        # For each slot: its resource, and its place among the views if it has one.
        self._slots = [(r, viewed.index(at) if at in viewed else None) for at, r in plan.used]

    def remember(self, views: Sequence[View], ready: Ready) -> None:
        """Take a call that the general path has checked and run."""
        pipelines = views[0].runtime.pipelines
        key = tuple(part for view in views for part in (view.lease.allocation, view.layout))
        if all(key[::2]):  # Another thread may have freed one by now.
            pipelines.remember(self.by_place, key, ready)
            pipelines.remember(self._by_likeness, _likeness(views), ready)

    def rebind(self, key: _Key, views: Sequence[View]) -> Ready | None:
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
        ready = Ready(runtime.backend.bind(call.program, call.pipeline, spans), *earlier[1:])
        runtime.pipelines.remember(self.by_place, key, ready)
        return ready


def _likeness(views: Sequence[View]) -> _Key:
    """All that the general path checks of a call's buffers, but their alignment."""
    return tuple([(view.runtime.backend, view.layout[1:]) for view in views])


def _is_value(value: object) -> bool:
    """Whether the general path would pack this for a uniform block, rather than bind it."""
    return type(value) is dict or not (
        value is None or (is_tensor(value) and not isinstance(value, np.ndarray))
    )


_SHORTCUT = """
def shortcut(groups, {values}):
    if not ({sorts}):
        return False
    {views} = {unwrapped}
    key = ({key})
    ready = find(key) or rebind(key, ({views},))
    if ready is None:
        return False
    call, most_x, most_y, most_z, uniforms = ready
    x, y, z = groups
    if not (0 < x <= most_x and 0 < y <= most_y and 0 < z <= most_z):
        return False
    try:
        push = {push}
        {blocks}
    except PACK_ERRORS:
        return False
    runtime = {first}.runtime
    {issue}
"""
_ISSUE = """runtime.queue.dispatch(call, groups, push)
    if runtime.queue is runtime.router:
        runtime.router.catch_up()
    return True"""
_ISSUE_WITH_UNIFORMS = "return uniforms.dispatch(runtime, call, groups, push, blocks)"


def _write_shortcut(plan: Plan, given: tuple[Given, ...], calls: _Calls) -> Shortcut:
    scope: dict[str, Any] = {
        "HasView": HasView,
        "PLAIN": PLAIN,
        "PACK_ERRORS": PACK_ERRORS,
        "is_value": _is_value,
        "find": calls.by_place.get,
        "rebind": calls.rebind,
    }
    values = "".join(f"v{index}, " for index in range(plan.count))

    def named(function: Callable[..., bytes]) -> str:
        name = f"f{len(scope)}"
        scope[name] = function
        return name

    def packed(source: Source | None) -> str:
        if source is None:
            return 'b""'
        careful = f"{named(source.pack)}(({values}))"
        if not isinstance(source, Members) or not source.form.pack or any(source.form.widths):
            return careful
        members = [f"v{index}" for index in source.indexes]
        plain = " and ".join(f"type({value}) in PLAIN" for value in members) or "True"
        return f"{named(source.form.pack)}({', '.join(members)}) if {plain} else {careful}"

    sorts, viewed, blocks = [], [], []
    for (_, source), sort in zip(plan.sources, given, strict=True):
        if sort is Given.BYTES:
            blocks.append(f"{packed(source)}, ")
        if isinstance(source, Whole):
            sorts.append(_TESTS[sort].format(f"v{source.index}"))
            viewed += [source.index] * (sort is Given.VIEW)
    text = _SHORTCUT.format(
        values=values,
        sorts=" and ".join(sorts),
        views=", ".join(f"b{index}" for index in viewed),
        unwrapped=", ".join(f"v{index}.__scry__" for index in viewed),
        # All that decides how a buffer binds. The pool reuses allocations, so a loop that makes and
        # drops buffers finds its calls again; a freed buffer has none, and finds nothing.
        key="".join(f"b{index}.lease.allocation, b{index}.layout, " for index in viewed),
        push=packed(plan.push),
        blocks=f"blocks = ({''.join(blocks)})" if blocks else "",
        first=f"b{viewed[0]}",
        issue=_ISSUE_WITH_UNIFORMS if blocks else _ISSUE,
    )
    exec(text, scope)
    shortcut: Shortcut = scope.pop("shortcut")  # Left there, it would be a cycle.
    return shortcut


_TESTS = {
    Given.VIEW: "isinstance({}, HasView)",
    Given.BYTES: "is_value({})",
    Given.NONE: "{} is None",
}
