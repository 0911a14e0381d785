"""SPIR-V's types, each with its flat list of scalars and its layout in memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from scry._compiler.ir import limits
from scry._compiler.ir.hardware import Hardware
from scry._compiler.ir.lowering.fragments import Fragment
from scry._compiler.ir.operations import FLOATS, INTEGERS, Type
from scry._compiler.spirv import matrices
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.module import Instruction, Module, name_of

_BFLOAT = 0  # Among the encodings of floats.
_MATRIX = spv.Op.TypeCooperativeMatrixKHR
_LARGEST_MATRIX = 1024


class Lacking(Exception):
    """Names something that the IR can't express. The lowering adds the instruction and line."""


class Member(NamedTuple):
    shape: Shape
    name: str
    offset: int
    first: int
    """Its position among the struct's scalars."""
    volatile: bool


class Run(NamedTuple):
    """Scalars of one type that are adjacent in memory: a lone one, or a vector."""

    offset: int
    type: Type
    width: int


@dataclass(frozen=True, eq=False)
class Shape:
    """A type. Vectors, matrices and arrays are all `length` elements, `stride` bytes apart."""

    op: int
    count: int = 0
    """Of scalars. A pointer is one, as a handle."""
    size: int = 0
    """In bytes, without padding at the end."""
    align: int = 1
    scalar: Type = Type.I32
    signed: bool = False
    inner: Shape | None = None
    length: int = 0
    stride: int = 0
    members: tuple[Member, ...] = ()
    storage: int = -1
    """A pointer's storage class."""
    target: int = 0
    """The id of a buffer reference's type. It may hold the reference, so it isn't `inner`."""
    open_ended: bool = False
    """Whether a dynamic index into this vector is bounded only by the view."""
    bfloat: bool = False
    """Whether its scalars are bfloat16, as I16."""
    fragment: Fragment | None = None
    """Of a cooperative matrix, which is a sequence of one lane's elements."""

    @property
    def layout(self) -> Fragment:
        if self.fragment is None:
            raise ValueError("an operand is no cooperative matrix")
        return self.fragment

    @property
    def element(self) -> Shape:
        """The element of a sequence, or what a pointer points to."""
        if self.inner is None:
            raise ValueError("a scalar has no elements")
        return self.inner

    @property
    def padded_size(self) -> int:
        return _round_up(self.size, self.align)

    @property
    def scalar_align(self) -> int:
        return max((stored_type(run.type).size for run in self.runs), default=1)

    @cached_property
    def holds_bool(self) -> bool:
        if self.members:
            return any(member.shape.holds_bool for member in self.members)
        return self.scalar is Type.BOOL or bool(self.length and self.element.holds_bool)

    @cached_property
    def runs(self) -> tuple[Run, ...]:
        """Where its scalars lie in memory, in their order."""
        if self.count > limits.MAX_VALUE_SCALARS:
            remedy = "Copy large arrays in a loop."
            raise limits.exceeded("scalars in one value", limits.MAX_VALUE_SCALARS, remedy)
        return tuple(self._runs()) if self.count else ()

    @cached_property
    def types(self) -> tuple[Type, ...]:
        return tuple(run.type for run in self.runs for _ in range(run.width))

    def part(self, index: int) -> tuple[Shape, int, int]:
        """A member or element: its shape, its byte offset, and its position among the scalars."""
        if self.op == spv.Op.TypeStruct:
            member = self.members[index]
            return member.shape, member.offset, member.first
        if index >= self.length:
            raise IndexError(index)
        return self.element, index * self.stride, index * self.element.count

    def _runs(self) -> Iterator[Run]:
        if self.op == spv.Op.TypeVector and self.stride == self.element.size and self.length <= 4:
            yield Run(0, self.scalar, self.length)
        elif self.members or self.length:
            for index in range(len(self.members) or self.length):
                shape, offset, _ = self.part(index)
                yield from (Run(offset + start, type, width) for start, type, width in shape.runs)
        else:
            yield Run(0, self.scalar, 1)


def as_buffer_block(block: Shape) -> Shape:
    """Shaders index a vector that ends a block as if it were a runtime array, as GPUs let them."""
    *others, last = block.members
    if last.shape.op != spv.Op.TypeVector:
        return block
    opened = last._replace(shape=replace(last.shape, open_ended=True))
    return replace(block, members=(*others, opened))


def stored_type(type: Type) -> Type:
    return Type.I32 if type is Type.BOOL else type


class Shapes(dict[int, Shape]):
    """Shapes by type id, made on first use so that an unused type is never refused."""

    def __init__(self, module: Module, hardware: Hardware) -> None:
        self.module = module
        self._hardware = hardware
        self._heights: dict[int, int] = {}
        self._open: list[int] = []

    def __missing__(self, type_id: int) -> Shape:
        self._open.append(type_id)
        try:
            self._check_height(len(self._open))
            shape = self[type_id] = self._make(self.module.defs[type_id])
        finally:
            self._open.pop()
        return shape

    def of(self, value_id: int) -> Shape:
        return self[self.module.defs[value_id].type]

    def literal(self, constant_id: int) -> int | None:
        """The bits of an integer constant, or None for any other id."""
        inst = self.module.defs[constant_id]
        if inst.op in (spv.Op.Constant, spv.Op.ConstantNull):
            return words_to_int(inst.args)
        return None

    def _child(self, type_id: int) -> Shape:
        shape, parent = self[type_id], self._open[-1]
        height = max(self._heights.get(parent, 0), self._heights.get(type_id, 0) + 1)
        self._heights[parent] = height
        self._check_height(height)
        return shape

    def _check_height(self, height: int) -> None:
        if height > limits.MAX_TYPE_DEPTH:
            raise limits.exceeded("types inside each other", limits.MAX_TYPE_DEPTH, "Flatten them.")

    def _make(self, inst: Instruction) -> Shape:
        op, args = inst.op, inst.args
        stride = self.module.decorations(inst.id).get(spv.Decoration.ArrayStride, (0,))[0]
        match op:
            case spv.Op.TypeVoid:
                return Shape(op)
            case spv.Op.TypeBool:
                return _scalar(op, Type.BOOL)
            case spv.Op.TypeInt:
                return _scalar(op, INTEGERS[args[0]], signed=bool(args[1]))
            case spv.Op.TypeFloat:
                if args == (16, _BFLOAT):
                    return replace(_scalar(op, Type.I16), bfloat=True)
                if len(args) > 1:
                    raise Lacking("8-bit floats")
                return _scalar(op, FLOATS[args[0]])
            case spv.Op.TypeCooperativeMatrixKHR:
                fragment = self._fragment(matrices.matrix_of(self.module, inst.id))
                elements = _sequence(op, self._child(args[0]), fragment.slots)
                return replace(elements, fragment=fragment)
            case spv.Op.TypeVector:
                vector = _sequence(op, self._child(args[0]), args[1])
                return replace(vector, align=min(vector.size & -vector.size, 16))
            case spv.Op.TypeMatrix:
                return _sequence(op, self._child(args[0]), args[1])
            case spv.Op.TypeArray:
                length = self.literal(args[1])
                if not length or length >> 32:
                    raise ValueError("an array's length is not a positive 32-bit constant")
                element = self._child(args[0])
                return _sequence(op, element, length, stride if self._keeps_layout(element) else 0)
            case spv.Op.TypeRuntimeArray:
                return _sequence(op, self._child(args[0]), 0, stride)
            case spv.Op.TypeStruct:
                return self._struct(inst)
            case spv.Op.TypePointer:
                if args[0] == spv.StorageClass.PhysicalStorageBuffer:
                    reference = _scalar(op, Type.I64)
                    return replace(reference, stride=stride, storage=args[0], target=args[1])
                target = self._child(args[1])
                stride = stride or target.padded_size
                return replace(_scalar(op, Type.I64), inner=target, stride=stride, storage=args[0])
        raise Lacking(name_of(spv.Op, op))

    def _fragment(self, matrix: matrices.Matrix) -> Fragment:
        lanes, size = self._hardware.lanes, matrix.rows * matrix.columns
        if not lanes:
            raise Lacking("cooperative matrices, where subgroups vary in size")
        if matrix.scope != matrices.SUBGROUP:
            raise Lacking("cooperative matrices that aren't a subgroup's")
        if size.bit_count() != 1 or not lanes <= size <= _LARGEST_MATRIX:
            raise Lacking(
                f"the cooperative {matrix.use} matrix {matrix}, whose size is no power of two from "
                f"{lanes} to {_LARGEST_MATRIX}"
            )
        return Fragment(matrix, lanes, self._on_tensor_cores)

    @cached_property
    def _on_tensor_cores(self) -> bool:
        """All of a module's matrices are, or none, since one may be converted to another."""
        if not self._hardware.tensor_cores:
            return False
        offered = frozenset(matrices.Product.of(*each) for each in matrices.TENSOR_CORES)
        shapes = {matrix[:3] for product in offered for matrix in product}
        module = self.module
        types = (matrices.matrix_of(module, t.id) for t in module.find(_MATRIX))
        products = (i for i in module.instructions if i.op == spv.Op.CooperativeMatrixMulAddKHR)
        return all(each[:3] in shapes for each in types) and all(
            matrices.product_of(module, each) in offered for each in products
        )

    def _keeps_layout(self, part: Shape) -> bool:
        """naga's layouts give a bool one byte. Only in a workgroup block do they bind anyone."""
        blocks = spv.Capability.WorkgroupMemoryExplicitLayoutKHR in self.module.capabilities
        return blocks or not part.holds_bool

    def _struct(self, inst: Instruction) -> Shape:
        members = []
        count, size, align = 0, 0, 1
        explicit = all(self._keeps_layout(self._child(type_id)) for type_id in inst.args)
        for index, type_id in enumerate(inst.args):
            shape, marks = self._child(type_id), self.module.decorations(inst.id, index)
            if spv.Decoration.MatrixStride in marks:
                stride = marks[spv.Decoration.MatrixStride][0]
                shape = _with_matrix_layout(shape, stride, spv.Decoration.RowMajor in marks)
            given = marks.get(spv.Decoration.Offset) if explicit else None
            offset = given[0] if given else _round_up(size, shape.align)
            name = self.module.member_names.get((inst.id, index), "")
            volatile = spv.Decoration.Volatile in marks or spv.Decoration.Coherent in marks
            members.append(Member(shape, name, offset, count, volatile))
            count += shape.count
            size, align = max(size, offset + shape.size), max(align, shape.align)
        return Shape(inst.op, count, size, align, members=tuple(members))


def array_of(type: Type, width: int, length: int) -> Shape:
    """Of vectors, or of scalars if `width` is 1. A length of 0 is known only at run time."""
    element = _scalar(spv.Op.TypeFloat if type.is_float else spv.Op.TypeInt, type)
    if width > 1:
        element = _sequence(spv.Op.TypeVector, element, width)
    return _sequence(spv.Op.TypeArray if length else spv.Op.TypeRuntimeArray, element, length)


def words_to_int(words: tuple[int, ...]) -> int:
    return sum(word << 32 * position for position, word in enumerate(words))


def _scalar(op: int, type: Type, signed: bool = False) -> Shape:
    size = stored_type(type).size
    return Shape(op, 1, size, size, type, signed)


def _sequence(op: int, element: Shape, length: int, stride: int = 0) -> Shape:
    stride = stride or element.padded_size or 1
    size = (length - 1) * stride + element.size if length else 0
    count = length * element.count
    return replace(
        Shape(op, count, size, element.align, element.scalar, element.signed),
        inner=element,
        length=length,
        stride=stride,
        bfloat=element.bfloat,
    )


def _with_matrix_layout(shape: Shape, stride: int, row_major: bool) -> Shape:
    """SPIR-V puts a matrix's layout on the struct member that holds it, perhaps in arrays."""
    if shape.op != spv.Op.TypeMatrix:
        inner = _with_matrix_layout(shape.element, stride, row_major)
        return _sequence(shape.op, inner, shape.length, shape.stride)
    column = shape.element
    if row_major:
        column = _sequence(column.op, column.element, column.length, stride)
    return _sequence(shape.op, column, shape.length, shape.scalar.size if row_major else stride)


def _round_up(size: int, align: int) -> int:
    return -(-size // align) * align
