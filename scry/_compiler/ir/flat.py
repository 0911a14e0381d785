"""A body without branches and exits, which can be read backwards.

Straight runs of statements follow one another, and each has a *guard*: whether it is reached. A
block's results are chosen by the guards of its exits. Only loops still nest.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce

from scry._compiler.ir import nodes as n
from scry._compiler.ir.fold import integer
from scry._compiler.ir.operations import Op, Type

ALWAYS = integer(Type.BOOL, 1)


@dataclass(eq=False)
class Run:
    guard: n.Value
    statements: list[n.Leaf]


@dataclass(eq=False)
class Repeat:
    guard: n.Value
    loop: n.Loop
    steps: list[Step] = field(default_factory=list)
    entered: n.Value = field(default_factory=lambda: n.Value(Type.BOOL))
    """The guard of an iteration's first step."""
    again: n.Value = ALWAYS
    """Whether an iteration has reached its end."""
    count: n.Value = field(default_factory=lambda: n.Value(Type.I32))
    """How many iterations there are to undo. It is defined after the loop."""
    outputs: dict[n.Value, n.Value] = field(default_factory=dict)
    """So are these, each as a value of the last iteration."""
    stays: n.Value | None = None
    """Set if the last iteration only fails a test, and so isn't counted: the guard after that."""


Step = Run | Repeat
_Arrival = tuple[n.Value, tuple[n.Value, ...]]


def flatten(body: n.Body) -> list[Step]:
    flattener = _Flattener()
    flattener.body(body, ALWAYS)
    return flattener.steps


def walk(steps: list[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, Repeat):
            yield from walk(step.steps)


def leaves(steps: list[Step]) -> Iterator[n.Leaf]:
    return (s for step in walk(steps) if isinstance(step, Run) for s in step.statements)


def defined(step: Step) -> list[n.Value]:
    """The values that it gives to the steps after it."""
    if isinstance(step, Repeat):
        return [step.count, *step.outputs]
    return [value for s in step.statements for value in n.results(s)]


class _Flattener:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._arrivals: dict[n.Label, list[_Arrival]] = defaultdict(list)
        """The exits so far to blocks that haven't ended."""
        self._passed: dict[n.If, n.Value | None] = {}

    def body(self, body: n.Body, guard: n.Value) -> n.Value | None:
        """It gives the guard of the end, if that can be reached."""
        onward: n.Value | None = guard
        for s in body:
            assert onward
            before = self._pending()
            if isinstance(s, n.Leaf):
                self._add(onward, s)
            elif isinstance(s, n.Exit):
                self._arrivals[s.label].append((onward, s.values))
                onward = None
            elif isinstance(s, n.Loop):
                self._loop(s, onward)
                onward = None
            else:
                ends = self._if(s, onward) if isinstance(s, n.If) else self._block(s, onward)
                if self._pending() != before or not ends:
                    onward = reduce(self._either, ends) if ends else None
                if isinstance(s, n.If):
                    self._passed[s] = onward
        return onward

    def _pending(self) -> int:
        return sum(map(len, self._arrivals.values()))

    def _add(self, guard: n.Value, s: n.Leaf) -> None:
        last = self.steps[-1] if self.steps else None
        if isinstance(last, Run) and last.guard is guard:
            last.statements.append(s)
        else:
            self.steps.append(Run(guard, [s]))

    def _compute(self, op: Op, *args: n.Value, result: n.Value | None = None) -> n.Value:
        result = result or n.Value(args[-1].type)
        self._add(ALWAYS, n.Compute(result, op, args))
        return result

    def _either(self, first: n.Value, second: n.Value) -> n.Value:
        return self._compute(Op.OR, first, second)

    def _if(self, s: n.If, guard: n.Value) -> list[n.Value]:
        conditions = s.condition, self._compute(Op.NOT, s.condition)
        guards = [self._compute(Op.AND, guard, condition) for condition in conditions]
        return [end for end in map(self.body, n.bodies(s), guards) if end]

    def _block(self, s: n.Block, guard: n.Value) -> list[n.Value]:
        end = self.body(s.body, guard)
        arrivals = self._arrivals.pop(s.label, [])
        for at, result in enumerate(s.label.results if arrivals else ()):
            chosen = arrivals[-1][1][at]
            for taken, values in arrivals[:-1]:
                if values[at] is not chosen:
                    chosen = self._compute(Op.SELECT, taken, values[at], chosen)
            self._compute(Op.SELECT, ALWAYS, chosen, chosen, result=result)
        return [taken for taken, _ in arrivals] + ([end] if end else [])

    def _loop(self, s: n.Loop, guard: n.Value) -> None:
        repeat, inner = Repeat(guard, s), _Flattener()
        repeat.again = inner.body(s.body, repeat.entered) or integer(Type.BOOL, 0)
        repeat.steps = inner.steps
        self.steps.append(repeat)
        within = {*s.params, *(value for step in inner.steps for value in defined(step))}
        outside: dict[n.Value, n.Value] = {}

        def output(value: n.Value) -> n.Value:
            if value in within and value not in outside:
                outside[value] = n.Value(value.type)
                repeat.outputs[outside[value]] = value
            return outside.get(value, value)

        only = inner._pending() == 1
        for label, arrivals in inner._arrivals.items():
            for taken, values in arrivals:
                reached = guard if only else self._compute(Op.AND, guard, output(taken))
                self._arrivals[label].append((reached, tuple(map(output, values))))
        test = next((x for x in s.body if not isinstance(x, n.Compute | n.Load)), None)
        if only and isinstance(test, n.If) and set(s.params).issuperset(outside):
            sides = [[type(each) for each in body] for body in n.bodies(test)]
            repeat.stays = inner._passed[test] if sides == [[n.Exit], []] else None
