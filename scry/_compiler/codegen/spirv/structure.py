"""Fits the IR's exits to SPIR-V's constructs.

A block is usually no construct at all: its exits are the ends of an `if` and its `else`, the breaks
of a loop that ends it, or returns. Any other block becomes a `switch` of one case, which its exits
break out of.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from scry._compiler.ir import nodes as n

Labels = frozenset[n.Label]

# Each `else` and each return is a level of nesting to a driver. A break is none.
_MOST_EXITS = 16
_DEEPEST_ELSE = 32


class Structure:
    def __init__(self, body: n.Body) -> None:
        self.falls: set[n.Exit] = set()
        """The exits that need no branch, as nothing lies between them and their block's end."""
        self.returns: set[n.Label] = set()
        """The blocks after which nothing runs."""
        self.ends: dict[n.Loop | n.Label, Labels] = {}
        """For each loop and each block that is a switch, the blocks that end where it does."""
        self._switches: set[n.Label] = set()
        self._broken: Labels = frozenset()
        """The blocks that end with one of the loops around the present statement."""
        self._exits = Counter(each.label for each in n.walk(body) if isinstance(each, n.Exit))
        self.body = self._body(body, frozenset(), True, 0)
        """The same code, with an `else` in place of an early exit where that saves a construct."""

    def _body(self, body: n.Body, tail: Labels, last: bool, depth: int) -> n.Body:
        """The blocks of `tail` end where this body does. If it is `last`, so does the function."""
        done: list[n.Statement] = []
        for at, s in enumerate(body):
            if isinstance(s, n.If) and at + 1 < len(body) and depth < _DEEPEST_ELSE:
                if self._leaves(s.then, tail):
                    both = replace(s, otherwise=s.otherwise + body[at + 1 :])
                    return (*done, self._statement(both, tail, last, depth))
                if self._leaves(s.otherwise, tail):
                    both = replace(s, then=s.then + body[at + 1 :])
                    return (*done, self._statement(both, tail, last, depth))
            if at + 1 == len(body):
                done.append(self._statement(s, tail, last, depth))
            elif isinstance(end := body[at + 1], n.Exit) and end.label in tail and not end.values:
                return (*done, self._statement(s, tail, last, depth))
            else:
                done.append(self._statement(s, frozenset(), False, depth))
        return tuple(done)

    def _leaves(self, arm: n.Body, tail: Labels) -> bool:
        """Whether no lane comes out of an arm, and some would need a switch to get away."""
        wanted = {label for label in tail - self.returns if self._exits[label] <= _MOST_EXITS}
        if not wanted or not arm or not isinstance(arm[-1], n.Exit | n.Loop):
            return False
        return any(isinstance(s, n.Exit) and s.label in wanted for s in n.walk(arm))

    def _statement(self, s: n.Statement, tail: Labels, last: bool, depth: int) -> n.Statement:
        if isinstance(s, n.If):
            then, otherwise = (self._body(arm, tail, last, depth + 1) for arm in n.bodies(s))
            return replace(s, then=then, otherwise=otherwise)
        if isinstance(s, n.Block):
            if last and self._exits[s.label] <= _MOST_EXITS:
                self.returns.add(s.label)
            block = replace(s, body=self._body(s.body, tail | {s.label}, last, depth))
            if s.label in self._switches:
                self.ends[s.label] = tail | {s.label}
            return block
        if isinstance(s, n.Loop):
            outer, self._broken = self._broken, self._broken | tail
            loop = replace(s, body=self._body(s.body, frozenset(), False, depth))
            self._broken, self.ends[loop] = outer, tail
            return loop
        if isinstance(s, n.Exit):
            s = replace(s)  # A pass may have put one object in two places.
            if s.label in tail:
                self.falls.add(s)
            elif s.label not in self._broken and s.label not in self.returns:
                self._switches.add(s.label)
        return s
