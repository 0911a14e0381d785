"""LLVM IR as text, which is many times quicker to write and parse than llvmlite's objects."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import NamedTuple

from scry._compiler.ir import fold
from scry._compiler.ir.nodes import Const
from scry._compiler.ir.operations import Type

NAMES = {
    Type.BOOL: "i1",
    Type.I8: "i8",
    Type.I16: "i16",
    Type.I32: "i32",
    Type.I64: "i64",
    Type.F16: "half",
    Type.F32: "float",
    Type.F64: "double",
}
INTEGERS = {8: Type.I8, 16: Type.I16, 32: Type.I32, 64: Type.I64}


def type_name(type: Type, lanes: int = 1) -> str:
    return NAMES[type] if lanes == 1 else f"<{lanes} x {NAMES[type]}>"


class Operand(NamedTuple):
    """An LLVM value: a scalar, or a vector if `lanes` is above 1. It formats as `type ref`."""

    type: Type
    lanes: int
    ref: str

    @property
    def llvm_type(self) -> str:
        return type_name(self.type, self.lanes)

    @property
    def suffix(self) -> str:
        """Its type as an overloaded intrinsic's name spells it, such as `v8f32`."""
        scalar = "i1" if self.type is Type.BOOL else self.type.label
        return scalar if self.lanes == 1 else f"v{self.lanes}{scalar}"

    def __str__(self) -> str:
        return f"{type_name(self.type, self.lanes)} {self.ref}"


def literal(const: Const, lanes: int = 1) -> Operand:
    """A constant of the IR, in every lane."""
    if const.type is Type.BOOL:
        text = "true" if const.bits else "false"
    elif const.type is Type.F16:
        text = f"0xH{const.bits:04X}"
    elif const.type.is_float:
        text = f"0x{_double_bits(const):016X}"
    else:
        text = str(const.signed)
    if lanes > 1:
        text = f"splat ({NAMES[const.type]} {text})"
    return Operand(const.type, lanes, text)


def number(type: Type, value: float, lanes: int = 1) -> Operand:
    """The constant that is nearest to a Python number, in every lane."""
    return literal(fold.constant(type, value), lanes)


def byte_string(data: bytes) -> str:
    """The type and value of a constant array of bytes."""
    escaped = "\\" + data.hex("\\") if data else ""
    return f'[{len(data)} x i8] c"{escaped}"'


def _double_bits(const: Const) -> int:
    """LLVM writes a float as the double of the same value."""
    if const.type is Type.F64:
        return const.bits
    if const.bits >> 23 & 0xFF == 0xFF:  # Widened by hand, so that a NaN keeps its payload.
        return const.bits >> 31 << 63 | 0x7FF << 52 | (const.bits & 0x7FFFFF) << 29
    return int.from_bytes(struct.pack("<d", const.number), "little")


class Builder:
    """Writes the functions of one module, each from top to bottom.

    Pointers and aggregates have no `Operand`: make them with `assign`, and spell their types.
    """

    def __init__(self) -> None:
        self.block = "entry"
        """The label of the block being written."""
        self._lines: list[str] = []
        self._globals: dict[str, None] = {}
        self._count = 0

    def text(self) -> str:
        return "\n".join([*self._globals, *self._lines, ""])

    def declare(self, line: str) -> None:
        """Add a line outside any function, once: a global, a declaration or metadata."""
        self._globals[line] = None

    def begin_function(self, header: str) -> None:
        """`header` is all that stands between `define` and the brace."""
        self._lines.append(f"define {header} {{")
        self.begin("entry")

    def end_function(self) -> None:
        self._lines.append("}")

    def name(self) -> str:
        """A new local name, for a value that will be defined later."""
        self._count += 1
        return f"%v{self._count}"

    def label(self) -> str:
        """A new block's label, without the percent sign."""
        self._count += 1
        return f"b{self._count}"

    def begin(self, label: str) -> None:
        """Start a block. The one before must have its terminator."""
        self._lines.append(f"{label}:")
        self.block = label

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def reserve(self) -> int:
        """Leave room for instructions that aren't known yet, such as a loop's phis."""
        self._lines.append("")
        return len(self._lines) - 1

    def insert(self, place: int, instruction: str) -> None:
        """Add an instruction at a place that `reserve` gave."""
        self._lines[place] += instruction + "\n"

    def assign(self, instruction: str) -> str:
        """Write an instruction, and return the name of its result."""
        self._count += 1
        name = f"%v{self._count}"
        self._lines.append(f"{name} = {instruction}")
        return name

    def emit(self, type: Type, lanes: int, instruction: str) -> Operand:
        return Operand(type, lanes, self.assign(instruction))

    def jump(self, label: str) -> None:
        self._lines.append(f"br label %{label}")

    def branch(self, condition: Operand, then: str, otherwise: str) -> None:
        self._lines.append(f"br {condition}, label %{then}, label %{otherwise}")

    def phi(self, incoming: Iterable[tuple[Operand, str]]) -> Operand:
        """`incoming` pairs each value with the label of the block that it comes from."""
        pairs = list(incoming)
        first = pairs[0][0]
        sources = ", ".join(f"[{value.ref}, %{label}]" for value, label in pairs)
        return self.emit(first.type, first.lanes, f"phi {first.llvm_type} {sources}")

    def binary(self, opcode: str, a: Operand, b: Operand | float) -> Operand:
        """`opcode` may carry flags. Here and in `compare`, a number takes the type of `a`."""
        other = b if isinstance(b, Operand) else number(a.type, b, a.lanes)
        return self.emit(a.type, a.lanes, f"{opcode} {a}, {other.ref}")

    def compare(self, predicate: str, a: Operand, b: Operand | float) -> Operand:
        other = b if isinstance(b, Operand) else number(a.type, b, a.lanes)
        opcode = "fcmp" if a.type.is_float else "icmp"
        return self.emit(Type.BOOL, a.lanes, f"{opcode} {predicate} {a}, {other.ref}")

    def select(self, condition: Operand, a: Operand, b: Operand) -> Operand:
        return self.emit(a.type, a.lanes, f"select {condition}, {a}, {b}")

    def cast(self, opcode: str, a: Operand, type: Type) -> Operand:
        return self.emit(type, a.lanes, f"{opcode} {a} to {type_name(type, a.lanes)}")

    def freeze(self, a: Operand) -> Operand:
        """Turn undef or poison into some ordinary value."""
        return self.emit(a.type, a.lanes, f"freeze {a}")

    def splat(self, a: Operand, lanes: int) -> Operand:
        """A scalar in every lane. A value that has those lanes already is returned as it is."""
        if a.lanes == lanes:
            return a
        if not a.ref.startswith("%"):
            return Operand(a.type, lanes, f"splat ({a})")
        vector = type_name(a.type, lanes)
        first = self.assign(f"insertelement {vector} poison, {a}, i32 0")
        mask = f"<{lanes} x i32> zeroinitializer"
        return self.emit(a.type, lanes, f"shufflevector {vector} {first}, {vector} poison, {mask}")

    def extract(self, vector: Operand, lane: int) -> Operand:
        return self.emit(vector.type, 1, f"extractelement {vector}, i32 {lane}")

    def pack(self, scalars: list[Operand]) -> Operand:
        """A vector of two or more scalars."""
        vector = Operand(scalars[0].type, len(scalars), "poison")
        for lane, scalar in enumerate(scalars):
            vector = vector._replace(
                ref=self.assign(f"insertelement {vector}, {scalar}, i32 {lane}")
            )
        return vector

    def call(self, type: Type, lanes: int, function: str, *args: Operand | str) -> Operand:
        """A string argument is `type value`. Names that begin with `llvm.` need no declaration."""
        arguments = ", ".join(map(str, args))
        return self.emit(type, lanes, f"call {type_name(type, lanes)} @{function}({arguments})")

    def intrinsic(self, name: str, a: Operand, *rest: Operand | str) -> Operand:
        """Call `llvm.<name>`, overloaded on the type of `a`, which the result has too."""
        return self.call(a.type, a.lanes, f"llvm.{name}.{a.suffix}", a, *rest)
