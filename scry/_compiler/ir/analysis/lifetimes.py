"""When each value is defined and last needed. Time counts statements in the order of the text."""

from __future__ import annotations

from scry._compiler.ir import nodes as n


class Lifetimes:
    """What a loop takes from outside is needed until its end. Inputs are left out."""

    def __init__(self, body: n.Body) -> None:
        self.born: dict[n.Value, int] = {}
        """In ascending order."""
        self.last: dict[n.Value, int] = {}
        """It lacks the values that nothing reads."""
        self.ends: dict[n.Statement, int] = {}
        """When each statement is over."""
        self._now = 0
        self._depths: dict[n.Value, int] = {}  # The loops around each definition.
        self._loops: list[set[n.Value]] = []  # For each open loop, the outer values that it reads.
        self._body(body)

    def _body(self, body: n.Body) -> None:
        for statement in body:
            self._now += 1
            if isinstance(statement, n.Loop):
                self._loop(statement)
            else:
                self._use(n.operands(statement))
                for inner in n.bodies(statement):
                    self._body(inner)
                self._now += isinstance(statement, n.Block)
                self._define(n.results(statement))
            self.ends[statement] = self._now

    def _loop(self, loop: n.Loop) -> None:
        self._use(loop.initial)
        self._loops.append(set())
        self._define(loop.params)
        self._body(loop.body)
        self._now += 1
        self._use(loop.next)
        self.last.update(dict.fromkeys(self._loops.pop(), self._now))

    def _define(self, values: tuple[n.Value, ...]) -> None:
        for value in values:
            self.born[value], self._depths[value] = self._now, len(self._loops)

    def _use(self, values: tuple[n.Value, ...]) -> None:
        for value in values:
            if value in self.born:
                self.last[value] = self._now
                if self._depths[value] < len(self._loops):
                    self._loops[self._depths[value]].add(value)
