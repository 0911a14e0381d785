"""Writes one function's statements into another, where each of its values is a variable."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.expressions import Expr, unwrap, wrap
from scry._compiler.ir.building.writing import Writer
from scry._compiler.ir.operations import Op


class Copier:
    def __init__(self, w: Writer) -> None:
        self.w = w

    def get(self, value: n.Value) -> Expr:
        b = self.w.b
        if isinstance(value, n.Input):
            return self.w.input(value.builtin)
        if isinstance(value, n.Length):
            return Expr(b, b.length(value.region, value.offset, value.stride))
        return Expr(b, value) if isinstance(value, n.Const) else self.w[value]

    def each(self, values: Iterable[n.Value]) -> tuple[n.Value, ...]:
        return unwrap(map(self.get, values))

    def address(self, address: n.Address) -> n.Address:
        indices = (
            replace(index, value=self.get(index.value).value, length=self.get(index.length).value)
            for index in address.indices
        )
        return replace(address, indices=tuple(indices))

    def define(self, targets: Iterable[n.Value | None], values: tuple[n.Value, ...]) -> None:
        for target, value in zip(targets, wrap(self.w.b, values), strict=True):
            if target:
                self.w[target] = value

    def clear(self, values: Iterable[n.Value]) -> None:
        """Give them a value for the lanes that won't reach them."""
        for value in values:
            self.w[value] = self.w.number(0, value.type)

    def copy(self, s: n.Leaf) -> None:
        """Any statement but an image's. A `Print` is left out."""
        b = self.w.b
        b.location = s.location
        results = tuple(n.Value(result.type) for result in n.results(s))
        if isinstance(s, n.Compute):
            args, type, b.precise = self.each(s.args), s.result.type, s.precise
            if s.op in (Op.SLOPE, Op.DETACH):
                results = args[:1]
            elif len(args) == 1 and args[0].type is not type:
                results = (b.convert(s.op, type, args[0]),)
            else:
                results = (b.op(s.op, *args),)
            b.precise = False
        elif isinstance(s, n.Load):
            loaded = b.load(self.address(s.address), s.type, s.width, s.volatile)
            results = tuple(new for new, old in zip(loaded, s.results, strict=True) if old)
        elif isinstance(s, n.Store):
            b.emit(replace(s, address=self.address(s.address), values=self.each(s.values)))
        elif isinstance(s, n.Atomic):
            result = results[0] if results else None
            b.emit(
                replace(s, result=result, address=self.address(s.address), args=self.each(s.args))
            )
        elif isinstance(s, n.Subgroup):
            b.emit(replace(s, results=results, args=self.each(s.args)))
        elif isinstance(s, n.Barrier):
            b.emit(replace(s))
        self.define(n.results(s), results)
