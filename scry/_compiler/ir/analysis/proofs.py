"""The indices that are surely in range, and so need no clamp.

A clamp on `tile[lane * 8 + i]` stops a driver from merging eight loads into two. This carries the
bounds of `Ranges` through the conditions of branches and loops, so they hold only for active lanes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.ranges import HIGHEST, Ranges
from scry._compiler.ir.operations import LOCAL_IDS, Builtin, Op, Type

_GUESSING_ROUNDS = 3
_MOST_CONDITIONS = 16  # Of those that one branch joins with AND or OR.
_SHRINKING = (Op.LSHR, Op.ASHR, Op.UDIV, Op.SDIV)
# The most that a result can be, from the most that the first argument can be and a constant.
_BY_CONSTANT: dict[Op, Callable[[int, int], int]] = {
    Op.UDIV: lambda x, y: x // y if y else Type.I32.mask,
    Op.UREM: lambda x, y: min(x, y - 1) if y else Type.I32.mask,
    Op.LSHR: lambda x, y: x >> y % 32,
}
_ORDERS = {  # Whether each is signed, and whether it is strict.
    Op.ULT: (False, True),
    Op.ULE: (False, False),
    Op.SLT: (True, True),
    Op.SLE: (True, False),
}


class Proofs(Ranges):
    """A loop's parameter is guessed to stay non-negative, which is checked at the loop's end."""

    def __init__(self, function: n.Function) -> None:
        self.proven: set[tuple[n.Access, n.Index]] = set()
        self.unsigned_ops: dict[n.Compute, Op] = {}
        """The signed operations that are never given a negative number, as unsigned ones."""
        computed = (s for s in n.walk(function.body) if isinstance(s, n.Compute))
        self._definitions = {s.result: s for s in computed}
        self._unsteady: set[n.Value] = set()
        self._exits: dict[n.Label, list[int]] = {}
        self._replaced: list[tuple[n.Value, int]] = []
        for attempt in range(_GUESSING_ROUNDS + 1):
            super().__init__((), _input_bounds(function))
            self.proven, self.unsigned_ops, self._exits = set(), {}, {}
            self._guessing, failures = attempt < _GUESSING_ROUNDS, len(self._unsteady)
            self._body(function.body)
            if len(self._unsteady) == failures:
                break

    def _result_bound(self, s: n.Compute) -> int:
        op, (first, *_), last = self.unsigned(s), s.args, self.constant(s.args[-1])
        if op in _BY_CONSTANT and last:
            return _BY_CONSTANT[op](self._bound(first), last.bits)
        if op in (Op.UDIV, Op.UREM):  # The divisor may be zero, and then the result is anything.
            return Type.I32.mask
        if op is Op.SELECT and (choice := self.constant(first)):
            return self._bound(s.args[1 if choice.bits else 2])
        if op is Op.ZEXT:
            return first.type.mask
        if op is Op.SMAX and min(map(self._bound, s.args)) <= HIGHEST:
            return min(max(map(self._bound, s.args)), HIGHEST)
        if op is Op.SMIN and max(map(self._bound, s.args)) <= HIGHEST:
            return min(map(self._bound, s.args))
        return super()._result_bound(s)

    def _body(self, body: n.Body) -> None:
        for s in body:
            if isinstance(s, n.Compute):
                self._note(s)
                if s.result.type is Type.I32 and (op := self.unsigned(s)) is not s.op:
                    self.unsigned_ops[s] = op
            elif isinstance(s, n.Access):
                indices = (i for i in s.address.indices if isinstance(i.length, n.Const))
                safe = (i for i in indices if self._bound(i.value) < self._bound(i.length))
                self.proven.update((s, index) for index in safe)
            elif isinstance(s, n.If):
                self._if(s)
            elif isinstance(s, n.Loop):
                self._loop(s)
            elif isinstance(s, n.Block):
                self._scoped(s.body)
                self._most.update(zip(s.label.results, self._exits.pop(s.label, ()), strict=False))
            elif isinstance(s, n.Exit):
                bounds = [self._bound(value) for value in s.values]
                self._exits[s.label] = list(map(max, bounds, self._exits.get(s.label, bounds)))

    def _if(self, s: n.If) -> None:
        for arm, holds in ((s.then, True), (s.otherwise, False)):
            self._scoped(arm, [(s.condition, holds)])
        for arm, holds in ((s.then, False), (s.otherwise, True)):
            if arm and isinstance(arm[-1], n.Exit | n.Loop):  # No lane comes out of it.
                self._assume([(s.condition, holds)])

    def _loop(self, s: n.Loop) -> None:
        guesses = {}
        for param, initial, following in zip(s.params, s.initial, s.next, strict=False):
            start, step = self._bound(initial), self._definitions.get(following)
            hopeful = self._guessing and param.type is Type.I32 and param not in self._unsteady
            if hopeful and start <= HIGHEST:
                guesses[param] = start if step and step.op in _SHRINKING else HIGHEST
        self._most.update(guesses)
        mark = len(self._replaced)
        self._body(s.body)
        for param, following in zip(s.params, s.next, strict=False):
            if param in guesses and self._bound(following) > guesses[param]:
                self._unsteady.add(param)
        self._forget(mark)

    def _scoped(self, body: n.Body, given: Iterable[tuple[n.Value, bool]] = ()) -> None:
        mark = len(self._replaced)
        self._assume(given)
        self._body(body)
        self._forget(mark)

    def _forget(self, mark: int) -> None:
        self._most.update(reversed(self._replaced[mark:]))
        del self._replaced[mark:]

    def _assume(self, given: Iterable[tuple[n.Value, bool]]) -> None:
        pending = list(given)
        for _ in range(_MOST_CONDITIONS):
            if not pending:
                return
            condition, holds = pending.pop()
            if (s := self._definitions.get(condition)) is None:
                continue
            if s.op is Op.NOT:
                pending.append((s.args[0], not holds))
            elif s.op is (Op.AND if holds else Op.OR):
                pending += ((side, holds) for side in reversed(s.args))
            elif s.op in _ORDERS and s.args[0].type is Type.I32:
                self._compare(s, holds)

    def _compare(self, s: n.Compute, holds: bool) -> None:
        signed, strict = _ORDERS[s.op]
        low, high = s.args if holds else s.args[::-1]
        before, limit = self._bound(low), self._bound(high)
        if signed and before > HIGHEST:
            return
        limit = min(limit, HIGHEST) if signed else limit
        self._replaced.append((low, before))
        self._most[low] = min(before, max(limit - (strict == holds), 0))


def _input_bounds(function: n.Function) -> dict[n.Value, int]:
    sizes: dict[Builtin, int] = dict(zip(LOCAL_IDS, function.workgroup_size, strict=True))
    sizes[Builtin.LOCAL_INDEX] = math.prod(function.workgroup_size)
    inputs = (value for value in function.inputs if isinstance(value, n.Input))
    return {value: sizes[value.builtin] - 1 for value in inputs if value.builtin in sizes}
