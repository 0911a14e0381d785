"""Make handlers out of formulas."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.expressions import Expr, unwrap, wrap
from scry._compiler.ir.lowering.context import Context, Handler
from scry._compiler.ir.operations import Op
from scry._compiler.spirv.module import Instruction


def vector(c: Context, id: int) -> list[Expr]:
    return wrap(c.b, c.get(id))


def components(c: Context, ids: tuple[int, ...]) -> Iterable[tuple[Expr, ...]]:
    """The operands of each component. A scalar operand goes with all of them."""
    operands = [vector(c, id) for id in ids]
    count = max(map(len, operands))
    return zip(*(x * count if len(x) == 1 else x for x in operands), strict=True)


def direct(op: Op, swapped: bool = False) -> Handler:
    """One IR operation for each component."""

    def handler(c: Context, inst: Instruction) -> Scalars:
        operands = map(c.get, reversed(inst.args) if swapped else inst.args)
        return tuple(c.b.op(op, *args) for args in zip(*operands, strict=True))

    return handler


def each(formula: Callable[..., Expr]) -> Handler:
    """A formula for one component."""
    return lambda c, inst: unwrap(formula(*args) for args in components(c, inst.args))


def each_pair(formula: Callable[..., tuple[Expr, Expr]]) -> Handler:
    """A formula for one component of both members of a struct."""

    def handler(c: Context, inst: Instruction) -> Scalars:
        first, second = zip(*(formula(*args) for args in components(c, inst.args)), strict=True)
        return unwrap(first + second)

    return handler


def whole(formula: Callable[..., Iterable[Expr]]) -> Handler:
    """A formula on all the scalars of each operand."""
    return lambda c, inst: unwrap(formula(*(vector(c, id) for id in inst.args)))
