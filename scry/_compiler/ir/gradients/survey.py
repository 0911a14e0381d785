"""What is known of a function before its gradient is written, and what rules that out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from scry._compiler.ir import flat
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.accesses import by_region, writes
from scry._compiler.ir.analysis.ranges import Ranges
from scry._compiler.ir.analysis.uniformity import VARYING, Uniformity
from scry._compiler.ir.flat import Repeat, Run, Step
from scry._compiler.ir.gradients import activity
from scry._compiler.ir.gradients.rules import refusal
from scry._compiler.ir.operations import LOCAL_IDS, AtomicOp, Builtin, Op, Space, Type

PUSHED, WINDOW = -1, -2
"""In place of a slot: the push constants, and what buffer references reach."""
_OWN_IDS = (*LOCAL_IDS, Builtin.LOCAL_INDEX)


class Wanted(NamedTuple):
    """An input whose gradient goes to the same places in another buffer, which starts as zeros."""

    slot: int
    scale: int = 1
    """By which its offsets grow there. With 2, a 16-bit float has room for 32."""
    bits: bool = False
    """Whether an integer that is read from it may be a float's bits."""
    alone: bool = False
    """Whether each place is read once, by one invocation. Then its gradient is only stored."""
    marked: bool = False
    """To find that out: in place of its gradient, each word that is read gets `Sums.mark`."""


class Seed(NamedTuple):
    """An output, whose slot now holds the gradient of what was written there."""

    scale: int = 1
    alone: bool = False
    """Whether each place is written once. Otherwise the pass uses the gradient up."""


class Cell(NamedTuple):
    """A load whose gradients are gathered in registers, until the end of one body."""

    load: n.Load
    guard: n.Value
    uniform: bool


class Survey:
    def __init__(
        self,
        function: n.Function,
        wanted: Mapping[int, Wanted],
        seeds: Mapping[int, Seed],
        slots: int,
        lanes: int,
    ) -> None:
        def number(region: n.Region) -> int | None:
            bound = WINDOW if region.slot == slots else region.slot
            return {Space.BUFFER: bound, Space.PUSH: PUSHED}.get(region.space)

        self.slots = numbers = {r: at for r in function.regions if (at := number(r)) is not None}
        self.wanted = {r: wanted[at] for r, at in numbers.items() if at in wanted}
        self.seeds = {r: seeds[at] for r, at in numbers.items() if at in seeds}
        self.resized = {r: replace(r, size=r.size * seed.scale) for r, seed in self.seeds.items()}
        """What is in an output's slot now."""
        self.steps = flat.flatten(function.body)
        self._accesses = by_region(function.body)
        bits = {region: each.bits for region, each in self.wanted.items()}
        self.active = activity.active(self.steps, bits, self.seeds)
        self._check(function, {r for r, at in numbers.items() if at == WINDOW})
        self.used = activity.surely_used(function.body, self._final_stores())

        own = [v for v in function.inputs if isinstance(v, n.Input) and v.builtin in _OWN_IDS]
        ranges = Ranges(function.body, {})
        self._patterns = Uniformity(function.body, 128, dict.fromkeys(own, VARYING), ranges)
        self._lanes = lanes
        self.steady: set[n.Value] = {value for value in function.inputs if value not in own}
        """Values that all lanes can work out, and that are the same in all."""
        self.counters: dict[n.Value, tuple[n.Value, Op, n.Value]] = {}
        """The loops' parameters that change evenly: the first value, ADD or SUB, and the step."""
        self.stable: set[n.Load] = set()
        """The loads that give the same again, once the stores after their loop are undone."""
        self.cells: dict[Repeat | None, list[Cell]] = {None: []}
        self.gathered: set[n.Load] = set()
        self._homes: dict[n.Value, Repeat | None] = {}
        self._innermost: dict[n.Leaf, Repeat | None] = {}
        self._order: dict[n.Leaf, tuple[int, Repeat | None]] = {}
        self._visit(self.steps, [])

    def is_steady(self, value: n.Value) -> bool:
        return isinstance(value, n.Const) or value in self.steady

    def overwriting(self, load: n.Load) -> list[n.Store]:
        """The stores to its region that may come after it."""
        at, outermost = self._order[load]
        stores = (s for s in self._accesses[load.address.region] if isinstance(s, n.Store))
        return [s for s in stores if self._order[s][0] > at or self._order[s][1] is outermost]

    def deciders(self, region: n.Region) -> list[n.Value] | None:
        """What says where an input is read, if its gradient could be `Wanted.alone`."""
        values: list[n.Value] = []
        cells = {cell.load: (cell, home) for home, some in self.cells.items() for cell in some}
        for s in self._accesses.get(region, ()):
            if self.active.isdisjoint(n.results(s)):
                continue
            if not (isinstance(s, n.Load) and s.type in (Type.F32, Type.F64)):
                return None
            cell, home = cells[s]
            hoisted = home is not self._innermost[s]
            if hoisted or all(self._patterns[each.value].uniform for each in s.address.indices):
                return None
            values += (cell.guard, *n.operands(s))
        return values

    def in_step(self, repeat: Repeat) -> bool:
        """Whether a subgroup's lanes must undo the same iteration at the same time."""
        loops = (step for step in flat.walk([repeat]) if isinstance(step, Repeat))
        gathers = any(cell.uniform for loop in loops for cell in self.cells[loop])
        return gathers or any(
            isinstance(s, n.Subgroup) or (isinstance(s, n.Barrier) and s.execution == "subgroup")
            for s in flat.leaves(repeat.steps)
        )

    def _check(self, function: n.Function, window: set[n.Region]) -> None:
        for region, accesses in self._accesses.items():
            written = [s for s in accesses if writes(s)]
            reads = [s for s in accesses if n.results(s)]
            if region in window and (culprits := written or accesses * (region in self.active)):
                raise refusal(culprits[0], "this goes through a buffer reference. Bind the buffer")
            if region.space is Space.BUFFER and written and reads:
                line = f" at line {reads[0].location.line}" if reads[0].location else ""
                raise refusal(
                    written[0],
                    f"'{region.name}' is read{line} and overwritten here. Write the results to a "
                    "buffer of their own",
                )
            for s in accesses if region in self.active else ():
                if not isinstance(s, n.Atomic) or self.active.isdisjoint([*s.args, *n.results(s)]):
                    continue
                if s.op not in (AtomicOp.LOAD, AtomicOp.STORE, AtomicOp.FADD):
                    raise refusal(
                        s, "of the atomics that change memory, only adding floats has one"
                    )

    def _final_stores(self) -> set[n.Statement]:
        """Those to outputs that nothing can overwrite."""
        looped = {s for step in self.steps if isinstance(step, Repeat) for s in flat.leaves([step])}
        final: set[n.Statement] = set()
        for region, seed in self.seeds.items():
            accesses = self._accesses.get(region, [])
            stores = Counter(s.address.offset for s in accesses if isinstance(s, n.Store))
            once = max(stores.values(), default=1) == 1 and looped.isdisjoint(accesses)
            final.update(accesses if seed.alone or once or not stores else ())
        return final

    def _visit(self, steps: list[Step], around: list[Repeat]) -> None:
        home = around[-1] if around else None
        inside = list(flat.leaves(steps)) if home else []
        changed = {s.address.region for s in inside if isinstance(s, n.Access) and writes(s)}
        waits = any(isinstance(s, n.Barrier) for s in inside)
        for step in steps:
            self._homes.update(dict.fromkeys(flat.defined(step), home))
            if isinstance(step, Repeat):
                self._enter(step)
                self._visit(step.steps, [*around, step])
                continue
            for s in step.statements:
                self._order[s] = len(self._order), around[0] if around else None
                self._innermost[s] = home
                pushed = isinstance(s, n.Load) and s.address.region.space is Space.PUSH
                if isinstance(s, n.Compute) or (pushed and not n.operands(s)):
                    self.steady.update(n.results(s) * all(map(self.is_steady, n.operands(s))))
                if isinstance(s, n.Load):
                    self._note(s, step, around, s.address.region not in changed, waits)

    def _enter(self, repeat: Repeat) -> None:
        loop, self.cells[repeat] = repeat.loop, []
        self._homes.update(dict.fromkeys(loop.params, repeat))
        inside = {*loop.params, *(v for step in repeat.steps for v in flat.defined(step))}
        computed = {s.result: s for s in flat.leaves(repeat.steps) if isinstance(s, n.Compute)}
        for param, first, following in zip(loop.params, loop.initial, loop.next, strict=True):
            s = computed.get(following)
            if s and s.op in (Op.ADD, Op.SUB) and s.args[0] is param and s.args[1] not in inside:
                self.counters[param] = first, s.op, s.args[1]
                self.steady.update([param] * (self.is_steady(first) and self.is_steady(s.args[1])))

    def _note(self, s: n.Load, run: Run, around: list[Repeat], kept: bool, waits: bool) -> None:
        region = s.address.region
        if kept and not any(isinstance(x, n.Atomic) and writes(x) for x in self._accesses[region]):
            self.stable.add(s)
        indices = [index.value for index in s.address.indices]
        if self.active.isdisjoint(n.results(s)):
            return
        if region in self.wanted:
            homes = {self._homes.get(value) for value in n.operands(s)}
            home = next((each for each in reversed(around) if each in homes), None)
        elif region.space is Space.WORKGROUP and around and kept and not waits:
            home = around[-1]
        else:
            return
        uniform = self._lanes > 1 and all(self._patterns[index].uniform for index in indices)
        self.cells[home].append(Cell(s, run.guard, uniform))
        self.gathered.add(s)
