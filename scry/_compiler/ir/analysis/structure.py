"""How the statements of a body nest."""

from __future__ import annotations

from collections.abc import Callable

from scry._compiler.ir import nodes as n


def loops(body: n.Body) -> list[n.Loop]:
    return [statement for statement in n.walk(body) if isinstance(statement, n.Loop)]


def plan_loops(body: n.Body, plan: Callable[[n.Loop, int], int]) -> int:
    """Give `plan` each loop and its size in statements, inner ones first. It returns a new size."""
    total = 0
    for statement in body:
        inner = sum(plan_loops(part, plan) for part in n.bodies(statement))
        total += 1 + (plan(statement, inner) if isinstance(statement, n.Loop) else inner)
    return total


def holding(body: n.Body, wanted: Callable[[n.Statement], bool]) -> set[n.Statement]:
    """The statements that are wanted, and all those around them."""
    found: set[n.Statement] = set()
    for statement in reversed(list(n.walk(body))):
        if wanted(statement) or not all(map(found.isdisjoint, n.bodies(statement))):
            found.add(statement)
    return found


def final_blocks(body: n.Body) -> set[n.Label]:
    """The blocks after whose end nothing more of `body` runs."""
    if not body or isinstance(body[-1], n.Loop):
        return set()
    own = {body[-1].label} if isinstance(body[-1], n.Block) else set()
    return own.union(*map(final_blocks, n.bodies(body[-1])))


def is_case(statement: n.Statement) -> bool:
    """Whether it is an `If` whose first body ends in an exit, as each case of a `switch` does."""
    last = statement.then[-1:] if isinstance(statement, n.If) else ()
    return bool(last) and isinstance(last[0], n.Exit)


def branch_depth(body: n.Body) -> int:
    """How deep `If`s nest."""
    depths = (isinstance(s, n.If) + branch_depth(inner) for s in body for inner in n.bodies(s))
    return max(depths, default=0)
