"""Which loops of a GPU kernel to unroll.

A driver keeps a local array in registers only if every index into it becomes a constant. But its
compile time rises with the square of the result.
"""

from __future__ import annotations

from typing import NamedTuple

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.counted_loops import Counted, indexes_locals, recognize, trip_count
from scry._compiler.ir.analysis.structure import plan_loops
from scry._compiler.ir.operations import Space
from scry._compiler.spirv.passes.unrolling import MOST_TRIPS

# Sizes are in statements. Loops that work on local arrays get the most, as those arrays may then
# stay in registers. Each kind may add twice its size to the whole kernel.
LARGEST = 20_000
_LARGEST_OTHERWISE = 3_000


class Budget:
    """Even a loop that gives no reason to unroll it may come to `unasked` statements."""

    def __init__(self, unasked: int = 0) -> None:
        self._unasked = unasked
        self._room = {kind: 2 * kind for kind in (LARGEST, _LARGEST_OTHERWISE)}

    def grants(self, counted: Counted, trips: int, size: int) -> bool:
        """Whether to unroll a loop, which is then paid for."""
        loop, growth = counted.loop, (trips - 1) * size
        if loop.unroll is False or trips > MOST_TRIPS:
            return False
        kind = LARGEST if _uses_locals(loop) else _LARGEST_OTHERWISE
        most = kind if loop.unroll or indexes_locals(counted) else self._unasked
        if trips * size > most or growth > self._room[kind]:
            return False
        self._room[kind] -= growth
        return True


class Unrolled(NamedTuple):
    trips: int
    each: n.Body
    """The body, as it is when the loop's test passes."""
    last: n.Body
    """The body, as it is when the test fails."""


def plan(body: n.Body) -> dict[n.Loop, Unrolled]:
    """The loops to write out in full, for a language that can't pass the hint on."""
    chosen: dict[n.Loop, Unrolled] = {}
    budget = Budget()

    def choose(loop: n.Loop, size: int) -> int:
        if unrolled := _unroll(loop, size, budget):
            chosen[loop] = unrolled
            return size * unrolled.trips
        return size

    plan_loops(body, choose)
    return chosen


def _unroll(loop: n.Loop, size: int, budget: Budget) -> Unrolled | None:
    counted = recognize(loop, ()) if loop.unroll is not False and size <= LARGEST else None
    trips = trip_count(counted) if counted else None
    if counted is None or trips is None:
        return None
    test = counted.test.statement
    branches = (test.then, test.otherwise)
    leaving, staying = branches if counted.test.exits_if_true else branches[::-1]
    at = loop.body.index(test)
    before, after = loop.body[:at], loop.body[at + 1 :]
    inner = {each.label for each in n.walk(loop.body) if isinstance(each, n.Block)}
    exits = [each for each in n.walk(before + staying + after) if isinstance(each, n.Exit)]
    if any(each.label not in inner for each in exits):
        return None  # Drivers nest what follows each way out, which lavapipe can't do deeply.
    if not budget.grants(counted, trips, size):
        return None
    return Unrolled(trips, before + staying + after, before + leaving)


def _uses_locals(loop: n.Loop) -> bool:
    accesses = (s for s in n.walk(loop.body) if isinstance(s, n.Load | n.Store))
    return any(access.address.region.space is Space.LOCAL for access in accesses)
