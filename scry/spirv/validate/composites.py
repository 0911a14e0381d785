"""The instructions that build and take apart composites, and those on matrices."""

from __future__ import annotations

from collections.abc import Callable

from scry.spirv.module import Instruction
from scry.spirv.names import Op
from scry.spirv.validate import limits
from scry.spirv.validate.context import Context, InvalidError, require
from scry.spirv.validate.signatures import check_type

_UNDEFINED_LANE = 0xFFFFFFFF
_REPLICATES = (
    Op.ConstantCompositeReplicateEXT,
    Op.SpecConstantCompositeReplicateEXT,
    Op.CompositeConstructReplicateEXT,
)


def check_constituents(context: Context, inst: Instruction) -> None:
    """`inst.args` are the parts of a value of `inst.type`."""
    composite = context.defs[inst.type]
    count = context.count(composite)
    require(inst.type not in context.unsized, "holds a runtime array")
    if inst.op in _REPLICATES:
        for part in composite.args if composite.op == Op.TypeStruct else composite.args[:1]:
            context.expect(inst.args[0], part)
    elif composite.op == Op.TypeStruct:
        context.expect_all(inst.args, composite.args)
    else:
        if composite.op == Op.TypeCooperativeMatrixKHR:
            count = 1
        require(inst.args and count in (None, len(inst.args)), f"needs {count or 'some'} parts")
        context.expect_all(inst.args, composite.args[:1] * len(inst.args))


def matrix_shape(context: Context, type_id: int) -> tuple[int, int, int]:
    """The component type, the rows and the columns."""
    matrix = context.defs[type_id]
    if matrix.op != Op.TypeMatrix:
        raise InvalidError(f"needs a matrix where it has type %{type_id}")
    column = context.shapes[matrix.args[0]]
    return column.component, column.lanes, matrix.args[1]


def pair_types(context: Context, type_id: int) -> tuple[int, ...]:
    struct = context.defs[type_id]
    require(struct.op == Op.TypeStruct and len(struct.args) == 2, "needs a struct of two members")
    return struct.args


def _construct(context: Context, inst: Instruction) -> None:
    if context.defs[inst.type].op != Op.TypeVector:
        check_constituents(context, inst)
        return
    vector = context.shapes[inst.type]
    parts = [check_type(context, "a", context.type_of(part)) for part in inst.args]
    require(all(part.component == vector.component for part in parts), "mixes component types")
    lanes = sum(part.lanes for part in parts)
    require(len(parts) > 1 and lanes == vector.lanes, f"needs {vector.lanes} components")


def _part(context: Context, composite: int, path: tuple[int, ...]) -> int:
    limits.check_limit(len(path), limits.MAX_INDEXES, "indexes in one instruction")
    require(path, "has no index")
    return context.part_type(context.type_of(composite), path)


def _extract(context: Context, inst: Instruction) -> None:
    require(_part(context, inst.args[0], inst.args[1:]) == inst.type, "has the wrong result type")


def _insert(context: Context, inst: Instruction) -> None:
    context.expect(inst.args[1], inst.type)
    context.expect(inst.args[0], _part(context, inst.args[1], inst.args[2:]))


def _shuffle(context: Context, inst: Instruction) -> None:
    result = check_type(context, "av", inst.type)
    sources = [check_type(context, "av", context.type_of(each)) for each in inst.args[:2]]
    require(all(each.component == result.component for each in sources), "mixes component types")
    require(len(inst.args) - 2 == result.lanes, f"needs {result.lanes} components")
    total = sum(each.lanes for each in sources)
    for lane in inst.args[2:]:
        require(lane < total or lane == _UNDEFINED_LANE, "picks a component that isn't there")


def _copy(context: Context, inst: Instruction) -> None:
    context.expect(inst.args[0], inst.type)


def _copy_logical(context: Context, inst: Instruction) -> None:
    pending = [(inst.type, context.type_of(inst.args[0]))]
    require(pending[0][0] != pending[0][1], "copies to the same type")
    seen = set(pending)
    while pending:
        one, other = (context.defs[each] for each in pending.pop())
        alike = one.op == other.op and one.op in (Op.TypeArray, Op.TypeStruct)
        require(alike and context.count(one) == context.count(other), "copies to an unlike type")
        pairs = list(zip(one.args, other.args, strict=True))
        for pair in pairs[:1] if one.op == Op.TypeArray else pairs:
            if pair[0] != pair[1] and pair not in seen:
                seen.add(pair)
                pending.append(pair)


def _extended(context: Context, inst: Instruction) -> None:
    low, high = pair_types(context, inst.type)
    check_type(context, "i" if inst.op == Op.SMulExtended else "u", low)
    require(low == high, "needs two members of one type")
    context.expect_all(inst.args, (low, low))


def _transpose(context: Context, inst: Instruction) -> None:
    component, rows, columns = matrix_shape(context, context.type_of(inst.args[0]))
    require(matrix_shape(context, inst.type) == (component, columns, rows), "has the wrong shape")


def _scale(context: Context, inst: Instruction) -> None:
    if context.defs[inst.type].op == Op.TypeCooperativeMatrixKHR:
        component = context.shapes[inst.type].component
    else:
        component = matrix_shape(context, inst.type)[0]
    context.expect_all(inst.args, (inst.type, component))


# A product's result and factors: a matrix, or a vector that stands for a column or a row.
_PRODUCTS = {
    Op.MatrixTimesMatrix: "mmm",
    Op.MatrixTimesVector: "cmc",
    Op.VectorTimesMatrix: "rrm",
    Op.OuterProduct: "mcr",
}


def _product(context: Context, inst: Instruction) -> None:
    shapes = []
    types = (inst.type, *map(context.type_of, inst.args))
    for role, type_id in zip(_PRODUCTS[inst.op], types, strict=True):
        if role == "m":
            shapes.append(matrix_shape(context, type_id))
        else:
            _, _, lanes, component = check_type(context, "fv", type_id)
            shapes.append((component, lanes, 1) if role == "c" else (component, 1, lanes))
    (component, rows, columns), left, right = shapes
    fits = left[:2] == (component, rows) and right == (component, left[2], columns)
    require(fits, "has operands whose shapes don't fit")


def _cooperative_length(context: Context, inst: Instruction) -> None:
    check_type(context, "i1/32", inst.type)
    cooperative_type(context, inst.args[0])


def _cooperative_product(context: Context, inst: Instruction) -> None:
    types = (*map(context.type_of, inst.args[:3]), inst.type)
    a, b, c, result = (cooperative_type(context, each) for each in types)
    rows, columns = 2, 3
    for dimension in (
        (a[rows], c[rows], result[rows]),
        (b[columns], c[columns], result[columns]),
        (a[columns], b[rows]),
    ):
        require(len({*map(context.integer, dimension)} - {None}) < 2, "has shapes that don't fit")


def cooperative_type(context: Context, type_id: int) -> tuple[int, ...]:
    require(context.defs[type_id].op == Op.TypeCooperativeMatrixKHR, "needs a cooperative matrix")
    return context.defs[type_id].args


CHECKS: dict[int, Callable[[Context, Instruction], None]] = {
    Op.CompositeConstruct: _construct,
    Op.CompositeConstructReplicateEXT: check_constituents,
    Op.CompositeExtract: _extract,
    Op.CompositeInsert: _insert,
    Op.VectorShuffle: _shuffle,
    Op.CopyObject: _copy,
    Op.CopyLogical: _copy_logical,
    **dict.fromkeys((Op.IAddCarry, Op.ISubBorrow, Op.UMulExtended, Op.SMulExtended), _extended),
    Op.Transpose: _transpose,
    Op.MatrixTimesScalar: _scale,
    **dict.fromkeys(_PRODUCTS, _product),
    Op.CooperativeMatrixLengthKHR: _cooperative_length,
    Op.CooperativeMatrixMulAddKHR: _cooperative_product,
}
