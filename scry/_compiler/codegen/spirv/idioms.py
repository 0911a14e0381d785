"""Finds the instructions that the lowering spelled out, where Vulkan does better with the original.

`OpSMod` and the subgroup's built-ins have bounds that the proofs of indexes know, `OpIsInf` is safe
from fast arithmetic, and a product's high half needs no 64-bit integers.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from scry._compiler.codegen.spirv.code import Code, Operand
from scry._compiler.codegen.spirv.scalars import apply
from scry._compiler.codegen.spirv.subgroups import built_in, elect, shuffle_xor
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import Builtin, Op, SubgroupOp, Type
from scry._compiler.spirv import names as spv

Pattern: TypeAlias = "str | float | Builtin | tuple[Op | SubgroupOp, *tuple[Pattern, ...]]"
"""A name for any value, a constant, an input, or an operation and its arguments."""


class Idiom(NamedTuple):
    write: Callable[..., Operand]
    """Takes the code and the operands of `args`."""
    args: tuple[n.Value, ...]


def _are_words(*values: n.Value) -> bool:
    return all(x.type.bits == 32 for x in values)


class _Rule(NamedTuple):
    pattern: Pattern
    write: Callable[..., Operand]
    """Takes the code and the named values, in the alphabet's order."""
    accepts: Callable[..., bool] = _are_words
    """Takes the named values. The result has 32 bits, or is a BOOL."""


def _instruction(op: int, type: Type) -> Callable[..., Operand]:
    return lambda code, *args: code.scalar(op, type, *(arg.id for arg in args))


def _high_half(op: int) -> Callable[..., Operand]:
    def write(code: Code, x: Operand, y: Operand) -> Operand:
        word = code.type(Type.I32)
        halves = code.emit(op, code.editor.declare(spv.Op.TypeStruct, 0, word, word), x.id, y.id)
        return code.scalar(spv.Op.CompositeExtract, Type.I32, halves, 1)

    return write


def _by_positive_constant(x: n.Value, y: n.Value) -> bool:
    return isinstance(y, n.Const) and y.signed > 0


def _products(widen: Op, instruction: int) -> tuple[_Rule, _Rule]:
    product: Pattern = (Op.MUL, (widen, "x"), (widen, "y"))
    return (
        _Rule((Op.TRUNC, (Op.LSHR, product, 32)), _high_half(instruction)),
        _Rule((Op.TRUNC, product), lambda code, x, y: apply(code, Op.MUL, x, y)),
    )


_LANE: Pattern = (Op.AND, Builtin.LOCAL_INDEX, (Op.SUB, Builtin.SUBGROUP_SIZE, 1))
_REST: Pattern = (Op.SREM, "x", "y")
_OPPOSED: Pattern = (Op.AND, (Op.NE, _REST, 0), (Op.SLT, (Op.XOR, _REST, "y"), 0))
_RULES = (
    _Rule(
        (Op.SELECT, _OPPOSED, (Op.ADD, _REST, "y"), _REST),
        _instruction(spv.Op.SMod, Type.I32),
        _by_positive_constant,
    ),
    _Rule((Op.FEQ, (Op.FABS, "x"), math.inf), _instruction(spv.Op.IsInf, Type.BOOL)),
    *_products(Op.ZEXT, spv.Op.UMulExtended),
    *_products(Op.SEXT, spv.Op.SMulExtended),
    _Rule(_LANE, lambda code: built_in(code, spv.BuiltIn.SubgroupLocalInvocationId)),
    _Rule(
        (Op.UDIV, Builtin.LOCAL_INDEX, Builtin.SUBGROUP_SIZE),
        lambda code: built_in(code, spv.BuiltIn.SubgroupId),
    ),
    _Rule((Op.EQ, _LANE, (SubgroupOp.FIRST, _LANE)), elect),
    _Rule((SubgroupOp.SHUFFLE, "x", (Op.XOR, _LANE, "y")), shuffle_xor),
)


class Idioms:
    def __init__(self, body: n.Body) -> None:
        self.found: dict[n.Statement, Idiom] = {}
        self.needless: set[n.Statement] = set()
        """The statements that only served those."""
        statements = list(n.walk(body))
        pure = [each for each in statements if isinstance(each, n.Compute | n.Subgroup)]
        self._definitions = {result: each for each in pure for result in n.results(each)}
        uses = Counter(value for each in statements for value in n.operands(each))
        for statement in reversed(pure):
            if not any(uses[result] for result in n.results(statement)):
                self.needless.add(statement)
                uses.subtract(statement.args)
            elif idiom := self._recognize(statement):
                self.found[statement] = idiom
                uses.subtract(statement.args)
                uses.update(idiom.args)

    def _recognize(self, statement: n.Compute | n.Subgroup) -> Idiom | None:
        result = n.results(statement)[0]
        for rule in _RULES if result.type in (Type.I32, Type.BOOL) else ():
            named: dict[str, n.Value] = {}
            if self._matches(rule.pattern, result, named):
                args = tuple(named[name] for name in sorted(named))
                if rule.accepts(*args):
                    return Idiom(rule.write, args)
        return None

    def _matches(self, pattern: Pattern, value: n.Value, named: dict[str, n.Value]) -> bool:
        if isinstance(pattern, tuple):
            source = self._definitions.get(value)
            if source is None or source.op is not pattern[0]:
                return False
            pairs = zip(pattern[1:], source.args, strict=True)
            return all(self._matches(part, arg, named) for part, arg in pairs)
        if isinstance(pattern, Builtin):
            return isinstance(value, n.Input) and value.builtin is pattern
        if isinstance(pattern, str):
            return named.setdefault(pattern, value) == value
        return isinstance(value, n.Const) and value.number == pattern
