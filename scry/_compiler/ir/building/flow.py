"""Builds structured control flow, and turns variables into single-assignment values on the way."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from scry._compiler.ir import limits
from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.builder import Builder
from scry._compiler.ir.building.draft import Arm, Cycle, Frame, Jump, Scalars, Target, Variables
from scry._compiler.ir.operations import Op

# An `if` of at most this many cheap operations is run by all lanes, and ends in selects.
_MAX_SPECULATED = 6
_COSTLY = frozenset(
    {Op.UDIV, Op.SDIV, Op.UREM, Op.SREM, Op.FDIV, Op.SQRT, Op.RSQRT}
    | {Op.EXP, Op.EXP2, Op.LOG, Op.LOG2, Op.SIN, Op.COS}
)


class FlowBuilder(Builder):
    """`variables` maps a key of the caller's choosing to its scalars at the current point."""

    def __init__(self) -> None:
        super().__init__()
        self.variables: Variables = {}
        self._written: list[int] = []
        self._depth = 0
        self._last_key = 0

    def new_key(self) -> int:
        """A key that is no SPIR-V id."""
        self._last_key -= 1
        return self._last_key

    def assign(self, key: int, values: Scalars) -> None:
        self.spend(len(values) // 16)
        self.variables[key] = values
        self._written.append(key)

    def begin_if(self, condition: n.Value) -> Arm:
        """The arm must end in a jump. What follows it is for the other lanes."""
        arm = Arm(self.frame, self.location, condition=condition, variables=self._snapshot())
        self._enter(arm)
        return arm

    def end_if(self, arm: Arm) -> None:
        self._leave(arm).body.append(arm)
        self.variables, arm.variables = arm.variables, {}

    def begin_block(self) -> Target:
        target = Target(self.frame, self.location, first_write=len(self._written))
        self._enter(target)
        return target

    def jump(self, target: Target) -> None:
        jump = Jump(target, self.frame, self.variables, self.location)
        target.jumps.append(jump)
        self.frame.body.append(jump)

    def end_block(self, target: Target) -> bool:
        """Whether any lane comes out of it."""
        self._leave(target)
        jumps = target.jumps
        if not jumps or (len(jumps) == 1 and jumps[0].frame.host is target):
            if jumps:
                target.body.pop()
            self._dissolve(target)
            return bool(jumps)
        condition = self._speculate(target) if self.speculates else None
        if condition is None:
            self.frame.body.append(target)
        keys = dict.fromkeys(self._written[target.first_write :])
        self._written[target.first_write :] = keys
        self.variables = jumps[-1].variables
        for key in keys:
            self._merge(target, key, condition)
        for jump in jumps:
            jump.variables = {}  # Kept, these copies would grow with the square of the code.
        return True

    def begin_loop(self, keys: Iterable[int], unroll: bool | None = None) -> Cycle:
        """`keys` holds every variable that the loop may assign."""
        carried = [key for key in keys if key in self.variables]
        initial = self._gather(carried)
        for key in carried:
            self.assign(key, tuple(n.Value(value.type) for value in self.variables[key]))
        params = self._gather(carried)
        cycle = Cycle(
            self.frame, self.location, keys=carried, initial=initial, params=params, unroll=unroll
        )
        self._enter(cycle)
        self.homes.update(dict.fromkeys(params, cycle))
        self.forget_loads()
        return cycle

    def end_loop(self, cycle: Cycle, repeats: bool) -> None:
        self._leave(cycle)
        if repeats:
            cycle.next = self._gather(cycle.keys)
            self.frame.body.append(cycle)
            return
        # It runs once, as `do ... while (false)` does, so a block can define its params.
        binding = Target(self.frame, cycle.location, first_write=0, results=list(cycle.params))
        binding.jumps.append(Jump(binding, binding, {}, cycle.location, list(cycle.initial)))
        binding.body += binding.jumps
        self.frame.body.append(binding)
        self._dissolve(cycle)

    def export(self, value: n.Value, place: Frame) -> n.Value:
        """`value` as `place` sees it. SPIR-V's scope is dominance, which is wider than the IR's."""
        home = self.homes.get(value)
        around = set(place.lineage())
        closed = [frame for frame in home.lineage() if frame not in around] if home else []
        if not closed:
            return value
        target = closed[-1]
        if not isinstance(target, Target):
            raise ValueError("a value is used where its definition may not have run")
        if value not in target.exported:
            self.spend(len(target.jumps) * len(around))
            sources = [self.export(value, jump.frame) for jump in target.jumps]
            target.exported[value] = self._add_result(target, sources)
        return target.exported[value]

    def _merge(self, target: Target, key: int, condition: n.Value | None) -> None:
        arrivals = [jump.variables[key] for jump in target.jumps if key in jump.variables]
        if len(arrivals) < len(target.jumps):
            self.variables.pop(key, None)
            return
        self.spend(len(arrivals) * len(arrivals[0]) // 4)
        merged = []
        for sources in zip(*arrivals, strict=True):
            if condition:
                merged.append(self.op(Op.SELECT, condition, *sources))
            elif sources.count(sources[0]) == len(sources) and self.is_visible(sources[0]):
                merged.append(sources[0])
            else:
                merged.append(self._add_result(target, sources))
        self.variables[key] = tuple(merged)

    def _add_result(self, target: Target, sources: Sequence[n.Value]) -> n.Value:
        result = n.Value(sources[0].type)
        target.results.append(result)
        self.homes[result] = target.lineage()[1]
        for jump, source in zip(target.jumps, sources, strict=True):
            jump.values.append(source)
        return result

    def _speculate(self, target: Target) -> n.Value | None:
        """Dissolve a small two-way block without effects, and give its condition."""
        if len(target.jumps) != 2 or target.jumps[1].frame.host is not target:
            return None
        arm = target.jumps[0].frame.host
        if not isinstance(arm, Arm) or arm not in target.body:
            return None
        at = target.body.index(arm)
        work = arm.body[:-1] + target.body[at + 1 : -1]
        if len(work) > _MAX_SPECULATED:
            return None
        if not all(isinstance(item, n.Compute) and item.op not in _COSTLY for item in work):
            return None
        target.body[at:] = work
        arm.dissolved = True
        self._dissolve(target)
        return arm.condition

    def _gather(self, keys: Sequence[int]) -> Scalars:
        values = tuple(value for key in keys for value in self.variables[key])
        self.spend(len(values) // 4)
        return values

    def _snapshot(self) -> Variables:
        self.spend(len(self.variables) // 256)
        return self.variables.copy()

    def _enter(self, frame: Frame) -> None:
        self._depth += 1
        if self._depth >= limits.MAX_NESTING:
            remedy = "Each call counts as one level, each `if` as two, and each loop as four."
            raise limits.exceeded("levels of nesting", limits.MAX_NESTING, remedy)
        self.frame = frame

    def _leave(self, frame: Frame) -> Frame:
        self._depth -= 1
        frame.open = False
        self.frame = frame.parent or frame
        return self.frame

    def _dissolve(self, frame: Frame) -> None:
        frame.dissolved = True
        self.frame.body += frame.body
