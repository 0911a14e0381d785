"""Runs a function's steps backwards, and passes each value's gradient to what it came from."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from scry._compiler.ir import flat
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.accesses import accesses
from scry._compiler.ir.building.expressions import Expr
from scry._compiler.ir.building.writing import Writer
from scry._compiler.ir.flat import Repeat, Step
from scry._compiler.ir.gradients import rules
from scry._compiler.ir.gradients.activity import sources
from scry._compiler.ir.gradients.batches import batch_size, is_unordered, most_trips
from scry._compiler.ir.gradients.forward import Forward, Needs
from scry._compiler.ir.gradients.rules import gradient_type
from scry._compiler.ir.gradients.sums import Sums, Term, is_zero, moved, nonzero
from scry._compiler.ir.gradients.survey import Survey
from scry._compiler.ir.operations import AtomicOp, Op, Space, Type

_Holder = n.Value | tuple[n.Load, int]
"""What has a gradient in a variable: a value, or one scalar of a cell."""


class Backward:
    def __init__(
        self,
        w: Writer,
        function: n.Function,
        survey: Survey,
        needs: Needs,
        forward: Forward,
        sums: Sums,
    ) -> None:
        self._w = w
        self._survey = survey
        self._needs = needs
        self._forward = forward
        self._get = forward.get
        self._sums = sums
        halves = {s.address.region for s in accesses(function.body) if s.type.size < 4}
        self.mirrors: dict[n.Region, tuple[n.Region, int]] = {}
        """For each active region, where its gradients are, and by how much offsets grow there."""
        for region in (each for each in function.regions if each in survey.active):
            mirror = replace(region, name=f"the gradient of {region.name}", data=b"")
            if wanted := survey.wanted.get(region):
                mirror, scale = replace(mirror, space=Space.BUFFER, slot=wanted.slot), wanted.scale
            elif seed := survey.seeds.get(region):
                self.mirrors[region] = survey.resized[region], seed.scale
                continue
            else:
                scale = 1 + (region in halves)
                mirror = replace(mirror, zeroed=region.space is Space.WORKGROUP)
            self.mirrors[region] = replace(mirror, size=region.size * scale), scale

    def run(self) -> None:
        self._steps(self._survey.steps)
        by_subgroup, by_workgroup = self._add_cells(None)
        self._sums.add_over_subgroup(_nonzero(by_subgroup))
        self._sums.add_over_workgroup(_nonzero(by_workgroup))

    def _steps(self, steps: list[Step]) -> None:
        for step in reversed(steps):
            self._declare(self._touched(step))
            if isinstance(step, Repeat):
                self._repeat(step)
                continue
            with self._w.when(self._get(step.guard)):
                for s in reversed(step.statements):
                    self._statement(s)
            for value in flat.defined(step):
                del self._w["gradient", value]
        self._w.b.location = None

    def _touched(self, step: Step) -> list[_Holder]:
        """What it adds to, of all that outlasts it."""
        survey = self._survey
        values = [value for s in flat.leaves([step]) for value in sources(s)]
        own: set[_Holder] = set()
        for each in flat.walk([step]):
            own.update(flat.defined(each))
            if isinstance(each, Repeat):
                values += (*each.loop.initial, *each.loop.next)
                own.update(each.loop.params, *(_scalars(c.load) for c in survey.cells[each]))
        holders: list[_Holder] = [value for value in values if value in survey.active]
        for s in flat.leaves([step]):
            holders += _scalars(s) if isinstance(s, n.Load) and s in survey.gathered else ()
        return [holder for holder in holders if holder not in own]

    def _declare(self, holders: Iterable[_Holder]) -> None:
        for holder in holders:
            self._w["gradient", holder] = self._gradient(holder)

    def _gradient(self, holder: _Holder) -> Expr:
        if ("gradient", holder) in self._w:
            return self._w["gradient", holder]
        type = holder[0].type if isinstance(holder, tuple) else holder.type
        return self._w.number(0, gradient_type(type))

    def _take(self, holder: _Holder) -> Expr:
        gradient = self._gradient(holder)
        del self._w["gradient", holder]
        return gradient

    def _add(self, holder: _Holder, part: Expr) -> None:
        if (isinstance(holder, tuple) or holder in self._survey.active) and not is_zero(part):
            before = self._gradient(holder)
            self._w["gradient", holder] = part if is_zero(before) else before + part

    def _statement(self, s: n.Leaf) -> None:
        w, survey = self._w, self._survey
        w.b.location = s.location
        if isinstance(s, n.Barrier):
            w.b.emit(replace(s))
        elif isinstance(s, n.Access):
            if s.address.region in self.mirrors:
                self._access(s)
            if isinstance(s, n.Store) and s in self._needs.undone:
                self._undo(s)
        elif isinstance(s, n.Compute) and s.result in survey.active:
            values = [self._get(value) for value in (s.result, *s.args)]
            parts = rules.of_compute(
                s, self._gradient(s.result), values, used=s.result in survey.used
            )
            for source, part in zip(sources(s), parts, strict=True):
                self._add(source, part)
        elif isinstance(s, n.Subgroup) and not survey.active.isdisjoint(s.results):
            result, args = s.results[0], [self._get(arg) for arg in s.args]
            part = rules.of_subgroup(w, s, self._gradient(result), self._get(result), args)
            self._add(s.args[0], part)

    def _undo(self, s: n.Store) -> None:
        """Of invocations that stored the same value, only the first has anything to put back."""
        w, address = self._w, self._forward.address(s.address)
        old = [self._get(value) for value in self._needs.undone[s]]
        if address.region.space is Space.LOCAL:
            w.store(address, *old)
            return
        for at, (before, value) in enumerate(zip(old, s.values, strict=True)):
            with w.when(before.as_int().op(Op.NE, self._get(value).as_int())):
                w.store(moved(address, at * s.type.size, s.type.size), before)

    def _access(self, s: n.Access) -> None:
        w, survey, type = self._w, self._survey, gradient_type(s.type)
        seed = survey.seeds.get(s.address.region)
        if isinstance(s, n.Store) and seed and seed.alone:
            if not survey.active.isdisjoint(s.values):
                given = w.load(self._mirrored(s.address), s.type, s.width)
                for value, part in zip(s.values, given, strict=True):
                    self._add(value, part.resize(type))
            return
        if s.type.size < 4 and not s.type.is_float:
            if survey.active.isdisjoint((*sources(s), *n.results(s))):
                return
            raise rules.refusal(s, "this keeps parts of a float's bits")
        places = [] if s in survey.gathered else list(self._places(s))
        if isinstance(s, n.Atomic) and s.op is AtomicOp.FADD:
            self._add(s.args[0], w.atomic(AtomicOp.LOAD, places[0], _bits(type)).as_float())
        elif not isinstance(s, n.Load) and (isinstance(s, n.Store) or s.op is AtomicOp.STORE):
            for value, place in zip(sources(s), places, strict=True):
                self._add(value, self._sums.take(place, type))
        for at, result in enumerate(s.results if isinstance(s, n.Load) else n.results(s)):
            if result and result in survey.active:
                if isinstance(s, n.Load) and s in survey.gathered:
                    self._add((s, at), self._gradient(result))
                else:
                    self._sums.add(places[at], self._gradient(result))

    def _mirrored(self, address: n.Address) -> n.Address:
        mirror, scale = self.mirrors[address.region]
        address = self._forward.address(address)
        indices = tuple(replace(index, stride=index.stride * scale) for index in address.indices)
        align = min(address.align * scale, 16)
        return n.Address(mirror, address.offset * scale, indices, align, address.name)

    def _places(self, s: n.Access) -> Iterator[n.Address]:
        first, step = self._mirrored(s.address), s.type.size * self.mirrors[s.address.region][1]
        return (moved(first, at * step, gradient_type(s.type).size) for at in range(s.width))

    def _add_cells(self, home: Repeat | None) -> tuple[list[Term], list[Term]]:
        """It leaves the terms on whose addresses the subgroup agrees, and the whole workgroup."""
        w, survey = self._w, self._survey
        by_subgroup: list[Term] = []
        by_workgroup: list[Term] = []
        for load, guard, uniform in survey.cells[home]:
            values = [self._take(holder) for holder in _scalars(load)]
            wanted = survey.wanted.get(load.address.region)
            if wanted and (wanted.alone or wanted.marked):
                address = self._mirrored(load.address)
                with w.when(self._get(guard)):
                    if wanted.marked:
                        self._sums.mark(address, load.width * load.type.size // 4)
                    else:
                        w.store(address, *(x.resize(load.type) for x in values))
                continue
            terms = [Term(*pair) for pair in zip(self._places(load), values, strict=True)]
            steady = all(map(survey.is_steady, n.operands(load)))
            if home is None and steady:
                by_workgroup += terms
            elif uniform:
                by_subgroup += terms if steady else self._agreed(terms)
            elif terms := _nonzero(terms):
                self._sums.add_each(terms)
        return by_subgroup, by_workgroup

    def _agreed(self, terms: list[Term]) -> list[Term]:
        """With the address of the lanes that have anything to add: the others didn't reach it."""
        has, indices = nonzero([term.value for term in terms]), []
        for index in terms[0].address.indices:
            own = has.select(Expr(has.b, index.value), 0)
            indices.append(replace(index, value=self._w.combine(Op.UMAX, own).value))
        return [Term(replace(address, indices=tuple(indices)), value) for address, value in terms]

    def _repeat(self, repeat: Repeat) -> None:
        w, loop, survey = self._w, repeat.loop, self._survey
        params = {
            param: (first, following)
            for param, first, following in zip(loop.params, loop.initial, loop.next, strict=True)
            if param in survey.active
        }
        finals = [(inner, self._take(outer)) for outer, inner in repeat.outputs.items()]
        for param in params:
            w["carried", param] = w.number(0, gradient_type(param.type))
        for inner, gradient in finals if repeat.stays else ():
            w["carried", inner] = gradient
        count, in_step = self._get(repeat.count), survey.in_step(repeat)
        w[repeat] = w.combine(Op.UMAX, count) if in_step else count
        changing: list[Hashable] = [repeat, *self._forward.tape.variables]
        changing += [("carried", param) for param in params]
        changing += [("gradient", holder) for holder in self._touched(repeat)]
        always = w.number(1, Type.BOOL)

        def undo(turn: Expr, reached: Expr) -> list[Term]:
            self._forward.replay(repeat, turn, reached)
            for inner, gradient in () if repeat.stays else finals:
                self._add(inner, turn.equals(count - 1).select(gradient, 0))
            for param, (_, following) in params.items():
                self._add(following, reached.select(w["carried", param], 0))
            self._steps(repeat.steps)
            shared, _ = self._add_cells(repeat)
            for param in params:
                w["carried", param] = reached.select(self._take(param), w["carried", param])
            return shared

        # Batches take the iterations that all lanes ran, and the rest go one at a time.
        size = batch_size(repeat, survey, self._sums.lanes)
        batched = w.combine(Op.UMIN, count) & -size if size > 1 else w.number(0)
        with w.loop(changing, loop.unroll if size == 1 else False) as done:
            w.leave(done, w[repeat].equals(batched))
            turn = w[repeat] = w[repeat] - 1
            terms = undo(turn, turn.op(Op.ULT, count) if in_step else always)
            self._sums.add_over_subgroup(_nonzero(terms))
        if size > 1:
            staggered = repeat not in self._forward.taping and is_unordered(repeat, survey)
            team = self._sums.team(size) if staggered else w.number(0)
            with w.loop(changing, False) as done:
                w.leave(done, w[repeat].equals(0))
                start = w[repeat] = w[repeat] - size
                if trips := most_trips(repeat):  # This shows drivers which indices are in range.
                    start &= (1 << (trips - 1).bit_length()) - size
                undone = [undo((start | team) ^ at, always) for at in reversed(range(size))]
                self._sums.add_over_iterations(undone[::-1], staggered=staggered)
        for param, (first, _) in params.items():
            self._add(first, w["carried", param])


def _nonzero(terms: list[Term]) -> list[Term]:
    return [term for term in terms if not is_zero(term.value)]


def _scalars(load: n.Load) -> list[_Holder]:
    return [(load, at) for at in range(load.width)]


def _bits(type: Type) -> Type:
    return Type.I64 if type is Type.F64 else Type.I32
