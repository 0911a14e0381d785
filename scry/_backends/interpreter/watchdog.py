"""Ends a loop that goes on too long."""

from __future__ import annotations

from collections.abc import Sequence

from scry._backends.interpreter.batch import Batch
from scry._backends.interpreter.frames import Frame, Observer
from scry._backends.interpreter.report import Culprit, Reporter, Side
from scry._compiler.ir.analysis.waiting import polls
from scry._compiler.ir.nodes import Atomic, Barrier, Body, Load, Loop, Store, Subgroup, bodies, walk
from scry.errors import SanitizerError

# With no limit set, an iteration counts for about the microseconds that it takes.
_DEFAULT_BUDGET = 5_000_000
_COSTS: dict[type, int] = {Load: 10, Store: 30, Atomic: 50, Subgroup: 15, Barrier: 15}
_MOST_COST = 600  # A long body is mostly branches, of which an iteration takes few.
_WIDE = 4096  # The lanes for which NumPy takes as long as Python does to call it.


class Watchdog(Observer):
    """Counts a batch's loop iterations, up to `limit`, or else to some seconds' worth."""

    def __init__(self, loops: Sequence[Loop], reporter: Reporter, limit: int | None) -> None:
        self._loops = loops
        self._reporter = reporter
        self._budget = limit or _DEFAULT_BUDGET
        self._weighted = limit is None
        self._costs: dict[Loop, int] = {}
        self._entered: dict[Loop, int] = {}
        self._spent = self._steps = 0

    def begin(self, batch: Batch) -> None:
        self._spent = self._steps = 0

    def enter(self, frame: Frame, statement: Loop) -> None:
        self._entered[statement] = self._spent
        if statement not in self._costs:
            self._costs[statement] = min(_cost(statement.body), _MOST_COST)

    def repeat(self, frame: Frame, statement: Loop) -> None:
        self._steps += 1
        if not self._weighted:
            self._spent += 1
        elif frame.count == 1:  # Scalars are much quicker than arrays.
            self._spent += 2 + self._costs[statement] // 4
        else:
            self._spent += 3 + self._costs[statement] * (1 + frame.count // _WIDE)
        if self._spent > self._budget:
            raise self._timeout(frame, statement)

    def _timeout(self, frame: Frame, current: Loop) -> SanitizerError:
        # A short loop inside an endless one is not to blame.
        around = [loop for loop in self._loops if loop is current or current in walk(loop.body)]
        long = [loop for loop in around if self._entered[loop] <= self._spent // 2]
        loop = long[-1] if long else around[0]
        invocation = Culprit(frame).invocation
        sides = [Side(invocation, "is still in this loop", loop)]
        sides += [Side(invocation, f"polls {read.address.name}", read) for read in polls(loop)[:1]]
        advice = "If the loop is just long, open the device with a higher step_limit."
        if len(sides) > 1:
            advice += " If it waits: only an earlier workgroup is sure to make progress."
        return self._reporter.error(
            "timeout",
            f"a loop hasn't ended at the step_limit, after {self._steps - 1:,} iterations",
            sides,
            advice,
        )


def _cost(body: Body) -> int:
    """Of one pass through a body. Its inner loops count for themselves."""
    return sum(
        _COSTS.get(type(statement), 1) + max(map(_cost, bodies(statement)), default=0)
        for statement in body
        if not isinstance(statement, Loop)
    )
