"""Makes a pass from a rule, which need only say what becomes of one statement or one body.

A rule sees inner bodies first, and is not shown its own results. To change how a value is computed,
it defines the same `Value` by other statements, so that the users need no change. It may name new
regions, and new inputs that `Function.inputs` lacks: both lists are brought up to date.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeAlias, assert_never

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.accesses import regions_used

Pass: TypeAlias = Callable[[n.Function], n.Function]
"""It leaves the function that it is given as it was."""


def rewrite(
    function: n.Function, rule: Callable[[n.Statement], Iterable[n.Statement]]
) -> n.Function:
    """Put `rule(statement)` in the place of each statement."""
    return rewrite_bodies(function, lambda body: tuple(new for s in body for new in rule(s)))


def rewrite_bodies(function: n.Function, rule: Callable[[n.Body], n.Body]) -> n.Function:
    """Put `rule(body)` in the place of each body, for a rule that looks at neighbours."""
    body = _apply(function.body, rule)
    if body == function.body:
        return function
    used = dict.fromkeys(
        value
        for statement in n.walk(body)
        for value in n.operands(statement)
        if isinstance(value, (n.Input, n.Length))
    )
    # Consumers lay both lists out in order, so those that stay keep theirs.
    inputs = tuple(value for value in dict.fromkeys([*function.inputs, *used]) if value in used)
    needed = regions_used(body, inputs)
    regions = tuple(r for r in dict.fromkeys([*function.regions, *needed]) if r in needed)
    return replace(function, regions=regions, inputs=inputs, body=body)


def _apply(body: n.Body, rule: Callable[[n.Body], n.Body]) -> n.Body:
    statements = list(body)
    for at, s in enumerate(body):
        if isinstance(s, n.Leaf):
            continue
        match s:
            case n.If():
                then, otherwise = _apply(s.then, rule), _apply(s.otherwise, rule)
                if (then, otherwise) != n.bodies(s):
                    statements[at] = replace(s, then=then, otherwise=otherwise)
            case n.Block() | n.Loop():
                if (inner := _apply(s.body, rule)) != s.body:
                    statements[at] = replace(s, body=inner)
            case n.Exit():
                pass
            case _:
                assert_never(s)
    return rule(tuple(statements))
