"""Which elements of a cooperative matrix each lane holds, in its numbered *slots*.

An element's row and column are the sum of a part that follows from the lane, and one that follows
from the slot.
"""

from __future__ import annotations

from typing import NamedTuple

from scry._compiler.ir.building.expressions import Expr
from scry._compiler.ir.operations import Op
from scry._compiler.spirv.matrices import ACCUMULATOR, B, Matrix


class Fragment(NamedTuple):
    """Without `tensor_cores`, the elements are dealt out to the lanes row by row."""

    matrix: Matrix
    lanes: int
    tensor_cores: bool

    @property
    def slots(self) -> int:
        return self.matrix.rows * self.matrix.columns // self.lanes

    @property
    def run(self) -> int:
        """How many adjacent slots hold adjacent elements: of a row, or in a B, of a column."""
        matrix = self.matrix
        if not self.tensor_cores:
            return 1
        depth = matrix.rows if matrix.use == B else matrix.columns
        return 4 if matrix.use != ACCUMULATOR and depth == 32 else 2

    def of_lane(self, lane: Expr) -> tuple[Expr, Expr]:
        if not self.tensor_cores:
            return lane.op(Op.UDIV, self.matrix.columns), lane.op(Op.UREM, self.matrix.columns)
        line, within = lane >> 2, (lane & 3) * self.run
        return (within, line) if self.matrix.use == B else (line, within)

    def of_slot(self, slot: int) -> tuple[int, int]:
        if not self.tensor_cores:
            return divmod(slot * self.lanes, self.matrix.columns)
        (block, within), span = divmod(slot, self.run), 4 * self.run
        if self.matrix.use == B:
            across, down = divmod(block, self.matrix.rows // span)
            return down * span + within, 8 * across
        return 8 * (block % 2), block // 2 * span + within
