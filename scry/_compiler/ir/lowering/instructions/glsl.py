"""The `GLSL.std.450` instruction set."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.expressions import (
    Expr,
    Vector,
    dot,
    join_bits,
    split_bits,
    total,
    unwrap,
)
from scry._compiler.ir.lowering.context import Context, Handler
from scry._compiler.ir.lowering.instructions import elementary
from scry._compiler.ir.lowering.instructions.adapters import direct, each, vector, whole
from scry._compiler.ir.lowering.instructions.composites import columns
from scry._compiler.ir.lowering.instructions.integers import highest_bit, lowest_bit
from scry._compiler.ir.operations import Op, Type
from scry._compiler.spirv.module import Instruction
from scry._compiler.spirv.names import GLSL


def _in_f32(formula: Callable[..., Expr] | Op) -> Handler:
    """The transcendental functions take F16 or F32."""

    def widened(*args: Expr) -> Expr:
        if args[0].type is Type.F64:
            raise ValueError("it takes no 64-bit floats")
        wide = [x.resize(Type.F32) for x in args]
        result = wide[0].op(formula) if isinstance(formula, Op) else formula(*wide)
        return result.resize(args[0].type)

    return each(widened)


def _clamp(at_least: Op, at_most: Op) -> Handler:
    return each(lambda x, low, high: x.op(at_least, low).op(at_most, high))


def _ignoring_nan(op: Op, x: Expr, y: Expr) -> Expr:
    return x.is_nan().select(y, y.is_nan().select(x, x.op(op, y)))


def _sign(x: Expr) -> Expr:
    return (x > 0).select(x.like(1), (x < 0).select(x.like(-1), x)).sloping(list)


def _smooth_step(low: Expr, high: Expr, x: Expr) -> Expr:
    t = ((x - low) / (high - low)).op(Op.FMAX, 0).op(Op.FMIN, 1)
    return t * t * (3 - t * 2)


def _two_results(formula: Callable[[Expr], tuple[Expr, Expr]]) -> Handler:
    """The second result goes through a pointer, if there is one, and else into the struct."""

    def handler(c: Context, inst: Instruction) -> Scalars:
        first, second = zip(*map(formula, vector(c, inst.args[0])), strict=True)
        pointer = c.pointer(inst.args[1]) if inst.args[1:] else None
        type = (pointer.shape if pointer else c.shapes[inst.type]).types[-1]
        rest = unwrap(x.resize(type, signed=True) for x in second)
        if pointer is None:
            return unwrap(first) + rest
        c.store(pointer, rest)
        return unwrap(first)

    return handler


def _find(position_of: Callable[[Expr], Expr]) -> Handler:
    def handler(c: Context, inst: Instruction) -> Scalars:
        type = c.shapes[inst.type].scalar
        return unwrap(position_of(x).resize(type, signed=True) for x in vector(c, inst.args[0]))

    return handler


def _pack(type: Type, signed: bool) -> Handler:
    def quantize(x: Expr) -> Expr:
        scaled = x.op(Op.FMAX, -signed).op(Op.FMIN, 1) * (type.mask >> signed)
        return scaled.op(Op.RINT).convert(Op.FTOS, Type.I32).resize(type)

    return whole(lambda values: [join_bits([quantize(x) for x in values])])


def _unpack(type: Type, signed: bool) -> Handler:
    def scale(field: Expr) -> Expr:
        x = field.resize(Type.I32, signed).convert(Op.STOF, Type.F32) / (type.mask >> signed)
        return x.op(Op.FMAX, -1) if signed else x

    return whole(lambda packed: map(scale, split_bits(packed[0], type)))


def _length(v: Vector) -> Expr:
    if len(v) == 1:
        return abs(v[0])
    size = dot(v, v).op(Op.SQRT)
    return size.sloping(lambda: [(x, x * size.equals(0).select(size, 1 / size)) for x in v])


def _normalize(v: Vector) -> Vector:
    return [_sign(v[0])] if len(v) == 1 else [x * dot(v, v).op(Op.RSQRT) for x in v]


def _cross(u: Vector, v: Vector) -> Vector:
    return [u[i] * v[j] - v[i] * u[j] for i, j in ((1, 2), (2, 0), (0, 1))]


def _face_forward(normal: Vector, incident: Vector, reference: Vector) -> Vector:
    facing = dot(reference, incident) < 0
    return [facing.select(x, -x) for x in normal]


def _reflect(incident: Vector, normal: Vector) -> Vector:
    scale = dot(normal, incident) * 2
    return [i - scale * x for i, x in zip(incident, normal, strict=True)]


def _refract(incident: Vector, normal: Vector, ratio: Vector) -> Vector:
    eta, cosine = ratio[0].resize(normal[0].type), dot(normal, incident)
    k = 1 - eta * eta * (1 - cosine * cosine)
    scale = eta * cosine + k.op(Op.SQRT)
    pairs = zip(incident, normal, strict=True)
    return [(k < 0).select(k.like(0), eta * i - scale * x) for i, x in pairs]


def _cofactor(matrix: Sequence[Vector], column: int, row: int) -> Expr:
    minor = [[*v[:row], *v[row + 1 :]] for at, v in enumerate(matrix) if at != column]
    return -_determinant(minor) if (column + row) % 2 else _determinant(minor)


def _determinant(matrix: Sequence[Vector]) -> Expr:
    """By minors, which the builder computes once each."""
    if len(matrix) == 1:
        return matrix[0][0]
    return total(x * _cofactor(matrix, 0, row) for row, x in enumerate(matrix[0]))


def _square(values: Vector) -> list[Vector]:
    return columns(values, {4: 2, 9: 3, 16: 4}[len(values)])


def _inverse(values: Vector) -> Vector:
    matrix = _square(values)
    scale, span = 1 / _determinant(matrix), range(len(matrix))
    return [_cofactor(matrix, row, column) * scale for column in span for row in span]


HANDLERS: dict[int, Handler] = {
    GLSL.Round: direct(Op.RINT),
    GLSL.RoundEven: direct(Op.RINT),
    GLSL.Trunc: direct(Op.FTRUNC),
    GLSL.Floor: direct(Op.FLOOR),
    GLSL.Ceil: direct(Op.CEIL),
    GLSL.Fract: each(lambda x: x - x.op(Op.FLOOR)),
    GLSL.FAbs: each(abs),
    GLSL.SAbs: each(abs),
    GLSL.FSign: each(_sign),
    GLSL.SSign: each(lambda x: x.op(Op.SMAX, -1).op(Op.SMIN, 1)),
    GLSL.Radians: _in_f32(lambda x: x * (math.pi / 180)),
    GLSL.Degrees: _in_f32(lambda x: x * (180 / math.pi)),
    GLSL.Sin: _in_f32(Op.SIN),
    GLSL.Cos: _in_f32(Op.COS),
    GLSL.Tan: _in_f32(lambda x: x.op(Op.SIN) / x.op(Op.COS)),
    GLSL.Asin: _in_f32(elementary.asin),
    GLSL.Acos: _in_f32(elementary.acos),
    GLSL.Atan: _in_f32(lambda x: elementary.atan2(x, x.like(1))),
    GLSL.Atan2: _in_f32(elementary.atan2),
    GLSL.Sinh: _in_f32(elementary.sinh),
    GLSL.Cosh: _in_f32(elementary.cosh),
    GLSL.Tanh: _in_f32(elementary.tanh),
    GLSL.Asinh: _in_f32(elementary.asinh),
    GLSL.Acosh: _in_f32(elementary.acosh),
    GLSL.Atanh: _in_f32(elementary.atanh),
    GLSL.Pow: _in_f32(elementary.power),
    GLSL.Exp: _in_f32(Op.EXP),
    GLSL.Exp2: _in_f32(Op.EXP2),
    GLSL.Log: _in_f32(Op.LOG),
    GLSL.Log2: _in_f32(Op.LOG2),
    GLSL.Sqrt: direct(Op.SQRT),
    GLSL.InverseSqrt: direct(Op.RSQRT),
    GLSL.Determinant: whole(lambda values: [_determinant(_square(values))]),
    GLSL.MatrixInverse: whole(_inverse),
    GLSL.Modf: _two_results(elementary.modf),
    GLSL.ModfStruct: _two_results(elementary.modf),
    GLSL.Frexp: _two_results(elementary.frexp),
    GLSL.FrexpStruct: _two_results(elementary.frexp),
    GLSL.Ldexp: each(elementary.ldexp),
    GLSL.FMin: direct(Op.FMIN),
    GLSL.UMin: direct(Op.UMIN),
    GLSL.SMin: direct(Op.SMIN),
    GLSL.FMax: direct(Op.FMAX),
    GLSL.UMax: direct(Op.UMAX),
    GLSL.SMax: direct(Op.SMAX),
    GLSL.NMin: each(lambda x, y: _ignoring_nan(Op.FMIN, x, y)),
    GLSL.NMax: each(lambda x, y: _ignoring_nan(Op.FMAX, x, y)),
    GLSL.FClamp: _clamp(Op.FMAX, Op.FMIN),
    GLSL.UClamp: _clamp(Op.UMAX, Op.UMIN),
    GLSL.SClamp: _clamp(Op.SMAX, Op.SMIN),
    GLSL.NClamp: each(lambda x, a, b: _ignoring_nan(Op.FMIN, _ignoring_nan(Op.FMAX, x, a), b)),
    GLSL.FMix: each(lambda x, y, t: x * (1 - t) + y * t),
    GLSL.Step: each(lambda edge, x: (x < edge).select(x.like(0), 1)),
    GLSL.SmoothStep: each(_smooth_step),
    GLSL.Fma: direct(Op.FMA),
    GLSL.PackSnorm4x8: _pack(Type.I8, signed=True),
    GLSL.PackUnorm4x8: _pack(Type.I8, signed=False),
    GLSL.PackSnorm2x16: _pack(Type.I16, signed=True),
    GLSL.PackUnorm2x16: _pack(Type.I16, signed=False),
    GLSL.PackHalf2x16: whole(lambda v: [join_bits([x.resize(Type.F16) for x in v])]),
    GLSL.PackDouble2x32: whole(lambda v: [join_bits(v).as_float()]),
    GLSL.UnpackSnorm4x8: _unpack(Type.I8, signed=True),
    GLSL.UnpackUnorm4x8: _unpack(Type.I8, signed=False),
    GLSL.UnpackSnorm2x16: _unpack(Type.I16, signed=True),
    GLSL.UnpackUnorm2x16: _unpack(Type.I16, signed=False),
    GLSL.UnpackHalf2x16: whole(lambda v: [x.resize(Type.F32) for x in split_bits(v[0], Type.F16)]),
    GLSL.UnpackDouble2x32: whole(lambda v: split_bits(v[0], Type.I32)),
    GLSL.Length: whole(lambda v: [_length(v)]),
    GLSL.Distance: whole(lambda u, v: [_length([x - y for x, y in zip(u, v, strict=True)])]),
    GLSL.Cross: whole(_cross),
    GLSL.Normalize: whole(_normalize),
    GLSL.FaceForward: whole(_face_forward),
    GLSL.Reflect: whole(_reflect),
    GLSL.Refract: whole(_refract),
    GLSL.FindILsb: _find(lowest_bit),
    GLSL.FindUMsb: _find(highest_bit),
    GLSL.FindSMsb: _find(lambda x: highest_bit(x ^ x.op(Op.ASHR, x.type.bits - 1))),
}
