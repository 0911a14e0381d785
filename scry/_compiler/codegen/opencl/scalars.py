"""Types, constants and operations. An integer is unsigned, and an F16 is held as its bits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from scry._compiler.codegen.text.code import Dialect
from scry._compiler.ir.nodes import Const
from scry._compiler.ir.operations import INTEGERS, Op, Type

NAMES = {
    Type.BOOL: "bool",
    Type.I8: "uchar",
    Type.I16: "ushort",
    Type.I32: "uint",
    Type.I64: "ulong",
    Type.F16: "ushort",
    Type.F32: "float",
    Type.F64: "double",
}

# {0} to {2} are the operands, and {s0} and {s1} are those as signed. {T} is the type's name.
_INTEGER = {
    Op.ADD: "{0} + {1}",
    Op.SUB: "{0} - {1}",
    Op.MUL: "1u * {0} * {1}",  # Small ones would become signed, and could overflow.
    Op.UDIV: "{0} / ({1} ? {1} : 1)",  # A CPU traps on what the IR leaves open.
    Op.UREM: "{0} % ({1} ? {1} : 1)",
    Op.SDIV: "{s1} == -1 ? -{0} : {s0} / (({T})({1} + 1) > 1 ? {s1} : 1)",
    Op.SREM: "{s0} % (({T})({1} + 1) > 1 ? {s1} : 1)",
    Op.UMIN: "min({0}, {1})",
    Op.UMAX: "max({0}, {1})",
    Op.SMIN: "min({s0}, {s1})",
    Op.SMAX: "max({s0}, {s1})",
    Op.SHL: "1u * {0} << ({1} & {last})",
    Op.LSHR: "{0} >> ({1} & {last})",
    Op.ASHR: "{s0} >> ({1} & {last})",
    Op.POPCOUNT: "popcount({0})",
    Op.CLZ: "clz({0})",
    Op.REVERSE: "reversed({0})",
    Op.AND: "{0} & {1}",
    Op.OR: "{0} | {1}",
    Op.XOR: "{0} ^ {1}",
    Op.NOT: "~{0}",
    Op.EQ: "{0} == {1}",
    Op.NE: "{0} != {1}",
    Op.ULT: "{0} < {1}",
    Op.ULE: "{0} <= {1}",
    Op.SLT: "{s0} < {s1}",
    Op.SLE: "{s0} <= {s1}",
    Op.TRUNC: "{0}",
    Op.ZEXT: "{0}",
    Op.SEXT: "{s0}",
    Op.UTOF: "{0}",
    Op.STOF: "{s0}",
}
_CALLS = {Op.FMA, Op.FABS, Op.FMIN, Op.FMAX, Op.FLOOR, Op.CEIL, Op.RINT, Op.SQRT, Op.RSQRT}
_CALLS |= {Op.EXP, Op.EXP2, Op.LOG, Op.LOG2, Op.SIN, Op.COS}
_FLOAT = {
    Op.FADD: "{0} + {1}",
    Op.FSUB: "{0} - {1}",
    Op.FMUL: "{0} * {1}",
    Op.FDIV: "{0} / {1}",
    Op.FNEG: "-{0}",
    Op.FTRUNC: "trunc({0})",
    Op.FEQ: "{0} == {1}",
    Op.FNE: "{0} != {1}",
    Op.FLT: "{0} < {1}",
    Op.FLE: "{0} <= {1}",
    Op.FCONVERT: "{0}",
    Op.FTOU: "convert_{R}_sat({0})",
    Op.FTOS: "convert_{S}_sat({0})",
}

_HALVES = """#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define half_of(bits) as_half(bits)
#define TO_HALF(name, T) ushort name(T x) { return as_ushort(convert_half_rte(x)); }
#else
float half_of(ushort bits) { return vload_half(0, (const half *)&bits); }
#define TO_HALF(name, T) ushort name(T x) { ushort h; vstore_half_rte(x, 0, (half *)&h); return h; }
#endif"""
_PRELUDE = {
    ("double",): "#pragma OPENCL EXTENSION cl_khr_fp64 : enable",
    ("atom_",): "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n"
    "#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable",
    ("half_of", "_to_half"): _HALVES,
    ("float_to_half",): "TO_HALF(float_to_half, float)",
    ("double_to_half",): "TO_HALF(double_to_half, double)",
    ("reversed",): """uint reversed(uint x) {
  x = (x & 0x55555555u) << 1 | (x >> 1 & 0x55555555u);
  x = (x & 0x33333333u) << 2 | (x >> 2 & 0x33333333u);
  x = (x & 0x0F0F0F0Fu) << 4 | (x >> 4 & 0x0F0F0F0Fu);
  return as_uint(as_uchar4(x).wzyx);
}""",
}


def literal(constant: Const) -> str:
    type = constant.type
    if type is Type.BOOL:
        return "true" if constant.bits else "false"
    bits = f"{constant.bits}{'UL' if type.bits == 64 else 'u'}"
    if type in (Type.F32, Type.F64):
        return f"as_{NAMES[type]}({bits})"
    return bits if type.bits >= 32 else f"(({NAMES[type]}){bits})"


DIALECT = Dialect(
    NAMES, literal, "const {type} {name}", "{type} {name}", "if ({condition})", "for (;;)"
)


def prelude(body: str) -> Iterator[str]:
    """What the body needs before it."""
    return (text for words, text in _PRELUDE.items() if any(word in body for word in words))


def reinterpret(text: str, type: Type) -> str:
    return f"as_{NAMES[type]}({text})"


def operation(op: Op, args: Sequence[str], type: Type, result: Type) -> str:
    """`type` is that of the last operand."""
    if op is Op.SELECT:
        return "{} ? {} : {}".format(*args)
    if op is Op.BITCAST:
        return reinterpret(args[0], result)
    if type is Type.BOOL:
        return ("!{0}" if op is Op.NOT else _INTEGER[op]).format(*args)
    if type.is_int:
        signed = {f"s{at}": f"as_{NAMES[type][1:]}({arg})" for at, arg in enumerate(args)}
        text = _INTEGER[op].format(*args, **signed, T=NAMES[type], last=type.bits - 1)
    else:
        given = [f"half_of({arg})" if type is Type.F16 else arg for arg in args]
        name = NAMES[INTEGERS.get(result.bits, Type.I32)]
        text = (
            f"{op}({', '.join(given)})"
            if op in _CALLS
            else _FLOAT[op].format(*given, R=name, S=name[1:])
        )
    if result is Type.F16:
        return f"{'double' if type is Type.F64 else 'float'}_to_half({text})"
    return f"({NAMES[result]})({text})"
