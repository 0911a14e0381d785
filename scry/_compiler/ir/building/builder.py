"""Emits statements, folding constants and reusing earlier results as it goes."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TypeGuard

from scry._compiler.ir import limits
from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.draft import Frame, Scalars
from scry._compiler.ir.building.simplify import COMMUTATIVE, simplify
from scry._compiler.ir.fold import fold, integer
from scry._compiler.ir.operations import COMPARISONS, WRITABLE, Builtin, Op, Space, Type


class Builder:
    """Straight-line code. `FlowBuilder` adds variables and control flow."""

    def __init__(self) -> None:
        self.frame = Frame(None, None)
        self.location: n.Location | None = None
        self.precise = False
        self.slopes = False
        self.speculates = True
        self.definitions: dict[n.Value, n.Compute] = {}
        self.homes: dict[n.Value, Frame] = {}
        self._computed: dict[Hashable, n.Value] = {}
        self._loaded: dict[Hashable, Scalars] = {}
        self._inputs: dict[Hashable, n.Value] = {}
        # A load is reused only while its space's version stands.
        self._versions = dict.fromkeys(Space, 0)
        self._steps = 0

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > limits.MAX_STEPS:
            raise limits.too_large()

    def op(self, op: Op, *args: n.Value) -> n.Value:
        """Any operation but a conversion."""
        return self._compute(op, Type.BOOL if op in COMPARISONS else args[-1].type, args)

    def convert(self, op: Op, type: Type, value: n.Value) -> n.Value:
        return value if value.type is type else self._compute(op, type, (value,))

    def resize(self, type: Type, value: n.Value, signed: bool = False) -> n.Value:
        """An integer at another width."""
        widen = Op.SEXT if signed else Op.ZEXT
        return self.convert(widen if type.bits > value.type.bits else Op.TRUNC, type, value)

    def from_bool(self, type: Type, value: n.Value) -> n.Value:
        return self.op(Op.SELECT, value, integer(type, 1), integer(type, 0))

    def input(self, builtin: Builtin) -> n.Value:
        return self._inputs.setdefault(builtin, n.Input(Type.I32, builtin))

    def supply(self, builtin: Builtin, value: n.Value) -> None:
        """From here on, this stands for an input."""
        self._inputs[builtin] = value

    def length(self, region: n.Region, offset: int, stride: int) -> n.Value:
        length = n.Length(Type.I32, region, offset, stride)
        return self._inputs.setdefault((region, offset, stride), length)

    def load(self, address: n.Address, type: Type, width: int, volatile: bool) -> Scalars:
        subscripts = (x for i in address.indices for x in (i.value, i.stride, i.length))
        version = self._versions[address.region.space]
        key = (address.region, address.offset, type, width, version, *subscripts)
        known = self._loaded.get(key)
        if known and not volatile and self.is_visible(known[0]):
            return known
        results = self._loaded[key] = tuple(n.Value(type) for _ in range(width))
        self.emit(n.Load(results, type, address, volatile, self.location))
        return results

    def emit(self, statement: n.Leaf) -> None:
        self.spend(1)
        self.frame.body.append(statement)
        for result in n.results(statement):
            self.homes[result] = self.frame
        if isinstance(statement, n.Store):
            self._versions[statement.address.region.space] += 1
        elif isinstance(statement, n.Atomic | n.Barrier):
            self.forget_loads()

    def forget_loads(self) -> None:
        for space in WRITABLE:
            self._versions[space] += 1

    def is_visible(self, value: n.Value) -> bool:
        home = self.homes.get(value)
        return home is None or home.open or home.host.open

    def _compute(self, op: Op, type: Type, args: Scalars) -> n.Value:
        self.spend(1)
        if _all_constant(args):
            if folded := fold(op, type, args):
                return folded
        elif op in COMMUTATIVE and isinstance(args[0], n.Const):
            args = args[::-1]
        if simpler := simplify(self, op, type, args):
            return simpler
        precise = self.precise and type.is_float
        key = (op, type, args, precise)
        known = self._computed.get(key)
        if known and self.is_visible(known):
            return known
        result = self._computed[key] = n.Value(type)
        statement = self.definitions[result] = n.Compute(result, op, args, precise, self.location)
        self.frame.body.append(statement)
        self.homes[result] = self.frame
        return result


def _all_constant(values: Scalars) -> TypeGuard[tuple[n.Const, ...]]:
    return all(isinstance(value, n.Const) for value in values)
