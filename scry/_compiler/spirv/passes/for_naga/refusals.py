"""What naga reads without complaint but changes the meaning of, and has no other form."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from scry._compiler.spirv.analysis.cfg import TERMINATORS, targets
from scry._compiler.spirv.constants import constant_value
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Decoration, Op, StorageClass
from scry.errors import UnsupportedError

_BLOCKS = (StorageClass.StorageBuffer, StorageClass.Uniform, StorageClass.PushConstant)
_ATOMIC_SIGNS = {Op.AtomicSMin: 1, Op.AtomicSMax: 1, Op.AtomicUMin: 0, Op.AtomicUMax: 0}


def refuse_misread(module: Module) -> None:
    for construct in (*_in_declarations(module), *_in_functions(module)):
        raise refusal(construct)


def refusal(construct: str) -> UnsupportedError:
    return UnsupportedError(f"naga cannot translate {construct}.")


def _in_declarations(module: Module) -> Iterator[str]:
    for inst in module.preamble:
        if inst.op == Op.TypeInt and inst.args[0] < 32:
            yield f"{inst.args[0]}-bit integers"
        elif inst.op == Op.MemberDecorate and inst.args[2] == Decoration.RowMajor:
            yield "row-major matrices"
        elif inst.op == Op.Variable and inst.args[0] in _BLOCKS:
            _natural_layout(module, module.defs[module.defs[inst.type].args[1]])
        elif inst.op == Op.TypePointer and inst.args[0] == StorageClass.Workgroup:
            pointee = module.decorations(inst.args[1])
            if Decoration.Block in pointee:
                yield "workgroup blocks, which share their memory"


def _natural_layout(module: Module, type_: Instruction) -> tuple[int, int]:
    """A type's size and alignment in WGSL. naga writes WGSL as if those were the module's."""
    if type_.op in (Op.TypeInt, Op.TypeFloat):
        return type_.args[0] // 8, type_.args[0] // 8
    if type_.op == Op.TypeStruct:
        end, widest = 0, 1
        for index, member in enumerate(type_.args):
            size, alignment = _natural_layout(module, module.defs[member])
            start = end + -end % alignment
            decorations = module.decorations(type_.id, index)
            if decorations.get(Decoration.Offset, (start,)) != (start,):
                name = module.member_names.get((type_.id, index), str(index))
                raise refusal(f"the offset of member {name}, which in WGSL would be {start}")
            _check_matrix_stride(module, member, decorations.get(Decoration.MatrixStride))
            end, widest = start + size, max(widest, alignment)
        return end + -end % widest, widest
    if type_.op not in (Op.TypeVector, Op.TypeMatrix, Op.TypeArray, Op.TypeRuntimeArray):
        raise refusal("a block that holds anything but numbers")
    size, alignment = _natural_layout(module, module.defs[type_.args[0]])
    if type_.op == Op.TypeVector:
        return size * type_.args[1], size * (2 if type_.args[1] == 2 else 4)
    stride = size + -size % alignment
    if type_.op == Op.TypeMatrix:
        return stride * type_.args[1], alignment
    (given,) = module.decorations(type_.id).get(Decoration.ArrayStride, (stride,))
    if given != stride:
        raise refusal(f"an array with a stride of {given} bytes, which in WGSL would be {stride}")
    length = int(constant_value(module, type_.args[1])) if type_.op == Op.TypeArray else 1
    return stride * length, alignment


def _check_matrix_stride(module: Module, member: int, given: tuple[int, ...] | None) -> None:
    matrix = module.defs[member]
    while matrix.op in (Op.TypeArray, Op.TypeRuntimeArray):
        matrix = module.defs[matrix.args[0]]
    if given and matrix.op == Op.TypeMatrix and given[0] != _natural_layout(module, matrix)[1]:
        raise refusal(f"a matrix whose columns are {given[0]} bytes apart")


def _in_functions(module: Module) -> Iterator[str]:
    body = module.instructions[len(module.preamble) :]
    ends = (inst for inst in body if inst.op in TERMINATORS)
    arrivals = Counter(label for inst in ends for label in set(targets(inst, module)))
    merge = 0
    for inst in body:
        if inst.op == Op.SelectionMerge:
            merge = inst.args[0]
        elif inst.op == Op.Switch:
            if module.defs[module.defs[inst.args[0]].type].args[0] != 32:
                yield "a switch on a 64-bit integer"
            if any(arrivals[label] > 1 for label in targets(inst, module) if label != merge):
                yield "a switch case that falls through"
        elif inst.op in _ATOMIC_SIGNS and module.defs[inst.type].args[1] != _ATOMIC_SIGNS[inst.op]:
            yield "an atomic minimum or maximum whose signedness is not its variable's"
