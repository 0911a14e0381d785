"""The types that a host shares with a shader, with their layout in memory."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from scry._compiler.spirv.constants import constant_value
from scry._compiler.spirv.module import Decorations, Module, malformed, name_of
from scry._compiler.spirv.names import Decoration, Op, StorageClass
from scry.errors import CompileError, UnsupportedError

MAX_NESTING = 64
MAX_PARTS = 1 << 16  # Members at all levels, counting each array's element once.
WRAPPER = "<wrapper>"  # Names a struct that a compiler has put around an array or a matrix.
RAW_BYTES = "<bytes>"  # Ends the name of a buffer that takes data of any type.
# By their encoding, with the names that they have in ml_dtypes.
_OTHER_FLOATS = {0: "bfloat16", 4214: "float8_e4m3fn", 4215: "float8_e5m2"}
LOOSE_UNIFORMS = "DefaultUniforms"  # The struct that holds the uniforms declared outside any block.


@dataclass(frozen=True)
class Scalar:
    kind: str  # "f", "i" or "u"
    size: int
    bits_of: str = ""
    """The float that it really is, where NumPy lacks that and the host sees its bits."""

    def __str__(self) -> str:
        return self.bits_of or f"{self.kind}{8 * self.size}"


@dataclass(frozen=True, kw_only=True)
class Reference(Scalar):
    """A buffer reference, which the host sees as a u64."""

    name: str
    target: Callable[[], Struct] = field(compare=False, repr=False)
    """The block is read only when it is asked for, since it may hold this very reference."""

    def __str__(self) -> str:
        return f"reference<{self.name}>"


@dataclass(frozen=True)
class Vector:
    scalar: Scalar
    count: int

    def __str__(self) -> str:
        return f"vec{self.count}<{self.scalar}>"


@dataclass(frozen=True)
class Matrix:
    scalar: Scalar
    columns: int
    rows: int
    stride: int
    row_major: bool

    @property
    def in_memory(self) -> Array:
        """The array of vectors that holds it."""
        outer, inner = (self.rows, self.columns) if self.row_major else (self.columns, self.rows)
        return Array(Vector(self.scalar, inner), outer, self.stride)

    def __str__(self) -> str:
        return f"{'row-major ' * self.row_major}mat{self.columns}x{self.rows}<{self.scalar}>"


@dataclass(frozen=True)
class Array:
    element: Type
    length: int | None  # None for a runtime array.
    stride: int

    def __str__(self) -> str:
        return f"array<{self.element}{'' if self.length is None else f', {self.length}'}>"


class Member(NamedTuple):
    name: str
    offset: int
    type: Type
    named: bool = True  # False where the module is stripped and the name is scry's.


@dataclass(frozen=True)
class Struct:
    name: str
    members: tuple[Member, ...]

    def __str__(self) -> str:
        return self.name or "struct"

    # Cached, or structs that each hold the last one twice would take exponential time.
    @cached_property
    def extent(self) -> int:
        return max((m.offset + extent(m.type) for m in self.members), default=0)

    @cached_property
    def alignment(self) -> int:
        return max((alignment(m.type) for m in self.members), default=1)


Type = Scalar | Vector | Matrix | Array | Struct


def extent(type_: Type, runtime_length: int = 0) -> int:
    """The offset after the last byte that holds data."""
    match type_:
        case Scalar():
            return type_.size
        case Vector():
            return type_.scalar.size * type_.count
        case Matrix():
            return extent(type_.in_memory)
        case Array():
            length = type_.length or runtime_length
            return (length - 1) * type_.stride + extent(type_.element) if length else 0
        case Struct():
            if runtime_length and runtime_array(type_):
                last = max(type_.members, key=lambda member: member.offset)
                return last.offset + extent(last.type, runtime_length)
            return type_.extent


def alignment(type_: Type) -> int:
    """By the rules of std430 and WGSL."""
    match type_:
        case Scalar():
            return type_.size
        case Vector():
            return type_.scalar.size * (4 if type_.count == 3 else type_.count)
        case Matrix():
            return alignment(type_.in_memory)
        case Array():
            return alignment(type_.element)
        case Struct():
            return type_.alignment


def runtime_array(type_: Type) -> Array | None:
    """The runtime array that `type_` is, or ends with."""
    if isinstance(type_, Struct) and type_.members:
        return runtime_array(max(type_.members, key=lambda member: member.offset).type)
    return type_ if isinstance(type_, Array) and type_.length is None else None


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _join_columns(struct: Struct) -> Type:
    """Undo naga's split of a uniform's two-row matrices, for std140, into `m_col0`, `m_col1`..."""
    if not struct.name.startswith("std140_"):
        return struct
    members: list[Member] = []
    for member in struct.members:
        found = re.fullmatch(r"(.+_|)col([1-3])", member.name)
        column = member.type
        if found and members and isinstance(column, Vector) and column.count == 2:
            first, index, stride = members[-1], int(found[2]), extent(column)
            name = found[1].removesuffix("_")
            starts = first.name == f"{found[1]}col0" and first.type == column
            continues = first.name == name and isinstance(first.type, Matrix)
            if (starts or continues) and member.offset == first.offset + index * stride:
                matrix = Matrix(column.scalar, index + 1, 2, stride, row_major=False)
                members[-1] = Member(name, first.offset, matrix)
                continue
        members.append(member)
    if members and not members[0].name:  # The whole struct was one matrix.
        return members[0].type
    return Struct(struct.name.removeprefix("std140_"), tuple(members))


def check_nesting(module: Module) -> None:
    """Everything that walks a type recurses, and visits a struct wherever it is a member."""
    depths: dict[int, int] = {}
    parts: dict[int, int] = {}
    for inst in module.find(Op.TypeStruct, Op.TypeArray, Op.TypeRuntimeArray):
        depths[inst.id] = 1 + max((depths.get(part, 0) for part in inst.args), default=0)
        if depths[inst.id] > MAX_NESTING:
            raise CompileError(f"Structs and arrays nest more than {MAX_NESTING} deep, the limit.")
        members = inst.args if inst.op == Op.TypeStruct else inst.args[:1]
        parts[inst.id] = len(members) + sum(parts.get(member, 0) for member in members)
        if parts[inst.id] > MAX_PARTS:
            raise CompileError(too_many_parts(parts[inst.id]))


def too_many_parts(count: int) -> str:
    return (
        f"A type has {count:,} members at all levels; the limit is {MAX_PARTS:,}. "
        "Use arrays for members that repeat."
    )


def local_sizes(module: Module) -> list[int]:
    """The bytes of each variable that an invocation has to itself."""
    own = (StorageClass.Function, StorageClass.Private)
    pointers = Counter(
        i.type for i in module.instructions if i.op == Op.Variable and i.args[0] in own
    )
    reader, sizes = TypeReader(module), list[int]()
    for pointer, count in pointers.items():
        with suppress(UnsupportedError):  # Such as a cooperative matrix, whose size is unknown.
            sizes += [extent(reader.read(module.defs[pointer].args[1]))] * count
    return sizes


class TypeReader:
    """Reads the types of a frozen module. Where it gives no layout, that of std430 is assumed."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._structs: dict[int, Struct] = {}
        check_nesting(module)

    def read(self, type_id: int, member: Decorations | None = None) -> Type:
        """`member` decorates the struct member that holds it, which is what lays matrices out."""
        inst = self._module.defs[type_id]
        match inst.op:
            case Op.TypeBool:
                return Scalar("u", 4)
            case Op.TypeInt:
                return Scalar("i" if inst.args[1] else "u", inst.args[0] // 8)
            case Op.TypeFloat if len(inst.args) == 1:
                return Scalar("f", inst.args[0] // 8)
            case Op.TypeFloat:
                return Scalar("u", inst.args[0] // 8, _OTHER_FLOATS.get(inst.args[1], ""))
            case Op.TypeVector:
                return self._vector(type_id)
            case Op.TypeMatrix:
                column, member = self._vector(inst.args[0]), member or {}
                (stride,) = member.get(Decoration.MatrixStride, (alignment(column),))
                row_major = Decoration.RowMajor in member
                return Matrix(column.scalar, inst.args[1], column.count, stride, row_major)
            case Op.TypeArray | Op.TypeRuntimeArray:
                element = self.read(inst.args[0], member)
                length = int(constant_value(self._module, inst.args[1])) if inst.args[1:] else None
                natural = (round_up(extent(element), alignment(element)),)
                (stride,) = self._module.decorations(type_id).get(Decoration.ArrayStride, natural)
                return Array(element, length, stride)
            case Op.TypeStruct if self._module.names.get(type_id) == WRAPPER and inst.args:
                return self.struct(type_id).members[0].type
            case Op.TypeStruct:
                return _join_columns(self.struct(type_id))
            case Op.TypePointer if inst.args[0] == StorageClass.PhysicalStorageBuffer:
                name = self._module.names.get(inst.args[1], "struct")
                return Reference("u", 8, name=name, target=partial(self._target, inst.args[1]))
        raise UnsupportedError(f"scry can't lay out {name_of(Op, inst.op)} in memory.")

    def struct(self, type_id: int) -> Struct:
        if type_id not in self._structs:
            members: dict[str, Member] = {}
            end = 0
            for index, member_id in enumerate(self._module.defs[type_id].args):
                decorations = self._module.decorations(type_id, index)
                type_ = self.read(member_id, decorations)
                (offset,) = decorations.get(Decoration.Offset, (round_up(end, alignment(type_)),))
                name = given = self._module.member_names.get((type_id, index), "")
                while not name or name in members:
                    name = f"{name}_" if name else f"m{index}"
                members[name] = Member(name, offset, type_, named=name == given)
                end = offset + extent(type_)
            name = self._module.names.get(type_id, "")
            self._structs[type_id] = Struct(name, tuple(members.values()))
        return self._structs[type_id]

    def _target(self, type_id: int) -> Struct:
        """What isn't a block, as Slang's pointers need not be, is the first of any number."""
        type_ = self.read(type_id)
        if isinstance(type_, Struct) and Decoration.Block in self._module.decorations(type_id):
            return type_
        items = Array(type_, None, round_up(extent(type_), alignment(type_)))
        return Struct("", (Member("items", 0, items),))

    def _vector(self, type_id: int) -> Vector:
        component, count = self._module.defs[type_id].args
        scalar = self.read(component)
        if not isinstance(scalar, Scalar):
            raise malformed("a vector's components are not scalars")
        return Vector(scalar, count)
