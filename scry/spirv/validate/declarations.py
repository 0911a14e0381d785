"""Types, constants and global variables."""

from __future__ import annotations

from collections.abc import Callable

from scry.spirv.editor import SECTION_OF
from scry.spirv.folding import CONSTANTS, MOVES
from scry.spirv.module import Instruction
from scry.spirv.names import Capability, Op, StorageClass
from scry.spirv.operands import EXT_INSTS, used_ids
from scry.spirv.scalars import OPERATIONS, Scalar, constant_bits
from scry.spirv.validate import limits
from scry.spirv.validate.composites import check_constituents
from scry.spirv.validate.context import (
    ANY_CONSTANT,
    ARRAYS,
    COOPERATIVE,
    TYPES,
    Context,
    Shape,
    require,
)
from scry.spirv.validate.instructions import check_instruction, check_value_type
from scry.spirv.validate.memory import check_variable

_STORAGE_8 = (Capability.StorageBuffer8BitAccess, Capability.StoragePushConstant8)
_STORAGE_16 = (
    Capability.StorageBuffer16BitAccess,
    Capability.StoragePushConstant16,
    Capability.StorageInputOutput16,
    Capability.WorkgroupMemoryExplicitLayout16BitAccessKHR,
)
# A number type: the capability that allows arithmetic, then those that only allow storing it.
_NUMBERS: dict[tuple[int, int], tuple[int, ...]] = {
    (Op.TypeInt, 8): (
        Capability.Int8,
        *_STORAGE_8,
        Capability.WorkgroupMemoryExplicitLayout8BitAccessKHR,
    ),
    (Op.TypeInt, 16): (Capability.Int16, *_STORAGE_16),
    (Op.TypeInt, 32): (Capability.Shader,),
    (Op.TypeInt, 64): (Capability.Int64,),
    (Op.TypeFloat, 16): (Capability.Float16, *_STORAGE_16),
    (Op.TypeFloat, 32): (Capability.Shader,),
    (Op.TypeFloat, 64): (Capability.Float64,),
}
_MAY_REPEAT = (*ARRAYS, Op.TypeStruct, Op.TypePointer, Op.TypeForwardPointer)
_NOT_VULKAN = (StorageClass.CrossWorkgroup, StorageClass.Generic, StorageClass.AtomicCounter)
_ANYWHERE = (Op.Line, Op.NoLine, Op.Undef)
_COOPERATIVE_USES = (None, 0, 1, 2)


def check_declarations(context: Context) -> None:
    seen: set[tuple[int, tuple[int, ...]]] = set()
    sizes: dict[int, tuple[int, int]] = {}  # Each type's depth, and its count of parts.

    def check(context: Context, inst: Instruction) -> None:
        if inst.op in _CHECKS:
            _CHECKS[inst.op](context, inst)
        elif inst.op in _ANYWHERE or (inst.op in EXT_INSTS and inst.args[0] in context.notes):
            check_instruction(context, inst)
        else:
            require(inst.op in TYPES or inst.op in SECTION_OF, "stands outside a function")
        if inst.op in ANY_CONSTANT and inst.op != Op.SpecConstantOp:
            require(inst.type not in context.storage_only, "has a type that is only for storage")
        if inst.op in TYPES:
            require(inst.op in _MAY_REPEAT or (inst.op, inst.args) not in seen, "repeats a type")
            seen.add((inst.op, inst.args))
            inner = [sizes.get(each, (0, 1)) for each in used_ids(inst, context.module)]
            depth = 1 + max((depth for depth, _ in inner), default=0)
            parts = 1 + sum(parts for _, parts in inner)
            limits.check_limit(depth, limits.MAX_TYPE_DEPTH, "levels of nested types")
            limits.check_limit(parts, limits.MAX_TYPE_PARTS, "members at all levels of one type")
            sizes[inst.id] = depth, parts

    context.check_each(context.module.preamble, check)


def _bool(context: Context, inst: Instruction) -> None:
    context.shapes[inst.id] = Shape("b", 1, 1, inst.id)


def _number(context: Context, inst: Instruction) -> None:
    width = inst.args[0]
    if inst.op == Op.TypeFloat and len(inst.args) > 1:
        require(width in (8, 16), "has a width that its encoding doesn't")
    else:
        capabilities = _NUMBERS.get((inst.op, width), ())
        require(context.has(*capabilities), f"has {width} bits, which no capability allows")
        if not context.has(capabilities[0]):
            context.storage_only.add(inst.id)
    require(inst.op == Op.TypeFloat or inst.args[1] < 2, "has a signedness other than 0 or 1")
    kind = "f" if inst.op == Op.TypeFloat else "us"[inst.args[1]]
    context.shapes[inst.id] = Shape(kind, width, 1, inst.id)


def _scalar_shape(context: Context, type_id: int) -> Shape:
    require(type_id in context.shapes and context.shapes[type_id].lanes == 1, "needs a scalar type")
    return context.shapes[type_id]


def _vector(context: Context, inst: Instruction) -> None:
    require(2 <= inst.args[1] <= 4, "needs 2 to 4 components")
    context.shapes[inst.id] = _scalar_shape(context, inst.args[0])._replace(lanes=inst.args[1])
    _inherit(context, inst, inst.args[0])


def _matrix(context: Context, inst: Instruction) -> None:
    column = context.shapes.get(inst.args[0])
    require(column and column.kind == "f" and column.lanes > 1, "needs float vectors for columns")
    require(2 <= inst.args[1] <= 4, "needs 2 to 4 columns")
    _inherit(context, inst, inst.args[0])


def _cooperative_matrix(context: Context, inst: Instruction) -> None:
    component = _scalar_shape(context, inst.args[0])
    require(component.kind != "b", "needs numbers for components")
    _, rows, columns, use = (context.constant(each, 32) for each in inst.args[1:])
    require(all(each is None or each > 0 for each in (rows, columns)), "has no components")
    require(use in _COOPERATIVE_USES, "has an unknown use")
    context.shapes[inst.id] = component._replace(lanes=COOPERATIVE)


def _array(context: Context, inst: Instruction) -> None:
    element = context.data_type(inst.args[0])
    require(element.op != Op.TypeRuntimeArray, "has runtime arrays for elements")
    _inherit(context, inst, element.id)
    if inst.op == Op.TypeRuntimeArray:
        context.unsized.add(inst.id)
    else:
        length = context.constant(inst.args[1])
        require(length is None or 0 < length < 1 << 32, f"has a length of {length}")


def _struct(context: Context, inst: Instruction) -> None:
    limits.check_limit(len(inst.args), limits.MAX_MEMBERS, "members in one struct")
    require(context.unsized.isdisjoint(inst.args[:-1]), "has a runtime array before its end")
    for member in inst.args:
        _inherit(context, inst, context.data_type(member).id)


def _inherit(context: Context, inst: Instruction, part: int) -> None:
    for kinds in (context.unsized, context.with_pointers, context.storage_only):
        if part in kinds:
            kinds.add(inst.id)


def _pointer(context: Context, inst: Instruction) -> None:
    require(inst.args[0] not in _NOT_VULKAN, "has a storage class that Vulkan doesn't allow")
    context.data_type(inst.args[1])
    if inst.args[0] != StorageClass.PhysicalStorageBuffer:
        context.with_pointers.add(inst.id)


def _forward_pointer(context: Context, inst: Instruction) -> None:
    storage = context.pointer_type(inst.args[0])[0]
    require(storage == inst.args[1] == StorageClass.PhysicalStorageBuffer, "isn't to a reference")


def _function_type(context: Context, inst: Instruction) -> None:
    limits.check_limit(len(inst.args) - 1, limits.MAX_PARAMETERS, "parameters in one function")
    returns_nothing = context.defs[inst.args[0]].op == Op.TypeVoid
    for each in inst.args[returns_nothing:]:
        require(context.data_type(each).id not in context.unsized, "passes a runtime array")


def _image(context: Context, inst: Instruction) -> None:
    require(_scalar_shape(context, inst.args[0]).kind != "b", "needs numbers for texels")


def _sampled_image(context: Context, inst: Instruction) -> None:
    require(context.defs[inst.args[0]].op == Op.TypeImage, "needs an image type")


def _bool_constant(context: Context, inst: Instruction) -> None:
    require(context.defs[inst.type].op == Op.TypeBool, "needs the boolean type")


def _number_constant(context: Context, inst: Instruction) -> None:
    shape = _scalar_shape(context, inst.type)
    require(shape.kind != "b", "needs a number type")
    scalar = Scalar("int" if shape.kind == "s" else "uint", shape.width)
    extended = scalar.constant(inst.type, inst.id, constant_bits(inst))
    require(extended.args == inst.args, "has bits that its type doesn't")


def _composite_constant(context: Context, inst: Instruction) -> None:
    allowed = CONSTANTS if inst.op in CONSTANTS else ANY_CONSTANT
    for part in inst.args:
        op = context.defs[part].op
        require(op in allowed or op == Op.Undef, "has a part that isn't a constant")
    check_constituents(context, inst)


def _operation(context: Context, inst: Instruction) -> None:
    op = inst.args[0]
    known = op in OPERATIONS or op in MOVES or op == Op.CooperativeMatrixLengthKHR
    require(known, "has an operation that shaders can't specialize")
    if op != Op.CooperativeMatrixLengthKHR:
        for used in used_ids(inst, context.module):
            kind = context.defs[used].op
            require(kind in ANY_CONSTANT or kind == Op.Undef, "has an operand that isn't constant")
    check_instruction(context, inst._replace(op=op, args=inst.args[1:]))


def _global_variable(context: Context, inst: Instruction) -> None:
    require(inst.args[0] != StorageClass.Function, "is local, but stands outside a function")
    check_variable(context, inst)


def _source(context: Context, inst: Instruction) -> None:
    require(len(inst.args) < 3 or context.defs[inst.args[2]].op == Op.String, "names no file")


_CHECKS: dict[int, Callable[[Context, Instruction], None]] = {
    Op.Source: _source,
    Op.TypeBool: _bool,
    Op.TypeInt: _number,
    Op.TypeFloat: _number,
    Op.TypeVector: _vector,
    Op.TypeMatrix: _matrix,
    Op.TypeCooperativeMatrixKHR: _cooperative_matrix,
    Op.TypeArray: _array,
    Op.TypeRuntimeArray: _array,
    Op.TypeStruct: _struct,
    Op.TypePointer: _pointer,
    Op.TypeForwardPointer: _forward_pointer,
    Op.TypeFunction: _function_type,
    Op.TypeImage: _image,
    Op.TypeSampledImage: _sampled_image,
    Op.ConstantTrue: _bool_constant,
    Op.ConstantFalse: _bool_constant,
    Op.SpecConstantTrue: _bool_constant,
    Op.SpecConstantFalse: _bool_constant,
    Op.Constant: _number_constant,
    Op.SpecConstant: _number_constant,
    Op.ConstantComposite: _composite_constant,
    Op.SpecConstantComposite: _composite_constant,
    Op.ConstantCompositeReplicateEXT: _composite_constant,
    Op.SpecConstantCompositeReplicateEXT: _composite_constant,
    Op.ConstantNull: check_value_type,
    Op.SpecConstantOp: _operation,
    Op.Variable: _global_variable,
}
