"""The LLVM value of each IR value, and the mask of the lanes that are active."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from scry._compiler.codegen.builder import Operand, literal
from scry._compiler.codegen.host.schedule import Schedule
from scry._compiler.codegen.host.vectors import TRUE, Cell, Vectors
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.uniformity import Uniformity
from scry._compiler.ir.operations import Type


class Values:
    """`redo` writes a statement again, for a value that didn't outlive a barrier."""

    def __init__(
        self, b: Vectors, uniformity: Uniformity, schedule: Schedule, redo: Callable[[n.Leaf], None]
    ) -> None:
        self.uniformity = uniformity
        self.full = True
        """Whether all lanes are known to be active. At least one always is."""
        self._b = b
        self._schedule = schedule
        self._redo = redo
        self._known: dict[n.Value, Operand] = {}
        self._cells: dict[n.Value, Cell] = {}
        self._mask = b.cell(Type.BOOL, b.lanes)

    @property
    def mask(self) -> Operand:
        return TRUE if self.full else self._b.get(self._mask)

    @mask.setter
    def mask(self, mask: Operand) -> None:
        self.full = mask == TRUE
        self._b.set(self._mask, mask)

    def __getitem__(self, value: n.Value) -> Operand:
        """As it is kept: the scalar base of an exact pattern, or else a vector."""
        if isinstance(value, n.Const):
            return literal(value)
        if value in self._cells:
            return self._b.get(self._cells[value])
        if value in self._schedule.redone:
            self._redo(self._schedule.redone[value])
        return self._known[value]

    def __setitem__(self, value: n.Value, operand: Operand) -> None:
        operand = self._b.splat(operand, self._lanes(value))
        if value in self._schedule.saved:
            self._cells[value] = self._b.hold(operand, lasting=True)
        else:
            self._known[value] = operand

    def each(self, value: n.Value) -> Operand:
        """What each lane holds: a scalar if it is uniform, or else a vector."""
        b, pattern, kept = self._b, self.uniformity[value], self[value]
        if pattern.exact and pattern.step:
            return b.binary("add", b.splat(kept, b.lanes), b.series(Type.I32, pattern.step))
        return kept

    def vector(self, value: n.Value) -> Operand:
        return self._b.splat(self.each(value), self._b.lanes)

    def like(self, target: n.Value, source: n.Value) -> Operand:
        """A value in the form in which `target` is kept."""
        return self[source] if self.uniformity[target].exact else self.vector(source)

    def variables(self, values: Iterable[n.Value]) -> list[Cell]:
        """Cells for values that have several sources. `take` then defines them."""
        saved = self._schedule.saved
        return [self._b.cell(v.type, self._lanes(v), lasting=v in saved) for v in values]

    def take(self, values: Iterable[n.Value], cells: Iterable[Cell]) -> None:
        for value, cell in zip(values, cells, strict=True):
            if value in self._schedule.saved:
                self._cells[value] = cell
            else:
                self._known[value] = self._b.get(cell)

    def _lanes(self, value: n.Value) -> int:
        return 1 if self.uniformity[value].exact else self._b.lanes
