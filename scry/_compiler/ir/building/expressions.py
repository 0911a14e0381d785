"""Python's operators on IR values, so that expansions read as formulas."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import TypeAlias

from scry._compiler.ir.building.builder import Builder
from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.fold import constant
from scry._compiler.ir.nodes import Value
from scry._compiler.ir.operations import FLOATS, INTEGERS, Op, Type


class Expr:
    """A value with its builder. On integers, `<` is signed and `>>` is logical."""

    __slots__ = ("b", "type", "value")

    def __init__(self, builder: Builder, value: Value) -> None:
        self.b = builder
        self.value = value
        self.type = value.type

    def like(self, other: Operand) -> Expr:
        """A Python number as a constant of this type."""
        return other if isinstance(other, Expr) else Expr(self.b, constant(self.type, other))

    def op(self, op: Op, *others: Operand) -> Expr:
        return Expr(self.b, self.b.op(op, self.value, *(self.like(x).value for x in others)))

    def convert(self, op: Op, type: Type) -> Expr:
        return Expr(self.b, self.b.convert(op, type, self.value))

    def resize(self, type: Type, signed: bool = False) -> Expr:
        """An integer or a float at another width."""
        if type.is_float:
            return self.convert(Op.FCONVERT, type)
        return Expr(self.b, self.b.resize(type, self.value, signed))

    def as_int(self) -> Expr:
        return self.convert(Op.BITCAST, INTEGERS[self.type.bits])

    def as_float(self) -> Expr:
        return self.convert(Op.BITCAST, FLOATS[self.type.bits])

    def select(self, chosen: Expr, other: Operand) -> Expr:
        return self.op(Op.SELECT, chosen, chosen.like(other))

    def equals(self, other: Operand) -> Expr:
        return self._either(Op.EQ, Op.FEQ, other)

    def is_nan(self) -> Expr:
        return self.op(Op.FNE, self)

    def sloping(self, slopes: Callable[[], Iterable[tuple[Expr, Expr]]]) -> Expr:
        """State its derivative by each argument, where that of its own formula is wrong."""
        if not self.b.slopes:
            return self
        result = self.op(Op.DETACH)
        for argument, slope in slopes():
            result = result.op(Op.SLOPE, argument.resize(self.type), slope)
        return result

    def _either(self, on_ints: Op, on_floats: Op, other: Operand) -> Expr:
        return self.op(on_floats if self.type.is_float else on_ints, other)

    def __add__(self, other: Operand) -> Expr:
        return self._either(Op.ADD, Op.FADD, other)

    def __sub__(self, other: Operand) -> Expr:
        return self._either(Op.SUB, Op.FSUB, other)

    def __rsub__(self, other: float) -> Expr:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Expr:
        return self._either(Op.MUL, Op.FMUL, other)

    def __truediv__(self, other: Operand) -> Expr:
        return self.op(Op.FDIV, other)

    def __rtruediv__(self, other: float) -> Expr:
        return self.like(other) / self

    def __neg__(self) -> Expr:
        return self.op(Op.FNEG) if self.type.is_float else 0 - self

    def __abs__(self) -> Expr:
        if self.type.is_float:
            return self.op(Op.FABS)
        sign = self.op(Op.ASHR, self.type.bits - 1)  # See `spirv/passes/negations.py`.
        return (self ^ sign) - sign

    def __invert__(self) -> Expr:
        return self.op(Op.NOT)

    def __and__(self, other: Operand) -> Expr:
        return self.op(Op.AND, other)

    def __or__(self, other: Operand) -> Expr:
        return self.op(Op.OR, other)

    def __xor__(self, other: Operand) -> Expr:
        return self.op(Op.XOR, other)

    def __lshift__(self, other: Operand) -> Expr:
        return self.op(Op.SHL, other)

    def __rshift__(self, other: Operand) -> Expr:
        return self.op(Op.LSHR, other)

    def __lt__(self, other: Operand) -> Expr:
        return self._either(Op.SLT, Op.FLT, other)

    def __le__(self, other: Operand) -> Expr:
        return self._either(Op.SLE, Op.FLE, other)

    def __gt__(self, other: Operand) -> Expr:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Expr:
        return self.like(other) <= self


Operand: TypeAlias = Expr | float
Vector: TypeAlias = Sequence[Expr]


def wrap(builder: Builder, values: Scalars) -> list[Expr]:
    return [Expr(builder, value) for value in values]


def unwrap(exprs: Iterable[Expr]) -> Scalars:
    return tuple(expr.value for expr in exprs)


def total(terms: Iterable[Expr]) -> Expr:
    return reduce(Expr.__add__, terms)


def dot(left: Vector, right: Vector) -> Expr:
    return total(x * y for x, y in zip(left, right, strict=True))


def join_bits(parts: Vector) -> Expr:
    """One integer from the bits of several scalars, the lowest first."""
    width = parts[0].type.bits
    whole = INTEGERS[width * len(parts)]
    shifted = (part.as_int().resize(whole) << width * at for at, part in enumerate(parts))
    return reduce(Expr.__or__, shifted)


def split_bits(whole: Expr, type: Type) -> list[Expr]:
    """The inverse of `join_bits`, giving scalars of `type`."""
    parts = (whole.as_int() >> first for first in range(0, whole.type.bits, type.bits))
    return [part.resize(INTEGERS[type.bits]).convert(Op.BITCAST, type) for part in parts]
