"""Adds gradients to memory that other invocations add to as well."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.expressions import Expr
from scry._compiler.ir.building.writing import Writer
from scry._compiler.ir.fold import integer
from scry._compiler.ir.operations import INTEGERS, AtomicOp, Builtin, Op, Space, Type


class Term(NamedTuple):
    address: n.Address
    value: Expr


class Adder(NamedTuple):
    """What the device has for this."""

    lanes: int = 1
    """The size of a subgroup, if that is certain and they are all full."""
    atomics: tuple[tuple[Space, Type], ...] = ()
    """The floats that it adds atomically."""


def moved(address: n.Address, by: int, size: int) -> n.Address:
    return replace(address, offset=address.offset + by, align=size)


def nonzero(values: Sequence[Expr]) -> Expr:
    return reduce(Expr.__or__, (value.op(Op.FNE, 0) for value in values))


def is_zero(x: Expr) -> bool:
    return isinstance(x.value, n.Const) and x.value.number == 0


def _chosen(condition: Expr, first: n.Address, other: n.Address) -> n.Address:
    """They differ only in the values of their indices."""
    indices = (
        replace(x, value=condition.b.op(Op.SELECT, condition.value, x.value, y.value))
        for x, y in zip(first.indices, other.indices, strict=True)
    )
    return replace(first, indices=tuple(indices))


class Sums:
    def __init__(self, w: Writer, adder: Adder, invocations: int) -> None:
        self._w = w
        self._adder = adder
        self.lanes = adder.lanes
        self._invocations = invocations
        self._partial: dict[Type, n.Region] = {}

    def add(self, address: n.Address, value: Expr) -> None:
        w, space = self._w, address.region.space
        if space is Space.LOCAL:
            w.store(address, w.load(address, value.type)[0] + value)
        elif (space, value.type) in self._adder.atomics:
            w.atomic(AtomicOp.FADD, address, value.type, value)
        else:
            bits = INTEGERS[value.type.bits]
            with w.loop() as done:
                old = w.atomic(AtomicOp.LOAD, address, bits)
                new = (old.as_float() + value).as_int()
                seen = w.atomic(AtomicOp.COMPARE_EXCHANGE, address, bits, old, new)
                w.leave(done, seen.equals(old))

    def take(self, address: n.Address, type: Type) -> Expr:
        """Leave zero in its place. Of invocations that stored the same value, one gets it all."""
        w, bits = self._w, INTEGERS[type.bits]
        if address.region.space is not Space.LOCAL:
            return w.atomic(AtomicOp.EXCHANGE, address, bits, w.number(0, bits)).as_float()
        (value,) = w.load(address, type)
        w.store(address, value.like(0))
        return value

    def add_each(self, terms: Sequence[Term]) -> None:
        """An invocation that has nothing to add may have no address either."""
        with self._w.when(nonzero([term.value for term in terms])):
            for term in terms:
                self.add(*term)

    def mark(self, address: n.Address, words: int) -> None:
        """Leave 1 in each word, or 3 if it was marked before."""
        w = self._w
        for place in (moved(address, 4 * at, 4) for at in range(words)):
            with w.when(w.atomic(AtomicOp.OR, place, Type.I32, w.number(1)).equals(1)):
                w.atomic(AtomicOp.OR, place, Type.I32, w.number(2))

    def add_over_subgroup(self, terms: Sequence[Term], team: int = 0) -> None:
        """All lanes are active, and agree on the addresses. Or each `team` of neighbours does."""
        team = team or self.lanes
        for batch in self._batches(terms, team):
            total, which, first = self._transposing_sum([term.value for term in batch], team)
            self._add_one_of(batch, total, which, first)

    def team(self, teams: int) -> Expr:
        """The number of this lane's team, if a subgroup has so many."""
        return self._lane().op(Op.UDIV, self.lanes // teams)

    def add_over_iterations(self, iterations: Sequence[Sequence[Term]], *, staggered: bool) -> None:
        """Each team takes over one iteration's terms, which costs under one exchange for each.

        If `staggered`, a team's n-th iteration was number `n ^ team`, and so no lane need choose.
        """
        w, lane, size, terms = self._w, self._lane(), self.lanes // len(iterations), []
        for column in map(list, zip(*iterations, strict=True)):
            if all(is_zero(term.value) for term in column):
                continue
            distance = size
            while len(column) > 1:
                upper = w.number(0, Type.BOOL) if staggered else (lane & distance).op(Op.NE, 0)
                pairs, column = zip(column[::2], column[1::2], strict=True), []
                for low, high in pairs:
                    given = w.shuffle(upper.select(low.value, high.value), lane ^ distance)
                    kept = upper.select(high.value, low.value)
                    column.append(Term(_chosen(upper, high.address, low.address), kept + given))
                distance *= 2
            terms += column
        self.add_over_subgroup(terms, size)

    def add_over_workgroup(self, terms: Sequence[Term]) -> None:
        """The same for the whole workgroup, which spares the atomics most of their contention."""
        w, lanes = self._w, self.lanes
        index, teams = w.input(Builtin.LOCAL_INDEX), self._invocations // lanes
        for batch in self._batches(terms, lanes):
            total, which, first = self._transposing_sum([term.value for term in batch], lanes)
            size = total.type.size
            fresh = n.Region(Space.WORKGROUP, "sums", size * self._invocations)
            region = self._partial.setdefault(total.type, fresh)
            place = index.op(Op.UDIV, lanes) * lanes + which
            with w.when(first):
                w.store(w.address(region, 0, (place, size, self._invocations)), total)
            w.barrier()
            with w.when(index < len(batch)):
                w[self] = total.like(0)
                with w.counting(w.number(teams), [self]) as team:
                    part = w.address(region, 0, (team * lanes + index, size, self._invocations))
                    w[self] += w.load(part, total.type)[0]
                self._add_one_of(batch, w[self], index, w.number(1, Type.BOOL))
            del w[self]
            w.barrier()

    def _lane(self) -> Expr:
        return self._w.input(Builtin.LOCAL_INDEX) & self.lanes - 1

    def _batches(self, terms: Sequence[Term], lanes: int) -> list[list[Term]]:
        alike = ([t for t in terms if t.value.type is type] for type in (Type.F32, Type.F64))
        return [some[at : at + lanes] for some in alike for at in range(0, len(some), lanes)]

    def _transposing_sum(self, values: list[Expr], team: int) -> tuple[Expr, Expr, Expr]:
        """Each lane gets one value's sum, that value's number, and whether it is first to have it.

        At each step a lane keeps half of its values and gives away the rest, so k values take
        about k exchanges in all, and not k for each step.
        """
        w, distance, weight = self._w, team, 1
        lane, which = self._lane(), w.number(0)
        while len(values) > 1:
            distance //= 2
            upper, halved = (lane & distance).op(Op.NE, 0), []
            for low, high in zip(values[::2], [*values[1::2], values[0].like(0)], strict=False):
                given = w.shuffle(upper.select(low, high), lane ^ distance)
                halved.append(upper.select(high, low) + given)
            values, which, weight = halved, which + upper.select(lane.like(weight), 0), 2 * weight
        (total,), first = values, (lane & distance - 1).equals(0)
        while distance := distance // 2:
            total += w.shuffle(total, lane ^ distance)
        return total, which, first

    def _add_one_of(self, terms: list[Term], total: Expr, which: Expr, chosen: Expr) -> None:
        """Add to the address of term number `which`. Neighbours share one instruction."""
        w, size = self._w, total.type.size
        groups: dict[object, dict[int, n.Address]] = {}
        for at, (address, _) in enumerate(terms):
            subscripts = [(index.value, index.stride, index.length) for index in address.indices]
            groups.setdefault((address.region, *subscripts), {})[at] = address
        for group in groups.values():
            start = min(group.values(), key=lambda address: address.offset)
            steps = {at: (address.offset - start.offset) // size for at, address in group.items()}
            step, member = w.number(0), w.number(0, Type.BOOL)
            for at, distance in steps.items():
                step = which.equals(at).select(step.like(distance), step)
                member |= which.equals(at)
            within = n.Index(step.value, size, integer(Type.I32, max(steps.values()) + 1))
            address = replace(start, indices=(*start.indices, within), name=start.name + "[]")
            with w.when(chosen & member & nonzero([total])):
                self.add(address, total)
