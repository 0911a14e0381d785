"""Numbers a function's values, reusing the number of each dead one so that its array is freed."""

from __future__ import annotations

from collections import defaultdict

from scry._backends.interpreter.lanes import LOCAL
from scry._compiler.ir.analysis.lifetimes import Lifetimes
from scry._compiler.ir.analysis.structure import loops
from scry._compiler.ir.nodes import (
    Const,
    Function,
    Length,
    Value,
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
        lifetimes = Lifetimes(function.body)
        # Each iteration ends by setting the parameters, so they keep their registers throughout.
        last = lifetimes.last | {
            param: lifetimes.ends[loop] for loop in loops(function.body) for param in loop.params
        }
        free: list[int] = []
        expiring: dict[int, list[int]] = defaultdict(list)
        now = 0
        for value, born in lifetimes.born.items():
            while now < born:
                now += 1
                free += expiring.pop(now, ())
            if not free:
                free.append(self.count)
                self.count += 1
            number = self._numbers[value] = free.pop()
            expiring[max(last.get(value, 0), born + 1)].append(number)

    def __getitem__(self, value: Value) -> int:
        if isinstance(value, Const | Length):
            return self.uniforms.setdefault(value, -1 - len(self.uniforms))
        return self._numbers[value]

    def each(self, values: tuple[Value, ...]) -> tuple[int, ...]:
        return tuple(self[value] for value in values)
