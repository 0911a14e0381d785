"""The IR's scalar operations, with their meaning kept where SPIR-V leaves one undefined."""

from __future__ import annotations

from scry._compiler.codegen.spirv.code import Code, Operand
from scry._compiler.ir.operations import COMPARISONS, Op, Type
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.names import GLSL

INTEGERS = {type.size: type for type in Type if type.is_int}

_CORE = {
    Op.ADD: spv.Op.IAdd,
    Op.SUB: spv.Op.ISub,
    Op.MUL: spv.Op.IMul,
    Op.UDIV: spv.Op.UDiv,
    Op.SDIV: spv.Op.SDiv,
    Op.UREM: spv.Op.UMod,
    Op.SREM: spv.Op.SRem,  # As for any module, the backend defines it for negative operands.
    Op.SHL: spv.Op.ShiftLeftLogical,
    Op.LSHR: spv.Op.ShiftRightLogical,
    Op.ASHR: spv.Op.ShiftRightArithmetic,
    Op.POPCOUNT: spv.Op.BitCount,
    Op.REVERSE: spv.Op.BitReverse,
    Op.AND: spv.Op.BitwiseAnd,
    Op.OR: spv.Op.BitwiseOr,
    Op.XOR: spv.Op.BitwiseXor,
    Op.NOT: spv.Op.Not,
    Op.FADD: spv.Op.FAdd,
    Op.FSUB: spv.Op.FSub,
    Op.FMUL: spv.Op.FMul,
    Op.FDIV: spv.Op.FDiv,
    Op.FNEG: spv.Op.FNegate,
    Op.EQ: spv.Op.IEqual,
    Op.NE: spv.Op.INotEqual,
    Op.ULT: spv.Op.ULessThan,
    Op.ULE: spv.Op.ULessThanEqual,
    Op.SLT: spv.Op.SLessThan,
    Op.SLE: spv.Op.SLessThanEqual,
    Op.FEQ: spv.Op.FOrdEqual,
    Op.FNE: spv.Op.FUnordNotEqual,
    Op.FLT: spv.Op.FOrdLessThan,
    Op.FLE: spv.Op.FOrdLessThanEqual,
    Op.SELECT: spv.Op.Select,
    Op.TRUNC: spv.Op.UConvert,
    Op.ZEXT: spv.Op.UConvert,
    Op.SEXT: spv.Op.SConvert,
    Op.FCONVERT: spv.Op.FConvert,
    Op.UTOF: spv.Op.ConvertUToF,
    Op.STOF: spv.Op.ConvertSToF,
    Op.FTOU: spv.Op.ConvertFToU,
    Op.FTOS: spv.Op.ConvertFToS,
    Op.BITCAST: spv.Op.Bitcast,
}
_LOGICAL = {
    Op.AND: spv.Op.LogicalAnd,
    Op.OR: spv.Op.LogicalOr,
    Op.XOR: spv.Op.LogicalNotEqual,
    Op.NOT: spv.Op.LogicalNot,
}
_EXTENDED = {
    Op.UMIN: GLSL.UMin,
    Op.UMAX: GLSL.UMax,
    Op.SMIN: GLSL.SMin,
    Op.SMAX: GLSL.SMax,
    Op.FMA: GLSL.Fma,
    Op.FABS: GLSL.FAbs,
    Op.FMIN: GLSL.FMin,
    Op.FMAX: GLSL.FMax,
    Op.FLOOR: GLSL.Floor,
    Op.CEIL: GLSL.Ceil,
    Op.FTRUNC: GLSL.Trunc,
    Op.RINT: GLSL.RoundEven,
    Op.SQRT: GLSL.Sqrt,
    Op.RSQRT: GLSL.InverseSqrt,
    Op.EXP: GLSL.Exp,
    Op.EXP2: GLSL.Exp2,
    Op.LOG: GLSL.Log,
    Op.LOG2: GLSL.Log2,
    Op.SIN: GLSL.Sin,
    Op.COS: GLSL.Cos,
}
_SHIFTS = (Op.SHL, Op.LSHR, Op.ASHR)
_DIVISIONS = (Op.UDIV, Op.UREM, Op.SDIV, Op.SREM)
_RESIZES = (Op.TRUNC, Op.ZEXT, Op.SEXT, Op.FCONVERT, Op.BITCAST)
_SIGNED = (Op.SDIV, Op.SREM, Op.SMIN, Op.SMAX, Op.ASHR, Op.SLT, Op.SLE, Op.SEXT, Op.STOF)


def apply(code: Code, op: Op, *args: Operand) -> Operand:
    """Any operation but a conversion."""
    return compute(code, op, Type.BOOL if op in COMPARISONS else args[-1].type, *args)


def compute(code: Code, op: Op, type: Type, *args: Operand, precise: bool = False) -> Operand:
    if op in _RESIZES and args[0].type is type:
        return args[0]
    if op in _SHIFTS:
        args = args[0], _count(code, args[1])
    if op is Op.SELECT or code.emulated.isdisjoint((type, args[0].type)):
        result = _native(code, op, type, *args)
        if precise:
            code.decorate(result.id, spv.Decoration.NoContraction)
        return result
    if op is Op.BITCAST:
        return _from_word(code, type, _to_word(code, args[0]))
    wide = type if type not in code.emulated else Type.F32 if type.is_float else Type.I32
    widened = (_widen(code, arg, op in _SIGNED) for arg in args)
    return _narrow(code, type, compute(code, op, wide, *widened, precise=precise))


def _native(code: Code, op: Op, type: Type, *args: Operand) -> Operand:
    ids = [arg.id for arg in args]
    if op in _DIVISIONS and args[1].bits in (None, 0, type.mask):
        return _divide(code, op, *args)
    if op is Op.CLZ:
        return apply(code, Op.SUB, code.word(31), code.glsl(GLSL.FindUMsb, type, *ids))
    if op is Op.FNE and args[0] == args[1]:  # A driver may take it that x equals x.
        return code.scalar(spv.Op.IsNan, type, ids[0])
    if op in _EXTENDED:
        return code.glsl(_EXTENDED[op], type, *ids)
    return code.scalar(
        _LOGICAL[op] if type is Type.BOOL and op in _LOGICAL else _CORE[op], type, *ids
    )


def _count(code: Code, count: Operand) -> Operand:
    last = count.type.bits - 1
    if count.bits is not None:
        return code.constant(count.type, count.bits & last)
    return apply(code, Op.AND, count, code.constant(count.type, last))


def _divide(code: Code, op: Op, x: Operand, y: Operand) -> Operand:
    """Never by 0 or -1. The divisor doesn't depend on `x`, so a loop can keep its reciprocal."""
    type = x.type
    zero, one, minus_one = (code.constant(type, bits) for bits in (0, 1, type.mask))
    if op not in _SIGNED:
        return code.scalar(_CORE[op], type, x.id, apply(code, Op.UMAX, y, one).id)
    risky = apply(code, Op.ULE, apply(code, Op.ADD, y, one), one)
    result = code.scalar(_CORE[op], type, x.id, apply(code, Op.SELECT, risky, one, y).id)
    if op is Op.SREM:
        return result
    negates = apply(code, Op.EQ, y, minus_one)
    return apply(code, Op.SELECT, negates, apply(code, Op.SUB, zero, x), result)


# A value of an emulated type is held as its bits, in an I32 whose other bits are zeros.


def _widen(code: Code, x: Operand, signed: bool) -> Operand:
    if x.type not in code.emulated:
        return x
    if x.type.is_float:
        unpack = (code.editor.glsl(), GLSL.UnpackHalf2x16, x.id)
        pair = code.emit(spv.Op.ExtInst, code.type(Type.F32, 2), *unpack)
        return code.scalar(spv.Op.CompositeExtract, Type.F32, pair, 0)
    if not signed:
        return x._replace(type=Type.I32)
    field = (code.word(0).id, code.word(x.type.bits).id)
    return code.scalar(spv.Op.BitFieldSExtract, Type.I32, x.id, *field)


def _narrow(code: Code, type: Type, x: Operand) -> Operand:
    if type not in code.emulated:
        return x
    if type.is_float:
        return code.glsl(GLSL.PackHalf2x16, type, code.vector((x, code.constant(Type.F32, 0))))
    return Operand(apply(code, Op.AND, x, code.word(type.mask)).id, type)


def _to_word(code: Code, x: Operand) -> int:
    if x.type in code.emulated:
        return x.id
    if x.type.is_int:
        return code.scalar(spv.Op.UConvert, Type.I32, x.id).id
    return code.scalar(spv.Op.Bitcast, Type.I32, code.vector((x, code.constant(x.type, 0)))).id


def _from_word(code: Code, type: Type, word: int) -> Operand:
    if type in code.emulated:
        return Operand(word, type)
    if type.is_int:
        return code.scalar(spv.Op.UConvert, type, word)
    pair = code.emit(spv.Op.Bitcast, code.type(type, 2), word)
    return code.scalar(spv.Op.CompositeExtract, type, pair, 0)


# A scalar as memory holds it: in several smaller integers, the lowest first, or in part of one.


def join(code: Code, type: Type, parts: list[Operand]) -> Operand:
    if len(parts) == 1:
        return compute(code, Op.BITCAST, type, parts[0])
    if type.bits == 64:  # By way of a vector, so that an F64 needs no I64.
        half = len(parts) // 2
        words = [join(code, Type.I32, some) for some in (parts[:half], parts[half:])]
        return code.scalar(spv.Op.Bitcast, type, code.vector(words))
    whole = INTEGERS[type.size]
    bits = compute(code, Op.ZEXT, whole, parts[0])
    for at, part in enumerate(parts[1:], 1):
        wide, count = compute(code, Op.ZEXT, whole, part), code.constant(whole, at * part.type.bits)
        bits = apply(code, Op.OR, bits, apply(code, Op.SHL, wide, count))
    return compute(code, Op.BITCAST, type, bits)


def split(code: Code, x: Operand, cell: Type) -> list[Operand]:
    if x.type.size == cell.size:
        return [compute(code, Op.BITCAST, cell, x)]
    if x.type.bits == 64:
        words = code.components(
            code.emit(spv.Op.Bitcast, code.type(Type.I32, 2), x.id), Type.I32, 2
        )
        return [part for word in words for part in split(code, word, cell)]
    bits = compute(code, Op.BITCAST, INTEGERS[x.type.size], x)
    starts = range(0, x.type.bits, cell.bits)
    return [extract(code, cell, bits, code.word(start)) for start in starts]


def extract(code: Code, type: Type, cell: Operand, start: Operand) -> Operand:
    """The scalar that lies in an integer from bit `start` on."""
    moved = apply(code, Op.LSHR, cell, _resize(code, cell.type, start))
    return compute(code, Op.BITCAST, type, _resize(code, INTEGERS[type.size], moved))


def insert(code: Code, x: Operand, cell: Operand, start: Operand) -> Operand:
    """An integer with `x` in place of its bits from `start` on."""
    count, bits = (
        _resize(code, cell.type, start),
        compute(code, Op.BITCAST, INTEGERS[x.type.size], x),
    )
    mask = apply(code, Op.SHL, code.constant(cell.type, x.type.mask), count)
    rest = apply(code, Op.AND, cell, apply(code, Op.NOT, mask))
    return apply(code, Op.OR, rest, apply(code, Op.SHL, _resize(code, cell.type, bits), count))


def _resize(code: Code, type: Type, x: Operand) -> Operand:
    return compute(code, Op.ZEXT if type.bits > x.type.bits else Op.TRUNC, type, x)
