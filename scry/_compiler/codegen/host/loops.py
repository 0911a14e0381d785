"""The loops that are known to be short, and which of them to unroll."""

from __future__ import annotations

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.counted_loops import (
    indexes_locals,
    may_end_early,
    recognize,
    trip_count,
)
from scry._compiler.ir.analysis.structure import plan_loops

# Sizes are in statements. Vector code is slow to compile, so they are small.
_UNROLLED_SIZE = 160
_WANTED_UNROLLED_SIZE = 1_200  # If the shader asks, or it keeps an array in registers.
_GROWTH = 4_000  # Of the whole kernel.
_SHORT_SIZE = 50_000


class Loops:
    def __init__(self, body: n.Body) -> None:
        self.trips: dict[n.Loop, int] = {}
        self.unrolled: set[n.Loop] = set()
        self._room = _GROWTH
        plan_loops(body, self._plan)

    def _plan(self, loop: n.Loop, size: int) -> int:
        counted = recognize(loop, ()) if size <= _SHORT_SIZE else None
        trips = trip_count(counted) if counted else None
        if counted is None or trips is None or trips * size > _SHORT_SIZE:
            return size
        self.trips[loop] = trips
        most = _WANTED_UNROLLED_SIZE if loop.unroll or indexes_locals(counted) else _UNROLLED_SIZE
        can = loop.unroll is not False and not may_end_early(counted)  # Otherwise LLVM may warn.
        if can and trips * size <= min(most, self._room):
            self._room -= (trips - 1) * size
            self.unrolled.add(loop)
        return trips * size
