"""Indirect dispatch: counts that only the device knows are checked on the device."""

from __future__ import annotations

import struct

import numpy as np
from numpy.typing import NDArray

from scry._backends.base import Grid
from scry._runtime import views
from scry._runtime.programs.builtin import builtin
from scry._runtime.views import HasView, View
from scry.errors import ArgumentError

_COUNTS = struct.Struct("<3I")


def check_counts(kernel: str, counts: object) -> View:
    if not isinstance(counts, HasView):
        raise ArgumentError(
            f"{kernel}: dispatch_indirect takes a Buffer of three uint32, not "
            f"{type(counts).__name__}. For counts on the host, use dispatch_groups."
        )
    view = counts.__scry__
    if view.span().size < _COUNTS.size or (view.typed and view.dtype != np.uint32):
        raise ArgumentError(f"{kernel}: dispatch_indirect takes three uint32, not {view!r}.")
    return view


def within_limits(counts: View, most: Grid) -> View:
    """A copy of `counts` that is zero if they are past `most`."""
    runtime = counts.runtime
    refused = runtime.note(_refuse_grid, 6)
    copy, guard = views.scratch(runtime, _COUNTS.size), builtin("guard_counts")
    call = guard.bind(runtime, guard.prepare(runtime), (copy.span(), refused.span))
    runtime.queue.copy(copy.span(), counts.span().part(0, _COUNTS.size))
    runtime.queue.dispatch(call, (1, 1, 1), _COUNTS.pack(*most))
    refused.unread = True
    return copy


def _refuse_grid(words: NDArray[np.uint32]) -> None:
    grid, most = map(tuple, words.reshape(2, 3).tolist())
    raise ArgumentError(
        f"An indirect dispatch of {grid} workgroups ran nothing: the device's limit for that "
        f"kernel is {most}."
    )
