"""The few faults that this release of SPIRV-Tools lets through, and that would mislead scry."""

from __future__ import annotations

from collections.abc import Iterator

from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import BuiltIn, Decoration, Op, StorageClass


def overlooked(module: Module) -> Iterator[tuple[Instruction, str]]:
    """The faults of a module that the validator has passed, each with its instruction."""
    defs = module.defs
    for inst in module.find(Op.MemberDecorate):
        if inst.args[2:] == (Decoration.MatrixStride, 0):
            yield inst, "a matrix has a stride of 0"
    for inst in module.find(Op.TypeRuntimeArray):
        stride, least = module.decorations(inst.id).get(Decoration.ArrayStride), 0
        if stride and stride[0] < (least := _least_size(module, defs[inst.args[0]])):
            yield inst, f"the stride is {stride[0]}, but an element has {least} bytes or more"
    for inst in module.find(Op.Variable):
        if module.decorations(inst.id).get(Decoration.BuiltIn) == (BuiltIn.LocalInvocationIndex,):
            held = defs[defs[inst.type].args[-1]]
            if (held.op, held.args[:1]) != (Op.TypeInt, (32,)):
                yield inst, "LocalInvocationIndex needs to be a 32-bit integer"
    for inst in module.instructions:
        if inst.op == Op.Bitcast:
            for each in (defs[inst.type], defs[defs[inst.args[0]].type]):
                if each.op == Op.TypePointer and each.args[0] != StorageClass.PhysicalStorageBuffer:
                    yield inst, "only a buffer reference may be cast to or from a pointer"


def _least_size(module: Module, type_: Instruction) -> int:
    """Counts one element of each array, whose length may not be known yet."""
    defs = module.defs
    if type_.op in (Op.TypeInt, Op.TypeFloat):
        return type_.args[0] // 8
    if type_.op in (Op.TypeVector, Op.TypeMatrix):
        return type_.args[1] * _least_size(module, defs[type_.args[0]])
    if type_.op == Op.TypeArray:
        return _least_size(module, defs[type_.args[0]])
    members = enumerate(type_.args if type_.op == Op.TypeStruct else ())
    ends = (
        module.decorations(type_.id, at).get(Decoration.Offset, (0,))[0]
        + _least_size(module, defs[member])
        for at, member in members
    )
    return max(ends, default=0)
