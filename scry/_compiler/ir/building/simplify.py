"""Algebraic identities, applied as each operation is emitted. None changes a float's rounding."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from scry._compiler.ir.fold import integer
from scry._compiler.ir.nodes import Compute, Const, Value
from scry._compiler.ir.operations import PACKED_DOTS, Op, Type

COMMUTATIVE = frozenset({Op.ADD, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.EQ, Op.NE})

_ZERO_IS_NEUTRAL = frozenset({Op.ADD, Op.SUB, Op.OR, Op.XOR, Op.SHL, Op.LSHR, Op.ASHR})
# not (a op b) is (b opposite a).
_OPPOSITE = {
    Op.EQ: Op.NE,
    Op.NE: Op.EQ,
    Op.FEQ: Op.FNE,
    Op.FNE: Op.FEQ,
    Op.ULT: Op.ULE,
    Op.ULE: Op.ULT,
    Op.SLT: Op.SLE,
    Op.SLE: Op.SLT,
}
# The inner operations that each one undoes, if it returns to the first type.
_UNDOES = {
    Op.NOT: (Op.NOT,),
    Op.FNEG: (Op.FNEG,),
    Op.BITCAST: (Op.BITCAST,),
    Op.TRUNC: (Op.ZEXT, Op.SEXT),
}


class Emitter(Protocol):
    """What the identities need of a builder."""

    @property
    def definitions(self) -> Mapping[Value, Compute]: ...

    def op(self, op: Op, *args: Value) -> Value: ...


def simplify(b: Emitter, op: Op, type: Type, args: tuple[Value, ...]) -> Value | None:
    """A cheaper value that equals the operation's result, if there is one."""
    if op is Op.SELECT:
        return _select(b, *args)
    if len(args) == 1:
        return _unary(b, op, type, args[0])
    if op is Op.ADD:
        for dot, other in (args, args[::-1]):
            source = b.definitions.get(dot)
            if source and source.op in PACKED_DOTS and source.args[2] == integer(Type.I32, 0):
                return b.op(source.op, *source.args[:2], other)
    if len(args) == 2 and isinstance(args[-1], Const) and not args[0].type.is_float:
        return _with_constant(b, op, args[0], args[-1])
    return None


def _unary(b: Emitter, op: Op, type: Type, value: Value) -> Value | None:
    source = b.definitions.get(value)
    if source is None:
        return None
    if source.op in _UNDOES.get(op, ()) and source.args[0].type is type:
        return source.args[0]
    if op is Op.NOT and source.op in _OPPOSITE:
        return b.op(_OPPOSITE[source.op], *reversed(source.args))
    return None


def _select(b: Emitter, condition: Value, chosen: Value, other: Value) -> Value | None:
    if isinstance(condition, Const):
        return chosen if condition.bits else other
    if chosen == other:
        return chosen
    if chosen.type is Type.BOOL:
        if chosen is condition or chosen == integer(Type.BOOL, 1):
            return b.op(Op.OR, condition, other)
        if other is condition or other == integer(Type.BOOL, 0):
            return b.op(Op.AND, condition, chosen)
    return None


def _with_constant(b: Emitter, op: Op, value: Value, constant: Const) -> Value | None:
    bits, type = constant.bits, constant.type
    if bits == 0 and op in _ZERO_IS_NEUTRAL:
        return value
    if (bits == 0 and op in (Op.MUL, Op.AND)) or (bits == type.mask and op is Op.OR):
        return constant
    if (bits == 1 and op in (Op.MUL, Op.SDIV)) or (bits == type.mask and op is Op.AND):
        return value
    if bits.bit_count() == 1 and op is Op.UDIV:
        return b.op(Op.LSHR, value, integer(type, bits.bit_length() - 1))
    if bits.bit_count() == 1 and op is Op.UREM:
        return b.op(Op.AND, value, integer(type, bits - 1))
    if bits == 0 and op is Op.NE:
        source = b.definitions.get(value)
        if source and source.op is Op.SELECT and source.args[1:] == (integer(type, 1), constant):
            return source.args[0]
    return None
