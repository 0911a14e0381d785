"""The fast path of a dispatch: a call with buffers that have been checked and bound before.

Looping over the arguments would cost more than all the rest of such a call, so each shape of call
gets a function with the loops written out, as in `dataclasses`. For saxpy(x, y, a=..., n=...):

    lambda v0, v1, v2, v3: (
        (v0._lease.allocation, v0._view, v1._lease.allocation, v1._view),
        v0._device,
        pack(v2, v3) if type(v2) in PLAIN and type(v3) in PLAIN else explain((v0, v1, v2, v3)),
        (),
    )

Its text holds only indexes, never a name from a shader. After any exception from it, the general
path handles the call or says what is wrong with it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from scry._api.buffer import Buffer
from scry._backends.base import Span
from scry._runtime.calls.placement import alignment_of
from scry._runtime.calls.signature import Members, Plan, Source, Values, Whole
from scry._runtime.data.packing import PLAIN
from scry._support import locks

if TYPE_CHECKING:
    from scry._api.device import Device
    from scry._backends.base import Call, Grid

Reader = Callable[..., Any]


class Uniforms:
    """The memory of a call's uniform blocks, which is written only when their values change."""

    def __init__(
        self, device: Device, contents: Sequence[bytes], buffers: Sequence[Buffer[Any] | None]
    ) -> None:
        """A block that the entry doesn't use has no buffer."""
        self._lock = locks.lock()
        self._contents: Sequence[bytes | None] = tuple(contents)
        self._spans = [None if buffer is None else buffer._span() for buffer in buffers]
        # Leases rather than buffers, or a kernel would keep the device open.
        self._leases = [buffer._lease for buffer in buffers if buffer is not None]
        for lease in self._leases:
            device._pool.discharge(lease)

    def dispatch(
        self, device: Device, call: Call, groups: Grid, push: bytes, contents: tuple[bytes, ...]
    ) -> bool:
        """False if the call needs memory of its own: in a graph or stream, or beside a thread."""
        queue = device._queue
        if queue is device._router or not self._lock.acquire(False):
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
        device._router.catch_up()
        return True


class Ready(NamedTuple):
    """A call that has been checked and bound, and the largest grid that is one launch of it."""

    call: Call
    most_x: int
    most_y: int
    most_z: int
    uniforms: Uniforms | None = None


def remember(
    device: Device, plan: Plan, values: Values, kinds: tuple[type, ...], ready: Ready
) -> None:
    """`kinds` says whether each source gave a Buffer, bytes or None. One must be a Buffer."""
    if kinds not in plan.readers:
        plan.readers[kinds] = _reader(plan, len(values), kinds)
    read = plan.recall = plan.readers[kinds]
    try:
        key = read(*values)[0]
    except Exception:  # Another library's tensor, or a value that only the general path converts.
        return
    device._pipelines.remember(plan, key, ready)
    limits, places = device.info.limits, []
    for at, resource in plan.used:
        source = plan.sources[at][1]
        index = source.index if isinstance(source, Whole) and kinds[at] is Buffer else None
        places.append((index, alignment_of(resource, limits)))
    device._pipelines.remember(plan, _likeness(read, values), (ready, places))


def rebind(plan: Plan, read: Reader, key: tuple[Any, ...], device: Device, values: Values) -> Ready:
    """Bind a call that is like an earlier one but for where its buffers are, or raise KeyError."""
    earlier, places = plan.calls[_likeness(read, values)]
    call, spans = earlier.call, []
    for (index, alignment), span in zip(places, call.spans, strict=True):
        if index is not None:
            buffer = values[index]
            allocation = buffer._lease.allocation
            offset = allocation.offset + buffer._view[0]
            if offset % alignment:
                raise KeyError(key)
            span = tuple.__new__(Span, (allocation, offset, span.size))
        spans.append(span)
    ready = Ready(device._backend.bind(call.program, call.pipeline, spans), *earlier[1:])
    device._pipelines.remember(plan, key, ready)
    return ready


def _likeness(read: Reader, values: Values) -> tuple[Any, ...]:
    """All that the general path checks of a call's buffers, but their alignment."""
    return read, *[
        (value._device._backend, value._view[1:], value._lease.allocation is None)
        if type(value) is Buffer
        else value is None
        for value in values
    ]


def _reader(plan: Plan, count: int, kinds: tuple[type, ...]) -> Reader:
    """From a call's values to its key in `plan.calls`, device, push constants and uniforms."""
    scope: dict[str, Any] = {"PLAIN": PLAIN}
    values = "".join(f"v{index}, " for index in range(count))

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
        given = [f"v{index}" for index in source.indexes]
        plain = " and ".join(f"type({value}) in PLAIN" for value in given) or "True"
        return f"{named(source.form.pack)}({', '.join(given)}) if {plain} else {careful}"

    key, device, uniforms = "", "", ""
    for (_, source), kind in zip(plan.sources, kinds, strict=True):
        if not isinstance(source, Whole) or kind is bytes:
            key += "'packed', "
            uniforms += f"{packed(source)}, "
        elif kind is Buffer:
            # All that decides how a buffer binds. The pool reuses allocations, so a loop that makes
            # and drops buffers finds its calls again; a freed buffer has none, and finds nothing.
            key += f"v{source.index}._lease.allocation, v{source.index}._view, "
            device = f"v{source.index}._device"
        else:
            key += f"v{source.index} is None, "
    text = f"lambda {values}: (({key}), {device}, {packed(plan.push)}, ({uniforms}))"
    reader: Reader = eval(text, scope)
    return reader
