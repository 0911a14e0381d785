"""Runs a function's steps forwards: once for real, and each iteration again before it is undone."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from scry._compiler.ir import flat
from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.copying import Copier
from scry._compiler.ir.building.expressions import Expr
from scry._compiler.ir.building.writing import Writer, word_count
from scry._compiler.ir.flat import Repeat, Run, Step
from scry._compiler.ir.gradients.batches import most_trips
from scry._compiler.ir.gradients.survey import Survey
from scry._compiler.ir.gradients.tape import Tape
from scry._compiler.ir.operations import Space, Type


@dataclass
class Needs:
    """What going backwards has been found to need."""

    taped: set[n.Value] = field(default_factory=set)
    undone: dict[n.Store, tuple[n.Value, ...]] = field(default_factory=dict)
    """The stores to take back, each with what it overwrote."""


class Forward(Copier):
    def __init__(
        self, w: Writer, survey: Survey, needs: Needs, tape_slot: int, may_spill: bool
    ) -> None:
        super().__init__(w)
        self._survey = survey
        self._needs = needs
        self.wishes: dict[n.Value, n.Value] = {}
        """Stand-ins for values that aren't on the tape. If one is used, its value must be."""
        self.reloads: dict[n.Value, n.Load] = {}
        """The results of loads that were repeated."""
        self._nowhere = n.Region(Space.LOCAL, "wishes", 4)
        loops = [step for step in flat.walk(survey.steps) if isinstance(step, Repeat)]
        self._frames = {r: [v for v in self._lost(r) if v in needs.taped] for r in loops}
        self._widths = {r: sum(word_count(v.type) for v in f) for r, f in self._frames.items()}
        self.taping = {repeat for repeat in loops if self._frames[repeat]}
        largest = max(self._widths.values(), default=0)
        self.tape = Tape(
            w, tape_slot, largest, None if may_spill else self._most_words(survey.steps)
        )

    def get(self, value: n.Value) -> Expr:
        if isinstance(value, n.Length) and (seed := self._survey.seeds.get(value.region)):
            region, scale = self._survey.resized[value.region], seed.scale
            value = n.Length(value.type, region, value.offset * scale, value.stride * scale)
        return super().get(value)

    def run(self, steps: list[Step]) -> None:
        for step in steps:
            if isinstance(step, Run):
                self._straight(step, step.statements)
            else:
                self._repeat(step)

    def replay(self, repeat: Repeat, turn: Expr, reached: Expr) -> None:
        """Give the values of one iteration back their place. Its inner loops aren't run."""
        w, frame = self.w, self._frames[repeat]
        self.clear(frame)
        with w.when(reached):
            for value, kept in zip(frame, self.tape.pop([v.type for v in frame]), strict=True):
                w[value] = kept
        for value in set(self._lost(repeat)).difference(frame):
            wish = n.Value(value.type)
            w.b.emit(n.Load((wish,), value.type, w.address(self._nowhere, 0)))
            w[value], self.wishes[wish] = Expr(w.b, wish), value
        for param in repeat.loop.params:
            if counter := self._survey.counters.get(param):
                first, op, step = counter
                w[param] = self.get(first).op(op, self.get(step) * turn.resize(param.type))
        w[repeat.entered] = reached
        for run in (step for step in repeat.steps if isinstance(step, Run)):
            self._straight(run, [s for s in run.statements if self._repeatable(s)], again=True)
            if repeat.stays in flat.defined(run):
                w[repeat.stays] = reached

    def _repeatable(self, s: n.Leaf) -> bool:
        return isinstance(s, n.Compute) or s in self._survey.stable

    def _lost(self, repeat: Repeat) -> list[n.Value]:
        """The values of an iteration that can't be worked out again."""
        values = [param for param in repeat.loop.params if param not in self._survey.counters]
        for step in repeat.steps:
            if isinstance(step, Repeat):
                values += flat.defined(step)
            else:
                values += self._results(s for s in step.statements if not self._repeatable(s))
        return values

    def _results(self, statements: Iterable[n.Leaf]) -> list[n.Value]:
        undone = self._needs.undone
        given = (undone.get(s, ()) if isinstance(s, n.Store) else n.results(s) for s in statements)
        return [value for values in given for value in values]

    def _most_words(self, steps: list[Step]) -> int | None:
        total = 0
        for repeat in (step for step in steps if isinstance(step, Repeat)):
            if (inner := self._most_words(repeat.steps)) is None:
                return None
            if words := inner + self._widths[repeat]:
                if (trips := most_trips(repeat)) is None:
                    return None
                total += trips * words
        return total

    def _straight(self, run: Run, statements: list[n.Leaf], again: bool = False) -> None:
        rest = []
        for s in statements:
            if n.results(s) and self._survey.steady.issuperset(n.results(s)):
                self._statement(s, again)
            else:
                rest.append(s)
        if rest:
            self.clear(self._results(rest))
            with self.w.when(self.get(run.guard)):
                for s in rest:
                    self._statement(s, again)

    def _statement(self, s: n.Leaf, again: bool) -> None:
        if isinstance(s, n.Access) and s.address.region.space is Space.BUFFER and not n.results(s):
            return
        if isinstance(s, n.Store) and (old := self._needs.undone.get(s)):
            self.define(old, self.w.b.load(self.address(s.address), s.type, s.width, False))
        self.copy(s)
        if again and isinstance(s, n.Load):
            self.reloads.update(dict.fromkeys(self.each(n.results(s)), s))

    def _repeat(self, repeat: Repeat) -> None:
        w, loop = self.w, repeat.loop
        self.clear(flat.defined(repeat))
        with w.when(self.get(repeat.guard)):
            self.define(loop.params, self.each(loop.initial))
            with w.loop([*loop.params, repeat.count, *self.tape.variables], loop.unroll) as done:
                w[repeat.entered] = w.number(1, Type.BOOL)
                steps = repeat.steps
                if repeat.stays:
                    at = next(i for i, s in enumerate(steps) if repeat.stays in flat.defined(s)) + 1
                    self.run(steps[:at])
                    self._output(repeat)
                    w.leave(done, ~w[repeat.stays])
                    w[repeat.stays], steps = w[repeat.entered], steps[at:]
                self.run(steps)
                self.tape.push([w[value] for value in self._frames[repeat]])
                w[repeat.count] += 1
                if not repeat.stays:
                    self._output(repeat)
                    w.leave(done, ~self.get(repeat.again))
                self.define(loop.params, self.each(loop.next))

    def _output(self, repeat: Repeat) -> None:
        for outer, inner in repeat.outputs.items():
            self.w[outer] = self.w[inner]
