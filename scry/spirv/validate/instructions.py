"""The operand and result types of the instructions in a function."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from scry.spirv.grammar import GLSL_ARITY, OPERANDS
from scry.spirv.module import Instruction
from scry.spirv.names import (
    GLSL,
    Capability,
    FunctionControl,
    GroupOperation,
    LoopControl,
    Op,
    SelectionControl,
    StorageClass,
)
from scry.spirv.operands import EXT_INSTS, fault, operands, used_ids
from scry.spirv.validate import composites, limits, memory
from scry.spirv.validate.context import Context, InvalidError, require
from scry.spirv.validate.signatures import GLSL_SIGNATURES, SIGNATURES, check_signature, check_type

_CONVERSIONS = (Op.UConvert, Op.SConvert, Op.FConvert)
_MOVES_NARROW = (*_CONVERSIONS, Op.Load, Op.CopyObject, Op.CopyLogical)
_SCOPED = frozenset(op for op in SIGNATURES if "IdScope" in OPERANDS[op])
_DOT_PRODUCTS = range(Op.SDot, Op.SUDotAccSat + 1)
_TRANSCENDENTAL = range(GLSL.Radians, GLSL.Log2 + 1)
_INTERPOLATIONS = (GLSL.InterpolateAtCentroid, GLSL.InterpolateAtSample, GLSL.InterpolateAtOffset)
_IMAGE_OPS = frozenset(op for name, op in vars(Op).items() if "Image" in name)
_PASSED_POINTERS = (
    StorageClass.Function,
    StorageClass.Private,
    StorageClass.Workgroup,
    StorageClass.UniformConstant,
    StorageClass.PhysicalStorageBuffer,
)
# Opcode: the index of its control mask, and two bits of it that contradict each other.
_OPPOSITES = {
    Op.Function: (0, FunctionControl.Inline | FunctionControl.DontInline),
    Op.SelectionMerge: (1, SelectionControl.Flatten | SelectionControl.DontFlatten),
    Op.LoopMerge: (2, LoopControl.Unroll | LoopControl.DontUnroll),
}


def check_function(context: Context, function: Sequence[Instruction]) -> None:
    head = function[0]
    signature = context.defs[head.args[1]]
    parameters = [inst.type for inst in function if inst.op == Op.FunctionParameter]
    if signature.op != Op.TypeFunction or signature.args != (head.type, *parameters):
        raise fault(head, "doesn't match its function type")

    def check(context: Context, inst: Instruction) -> None:
        if inst.op == Op.Return:
            require(context.defs[head.type].op == Op.TypeVoid, "returns no value")
        elif inst.op == Op.ReturnValue:
            context.expect(inst.args[0], head.type)
            context.check_variable_pointer(head.type)
        else:
            check_instruction(context, inst)

    context.check_each(function, check)


def check_instruction(context: Context, inst: Instruction) -> None:
    op = inst.op
    if op in SIGNATURES:
        check_signature(context, SIGNATURES[op], inst.type, inst.args)
    if op in _CHECKS:
        _CHECKS[op](context, inst)
    if inst.type in context.storage_only:
        require(op in _MOVES_NARROW, "computes with a type that is only for storage")


def _conversion(context: Context, inst: Instruction) -> None:
    source = context.shapes[context.type_of(inst.args[0])]
    result = context.shapes[inst.type]
    other_encoding = result.kind == "f" and source.component != result.component
    require(source.width != result.width or other_encoding, "doesn't change the width")


def _bitcast(context: Context, inst: Instruction) -> None:
    sizes = set()
    for type_id in (inst.type, context.type_of(inst.args[0])):
        if context.defs[type_id].op == Op.TypePointer and type_id not in context.with_pointers:
            sizes.add(64)
        else:
            shape = check_type(context, "nm", type_id)
            sizes.add(shape.width * shape.lanes)
    require(len(sizes) == 1, "changes the number of bits")


def _select(context: Context, inst: Instruction) -> None:
    context.expect_all(inst.args[1:], (inst.type, inst.type))
    context.check_variable_pointer(inst.type)
    lanes = check_type(context, "b", context.type_of(inst.args[0])).lanes
    shape = context.shapes.get(inst.type)
    is_pointer = context.defs[inst.type].op == Op.TypePointer
    fits = lanes == (shape.lanes if shape else 1 if is_pointer else None)
    require(fits or (lanes == 1 and context.module.version >= (1, 4)), "has an unfit condition")


def _phi(context: Context, inst: Instruction) -> None:
    check_value_type(context, inst)
    for value in inst.args[::2]:
        context.expect(value, inst.type)


def check_value_type(context: Context, inst: Instruction) -> None:
    require(context.data_type(inst.type).id not in context.unsized, "holds a runtime array")
    context.check_variable_pointer(inst.type)


def _local_variable(context: Context, inst: Instruction) -> None:
    require(inst.args[0] == StorageClass.Function, "is global, but stands in a function")
    memory.check_variable(context, inst)


def _call(context: Context, inst: Instruction) -> None:
    callee = context.defs[inst.args[0]]
    require(callee.op == Op.Function, "calls something that isn't a function")
    signature = context.defs[callee.args[1]]
    require(signature.op == Op.TypeFunction, "calls a function that has no function type")
    require(inst.type == callee.type, "has a type other than the function's")
    context.expect_all(inst.args[1:], signature.args[1:])
    for type_id in signature.args[1:]:
        passed = context.defs[type_id]
        if passed.op == Op.TypePointer and passed.args[0] not in _PASSED_POINTERS:
            context.check_variable_pointer(type_id)


def _line(context: Context, inst: Instruction) -> None:
    require(context.defs[inst.args[0]].op == Op.String, "names no file")


def _control(context: Context, inst: Instruction) -> None:
    at, both = _OPPOSITES[inst.op]
    require(inst.args[at] & both != both, "has controls that contradict each other")


def _conditional(context: Context, inst: Instruction) -> None:
    check_type(context, "b1", context.type_of(inst.args[0]))
    require(len(inst.args) in (3, 5), "needs two branch weights or none")


def _switch(context: Context, inst: Instruction) -> None:
    context.integer(inst.args[0])
    parts = operands(inst, context.module)
    cases = [inst.args[start:end] for kind, start, end in parts if kind == "CaseLiteral"]
    limits.check_limit(len(cases), limits.MAX_CASES, "cases in one switch")
    require(len(set(cases)) == len(cases), "repeats a case")


def _subgroup(context: Context, inst: Instruction) -> None:
    memory.check_scopes(context, inst)
    cluster = None
    if "GroupOperation" in OPERANDS[inst.op]:
        operation = inst.args[1]
        extra = operation >= GroupOperation.ClusteredReduce
        require(len(inst.args) == 3 + extra, "has operands that don't fit its group operation")
        if operation == GroupOperation.ClusteredReduce:
            cluster = context.constant(inst.args[3])
    elif inst.op == Op.GroupNonUniformRotateKHR and len(inst.args) == 4:
        cluster = context.constant(inst.args[3])
    elif inst.op == Op.GroupNonUniformQuadSwap:
        require(context.constant(inst.args[2]) in (None, 0, 1, 2), "has an unknown direction")
    require(cluster is None or cluster.bit_count() == 1, "needs a power of two for cluster size")


def _dot_product(context: Context, inst: Instruction) -> None:
    vector = context.shapes[context.type_of(inst.args[0])]
    packed = len(used_ids(inst, context.module)) < len(inst.args)
    require(packed == (vector.lanes == 1), "needs vectors, or scalars with a packed format")
    require(not packed or vector.width == 32, "needs packed operands of 32 bits")


def _image(context: Context, inst: Instruction) -> None:
    kinds = {context.defs[context.type_of(each)].op for each in used_ids(inst, context.module)}
    if inst.op == Op.ImageTexelPointer:
        kinds = {context.defs[context.pointer(inst.args[0])[1]].op}
    require(kinds & {Op.TypeImage, Op.TypeSampledImage}, "needs an image")


def _extended(context: Context, inst: Instruction) -> None:
    set_id, number, *args = inst.args
    require(set_id in context.sets, "names no instruction set")
    if set_id in context.notes:
        require(context.defs[inst.type].op == Op.TypeVoid, "is non-semantic, but has a value")
        return
    require(GLSL_ARITY.get(number) == len(args), "isn't a GLSL.std.450 instruction of that form")
    if number in GLSL_SIGNATURES:
        check_signature(context, GLSL_SIGNATURES[number], inst.type, args)
    if number in _TRANSCENDENTAL:
        require(context.shapes[inst.type].width <= 32, "has no 64-bit form")
    elif number in (GLSL.Modf, GLSL.Frexp):
        _split(context, number == GLSL.Modf, inst.type, memory.check_writable(context, args[1]))
    elif number in (GLSL.ModfStruct, GLSL.FrexpStruct):
        first, second = composites.pair_types(context, inst.type)
        context.expect(args[0], first)
        _split(context, number == GLSL.ModfStruct, first, second)
    elif number in (GLSL.Determinant, GLSL.MatrixInverse):
        matrix = context.type_of(args[0])
        component, rows, columns = composites.matrix_shape(context, matrix)
        require(rows == columns, "needs a square matrix")
        result = component if number == GLSL.Determinant else matrix
        require(inst.type == result, "has the wrong result type")
    elif number in _INTERPOLATIONS:
        require(context.has(Capability.InterpolationFunction), "needs InterpolationFunction")
    elif number not in GLSL_SIGNATURES:
        raise InvalidError("is a reserved GLSL.std.450 instruction")


def _split(context: Context, is_modf: bool, first: int, second: int) -> None:
    lanes = check_type(context, "f", first).lanes
    fits = first == second if is_modf else check_type(context, "i", second).lanes == lanes
    require(fits, "has a second result of the wrong type")


_CHECKS: dict[int, Callable[[Context, Instruction], None]] = {
    **composites.CHECKS,
    **memory.CHECKS,
    **dict.fromkeys(_CONVERSIONS, _conversion),
    **dict.fromkeys(_SCOPED, _subgroup),
    **dict.fromkeys(_DOT_PRODUCTS, _dot_product),
    **dict.fromkeys(_IMAGE_OPS, _image),
    **dict.fromkeys(EXT_INSTS, _extended),
    **dict.fromkeys(_OPPOSITES, _control),
    Op.Bitcast: _bitcast,
    Op.Select: _select,
    Op.Phi: _phi,
    Op.Undef: check_value_type,
    Op.Variable: _local_variable,
    Op.FunctionCall: _call,
    Op.Line: _line,
    Op.BranchConditional: _conditional,
    Op.Switch: _switch,
}
