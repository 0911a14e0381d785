"""Building composites, taking them apart, and products of vectors and matrices."""

from __future__ import annotations

from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.expressions import Expr, Vector, dot, unwrap
from scry._compiler.ir.lowering import bfloats, pointers
from scry._compiler.ir.lowering.context import Context, Handler
from scry._compiler.ir.lowering.instructions.adapters import vector, whole
from scry._compiler.ir.lowering.shapes import Shape
from scry._compiler.spirv.module import Instruction
from scry._compiler.spirv.names import Op as Spv

_UNDEFINED_COMPONENT = 0xFFFFFFFF


def columns(matrix: Vector, count: int) -> list[Vector]:
    height = len(matrix) // count
    return [matrix[at : at + height] for at in range(0, len(matrix), height)]


def _rows(matrix: Vector, column_count: int) -> list[Vector]:
    return list(zip(*columns(matrix, column_count), strict=True))


def _locate(shape: Shape, path: tuple[int, ...]) -> slice:
    start = 0
    for index in path:
        shape, _, first = shape.part(index)
        start += first
    return slice(start, start + shape.count)


def _extract(c: Context, inst: Instruction) -> Scalars:
    return c.get(inst.args[0])[_locate(c.shapes.of(inst.args[0]), inst.args[1:])]


def _insert(c: Context, inst: Instruction) -> Scalars:
    values = list(c.get(inst.args[1]))
    c.b.spend(len(values) // 16)
    values[_locate(c.shapes[inst.type], inst.args[2:])] = c.get(inst.args[0])
    return tuple(values)


def _shuffle(c: Context, inst: Instruction) -> Scalars:
    both = c.get(inst.args[0]) + c.get(inst.args[1])
    return tuple(both[0 if at == _UNDEFINED_COMPONENT else at] for at in inst.args[2:])


def pick(values: Vector, index: Expr) -> Expr:
    """`values[index]`, or the first one for an index out of range."""
    result = values[0]
    for at, value in enumerate(values[1:], 1):
        result = index.equals(at).select(value, result)
    return result


def _insert_dynamic(values: Vector, new: Vector, index: Vector) -> Vector:
    return [index[0].equals(at).select(new[0], old) for at, old in enumerate(values)]


def _transpose(c: Context, inst: Instruction) -> Scalars:
    rows = _rows(vector(c, inst.args[0]), c.shapes.of(inst.args[0]).length)
    return unwrap(value for row in rows for value in row)


def _dot(c: Context, inst: Instruction) -> Scalars:
    x, y = (vector(c, id) for id in inst.args)
    if not c.shapes[inst.type].bfloat:
        return (dot(x, y).value,)
    return (bfloats.narrow(dot([*map(bfloats.widen, x)], [*map(bfloats.widen, y)])).value,)


def _matrix_product(c: Context, inst: Instruction) -> Scalars:
    """A vector is a row on the left, and a column on the right."""
    inner = c.shapes.of(inst.args[0]).length
    left, right = (vector(c, id) for id in inst.args)
    rows = _rows(left, inner)
    return unwrap(
        dot(row, column) for column in columns(right, len(right) // inner) for row in rows
    )


HANDLERS: dict[int, Handler] = {
    Spv.Nop: lambda c, inst: None,
    Spv.AssumeTrueKHR: lambda c, inst: None,
    Spv.ExpectKHR: lambda c, inst: c.get(inst.args[0]),
    Spv.Undef: lambda c, inst: pointers.zeros(c.shapes[inst.type]),
    Spv.CopyObject: lambda c, inst: c.object(inst.args[0]),
    Spv.CopyLogical: lambda c, inst: c.get(inst.args[0]),
    Spv.CompositeConstruct: Context.construct,
    Spv.CompositeConstructReplicateEXT: Context.construct,
    Spv.CompositeExtract: _extract,
    Spv.CompositeInsert: _insert,
    Spv.VectorShuffle: _shuffle,
    Spv.VectorExtractDynamic: whole(lambda values, index: [pick(values, index[0])]),
    Spv.VectorInsertDynamic: whole(_insert_dynamic),
    Spv.Transpose: _transpose,
    Spv.Dot: _dot,
    Spv.OuterProduct: whole(lambda column, row: [x * y for y in row for x in column]),
    Spv.VectorTimesMatrix: _matrix_product,
    Spv.MatrixTimesVector: _matrix_product,
    Spv.MatrixTimesMatrix: _matrix_product,
}
