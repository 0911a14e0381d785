"""The IR's types, constants and operations as WGSL expressions.

Integers are unsigned. One of 8 or 16 bits lives in a u32 whose upper bits are zero.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from scry._compiler.ir.nodes import Const
from scry._compiler.ir.operations import Op, Type

NAMES = {
    Type.BOOL: "bool",
    Type.I8: "u32",
    Type.I16: "u32",
    Type.I32: "u32",
    Type.I64: "u64",
    Type.F16: "f16",
    Type.F32: "f32",
    Type.F64: "f64",
}
_SUFFIXES = {"u32": "u", "u64": "lu", "f16": "h", "f32": "f", "f64": "lf"}

_PLAIN = {
    Op.ADD: "{0} + {1}",
    Op.SUB: "{0} - {1}",
    Op.MUL: "{0} * {1}",
    Op.UDIV: "{0} / {1}",
    Op.UREM: "{0} % {1}",
    Op.UMIN: "min({0}, {1})",
    Op.UMAX: "max({0}, {1})",
    Op.SHL: "{0} << {1}",
    Op.LSHR: "{0} >> {1}",
    Op.POPCOUNT: "countOneBits({0})",
    Op.CLZ: "31u - firstLeadingBit({0})",
    Op.REVERSE: "reverseBits({0})",
    Op.AND: "{0} & {1}",
    Op.OR: "{0} | {1}",
    Op.XOR: "{0} ^ {1}",
    Op.NOT: "~{0}",
    Op.FADD: "{0} + {1}",
    Op.FSUB: "{0} - {1}",
    Op.FMUL: "{0} * {1}",
    Op.FDIV: "{0} / {1}",
    Op.FMA: "fma({0}, {1}, {2})",
    Op.FNEG: "-{0}",
    Op.FABS: "abs({0})",
    Op.FMIN: "min({0}, {1})",
    Op.FMAX: "max({0}, {1})",
    Op.FLOOR: "floor({0})",
    Op.CEIL: "ceil({0})",
    Op.FTRUNC: "trunc({0})",
    Op.RINT: "round({0})",
    Op.SQRT: "sqrt({0})",
    Op.RSQRT: "inverseSqrt({0})",
    Op.EXP: "exp({0})",
    Op.EXP2: "exp2({0})",
    Op.LOG: "log({0})",
    Op.LOG2: "log2({0})",
    Op.SIN: "sin({0})",
    Op.COS: "cos({0})",
    Op.EQ: "{0} == {1}",
    Op.NE: "{0} != {1}",
    Op.ULT: "({0} < {1})",
    Op.ULE: "({0} <= {1})",
    Op.FEQ: "{0} == {1}",
    Op.FNE: "!({0} == {1})",  # naga's `!=` is false for a NaN.
    Op.FLT: "({0} < {1})",
    Op.FLE: "({0} <= {1})",
    Op.SELECT: "select({2}, {1}, {0})",
    Op.TRUNC: "{type}({0})",
    Op.ZEXT: "{type}({0})",
    Op.FCONVERT: "{type}({0})",
    Op.UTOF: "{type}({0})",
    Op.FTOU: "{type}({0})",
}
# These read their integer arguments as signed.
_SIGNED = {
    Op.SDIV: "{0} / {1}",
    Op.SREM: "{0} - {0} / {1} * {1}",  # Drivers disagree on `%` of a negative number.
    Op.SMIN: "min({0}, {1})",
    Op.SMAX: "max({0}, {1})",
    Op.ASHR: "{0} >> {1}",
    Op.SLT: "({0} < {1})",
    Op.SLE: "({0} <= {1})",
    Op.SEXT: "{signed}({0})",
    Op.STOF: "{type}({0})",
    Op.FTOS: "{signed}({0})",
}
_LOGICAL = {Op.XOR: "{0} != {1}", Op.NOT: "!{0}"}
_SHIFTS = (Op.SHL, Op.LSHR, Op.ASHR)


def literal(constant: Const) -> str:
    type, number = constant.type, constant.number
    if type is Type.BOOL:
        return "true" if constant.bits else "false"
    if type.is_float and not math.isfinite(number):
        return from_bits(f"{constant.bits}{'lu' if type is Type.F64 else 'u'}", type, late=True)
    text = f"{number!r}{_SUFFIXES[NAMES[type]]}"
    if type.bits == 64:  # naga can't convert these at compile time, and tries.
        return at_run_time(text, type)
    return f"({text})" if text[0] == "-" else text


def at_run_time(expression: str, type: Type) -> str:
    """Hide a constant from naga, which refuses overflow and division by zero where it sees them."""
    return f"late_{NAMES[type]}({expression})"


def late_functions(text: str) -> list[str]:
    """The declarations that `at_run_time` needs for `text`."""
    used = sorted(name for name in set(NAMES.values()) if f"late_{name}(" in text)
    return [f"fn late_{name}(x: {name}) -> {name} {{ return x; }}" for name in used]


def operation(op: Op, args: Sequence[str], source: Type, result: Type) -> str:
    """`source` is the type of the last argument."""
    if op is Op.BITCAST:
        return to_bits(args[0], source) if source.is_float else from_bits(args[0], result)
    if result is Type.BOOL and op in _LOGICAL:
        return _LOGICAL[op].format(*args)
    spelled = [signed(arg, source) if op in _SIGNED and source.is_int else arg for arg in args]
    if op in _SHIFTS:
        spelled[1] = f"(u32({args[1]}) & {result.bits - 1}u)"
    template = _SIGNED.get(op) or _PLAIN[op]
    text = template.format(*spelled, type=NAMES[result], signed=_signed_name(result))
    if op in _SIGNED and result.is_int:
        text = f"bitcast<{NAMES[result]}>({text})"
    return f"({text}) & {result.mask}u" if result in (Type.I8, Type.I16) else text


def signed(value: str, type: Type) -> str:
    if type.bits >= 32:
        return f"bitcast<{_signed_name(type)}>({value})"
    return f"(bitcast<i32>({value} << {32 - type.bits}u) >> {32 - type.bits}u)"


def to_bits(value: str, type: Type) -> str:
    """As a u32, or a u64 for a type of 64 bits."""
    if type is Type.F16:
        return f"pack2x16float(vec2f(f32({value}), 0f))"
    return f"bitcast<u{type.bits}>({value})" if type.is_float else value


def from_bits(bits: str, type: Type, *, late: bool = False) -> str:
    if late:
        bits = at_run_time(bits, bits_type(type))
    if type is Type.F16:
        return f"f16(unpack2x16float({bits}).x)"
    return f"bitcast<{NAMES[type]}>({bits})" if type.is_float else bits


def bits_type(type: Type) -> Type:
    return Type.I64 if type.bits == 64 else Type.I32


def to_words(value: str, type: Type) -> list[str]:
    """As one u32, or two with the low one first."""
    bits = to_bits(value, type)
    return [f"u32({bits} & 0xfffffffflu)", f"u32({bits} >> 32u)"] if type.bits == 64 else [bits]


def from_words(words: Sequence[str], type: Type) -> str:
    bits = f"(u64({words[0]}) | (u64({words[1]}) << 32u))" if type.bits == 64 else words[0]
    return from_bits(bits, type)


def _signed_name(type: Type) -> str:
    return "i64" if type.bits == 64 else "i32"
