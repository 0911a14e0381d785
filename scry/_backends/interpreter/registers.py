"""Numbers a function's values, reusing the number of each dead one so that its array is freed."""

from __future__ import annotations

from collections import defaultdict

from scry._backends.interpreter.lanes import LOCAL
from scry._compiler.ir.nodes import (
    Block,
    Body,
    Const,
    Function,
    Length,
    Loop,
    Value,
    bodies,
    operands,
    results,
)


class Registers:
    """`registers[value]` is its key in a `Frame`."""

    def __init__(self, function: Function) -> None:
        self.uniforms: dict[Const | Length, int] = {}
        self.count = LOCAL + 1
        self._numbers: dict[Value, int] = {}
        for given in function.inputs:
            if not isinstance(given, Length):
                self._numbers[given] = self.count
                self.count += 1
        lifetimes = _Lifetimes()
        lifetimes.visit(function.body)
        free: list[int] = []
        expiring: dict[int, list[int]] = defaultdict(list)
        now = 0
        for value, (born, _) in lifetimes.born.items():
            while now < born:
                now += 1
                free += expiring.pop(now, ())
            if not free:
                free.append(self.count)
                self.count += 1
            number = self._numbers[value] = free.pop()
            expiring[max(lifetimes.last.get(value, 0), born + 1)].append(number)

    def __getitem__(self, value: Value) -> int:
        if isinstance(value, Const | Length):
            return self.uniforms.setdefault(value, -1 - len(self.uniforms))
        return self._numbers[value]

    def each(self, values: tuple[Value, ...]) -> tuple[int, ...]:
        return tuple(self[value] for value in values)


class _Lifetimes:
    """When, in the order of the text, each value is defined and last needed."""

    def __init__(self) -> None:
        self.born: dict[Value, tuple[int, int]] = {}  # The time, and the loops around it.
        self.last: dict[Value, int] = {}
        self._now = 0
        self._loops: list[set[Value]] = []  # For each open loop, the outer values that it reads.

    def visit(self, body: Body) -> None:
        for statement in body:
            self._now += 1
            if isinstance(statement, Loop):
                self._visit_loop(statement)
                continue
            self._use(operands(statement))
            for inner in bodies(statement):
                self.visit(inner)
            self._now += isinstance(statement, Block)
            self._define(results(statement))

    def _visit_loop(self, loop: Loop) -> None:
        self._use(loop.initial)
        self._loops.append(set())
        self._define(loop.params)
        self.visit(loop.body)
        self._now += 1
        self._use(loop.next + loop.params)
        self.last.update(dict.fromkeys(self._loops.pop(), self._now))

    def _define(self, values: tuple[Value, ...]) -> None:
        self.born.update(dict.fromkeys(values, (self._now, len(self._loops))))

    def _use(self, values: tuple[Value, ...]) -> None:
        for value in values:
            if value in self.born:
                self.last[value] = self._now
                depth = self.born[value][1]
                if depth < len(self._loops):
                    self._loops[depth].add(value)
