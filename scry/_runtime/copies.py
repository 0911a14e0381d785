"""Copies and fills of any range, made from the few that a backend has."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING

import numpy as np

from scry._backends.base import Span
from scry._backends.pool import ALIGNMENT
from scry._runtime import views
from scry._runtime.programs.builtin import builtin
from scry._runtime.views import View

if TYPE_CHECKING:
    from scry._runtime.runtime import Runtime

_RELAY_CHUNK = 64 << 20
_PIECE = 16  # What one invocation of the copy shader moves.
_SEED_SIZE = 64 << 10


def copy(runtime: Runtime, target: Span, source: Span) -> None:
    if not target.size or target.distance(source) == 0:
        return
    if target.overlaps(source):
        scratch = views.scratch(runtime, source.size)
        copy(runtime, scratch.span(), source)
        source = scratch.span()
    threshold = runtime.backend.shader_copies_from
    if threshold is None or target.size < threshold:
        runtime.queue.copy(target, source)
    else:
        _copy_by_shader(runtime, target, source)
    runtime.router.catch_up()


def transfer(target: View, source: View) -> None:
    """Between views of the same size, on any devices."""
    if target.runtime is source.runtime:
        copy(target.runtime, target.span(), source.span())
    else:
        _relay(target.runtime, target.span(), source.runtime, source.span())


def duplicate(view: View, runtime: Runtime) -> View:
    """A copy on that device."""
    view.span()
    copied = views.allocate(runtime, view.dtype, view.shape, view.typed)
    transfer(copied, view)
    return copied


def _relay(to_runtime: Runtime, target: Span, from_runtime: Runtime, source: Span) -> None:
    """Copy between devices, through a bounded amount of host memory."""
    to_runtime.refuse_in_graph("A copy from another device")
    chunk = np.empty(min(source.size, _RELAY_CHUNK), np.uint8)
    starts = range(0, source.size, _RELAY_CHUNK)
    # Two devices may have the same memory, and nothing may be overwritten before it is read.
    for start in reversed(starts) if (source.distance(target) or 0) > 0 else starts:
        part = chunk[: source.size - start]
        from_runtime.read(source.part(start, len(part)), part)
        to_runtime.write(target.part(start, len(part)), part)


def fill(runtime: Runtime, target: Span, pattern: bytes) -> None:
    """Repeat `pattern`, whose length divides the target's."""
    if not target.size:
        return
    word = (pattern * 4)[:4]
    if word * len(pattern) != pattern * 4:
        _fill_by_doubling(runtime, target, pattern)
        return
    head = min(-target.offset % 4, target.size)
    body = (target.size - head) // 4 * 4
    tail = target.size - head - body
    word = word[head:] + word[:head]
    if head or tail:  # Backends fill whole, aligned words.
        edges = views.constant(runtime, word)
        if head:
            runtime.queue.copy(target.part(0, head), edges.span().part(4 - head, head))
        if tail:
            runtime.queue.copy(target.part(head + body, tail), edges.span().part(0, tail))
    if body:
        runtime.queue.fill(target.part(head, body), int.from_bytes(word, "little"))
    runtime.router.catch_up()


def _copy_by_shader(runtime: Runtime, target: Span, source: Span) -> None:
    program = builtin("copy").prepare(runtime)
    pipeline = runtime.pipelines.get(program, runtime.pool.unwanted)
    limits, group = runtime.info.limits, program.workgroup_size[0]
    most = min(
        limits.storage_binding_size - 2 * ALIGNMENT, limits.workgroup_count[0] * group * _PIECE
    )
    most = max(min(most, 1 << 30) & -_PIECE, _PIECE)
    head = -target.offset % _PIECE
    end = head + ((target.size - head) & -_PIECE)
    for start in range(head, end, most):
        size = min(most, end - start)
        # Both are bound from the aligned offset below them, which is within their allocations.
        before_source, before_target = ((s.offset + start) % ALIGNMENT for s in (source, target))
        spans = (
            source.part(start - before_source, (before_source + size + 3) & -4),
            target.part(start - before_target, before_target + size),
        )
        count = size // _PIECE
        push = struct.pack("<3I", count, before_target // _PIECE, before_source)
        call = runtime.backend.bind(program, pipeline, spans)
        runtime.queue.dispatch(call, (-(-count // group), 1, 1), push)
    for start, size in ((0, head), (end, target.size - end)):
        if size:
            runtime.queue.copy(target.part(start, size), source.part(start, size))


def _fill_by_doubling(runtime: Runtime, target: Span, pattern: bytes) -> None:
    repeats = max(_SEED_SIZE // len(pattern) // 4 * 4, 1)
    seed = views.constant(runtime, (pattern * repeats)[: target.size])
    done = seed.nbytes
    runtime.queue.copy(target.part(0, done), seed.span())
    while done < target.size:
        size = min(done, target.size - done)
        copy(runtime, target.part(done, size), target.part(0, size))
        done += size
    runtime.router.catch_up()
