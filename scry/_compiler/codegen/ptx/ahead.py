"""Checking a counted loop's indices once, before it starts.

An index that changes by the same amount at each iteration is in bounds throughout if it is at the
first and at the last. Then a copy of the loop runs that has no checks on those indices.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from typing import NamedTuple

from scry._compiler.codegen.builder import Builder, Operand, number
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.counted_loops import Counted, Test
from scry._compiler.ir.operations import Space, Type

Lookup = Callable[[n.Value], Operand]


class Line(NamedTuple):
    """An index at the first iteration, and what each iteration adds to it. Both are I64."""

    start: Operand
    step: Operand


class Course(NamedTuple):
    """What a loop will do, if `safe`."""

    safe: Operand
    test: Test
    trips: Operand
    """How often the test passes."""
    lines: dict[n.Index, Line]

    def indices(self, b: Builder, iteration: Operand) -> dict[n.Index, Operand]:
        wide = b.cast("zext", iteration, Type.I64)
        return {
            index: b.binary("add nsw", start, b.binary("mul nsw", step, wide))
            for index, (start, step) in self.lines.items()
        }

    def condition(self, b: Builder, iteration: Operand) -> Operand:
        """The test's, in a form from which LLVM can tell the number of iterations."""
        return b.compare("eq" if self.test.exits_if_true else "ne", iteration, self.trips)


def check(
    b: Builder, counted: Counted, outer: Lookup, run: Callable[[Mapping[n.Value, Operand]], Lookup]
) -> Course:
    """`run` writes the loop's recipe for some values of its parameters."""
    first = run({param: outer(initial) for param, (initial, _) in counted.params.items()})
    second = run({param: first(following) for param, (_, following) in counted.params.items()})
    last, conditions = _last_iteration(b, counted.test, first, second)
    wide_last, lines = b.cast("zext", last, Type.I64), {}
    for index, space, once_more in counted.indices:
        if space is Space.LOCAL:  # It is in registers only while LLVM sees constant indices.
            continue
        start = b.cast("zext", first(index.value), Type.I64)
        step = b.cast("sext", b.binary("sub", second(index.value), first(index.value)), Type.I64)
        end = b.binary("add", start, b.binary("mul", step, b.binary("add", wide_last, once_more)))
        length = b.cast("zext", first(index.length), Type.I64)
        conditions += [b.compare("ult", start, length), b.compare("ult", end, length)]
        lines[index] = Line(start, step)
    safe = reduce(lambda x, y: b.binary("and", x, y), conditions)
    return Course(safe, counted.test, b.binary("add", last, 1), lines)


def _last_iteration(
    b: Builder, test: Test, first: Lookup, second: Lookup
) -> tuple[Operand, list[Operand]]:
    """The number of the last iteration that passes the test, and when that is right."""
    start, following, limit = (
        b.binary("xor", value, test.flip)
        for value in (first(test.counter), second(test.counter), first(test.limit))
    )
    step = b.binary("sub", following, start)
    highest = limit if test.inclusive else b.binary("sub", limit, 1)
    conditions = [
        b.compare("ule" if test.inclusive else "ult", start, limit),
        b.compare("ugt", b.binary("add", highest, step), highest),  # It advances, and can't wrap.
    ]
    divisor = b.intrinsic("umax", step, number(Type.I32, 1))
    return b.binary("udiv", b.binary("sub", highest, start), divisor), conditions
