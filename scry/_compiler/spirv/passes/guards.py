"""Make memory accesses conditional: a skipped read gives zero."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.module import Instruction
from scry._compiler.spirv.names import Capability, Op, SelectionControl

ATOMICS = frozenset(
    {
        *range(Op.AtomicLoad, Op.AtomicXor + 1),
        Op.AtomicFAddEXT,
        Op.AtomicFMinEXT,
        Op.AtomicFMaxEXT,
    }
)
_ACCESSES = ATOMICS | {Op.Load, Op.Store, Op.CopyMemory}
_ACCESSES |= {Op.CooperativeMatrixLoadKHR, Op.CooperativeMatrixStoreKHR}
_ARITHMETIC = {
    (Op.TypeInt, 8): Capability.Int8,
    (Op.TypeInt, 16): Capability.Int16,
    (Op.TypeFloat, 16): Capability.Float16,
}
_CONTAINERS = (Op.TypeVector, Op.TypeMatrix, Op.TypeArray)


def guard_accesses(
    editor: Editor, function: Sequence[Instruction], guards: Mapping[int, int]
) -> list[Instruction]:
    """Run each access through a pointer in `guards` only if the boolean that it maps to is true."""
    zeroable = _zeroable_types(editor)
    headers, label = set(), 0
    for inst in function:
        if inst.op == Op.Label:
            label = inst.id
        elif inst.op == Op.LoopMerge:
            headers.add(label)

    code: list[Instruction] = []
    ends: dict[int, int] = {}  # The last of the blocks that each block was split into.
    for inst in function:
        if inst.op == Op.Label:
            label = ends[inst.id] = inst.id
        valid = guards.get(inst.args[0]) if inst.op in _ACCESSES else None
        if not valid or (inst.type and inst.type not in zeroable):
            code.append(inst)
        elif inst.op == Op.Load and editor.defs[inst.type].op in (Op.TypeInt, Op.TypeFloat):
            value = editor.emit(code, Op.Load, inst.type, *inst.args)
            zero = editor.declare(Op.ConstantNull, inst.type)
            code.append(inst._replace(op=Op.Select, args=(valid, value, zero)))
        elif label in headers:  # It can't be split. Compilers put no accesses there.
            code.append(inst)
        else:
            ends[label] = _branch_around(editor, code, inst, valid, ends[label])
    phis = {inst.id for inst in function if inst.op == Op.Phi}
    return [_from_ends(inst, ends) if inst.id in phis else inst for inst in code]


def _branch_around(
    editor: Editor, code: list[Instruction], access: Instruction, valid: int, current: int
) -> int:
    """Append `if (valid) access`, and give the label of the block that follows it."""
    inside, after = editor.make(Op.Label, 0), editor.make(Op.Label, 0)
    guarded = editor.make(access.op, access.type, *access.args) if access.id else access
    code += (
        Instruction(Op.SelectionMerge, args=(after.id, SelectionControl.None_)),
        Instruction(Op.BranchConditional, args=(valid, inside.id, after.id)),
        inside,
        guarded,
        Instruction(Op.Branch, args=(after.id,)),
        after,
    )
    if access.id:
        zero = editor.declare(Op.ConstantNull, access.type)
        code.append(access._replace(op=Op.Phi, args=(guarded.id, inside.id, zero, current)))
    return after.id


def _from_ends(phi: Instruction, ends: Mapping[int, int]) -> Instruction:
    return phi._replace(args=tuple(ends.get(each, each) for each in phi.args))


def _zeroable_types(editor: Editor) -> set[int]:
    """The types that can have a constant: narrow numbers can't, if they are only for storage."""
    module, found = editor.module, set()
    for op, _, result, args in module.preamble:
        if op in (Op.TypeInt, Op.TypeFloat):
            needed = _ARITHMETIC.get((op, args[0]))
            if needed is None or needed in module.capabilities:
                found.add(result)
        elif (
            op == Op.TypeCooperativeMatrixKHR
            or (op in _CONTAINERS and args[0] in found)
            or (op == Op.TypeStruct and found.issuperset(args))
        ):
            found.add(result)
    return found
