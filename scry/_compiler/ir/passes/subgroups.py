"""Subgroups for a device that has none: lanes meet in workgroup memory, between barriers.

All invocations must reach each barrier, so the function is made flat. Every one goes through each
meeting, and round each loop that has one, and says there whether it is really active.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby
from math import prod

from scry._compiler.ir import flat
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.cooperation import involves_subgroup
from scry._compiler.ir.building.copying import Copier
from scry._compiler.ir.building.expressions import Expr
from scry._compiler.ir.building.finish import finish
from scry._compiler.ir.building.writing import Writer, from_words, to_words, word_count
from scry._compiler.ir.fold import identity
from scry._compiler.ir.operations import AtomicOp, Builtin, Op, Scope, Space, SubgroupOp, Type
from scry._compiler.ir.passes.dead_code import drop_dead_code


def emulate_subgroups(function: n.Function, lanes: int) -> n.Function:
    if not any(map(involves_subgroup, n.walk(function.body))):
        return function
    emulator = _Emulator(prod(function.workgroup_size), lanes)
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
