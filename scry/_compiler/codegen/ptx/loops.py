"""Counted loops: which to unroll, and which can have their indices checked once, beforehand."""

from __future__ import annotations

from collections.abc import Collection

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.counted_loops import Counted, may_end_early, recognize, trip_count
from scry._compiler.ir.analysis.structure import plan_loops
from scry._compiler.ir.analysis.unrolling import LARGEST, Budget
from scry._compiler.ir.operations import Space

_FULLY = '!"llvm.loop.unroll.full"'
NEVER = '!"llvm.loop.unroll.disable"'
_PARTLY = '!"llvm.loop.unroll.count", i32'

# Sizes are in statements.
_UNROLLED_SIZE = 1_000
_COPIED_SIZE = 400
_PARTLY_UNROLLED_SIZE = 256
_MOST_COPIES = 8
_FEW_TRIPS = 16  # No more are quicker to check one by one.


class Loops:
    """`constant` holds the regions that nothing changes while the kernel runs."""

    def __init__(self, body: n.Body, constant: Collection[n.Region]) -> None:
        self._unrolling: dict[n.Loop, str] = {}
        self.unrolled: set[n.Loop] = set()
        self.checked_ahead: dict[n.Loop, Counted] = {}
        self.unanimous: set[n.If] = set()
        """Tests that all lanes in the loop pass or fail alike, as its trip count is a constant."""
        self._constant = constant
        self._budget = Budget(unasked=_UNROLLED_SIZE)
        plan_loops(body, self._plan)

    def unrolling(self, loop: n.Loop) -> str | None:
        """LLVM's metadata. It is given only where LLVM can obey, as otherwise that warns."""
        return NEVER if loop.unroll is False else self._unrolling.get(loop)

    def _plan(self, loop: n.Loop, size: int) -> int:
        """Returns the size that it comes to."""
        counted = recognize(loop, self._constant) if size <= LARGEST else None
        if counted is None:
            return size
        trips = trip_count(counted)
        test = counted.test.statement
        if trips is not None and not any(map(n.bodies, (*test.then, *test.otherwise))):
            self.unanimous.add(test)
        spaces = {space for index, space, _ in counted.indices if index.value in counted.linear}
        # Lanes choose between the two copies of the loop on their own, so can't cooperate in it.
        alone = not any(
            isinstance(s, n.Loop | n.Barrier | n.Subgroup) or (isinstance(s, n.Load) and s.spread)
            for s in n.walk(loop.body)
        )
        if trips is None:  # With constant bounds, LLVM drops a workgroup array's clamps itself.
            worthwhile = bool(spaces & {Space.BUFFER, Space.WORKGROUP})
        else:
            worthwhile = trips > _FEW_TRIPS and Space.BUFFER in spaces
        if alone and worthwhile and size <= _COPIED_SIZE:
            self.checked_ahead[loop] = counted
        if trips is not None and self._budget.grants(counted, trips, size):
            self.unrolled.add(loop)
            if not may_end_early(counted):
                self._unrolling[loop] = _FULLY
            elif alone:
                self._unrolling[loop] = f"{_PARTLY} {trips + 1}"
            return trips * size
        copies = min(_PARTLY_UNROLLED_SIZE // size, _MOST_COPIES)
        if alone and copies > 1 and (trips is not None or loop in self.checked_ahead):
            self._unrolling[loop] = f"{_PARTLY} {1 << copies.bit_length() - 1}"
        return size
