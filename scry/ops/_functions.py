"""The operators, functions and constants of expressions, and the GLSL for each."""

from __future__ import annotations

import ast
import math
from typing import Literal, NamedTuple

from scry.ops._numbers import BOOL, FLOAT32, INT32, NUMBERS, UINT32, Number


class Rule(NamedTuple):
    """`code` has a numbered field for each argument, and those all get one `type`."""

    code: str
    takes: Literal["number", "float", "integer", "bool"]
    gives: Number | None = None
    """None for the type of the arguments."""

    @property
    def arity(self) -> int:
        return sum(f"{{{position}}}" in self.code for position in range(3))


CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan}

CASTS = {
    **NUMBERS,
    **{f"{each.kind}{8 * each.size}": each for each in NUMBERS.values() if each.name[0] != "b"},
    "float": FLOAT32,
    "int": INT32,
    "uint": UINT32,
}

OPERATORS: dict[type[ast.AST], Rule] = {
    ast.Add: Rule("{0} + {1}", "number"),
    ast.Sub: Rule("{0} - {1}", "number"),
    ast.Mult: Rule("{0} * {1}", "number"),
    ast.Div: Rule("quotient({0}, {1})", "float"),
    ast.FloorDiv: Rule("floor_divide({0}, {1})", "number"),
    ast.Mod: Rule("remainder({0}, {1})", "number"),
    ast.Pow: Rule("power({0}, {1})", "number"),
    ast.LShift: Rule("shift_left({0}, {1})", "integer"),
    ast.RShift: Rule("shift_right({0}, {1})", "integer"),
    ast.BitAnd: Rule("{0} & {1}", "integer"),
    ast.BitOr: Rule("{0} | {1}", "integer"),
    ast.BitXor: Rule("{0} ^ {1}", "integer"),
    ast.Invert: Rule("~{0}", "integer"),
    ast.UAdd: Rule("{0}", "number"),
    ast.USub: Rule("negative({0})", "number"),
    ast.And: Rule("{0} && {1}", "bool"),
    ast.Or: Rule("{0} || {1}", "bool"),
    ast.Not: Rule("!{0}", "bool"),
    ast.Eq: Rule("{0} == {1}", "number", BOOL),
    ast.NotEq: Rule("!({0} == {1})", "number", BOOL),
    ast.Lt: Rule("{0} < {1}", "number", BOOL),
    ast.LtE: Rule("{0} <= {1}", "number", BOOL),
    ast.Gt: Rule("{0} > {1}", "number", BOOL),
    ast.GtE: Rule("{0} >= {1}", "number", BOOL),
}

# What an operator means instead when all its operands are truth values.
LOGICAL: dict[type[ast.AST], Rule] = {
    ast.BitAnd: OPERATORS[ast.And],
    ast.BitOr: OPERATORS[ast.Or],
    ast.BitXor: Rule("{0} != {1}", "bool"),
    ast.Invert: OPERATORS[ast.Not],
}

# A driver may simplify these as if every float were finite: a value with itself, or times zero.
WITH_ITSELF: dict[type[ast.AST], Rule] = {
    ast.Sub: Rule("is_finite({0}) ? 0.0 : not_a_number()", "float"),
    ast.Div: Rule("is_finite({0}) && magnitude({0}) != 0u ? 1.0 : not_a_number()", "float"),
    ast.Eq: Rule("!is_nan({0})", "float", BOOL),
    ast.NotEq: Rule("is_nan({0})", "float", BOOL),
}
TIMES_ZERO = Rule(
    "is_finite({0}) && is_finite({1}) ? signed_as(0.0, {0}, {1}) : not_a_number()", "float"
)

_SAME_NAME = (
    *("sigmoid", "gelu", "gelu_tanh"),
    *("relu_grad", "sigmoid_grad", "tanh_grad", "gelu_grad", "gelu_tanh_grad"),
)

# GLSL leaves its own undefined or inexact for some arguments.
_MADE_WHOLE = (
    *("sqrt", "rsqrt", "exp", "exp2", "log", "log2", "sin", "cos", "tan"),
    *("asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"),
)

_ROUNDINGS = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "rint": "roundEven"}

FUNCTIONS = {
    **{name: Rule(f"copy_sign({own}({{0}}), {{0}})", "float") for name, own in _ROUNDINGS.items()},
    **{name: Rule(f"{name}_of({{0}})", "float") for name in _MADE_WHOLE},
    **{name: Rule(f"{name}({{0}})", "float") for name in _SAME_NAME},
    "abs": Rule("absolute({0})", "number"),
    "sign": Rule("sign_of({0})", "number"),
    "square": Rule("{0} * {0}", "number"),
    "minimum": Rule("minimum({0}, {1})", "number"),
    "maximum": Rule("maximum({0}, {1})", "number"),
    "clip": Rule("minimum(maximum({0}, {1}), {2})", "number"),
    "relu": Rule("maximum({0}, {type}(0))", "number"),
    "power": OPERATORS[ast.Pow],
    "fma": Rule("{0} * {1} + {2}", "number"),
    "mix": Rule("mix({0}, {1}, {2})", "float"),
    "log10": Rule("log_ten({0})", "float"),
    "log1p": Rule("log_one_plus({0})", "float"),
    "expm1": Rule("exp_minus_one({0})", "float"),
    "tanh": Rule("stable_tanh({0})", "float"),
    "erf": Rule("error_function({0})", "float"),
    "atan2": Rule("angle_of({0}, {1})", "float"),
    "copysign": Rule("copy_sign({0}, {1})", "float"),
    "fmod": Rule("truncated_remainder({0}, {1})", "float"),
    "isnan": Rule("is_nan({0})", "float", BOOL),
    "isinf": Rule("is_inf({0})", "float", BOOL),
    "isfinite": Rule("is_finite({0})", "float", BOOL),
}

_ALIASES = {
    "min": "minimum",
    "max": "maximum",
    "clamp": "clip",
    "pow": "power",
    "round": "rint",
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}
FUNCTIONS.update({alias: FUNCTIONS[name] for alias, name in _ALIASES.items()})
