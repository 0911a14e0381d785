"""Where a gang gives way to the next, what it keeps meanwhile, and how much work it has done."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Collection, Mapping

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.cooperation import is_workgroup_barrier
from scry._compiler.ir.analysis.lifetimes import Lifetimes
from scry._compiler.ir.analysis.structure import holding
from scry._compiler.ir.operations import Space

_MOST_REDONE = 12  # Operations that are quicker to do again than to save and restore.
_ACCESS_WORK = 4


class Schedule:
    """`trips` has the loops that are known to be short. With one gang, barriers need no waiting."""

    def __init__(
        self,
        body: n.Body,
        divergent: Collection[n.Label],
        trips: Mapping[n.Loop, int],
        *,
        barriers: bool,
    ) -> None:
        self.suspending = holding(body, is_workgroup_barrier) if barriers else set()
        """The barriers at which a gang gives way to the next, and the statements around them."""
        self.charges: dict[n.Loop, int] = {}
        """For each loop that may be long, the work of an iteration, less that of others here."""
        self.saved: set[n.Value] = set()
        """The values that are needed after a barrier, and kept in the gang's context."""
        self.redone: dict[n.Value, n.Compute | n.Load] = {}
        """Those that are computed again instead, and all that they are made from."""
        self._trips = trips
        self.work = self._work(body)
        """About how many operations a gang does, outside the loops of `charges`."""
        if self.suspending:
            self._keep_across_barriers(body, divergent)

    def _work(self, body: n.Body) -> int:
        total = 0
        for s in body:
            work = sum(map(self._work, n.bodies(s)))
            if isinstance(s, n.Loop):
                if s not in self._trips:
                    self.charges[s] = work + 1
                work *= self._trips.get(s, 0)
            total += work + (1 if isinstance(s, n.Compute) else _ACCESS_WORK)
        return total

    def _keep_across_barriers(self, body: n.Body, divergent: Collection[n.Label]) -> None:
        lifetimes = Lifetimes(body)
        barriers = sorted(lifetimes.ends[s] for s in self.suspending if is_workgroup_barrier(s))
        pending = [
            value
            for value, last in lifetimes.last.items()
            if bisect(barriers, lifetimes.born[value]) < bisect(barriers, last)
        ]
        cheap = _cheap_to_redo(body, lifetimes.born)
        self.saved.update(value for value in pending if value not in cheap)
        for s in self.suspending:
            if isinstance(s, n.Block) and s.label in divergent:
                self.saved.update(s.label.results)  # Early lanes leave them before a barrier.
        while pending:
            value = pending.pop()
            if value in cheap and value not in self.redone:
                self.redone[value] = cheap[value]
                pending += n.operands(cheap[value])


def _cheap_to_redo(body: n.Body, defined: Collection[n.Value]) -> dict[n.Value, n.Compute | n.Load]:
    """The values that a few pure statements make from inputs and constants."""
    cheap: dict[n.Value, n.Compute | n.Load] = {}
    costs: dict[n.Value, int] = {}
    for s in n.walk(body):
        if isinstance(s, n.Compute | n.Load) and _is_pure(s):
            cost = 1 + sum(costs.get(v, _MOST_REDONE) for v in n.operands(s) if v in defined)
            if cost <= _MOST_REDONE:
                cheap.update(dict.fromkeys(n.results(s), s))
                costs.update(dict.fromkeys(n.results(s), cost))
    return cheap


def _is_pure(s: n.Compute | n.Load) -> bool:
    return isinstance(s, n.Compute) or (
        s.address.region.space is Space.PUSH and not s.address.indices
    )
