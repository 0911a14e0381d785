"""How far a GPU kernel may grow by unrolling. Compile time rises with the square of the result."""

from __future__ import annotations

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.counted_loops import Counted, indexes_locals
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


def _uses_locals(loop: n.Loop) -> bool:
    accesses = (s for s in n.walk(loop.body) if isinstance(s, n.Load | n.Store))
    return any(access.address.region.space is Space.LOCAL for access in accesses)
