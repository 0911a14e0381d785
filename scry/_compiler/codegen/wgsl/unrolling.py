"""Which loops to write out in full. WGSL can't pass the hint on.

A driver keeps a local array in registers only if every index into it becomes a constant.
"""

from __future__ import annotations

from typing import NamedTuple

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.counted_loops import recognize, trip_count
from scry._compiler.ir.analysis.unroll_budget import LARGEST, Budget


class Unrolled(NamedTuple):
    trips: int
    each: n.Body
    """The body, as it is when the loop's test passes."""
    last: n.Body
    """The body, as it is when the test fails."""


def plan(body: n.Body) -> dict[n.Loop, Unrolled]:
    chosen: dict[n.Loop, Unrolled] = {}
    budget = Budget()

    def size(statements: n.Body) -> int:
        total = 0
        for statement in statements:
            inner = sum(map(size, n.bodies(statement)))
            if isinstance(statement, n.Loop) and (unrolled := _unroll(statement, inner, budget)):
                chosen[statement] = unrolled
                inner *= unrolled.trips
            total += 1 + inner
        return total

    size(body)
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
