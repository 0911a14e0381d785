"""Subgroups for a device that has none, or whose own may be used only by all their lanes at once.

The function is made flat. Every invocation goes through each *meeting*, and round each loop that
has one, and says there whether it is really active. Without subgroups, lanes meet in workgroup
memory, between barriers.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby
from math import nan, prod

from scry._compiler.ir import flat
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.cooperation import involves_subgroup, is_workgroup_barrier
from scry._compiler.ir.analysis.uniformity import Uniformity, in_subgroups
from scry._compiler.ir.building.copying import Copier
from scry._compiler.ir.building.expressions import Expr
from scry._compiler.ir.building.finish import finish
from scry._compiler.ir.building.writing import Writer, from_words, to_words, word_count
from scry._compiler.ir.fold import identity
from scry._compiler.ir.operations import (
    AtomicOp,
    Builtin,
    Op,
    Scope,
    Space,
    SubgroupOp,
    Type,
)
from scry._compiler.ir.passes.dead_code import drop_dead_code


def emulate_subgroups(function: n.Function, lanes: int) -> n.Function:
    if not any(map(involves_subgroup, n.walk(function.body))):
        return function
    return _flattened(function, _Emulator(prod(function.workgroup_size), lanes))


def activate_all_lanes(function: n.Function, lanes: int, independent: bool) -> n.Function:
    """Subgroups must be full. Unless `independent`, they also go through each meeting together."""
    if not any(map(involves_subgroup, n.walk(function.body))) or (
        independent and _stay_together(function.body, in_subgroups(function, lanes))
    ):
        return function
    return _flattened(function, _Masker(prod(function.workgroup_size), lanes, independent))


def _stay_together(body: n.Body, uniformity: Uniformity) -> bool:
    """Whether all lanes are active at each meeting."""
    thinned = False
    for s in body:
        if any(map(involves_subgroup, n.walk((s,)))):
            parts = isinstance(s, n.If) and not uniformity[s.condition].uniform
            parts |= isinstance(s, n.Loop) and s in uniformity.thinning
            if thinned or parts or not all(_stay_together(x, uniformity) for x in n.bodies(s)):
                return False
        thinned |= s in uniformity.thinning
    return True


def _flattened(function: n.Function, emulator: _Emulator) -> n.Function:
    emulator.steps(flat.flatten(function.body))
    return drop_dead_code(finish(emulator.w.b.frame, function.name, function.workgroup_size))


def _meets(s: n.Statement) -> bool:
    return isinstance(s, n.Subgroup) or (isinstance(s, n.Barrier) and s.execution is not None)


class _Emulator(Copier):
    def __init__(self, invocations: int, lanes: int) -> None:
        super().__init__(Writer())
        self._invocations, self._lanes = invocations, lanes
        self._table = n.Region(Space.WORKGROUP, "lanes", 12 * invocations)
        self._busy = n.Region(Space.WORKGROUP, "busy", 4)
        self._index = self.w.input(Builtin.LOCAL_INDEX)

    def steps(self, steps: list[flat.Step]) -> None:
        w = self.w
        for step in steps:
            self.clear(flat.defined(step))
            if isinstance(step, flat.Repeat):
                self._repeat(step)
                continue
            for meets, statements in groupby(step.statements, _meets):
                if meets:
                    for s in statements:
                        self._meet(s, self.get(step.guard))
                    continue
                with w.when(self.get(step.guard)):
                    for s in statements:
                        self.copy(s)

    def _repeat(self, repeat: flat.Repeat) -> None:
        w, loop = self.w, repeat.loop
        together = any(map(_meets, flat.leaves(repeat.steps)))
        self.define(loop.params, self.each(loop.initial))
        w[repeat.entered] = self.get(repeat.guard)
        with w.loop([*loop.params, repeat.entered, *repeat.outputs], loop.unroll) as done:
            active = w[repeat.entered]
            w.leave(done, ~(self._any(active) if together else active))
            self.steps(repeat.steps)
            for outer, inner in repeat.outputs.items():
                w[outer] = active.select(w[inner], w[outer])
            following, w[repeat.entered] = self.each(loop.next), self.get(repeat.again)
            self.define(loop.params, following)

    def _any(self, condition: Expr) -> Expr:
        w, flag = self.w, self.w.address(self._busy, 0)
        with w.when(self._index.equals(0)):
            w.store(flag, w.number(0))
        w.barrier()
        with w.when(condition):
            w.atomic(AtomicOp.OR, flag, Type.I32, w.number(1))
        w.barrier()
        (found,) = w.load(flag, Type.I32)
        w.barrier()
        return found.op(Op.NE, 0)

    def _word(self, row: int, index: Expr) -> n.Address:
        return self.w.address(
            self._table, 4 * row * self._invocations, (index, 4, self._invocations)
        )

    def _meet(self, s: n.Leaf, active: Expr) -> None:
        w = self.w
        if isinstance(s, n.Barrier):
            w.b.emit(
                replace(
                    s,
                    execution=Scope.WORKGROUP,
                    memory=s.memory and max(s.memory, Scope.WORKGROUP, key=list(Scope).index),
                )
            )
        elif isinstance(s, n.Subgroup):
            for row, word in enumerate([*to_words(active), *to_words(self.get(s.args[0]))]):
                w.store(self._word(row, self._index), word)
            w.barrier()
            with w.when(active):
                self._gather(s)
            w.barrier()

    def _gather(self, s: n.Subgroup) -> None:
        w, type = self.w, s.args[0].type
        width = min(s.cluster or self._lanes, self._lanes)
        first, lane = self._index & -width, self._index & width - 1

        def value_of(index: Expr) -> Expr:
            rows = range(1, 1 + word_count(type))
            return from_words([w.load(self._word(row, index), Type.I32)[0] for row in rows], type)

        if s.op is SubgroupOp.SHUFFLE:
            source = first + (self.get(s.args[1]) & width - 1)
            w[s.results[0]] = value_of(source.op(Op.UMIN, self._invocations - 1))
            return
        ends = {SubgroupOp.INCLUSIVE: lane + 1, SubgroupOp.EXCLUSIVE: lane}
        count = ends.get(s.op) or (self._invocations - first).op(Op.UMIN, width)
        total, w[self] = s.results[0], w.number(0, Type.BOOL)
        if s.combine:
            w[total] = Expr(w.b, identity(s.combine, type))
        with (
            w.counting(count, [self, *s.results]) as other,
            w.when(w.load(self._word(0, first + other), Type.I32)[0].op(Op.NE, 0)),
        ):
            value = value_of(first + other)
            if s.op is SubgroupOp.BALLOT:
                for at, word in enumerate(s.results[: -(-width // 32)]):
                    w[word] |= (value & (other >> 5).equals(at)).select(other.like(1) << other, 0)
            else:
                w[total] = w[self].select(
                    w[total].op(s.combine, value) if s.combine else w[total], value
                )
            w[self] = w.number(1, Type.BOOL)


class _Masker(_Emulator):
    """A lane that isn't active gives a value that changes nothing."""

    def __init__(self, invocations: int, lanes: int, independent: bool) -> None:
        super().__init__(invocations, lanes)
        self._independent = independent

    def _any(self, condition: Expr) -> Expr:
        return self.w.combine(Op.OR, condition) if self._independent else super()._any(condition)

    def _meet(self, s: n.Leaf, active: Expr) -> None:
        w = self.w
        if isinstance(s, n.Subgroup):
            self._masked(s, active)
        elif not self._independent:
            super()._meet(s, active)
        else:
            with w.when(self._any(active) if is_workgroup_barrier(s) else w.number(1, Type.BOOL)):
                self.copy(s)

    def _masked(self, s: n.Subgroup, active: Expr) -> None:
        w, x, op = self.w, self.get(s.args[0]), s.combine
        if s.op is SubgroupOp.FIRST:
            first = w.combine(
                Op.UMIN, active.select(self._index & self._lanes - 1, self._lanes - 1)
            )
            w[s.results[0]] = w.shuffle(x, first)
            return
        ignores_nan = op in (Op.FMIN, Op.FMAX)
        neutral = Expr(w.b, identity(op or Op.OR, x.type))
        if s.op is not SubgroupOp.SHUFFLE:
            x = active.select(x, nan if ignores_nan else neutral)
        results = tuple(n.Value(result.type) for result in s.results)
        w.b.emit(replace(s, results=results, args=(x.value, *self.each(s.args[1:]))))
        self.define(s.results, results)
        if ignores_nan and s.op is SubgroupOp.EXCLUSIVE:
            below = w.combine(Op.OR, to_words(active)[0], s.op)
            w[s.results[0]] = below.equals(0).select(neutral, w[s.results[0]])
