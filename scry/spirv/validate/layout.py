"""Buffers and push constants: their slots, and where their members lie.

Any layout passes that keeps scalars aligned and members apart: the scalar layout's rules.
"""

from __future__ import annotations

from typing import NamedTuple

from scry.spirv.module import Decorations, Instruction
from scry.spirv.names import Decoration, Op, StorageClass
from scry.spirv.validate.context import ARRAYS, TYPES, Context, InvalidError, require

_BLOCKS = (StorageClass.Uniform, StorageClass.StorageBuffer, StorageClass.PushConstant)
_DATA = (Op.TypeBool, Op.TypeInt, Op.TypeFloat, Op.TypeVector, Op.TypeMatrix, Op.TypeStruct)
_HANDLES = TYPES - {*_DATA, *ARRAYS, Op.TypePointer, Op.TypeCooperativeMatrixKHR}
_REFERENCE_BYTES = 8
_MAX_BYTES = 1 << 32


class _Extent(NamedTuple):
    size: int
    alignment: int


def check_resources(context: Context) -> None:
    context.check_each(context.module.find(Op.Variable), _Layouts(context).check_variable)


class _Layouts:
    """The depth of types is limited by now, so this may recurse."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.decorations = context.module.decorations
        self.structs: dict[int, _Extent] = {}

    def check_variable(self, context: Context, inst: Instruction) -> None:
        storage, pointee = context.pointer_type(inst.type)
        held = context.defs[pointee]
        while held.op in ARRAYS and storage != StorageClass.PushConstant:
            held = context.defs[held.args[0]]
        if storage == StorageClass.UniformConstant:
            require(held.op in _HANDLES, "is a uniform outside a block")
        marks = self.decorations(held.id)
        if storage in _BLOCKS:
            old_style = Decoration.BufferBlock in marks and storage == StorageClass.Uniform
            require(old_style or Decoration.Block in marks, "needs a struct decorated as a Block")
            if storage == StorageClass.Uniform and not old_style:
                context.uniforms.add(inst.id)
            if held.id in context.unsized:
                require(old_style or storage == StorageClass.StorageBuffer, "has a runtime array")
        if storage in _BLOCKS or (storage == StorageClass.Workgroup and Decoration.Block in marks):
            self._struct(held)

    def _struct(self, struct: Instruction) -> _Extent:
        if struct.id in self.structs:
            return self.structs[struct.id]
        members = []
        for index, type_id in enumerate(struct.args):
            marks = self.decorations(struct.id, index)
            what = f"member {index} of %{struct.id}"
            require(Decoration.Offset in marks, f"has no Offset for {what}")
            offset, extent = marks[Decoration.Offset][0], self._extent(type_id, marks)
            require(offset % extent.alignment == 0, f"has {what} at a misaligned offset")
            members.append((offset, index, extent))
        end = 0
        for offset, index, extent in sorted(members):
            require(offset >= end, f"has member {index} of %{struct.id} overlapping another")
            end = offset + extent.size
        require(end <= _MAX_BYTES, f"has a struct %{struct.id} of over 4 GiB")
        if struct.id in self.context.unsized:
            require(max(members) == members[-1], "has a member after its runtime array")
        alignment = max((extent.alignment for _, _, extent in members), default=1)
        self.structs[struct.id] = _Extent(end, alignment)
        return self.structs[struct.id]

    def _extent(self, type_id: int, marks: Decorations) -> _Extent:
        """`marks` are the decorations of the member that holds this type."""
        context, found = self.context, self.context.defs[type_id]
        if found.op in (Op.TypeStruct, *ARRAYS) and found.op != Op.TypeRuntimeArray:
            require(type_id not in context.unsized, "has a runtime array inside a member")
        if found.op in ARRAYS:
            require(found.args[0] not in context.unsized, "has a runtime array inside a member")
            length = context.count(found) or 1
            stride = self.decorations(type_id).get(Decoration.ArrayStride)
            return _repeat(self._extent(found.args[0], marks), length, stride, "ArrayStride")
        if found.op == Op.TypeMatrix:
            column = context.shapes[found.args[0]]
            lanes, count = column.lanes, found.args[1]
            if Decoration.RowMajor in marks:
                lanes, count = count, lanes
            vector = _Extent(lanes * column.width // 8, column.width // 8)
            return _repeat(vector, count, marks.get(Decoration.MatrixStride), "MatrixStride")
        if found.op == Op.TypeStruct:
            return self._struct(found)
        if found.op == Op.TypePointer and type_id not in context.with_pointers:
            return _Extent(_REFERENCE_BYTES, _REFERENCE_BYTES)
        shape = context.shapes.get(type_id)
        if not shape or shape.kind == "b" or not shape.lanes:
            raise InvalidError(f"holds type %{type_id}, which has no layout in memory")
        return _Extent(shape.lanes * shape.width // 8, shape.width // 8)


def _repeat(part: _Extent, count: int, stride: tuple[int, ...] | None, name: str) -> _Extent:
    if not stride:
        raise InvalidError(f"holds a type that lacks its {name}")
    fits = stride[0] >= part.size and stride[0] % part.alignment == 0
    require(fits, f"holds a type whose {name} of {stride[0]} doesn't fit {part.size}-byte parts")
    return _Extent(stride[0] * (count - 1) + part.size, part.alignment)
