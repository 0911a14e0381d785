"""The bits of scalar constants, and the arithmetic that OpSpecConstantOp does on them."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from scry._compiler.spirv.module import Instruction
from scry._compiler.spirv.names import Op
from scry.errors import UnsupportedError

SCALAR_TYPES = frozenset({Op.TypeBool, Op.TypeInt, Op.TypeFloat})
DIVISIONS = frozenset({Op.UDiv, Op.SDiv, Op.UMod, Op.SRem, Op.SMod})
_FLOAT_FORMATS = {16: "<e", 32: "<f", 64: "<d"}
_SMALLEST_NORMAL_F16 = 2.0**-14


class Scalar(NamedTuple):
    """A scalar type. `kind` is "bool", "int", "uint" or "float"."""

    kind: str
    width: int

    @classmethod
    def of(cls, definition: Instruction) -> Scalar:
        if definition.op == Op.TypeBool:
            return cls("bool", 1)
        if definition.op == Op.TypeInt:
            return cls("int" if definition.args[1] else "uint", definition.args[0])
        if len(definition.args) > 1:
            raise UnsupportedError("scry can't evaluate constants of bfloat16 or 8-bit floats.")
        return cls("float", definition.args[0])

    @property
    def dtype(self) -> str:
        return "bool" if self.kind == "bool" else f"{self.kind}{self.width}"

    def decode(self, bits: int) -> bool | int | float:
        bits &= (1 << self.width) - 1
        if self.kind == "float":
            raw = bits.to_bytes(self.width // 8, "little")
            return float(struct.unpack(_FLOAT_FORMATS[self.width], raw)[0])
        if self.kind == "int":
            return bits - (bits >> (self.width - 1) << self.width)
        return bool(bits) if self.kind == "bool" else bits

    def encode(self, value: bool | int | float) -> int:
        if self.kind != "float":
            return int(bool(value) if self.kind == "bool" else value) & (1 << self.width) - 1
        try:
            raw = struct.pack(_FLOAT_FORMATS[self.width], value)
        except OverflowError:
            raw = struct.pack(_FLOAT_FORMATS[self.width], math.copysign(math.inf, value))
        return int.from_bytes(raw, "little")

    def constant(self, type_id: int, result: int, bits: int) -> Instruction:
        if self.kind == "bool":
            return Instruction(Op.ConstantTrue if bits else Op.ConstantFalse, type_id, result)
        # A narrow signed number fills its word with its sign.
        bits = int(self.decode(bits)) if self.kind == "int" else bits & (1 << self.width) - 1
        words = (bits & 0xFFFFFFFF, bits >> 32 & 0xFFFFFFFF)
        return Instruction(Op.Constant, type_id, result, words if self.width > 32 else words[:1])


def constant_bits(inst: Instruction) -> int:
    """The bits of a scalar constant, or a specialization constant's default. Undefined is 0."""
    if inst.op in (Op.Constant, Op.SpecConstant):
        return sum(word << 32 * at for at, word in enumerate(inst.args))
    return int(inst.op in (Op.ConstantTrue, Op.SpecConstantTrue))


def evaluate(op: int, result: Scalar, arguments: Sequence[tuple[Scalar, int]]) -> int:
    """The bits that one of `OPERATIONS` gives. Raises ZeroDivisionError."""
    kind, function = OPERATIONS[op]
    values = (Scalar(kind, scalar.width).decode(bits) for scalar, bits in arguments)
    if op in _SHIFTS:
        value, count = values
        return result.encode(function(value, int(count) % result.width))
    return result.encode(function(*values))


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _quantize(value: float) -> float:
    half = Scalar("float", 16)
    value = half.decode(half.encode(value))
    return math.copysign(0.0, value) if abs(value) < _SMALLEST_NORMAL_F16 else value


_SHIFTS = frozenset({Op.ShiftRightLogical, Op.ShiftRightArithmetic, Op.ShiftLeftLogical})

# Opcode: how it reads its operands, and what it computes.
OPERATIONS: dict[int, tuple[str, Callable[..., Any]]] = {
    Op.SConvert: ("int", operator.pos),
    Op.UConvert: ("uint", operator.pos),
    Op.FConvert: ("float", operator.pos),
    Op.QuantizeToF16: ("float", _quantize),
    Op.SNegate: ("int", operator.neg),
    Op.Not: ("uint", operator.invert),
    Op.IAdd: ("uint", operator.add),
    Op.ISub: ("uint", operator.sub),
    Op.IMul: ("uint", operator.mul),
    Op.UDiv: ("uint", operator.floordiv),
    Op.SDiv: ("int", _quotient),
    Op.UMod: ("uint", operator.mod),
    Op.SRem: ("int", lambda a, b: a - b * _quotient(a, b)),
    Op.SMod: ("int", operator.mod),
    Op.ShiftRightLogical: ("uint", operator.rshift),
    Op.ShiftRightArithmetic: ("int", operator.rshift),
    Op.ShiftLeftLogical: ("uint", operator.lshift),
    Op.BitwiseOr: ("uint", operator.or_),
    Op.BitwiseXor: ("uint", operator.xor),
    Op.BitwiseAnd: ("uint", operator.and_),
    Op.LogicalOr: ("bool", operator.or_),
    Op.LogicalAnd: ("bool", operator.and_),
    Op.LogicalNot: ("bool", operator.not_),
    Op.LogicalEqual: ("bool", operator.eq),
    Op.LogicalNotEqual: ("bool", operator.ne),
    Op.IEqual: ("uint", operator.eq),
    Op.INotEqual: ("uint", operator.ne),
    Op.ULessThan: ("uint", operator.lt),
    Op.SLessThan: ("int", operator.lt),
    Op.UGreaterThan: ("uint", operator.gt),
    Op.SGreaterThan: ("int", operator.gt),
    Op.ULessThanEqual: ("uint", operator.le),
    Op.SLessThanEqual: ("int", operator.le),
    Op.UGreaterThanEqual: ("uint", operator.ge),
    Op.SGreaterThanEqual: ("int", operator.ge),
}
