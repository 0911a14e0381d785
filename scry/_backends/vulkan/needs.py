"""The Vulkan features that a module needs for what it does, which no capability declares."""

from __future__ import annotations

from collections.abc import Iterator

from scry._compiler.spirv.analysis.images import element_type
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Decoration, Op, StorageClass
from scry._compiler.spirv.types import (
    Array,
    Matrix,
    Scalar,
    Struct,
    Type,
    TypeReader,
    Vector,
    alignment,
    extent,
    round_up,
)

_ROW = 16  # No vector may straddle a multiple of this, and std140 aligns aggregates to it.
_BLOCKS = (StorageClass.Uniform, StorageClass.StorageBuffer, StorageClass.PushConstant)
_ATOMICS = {op for name, op in vars(Op).items() if name.startswith("Atomic")}
_FLOAT_ATOMICS = {
    Op.AtomicFAddEXT: "AtomicAdd",
    Op.AtomicFMinEXT: "AtomicMinMax",
    Op.AtomicFMaxEXT: "AtomicMinMax",
}
_SUBGROUP_OPS = {op for name, op in vars(Op).items() if name.startswith("GroupNonUniform")}
_PLAIN_TYPES = ((Op.TypeInt, 32), (Op.TypeFloat, 32), (Op.TypeFloat, 64))


def of_operations(module: Module) -> Iterator[str]:
    """Atomics have a feature for each type and kind of memory, and subgroups one for odd types."""
    for inst in module.instructions:
        if inst.op in _ATOMICS:
            storage, pointee = _type_of(module, inst.args[0]).args
            place = "Shared" if storage == StorageClass.Workgroup else "Buffer"
            held = _component(module, module.defs[pointee])
            if held.op == Op.TypeFloat:
                yield f"shader{place}Float{held.args[0]}{_FLOAT_ATOMICS.get(inst.op, 'Atomics')}"
            elif held.args[0] == 64:
                yield f"shader{place}Int64Atomics"
        elif inst.op in _SUBGROUP_OPS:
            compares = inst.op == Op.GroupNonUniformAllEqual
            value = _type_of(module, inst.args[1]) if compares else module.defs[inst.type]
            held = _component(module, value)
            if held.op != Op.TypeBool and (held.op, held.args[0]) not in _PLAIN_TYPES:
                yield "shaderSubgroupExtendedTypes"


def of_layouts(module: Module, *, scalar: bool) -> Iterator[str]:
    """By the specification's "Offset and Stride Assignment". `module` is stripped of names.

    `scalar` says that the device has scalarBlockLayout, which allows any buffer that is valid.
    """
    reader = TypeReader(module)
    for variable in module.find(Op.Variable):
        storage, pointee = module.defs[variable.type].args
        pointee = element_type(module, variable).id if storage in _BLOCKS else pointee
        is_block = Decoration.Block in module.decorations(pointee)
        if storage == StorageClass.Workgroup and is_block:
            if not _is_standard(reader.read(pointee), {0}, 1):
                yield "workgroupMemoryExplicitLayoutScalarBlockLayout"
        elif storage in _BLOCKS and not scalar:
            block, is_uniform = reader.read(pointee), is_block and storage == StorageClass.Uniform
            if not _is_standard(block, {0}, 1):
                yield "scalarBlockLayout"
            elif is_uniform and not _is_standard(block, {0}, _ROW):
                yield "uniformBufferStandardLayout"


def _is_standard(type_: Type, starts: set[int], least: int) -> bool:
    """`starts` are its offsets within a row, and `least` is the least alignment of an aggregate."""
    match type_:
        case Scalar():
            return True
        case Vector():
            return all(not start or start + extent(type_) <= _ROW for start in starts)
        case Matrix():
            return _is_standard(type_.in_memory, starts, least)
        case Array():
            steps = range(min(type_.length or _ROW, _ROW))
            starts = {(start + step * type_.stride) % _ROW for start in starts for step in steps}
            aligned = type_.stride % max(alignment(type_), least) == 0
            return aligned and _is_standard(type_.element, starts, least)
        case Struct():
            free = 0
            for _, offset, member, _ in sorted(type_.members, key=lambda member: member.offset):
                unit = 1 if isinstance(member, Scalar | Vector) else max(alignment(member), least)
                inner = {(start + offset) % _ROW for start in starts}
                if offset < free or offset % unit or not _is_standard(member, inner, least):
                    return False
                free = round_up(offset + extent(member), unit)
            return True


def _type_of(module: Module, value: int) -> Instruction:
    return module.defs[module.defs[value].type]


def _component(module: Module, type_: Instruction) -> Instruction:
    return module.defs[type_.args[0]] if type_.op == Op.TypeVector else type_
