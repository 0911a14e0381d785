"""What each name and decoration may be attached to."""

from __future__ import annotations

from scry.spirv.editor import DECORATIONS, flatten_groups
from scry.spirv.module import Instruction, name_of
from scry.spirv.names import BuiltIn, Decoration, Op
from scry.spirv.operands import operands
from scry.spirv.prune import STAGE_IO
from scry.spirv.validate import limits
from scry.spirv.validate.context import (
    ANY_CONSTANT,
    ARRAYS,
    RESOURCES,
    TYPES,
    Context,
    InvalidError,
    require,
)
from scry.spirv.validate.signatures import check_type

_MEMBER = -1
_OBJECTS = (Op.Variable, Op.FunctionParameter, _MEMBER)
_ON_MEMBERS = (Op.MemberDecorate, Op.MemberDecorateString)
_INTERFACE = (
    "NoPerspective Flat Patch Centroid Sample Invariant Location Component Index Stream"
    " XfbBuffer XfbStride"
)
# Decorations, and the opcodes that define what they may decorate.
_TARGETS: dict[int, tuple[int, ...]] = {
    getattr(Decoration, name): ops
    for names, ops in {
        "SpecId": (Op.SpecConstant, Op.SpecConstantTrue, Op.SpecConstantFalse),
        "Block BufferBlock": (Op.TypeStruct,),
        "ArrayStride": (*ARRAYS, Op.TypePointer),
        "RowMajor ColMajor MatrixStride": (_MEMBER,),
        "Offset": (_MEMBER, Op.Variable),
        "DescriptorSet Binding InputAttachmentIndex": (Op.Variable,),
        "BuiltIn": (Op.Variable, _MEMBER, Op.ConstantComposite, Op.SpecConstantComposite),
        "Restrict Aliased Volatile Coherent NonWritable NonReadable": _OBJECTS,
        "RestrictPointer AliasedPointer": _OBJECTS,
        "FPRoundingMode": (Op.FConvert,),
        "GLSLShared GLSLPacked": (),
        _INTERFACE: _OBJECTS,
    }.items()
    for name in names.split()
}
_ON_VALUES = (Decoration.NoContraction, Decoration.NonUniform, Decoration.Uniform)
_EXCLUSIVE = (
    (Decoration.Block, Decoration.BufferBlock),
    (Decoration.RowMajor, Decoration.ColMajor),
    (Decoration.Restrict, Decoration.Aliased),
)
# Decorations, and the storage classes of the variables that they may decorate.
_STORAGE: dict[int, tuple[int, ...]] = {
    **dict.fromkeys((Decoration.DescriptorSet, Decoration.Binding), RESOURCES),
    **dict.fromkeys(range(Decoration.NoPerspective, Decoration.Invariant + 1), STAGE_IO),
    **dict.fromkeys((Decoration.Component, Decoration.Index, Decoration.BuiltIn), STAGE_IO),
}
_MAY_REPEAT = (Decoration.UserSemantic, Decoration.UserTypeGOOGLE)


def check_decorations(context: Context) -> None:
    module = context.module
    context.check_each(module.find(Op.MemberName), _check_member)
    grouped = list(module.find(Op.GroupDecorate, Op.GroupMemberDecorate))
    context.check_each(grouped, _check_group)
    if grouped:
        most = sum(len(inst.args) for inst in grouped) * len(list(module.find(*DECORATIONS)))
        limits.check_limit(most, limits.MAX_GROUPED_DECORATIONS, "possible grouped decorations")
    context.check_each(flatten_groups(module).find(*DECORATIONS), _check_decoration)


def _check_member(context: Context, inst: Instruction) -> None:
    struct = context.defs[inst.args[0]]
    require(struct.op == Op.TypeStruct and inst.args[1] < len(struct.args), "names no member")


def _check_group(context: Context, inst: Instruction) -> None:
    require(context.defs[inst.args[0]].op == Op.DecorationGroup, "names no decoration group")
    targets = inst.args[1 :: 1 if inst.op == Op.GroupDecorate else 2]
    require(all(context.defs[each].op != Op.DecorationGroup for each in targets), "nests groups")


def _check_decoration(context: Context, inst: Instruction) -> None:
    target, member = context.defs[inst.args[0]], None
    if inst.op in _ON_MEMBERS:
        _check_member(context, inst)
        member = inst.args[1]
    at = 1 if member is None else 2
    decoration, values = inst.args[at], inst.args[at + 1 :]
    kind = target.op if member is None else _MEMBER
    if kind not in _TARGETS.get(decoration, (kind,)) or (
        decoration in _ON_VALUES and member is None and target.op in TYPES
    ):
        raise InvalidError(
            f"puts {name_of(Decoration, decoration)} on something that can't have it"
        )
    if kind == Op.Variable and decoration in _STORAGE:
        require(target.args[0] in _STORAGE[decoration], "doesn't fit its variable's storage class")

    kinds = {operand.kind for operand in operands(inst, context.module)[at + 1 :]}
    takes_ids = not kinds.isdisjoint(("IdRef", "IdScope"))
    require(takes_ids == (inst.op == Op.DecorateId), "is the wrong opcode for its decoration")
    if inst.op in (Op.DecorateString, Op.MemberDecorateString):
        require("LiteralString" in kinds, "is the wrong opcode for its decoration")
    for value in values if takes_ids else ():
        op = context.defs[value].op
        require(
            value in context.global_ids and op in {*ANY_CONSTANT, Op.Variable}, "needs constants"
        )

    others = context.module.decorations(target.id, member)
    require(others.get(decoration) == values or decoration in _MAY_REPEAT, "is contradicted later")
    for pair in _EXCLUSIVE:
        require(not all(each in others for each in pair), "has a target with opposite decorations")
    if decoration in (Decoration.ArrayStride, Decoration.MatrixStride):
        require(values[0], "has a stride of 0")
    if decoration == Decoration.BuiltIn:
        is_size = values[0] == BuiltIn.WorkgroupSize
        require(is_size == (kind in ANY_CONSTANT), "needs a constant for WorkgroupSize only")
        if is_size:
            check_type(context, "i3/32", target.type)
            require(0 not in map(context.integer, target.args), "has a workgroup size of 0")
