"""Branches that give values, for code that is written as expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.flow import FlowBuilder
from scry._compiler.ir.fold import integer
from scry._compiler.ir.nodes import Const, Value
from scry._compiler.ir.operations import Op

Action = Callable[[], Scalars]


def choose(b: FlowBuilder, cases: Iterable[tuple[Value, Action]], otherwise: Action) -> Scalars:
    """Each lane does the action of the first condition that holds for it."""
    key, done = b.new_key(), b.begin_block()
    for condition, action in cases:
        if not isinstance(condition, Const):
            arm = b.begin_if(condition)
            b.assign(key, action())
            b.jump(done)
            b.end_if(arm)
        elif condition.bits:
            otherwise = action
            break
    b.assign(key, otherwise())
    b.jump(done)
    b.end_block(done)
    return b.variables.pop(key)


def over_elements(
    b: FlowBuilder, index: Value, count: int, action: Callable[[int], Scalars]
) -> Scalars:
    """Do `action` with the number that `index` holds. One that is out of range is the last."""
    if isinstance(index, Const) or count == 1:
        return action(min(index.bits if isinstance(index, Const) else 0, count - 1))
    key, done = b.new_key(), b.begin_block()

    def search(first: int, end: int) -> None:
        while end - first > 1:
            middle = (first + end) // 2
            arm = b.begin_if(b.op(Op.ULT, index, integer(index.type, middle)))
            search(first, middle)
            b.end_if(arm)
            first = middle
        b.assign(key, action(first))
        b.jump(done)

    search(0, count)
    b.end_block(done)
    return b.variables.pop(key)
