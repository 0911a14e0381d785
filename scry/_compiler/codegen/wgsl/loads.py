"""How a load from a buffer is kept in bounds: by a branch around it, or by two selects.

In a loop, NVIDIA's driver turns the branch into a predicate, which costs a matmul a quarter less.
But where all invocations share the address it stays a branch, and keeps loads from overlapping.
"""

from __future__ import annotations

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.ranges import Ranges
from scry._compiler.ir.analysis.structure import loops
from scry._compiler.ir.analysis.uniformity import VARYING, Uniformity
from scry._compiler.ir.operations import LOCAL_IDS, Builtin, Space

_OWN = (*LOCAL_IDS, Builtin.LOCAL_INDEX)
_LANES = 32


def better_branched(function: n.Function) -> set[n.Load]:
    repeated = (s for loop in loops(function.body) for s in n.walk(loop.body))
    loads = {
        s for s in repeated if isinstance(s, n.Load) and s.address.region.space is Space.BUFFER
    }
    if not loads:
        return loads
    own = (
        value for value in function.inputs if isinstance(value, n.Input) and value.builtin in _OWN
    )
    lanes = Uniformity(function.body, _LANES, dict.fromkeys(own, VARYING), Ranges((), {}))
    return {s for s in loads if not all(lanes[i.value].uniform for i in s.address.indices)}
