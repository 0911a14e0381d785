"""What the statements of a kernel mean for the code around them: barriers, exits and work."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Collection, Mapping

from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import Scope, Space

_MOST_REDONE = 12  # Operations that are quicker to do again than to save and restore.
_ACCESS_WORK = 4


def suspends(statement: n.Statement) -> bool:
    return isinstance(statement, n.Barrier) and statement.execution is Scope.WORKGROUP


class Survey:
    """`trips` has the loops that are known to be short. With one gang, barriers need no waiting."""

    def __init__(
        self,
        body: n.Body,
        divergent: Collection[n.Label],
        trips: Mapping[n.Loop, int],
        *,
        barriers: bool,
    ) -> None:
        self.suspending: set[n.Statement] = set()
        """The barriers at which a gang gives way to the next, and the statements around them."""
        self.thinning: set[n.Statement] = set()
        """Those that some lanes may leave by an exit, while others go on."""
        self.charges: dict[n.Loop, int] = {}
        """For each loop that may be long, the work of an iteration, less that of others here."""
        self.saved: set[n.Value] = set()
        """The values that are needed after a barrier, and kept in the gang's context."""
        self.redone: dict[n.Value, n.Compute | n.Load] = {}
        """Those that are computed again instead, and all that they are made from."""
        self._divergent = divergent
        self._trips = trips
        self._barriers = barriers
        self.work = self._body(body)[0]
        """About how many operations a gang does, outside the loops of `charges`."""
        if self.suspending:
            self._find_crossings(body)

    def _body(self, body: n.Body) -> tuple[int, set[n.Label]]:
        """Its work, and the divergent blocks around it that it has exits to."""
        total, exits = 0, set[n.Label]()
        for s in body:
            work, leaves = 0, set[n.Label]()
            for inner in n.bodies(s):
                more, labels = self._body(inner)
                work += more
                leaves |= labels
                if not self.suspending.isdisjoint(inner):
                    self.suspending.add(s)
            if isinstance(s, n.Exit) and s.label in self._divergent:
                leaves.add(s.label)
            elif isinstance(s, n.Block):
                leaves.discard(s.label)
            elif isinstance(s, n.Loop):
                if s not in self._trips:
                    self.charges[s] = work + 1
                work *= self._trips.get(s, 0)
            elif self._barriers and suspends(s):
                self.suspending.add(s)
            if leaves:
                self.thinning.add(s)
            total += work + (1 if isinstance(s, n.Compute) else _ACCESS_WORK)
            exits |= leaves
        return total, exits

    def _find_crossings(self, body: n.Body) -> None:
        barriers: list[int] = []
        defined: dict[n.Value, int] = {}
        used: dict[n.Value, int] = {}
        costs: dict[n.Value, tuple[int, n.Compute | n.Load]] = {}
        position = 0

        def visit(statements: n.Body, needed: set[n.Value]) -> None:
            nonlocal position
            for s in statements:
                position += 1
                reads = s.initial if isinstance(s, n.Loop) else n.operands(s)
                used.update(dict.fromkeys(reads, position))
                needed.update(reads)
                if isinstance(s, n.Loop):
                    # What a loop takes from outside is needed until its end.
                    start, inside = position, set(s.next)
                    defined.update(dict.fromkeys(s.params, start))
                    visit(s.body, inside)
                    position += 1
                    outside = {value for value in inside if defined.get(value, 0) < start}
                    used.update(dict.fromkeys([*outside, *s.next], position))
                    needed |= outside
                    continue
                for inner in n.bodies(s):
                    visit(inner, needed)
                if isinstance(s, n.Block) and s in self.suspending and s.label in self._divergent:
                    self.saved.update(s.label.results)  # Early lanes leave them before a barrier.
                if suspends(s):
                    barriers.append(position)
                position += 1
                defined.update(dict.fromkeys(n.results(s), position))
                if isinstance(s, n.Compute | n.Load) and _is_pure(s):
                    made = [value for value in reads if value in defined]
                    if all(value in costs for value in made):
                        cost = 1 + sum(costs[value][0] for value in made)
                        if cost <= _MOST_REDONE:
                            costs.update(dict.fromkeys(n.results(s), (cost, s)))

        visit(body, set())
        pending = [
            value
            for value, start in defined.items()
            if bisect(barriers, start) < bisect(barriers, used.get(value, 0))
        ]
        self.saved.update(value for value in pending if value not in costs)
        while pending:
            value = pending.pop()
            if value in costs and value not in self.redone:
                self.redone[value] = costs[value][1]
                pending += n.operands(costs[value][1])


def _is_pure(s: n.Compute | n.Load) -> bool:
    return isinstance(s, n.Compute) or (
        s.address.region.space is Space.PUSH and not s.address.indices
    )
