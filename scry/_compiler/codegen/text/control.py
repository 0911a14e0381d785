"""Branches, blocks, loops and exits, written without `goto`.

An exit is written as nothing if its block ends there anyway, and as `return` if the function ends
with its block. Otherwise the block becomes a loop that runs once, and the exit a `break`. Where
that must leave inner loops too, it first sets a flag, which is tested after each of them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import assert_never

from scry._compiler.codegen.text.code import Code
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.structure import is_case
from scry._compiler.ir.analysis.unrolling import Unrolled
from scry._compiler.ir.fold import fold
from scry._compiler.ir.operations import Type
from scry._compiler.ir.passes.else_branches import add_else_branches

PASSES = (add_else_branches,)
"""The text is right without them, but has more loops to break out of."""

_MOST_CASES = 16
_FALSE, _TRUE = n.Const(Type.BOOL, 0), n.Const(Type.BOOL, 1)
_RETURN = n.Label()

Ends = frozenset[n.Label]  # The blocks whose end is the next thing to run.


def write_body(
    code: Code, body: n.Body, leaf: Callable[[n.Leaf], None], unrolled: Mapping[n.Loop, Unrolled]
) -> None:
    """Add the whole body of a function that returns nothing. Its inputs must be defined already.

    `leaf` adds the lines of one statement, and gives its results to `code.define`. It is called
    once for each copy of a loop in `unrolled`.
    """
    _Writer(code, leaf, unrolled).body(body, frozenset({_RETURN}))


@dataclass
class _Scope:
    """A block or a loop. A `break` leaves one loop at a time, so flags do the rest."""

    ends: Ends
    start: int
    """The blank lines here are for its flag, and for the loop that a `break` needs."""
    is_loop: bool
    flag: str = ""
    crossed: dict[str, None] = field(default_factory=dict)
    """The flags of outer scopes that an exit from this one may have set."""


class _Writer:
    def __init__(
        self, code: Code, leaf: Callable[[n.Leaf], None], unrolled: Mapping[n.Loop, Unrolled]
    ) -> None:
        self._code = code
        self._leaf = leaf
        self._unrolled = unrolled
        self._scopes: list[_Scope] = []
        self._results: dict[n.Label, list[str]] = {}
        self._returns: set[n.Label] = set()
        self._in_cases = 0

    def body(self, body: n.Body, ends: Ends) -> None:
        for exiting, run in itertools.groupby(body, is_case):
            statements = tuple(run)
            if exiting and len(statements) > _MOST_CASES:
                self._cases(statements)
            else:
                self._statements(statements, ends if statements[-1] is body[-1] else frozenset())

    def _cases(self, cases: n.Body) -> None:
        """Mesa nests what follows each `break`, and lavapipe skips what is nested 80 deep."""
        step = math.isqrt(len(cases))
        self._in_cases += 1
        for start in range(0, len(cases), step):
            self._open(frozenset(), is_loop=True)
            self._statements(cases[start : start + step], frozenset())
            self._code.add("break;")
            self._close()
        self._in_cases -= 1

    def _statements(self, body: n.Body, ends: Ends) -> None:
        code = self._code
        for statement in body:
            after = ends if statement is body[-1] else frozenset()
            code.boundaries.add(len(code.lines))
            match statement:
                case n.Compute() if known := self._fold(statement):
                    code.assume(statement.result, known)
                case n.Compute() | n.Load() | n.Store() | n.Atomic():
                    self._leaf(statement)
                case n.Barrier() | n.Subgroup() | n.Print() | n.ImageAccess():
                    self._leaf(statement)
                case n.If():
                    self._if(statement, after)
                case n.Block():
                    self._block(statement, after)
                case n.Loop():
                    self._loop(statement, after)
                case n.Exit():
                    self._exit(statement, after)
                case _:
                    assert_never(statement)

    def _fold(self, compute: n.Compute) -> n.Const | None:
        """Its result, if it works on integers that are constant in this copy of a loop."""
        known, type = [], compute.result.type
        for arg in map(self._code.resolve, compute.args):
            if not isinstance(arg, n.Const) or arg.type.is_float:
                return None
            known.append(arg)
        return None if type.is_float else fold(compute.op, type, known)

    def _if(self, branch: n.If, ends: Ends) -> None:
        code = self._code
        with code.block(code.dialect.branch.format(condition=code[branch.condition])):
            self.body(branch.then, ends)
            if branch.otherwise:
                code.add("} else {")
                self.body(branch.otherwise, ends)

    def _block(self, block: n.Block, ends: Ends) -> None:
        code, label = self._code, block.label
        variables = self._results[label] = [code.variable(value.type) for value in label.results]
        if _RETURN in ends:
            self._returns.add(label)
        scope = self._open(ends | {label}, is_loop=False)
        self.body(block.body, scope.ends)
        if scope.is_loop:
            code.add("break;")
        self._close()
        for value, variable in zip(label.results, variables, strict=True):
            code.define(value, variable)

    def _loop(self, loop: n.Loop, ends: Ends) -> None:
        code, unrolled = self._code, self._unrolled.get(loop)
        if unrolled:
            self._open(ends, is_loop=False)
            values = loop.initial
            for _ in range(unrolled.trips):
                self._carry(loop.params, values)
                self.body(unrolled.each, frozenset())
                values = loop.next
            self._carry(loop.params, values)
            self.body(unrolled.last, ends)
        else:
            variables = [code.variable(value.type, code[value]) for value in loop.initial]
            self._open(ends, is_loop=True)
            for parameter, variable in zip(loop.params, variables, strict=True):
                code.define(parameter, variable)
            self.body(loop.body, frozenset())
            for variable, value in zip(variables, loop.next, strict=False):
                code.add(f"{variable} = {code[value]};")
        self._close()

    def _carry(self, parameters: tuple[n.Value, ...], values: tuple[n.Value, ...]) -> None:
        """Start a copy of a loop's body. NVIDIA's driver would take minutes to fold the counter."""
        code = self._code
        given = [(code.resolve(value), code[value]) for value in values]
        for parameter, (value, text) in zip(parameters, given, strict=False):
            if isinstance(value, n.Const) and not value.type.is_float:
                code.assume(parameter, value)
            else:
                code.define(parameter, text)

    def _exit(self, exit: n.Exit, ends: Ends) -> None:
        code, label = self._code, exit.label
        for variable, value in zip(self._results[label], exit.values, strict=True):
            code.add(f"{variable} = {code[value]};")
        if label in ends:
            return
        if label in self._returns and not self._in_cases:
            code.add("return;")
            return
        depth = max(at for at, scope in enumerate(self._scopes) if label in scope.ends)
        target, *crossed = self._scopes[depth:]
        target.is_loop = True
        if crossed:
            target.flag = f"left{target.start}"
            code.add(f"{target.flag} = {code[_TRUE]};")
        for scope in crossed:
            scope.crossed[target.flag] = None
        code.add("break;")

    def _open(self, ends: Ends, *, is_loop: bool) -> _Scope:
        self._scopes.append(_Scope(ends, len(self._code.lines), is_loop))
        self._code.lines += ("", "")
        return self._scopes[-1]

    def _close(self) -> None:
        code, scope = self._code, self._scopes.pop()
        if not scope.is_loop:
            return
        if scope.flag:
            code.lines[scope.start] = code.declaration(scope.flag, Type.BOOL, code[_FALSE])
        code.lines[scope.start + 1] = f"{code.dialect.loop} {{"
        code.add("}")
        if scope.crossed:
            leaving = code.dialect.branch.format(condition=" | ".join(scope.crossed))
            code.add(f"{leaving} {{ break; }}")
