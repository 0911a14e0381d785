"""A builder for code that scry adds to a program, with `with` blocks and named variables."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.draft import Target
from scry._compiler.ir.building.expressions import Expr, join_bits, split_bits, unwrap, wrap
from scry._compiler.ir.building.flow import FlowBuilder
from scry._compiler.ir.fold import constant
from scry._compiler.ir.operations import (
    INTEGERS,
    AtomicOp,
    Builtin,
    Op,
    Scope,
    Space,
    SubgroupOp,
    Type,
)

Subscript = tuple[Expr, int, int | n.Value]
"""An index, its stride, and its length."""


class Writer:
    """A variable may have any name. One that a block assigns must have a value before that."""

    def __init__(self, b: FlowBuilder | None = None) -> None:
        self.b = b or FlowBuilder()
        self._keys: dict[Hashable, int] = {}

    def __contains__(self, name: Hashable) -> bool:
        return self._keys.get(name) in self.b.variables

    def __getitem__(self, name: Hashable) -> Expr:
        return Expr(self.b, self.b.variables[self._keys[name]][0])

    def __setitem__(self, name: Hashable, value: Expr) -> None:
        if name not in self._keys:
            self._keys[name] = self.b.new_key()
        self.b.assign(self._keys[name], (value.value,))

    def __delitem__(self, name: Hashable) -> None:
        self.b.variables.pop(self._keys.get(name, 0), None)

    def key(self, name: Hashable) -> int:
        return self._keys[name]

    def number(self, value: float, type: Type = Type.I32) -> Expr:
        return Expr(self.b, constant(type, value))

    def input(self, builtin: Builtin) -> Expr:
        return Expr(self.b, self.b.input(builtin))

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        b = self.b
        if condition.value == constant(Type.BOOL, 1):
            yield
            return
        done = b.begin_block()
        arm = b.begin_if(condition.value)
        yield
        b.jump(done)
        b.end_if(arm)
        b.jump(done)
        b.end_block(done)

    @contextmanager
    def loop(
        self, changing: Iterable[Hashable] = (), unroll: bool | None = None
    ) -> Iterator[Target]:
        """It gives the block to `leave`."""
        b = self.b
        done = b.begin_block()
        cycle = b.begin_loop(dict.fromkeys(self._keys[name] for name in changing), unroll)
        yield done
        b.end_loop(cycle, repeats=True)
        b.end_block(done)

    def leave(self, block: Target, condition: Expr) -> None:
        arm = self.b.begin_if(condition.value)
        self.b.jump(block)
        self.b.end_if(arm)

    @contextmanager
    def counting(self, end: Expr, changing: Iterable[Hashable] = ()) -> Iterator[Expr]:
        counter = object()
        self[counter] = self.number(0)
        with self.loop([counter, *changing]) as done:
            self.leave(done, end.op(Op.ULE, self[counter]))
            yield self[counter]
            self[counter] += 1
        del self[counter]

    def address(self, region: n.Region, offset: int, *subscripts: Subscript) -> n.Address:
        bits, indices = 16 | offset, []
        for index, stride, length in subscripts:
            bound = constant(Type.I32, length) if isinstance(length, int) else length
            indices.append(n.Index(index.value, stride, bound))
            bits |= stride
        name = region.name + "[]" * len(indices)
        return n.Address(region, offset, tuple(indices), bits & -bits, name)

    def load(self, address: n.Address, type: Type, width: int = 1) -> list[Expr]:
        return wrap(self.b, self.b.load(address, type, width, False))

    def store(self, address: n.Address, *values: Expr) -> None:
        self.b.emit(n.Store(address, unwrap(values), location=self.b.location))

    def atomic(self, op: AtomicOp, address: n.Address, type: Type, *args: Expr) -> Expr:
        old = n.Value(type)
        scope = Scope.DEVICE if address.region.space is Space.BUFFER else Scope.WORKGROUP
        self.b.emit(n.Atomic(old, op, type, address, unwrap(args), scope, location=self.b.location))
        return Expr(self.b, old)

    def barrier(self) -> None:
        spaces = frozenset({Space.WORKGROUP})
        self.b.emit(n.Barrier(Scope.WORKGROUP, Scope.WORKGROUP, spaces, self.b.location))

    def combine(
        self, op: Op, x: Expr, kind: SubgroupOp = SubgroupOp.REDUCE, cluster: int = 0
    ) -> Expr:
        result = n.Value(x.type)
        self.b.emit(n.Subgroup((result,), kind, (x.value,), op, cluster, self.b.location))
        return Expr(self.b, result)

    def shuffle(self, x: Expr, lane: Expr) -> Expr:
        moved = []
        for word in to_words(x):
            moved.append(n.Value(Type.I32))
            self.b.emit(n.Subgroup((moved[-1],), SubgroupOp.SHUFFLE, (word.value, lane.value)))
        return from_words(wrap(self.b, tuple(moved)), x.type)


def word_count(type: Type) -> int:
    return 1 + (type.bits == 64)


def to_words(x: Expr) -> list[Expr]:
    if x.type is Type.BOOL:
        return [Expr(x.b, x.b.from_bool(Type.I32, x.value))]
    return split_bits(x, Type.I32) if x.type.bits == 64 else [x.as_int().resize(Type.I32)]


def from_words(words: Sequence[Expr], type: Type) -> Expr:
    if type is Type.BOOL:
        return words[0].op(Op.NE, 0)
    return join_bits(words).resize(INTEGERS[type.bits]).convert(Op.BITCAST, type)
