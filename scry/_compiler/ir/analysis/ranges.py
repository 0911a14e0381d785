"""Values that are constant, and those that are small: an `int` made from a local id has no sign."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from scry._compiler.ir import fold
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import Op, Type

HIGHEST = 2**31 - 1
_UNSIGNED = {Op.SDIV: Op.UDIV, Op.SREM: Op.UREM, Op.ASHR: Op.LSHR}
_FALSE = fold.integer(Type.BOOL, 0)

# The most that a result can be, from the most that each argument can be.
_BOUNDS: dict[Op, Callable[[int, int], int]] = {
    Op.ADD: lambda x, y: x + y,
    Op.MUL: lambda x, y: x * y,
    Op.SHL: lambda x, y: x << min(y, 31),
    Op.AND: min,
    Op.UMIN: min,
    Op.OR: lambda x, y: (1 << (x | y).bit_length()) - 1,
    Op.XOR: lambda x, y: (1 << (x | y).bit_length()) - 1,
    Op.UDIV: lambda x, _: x,
    Op.UREM: lambda x, _: x,
    Op.LSHR: lambda x, _: x,
    Op.SELECT: max,
}


class Ranges:
    """`given` has the most that some inputs can be."""

    def __init__(self, body: n.Body, given: Mapping[n.Value, int]) -> None:
        self._constants: dict[n.Value, n.Const] = {}
        self._most = dict(given)
        for s in n.walk(body):
            if isinstance(s, n.Compute):
                self._note(s)

    def constant(self, value: n.Value) -> n.Const | None:
        return value if isinstance(value, n.Const) else self._constants.get(value)

    def unsigned(self, s: n.Compute) -> Op:
        """Its operation, as an unsigned one where that gives the same."""
        if s.op in _UNSIGNED and all(self._bound(arg) <= HIGHEST for arg in s.args):
            return _UNSIGNED[s.op]
        return s.op

    def _note(self, s: n.Compute) -> None:
        if s.result.type not in (Type.I32, Type.BOOL):
            return
        if known := self._fold(s):
            self._constants[s.result] = known
        elif s.result.type is Type.I32:
            self._most[s.result] = min(self._result_bound(s), Type.I32.mask)

    def _result_bound(self, s: n.Compute) -> int:
        bound = _BOUNDS.get(self.unsigned(s))
        return bound(*map(self._bound, s.args[-2:])) if bound else Type.I32.mask

    def _bound(self, value: n.Value) -> int:
        known = self.constant(value)
        return known.bits if known else self._most.get(value, value.type.mask)

    def _fold(self, s: n.Compute) -> n.Const | None:
        known = [const for arg in s.args if (const := self.constant(arg))]
        if len(known) == len(s.args):
            return fold.fold(s.op, s.result.type, known)
        if s.op is Op.SLT and s.args[0].type is Type.I32 and not self._bound(s.args[1]):
            return _FALSE if self._bound(s.args[0]) <= HIGHEST else None
        return _FALSE if s.op is Op.AND and _FALSE in known else None
