"""Byte ranges as a backend can bind them: aligned, and large enough for the shader's fixed part.

A range that is neither goes through a scratch copy.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scry._backends.base import Span
from scry._compiler.spirv.reflect import Resource
from scry._runtime import copies, views
from scry._runtime.programs.builtin import builtin
from scry.errors import LimitError

if TYPE_CHECKING:
    from scry._backends.info import DeviceInfo, Limits
    from scry._runtime.runtime import Runtime
    from scry._runtime.views import View

_SLICE = "Bind it in slices, buffer[a:b], in each of which the shader counts from 0."
_SHRINK = "The shader declares that much, so make its array shorter, or one of run-time length."


def bound_size(kernel: str, resource: Resource, nbytes: int, info: DeviceInfo) -> int:
    """How many bytes of a view of `nbytes` the shader sees."""
    if resource.kind.by_value:
        nbytes = min(nbytes, resource.fixed_size)
    else:
        most = getattr(info.limits, resource.kind.size_limit)
        if not resource.strides:  # A shader may index on past a vector that ends its block.
            nbytes = min(nbytes, most)
        if nbytes > most or resource.fixed_size > most:
            raise LimitError(
                f"{kernel}: {resource} would bind {max(nbytes, resource.fixed_size):,} bytes, but "
                f"the limit for one binding on {info.id} is {most} ({most >> 20} MiB). "
                + (_SHRINK if resource.fixed_size > most else _SLICE)
            )
    return nbytes


def alignment_of(resource: Resource, limits: Limits) -> int:
    alignment: int = getattr(limits, resource.kind.alignment_limit)
    return alignment


def direct(resource: Resource, span: Span, info: DeviceInfo) -> Span | None:
    """`span` as it is bound in place, or None if it needs a scratch copy."""
    if span.offset % alignment_of(resource, info.limits) or span.size < _least_size(resource, info):
        return None
    return span.part(0, _whole_words(resource, span.size)) if span.size % 4 else span


@dataclass
class _Copy:
    view: Span
    scratch: View
    written: bool
    merge: tuple[View, View] | None = None
    """Where another binding writes here too: room for the view's bytes before and after."""


class ScratchCopies:
    """Stands copies in for the views of one dispatch that can't be bound in place."""

    def __init__(
        self, runtime: Runtime, resources: Sequence[Resource], spans: Sequence[Span]
    ) -> None:
        info = runtime.info
        self._runtime = runtime
        # A view that is passed twice, or imported twice, stays one piece of memory.
        spans = [next(a for a in spans if a.size == b.size and a.distance(b) == 0) for b in spans]
        pairs = list(zip(resources, spans, strict=True))
        awkward = {view for resource, view in pairs if direct(resource, view, info) is None}
        self._copies: dict[Span, _Copy] = {}
        for view in awkward:
            users = [resource for resource, other in pairs if other == view]
            size = max(view.size, *(_least_size(resource, info) for resource in users))
            copy = _Copy(
                view, views.scratch(runtime, (size + 3) & -4), any(r.stores for r in users)
            )
            rivals = (o for r, o in pairs if r.stores and o != view and o.overlaps(view))
            if copy.written and any(rivals):
                words = (view.size + 3) & -4
                copy.merge = views.scratch(runtime, words), views.scratch(runtime, words)
            self._copies[view] = copy
        self.spans = [self._stand_in(resource, view) for resource, view in pairs]

    def copy_in(self) -> None:
        for copy in self._copies.values():
            self._load(copy.scratch, copy.view)
            if copy.merge:
                self._load(copy.merge[0], copy.view)

    def copy_out(self) -> None:
        for copy in self._copies.values():
            if not (copy.written and copy.view.size):
                continue
            result = copy.scratch
            if copy.merge:  # Keep the other binding's bytes wherever this one changed nothing.
                before, result = copy.merge
                self._load(result, copy.view)
                self._merge(before, copy.scratch, result)
            copies.copy(self._runtime, copy.view, result.span().part(0, copy.view.size))

    def _merge(self, before: View, after: View, merged: View) -> None:
        runtime, merge = self._runtime, builtin("merge_changes")
        program = merge.prepare(runtime)
        group = 4 * program.workgroup_size[0]  # The bytes that a workgroup merges.
        most = merge.most_groups(runtime)[0] * group
        for start in range(0, merged.nbytes, most):
            size = min(most, merged.nbytes - start)
            spans = [view.span().part(start, size) for view in (before, after, merged)]
            runtime.queue.dispatch(
                merge.bind(runtime, program, spans), (-(-size // group), 1, 1), b""
            )

    def _load(self, target: View, view: Span) -> None:
        queue, span, whole = self._runtime.queue, target.span(), view.size & -4
        if whole < span.size:
            queue.fill(span.part(whole, span.size - whole), 0)
        if view.size:
            copies.copy(self._runtime, span.part(0, view.size), view)

    def _stand_in(self, resource: Resource, view: Span) -> Span:
        size = _whole_words(resource, max(view.size, resource.fixed_size))
        copy = self._copies.get(view)
        return (view if copy is None else copy.scratch.span()).part(0, size)


def _least_size(resource: Resource, info: DeviceInfo) -> int:
    """Without robust access an index is clamped, so there must be an element to clamp it to."""
    if resource.strides and "robust_access" not in info.features:
        return resource.size_with_one_element
    return resource.fixed_size


def _whole_words(resource: Resource, size: int) -> int:
    """Round up, unless that would show in the length of an array of small elements."""
    return size if any(stride % 4 for stride in resource.strides) else (size + 3) & -4
