"""The types of the instructions that work on scalars and vectors, as a table.

A signature lists the result, then each operand. Each is made of, in order and all optional:

- a kind: `b`oolean, `i`nteger, `u`nsigned integer, `f`loat, `n`umber or `a`ny of these;
- lanes: a count, `v` for any vector, or `m` to allow a cooperative matrix too;
- a width, such as `/32`;
- a likeness to the result: `=` the same type, `~` lanes and width, `#` lanes, `.` component type.
  After `@` it is a likeness to the first operand that is a value instead.

`_` is a word that isn't checked here, and a trailing `?` marks an optional operand.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from scry.spirv.names import GLSL, Op
from scry.spirv.validate.context import COOPERATIVE, Context, InvalidError, Shape


def _table(namespace: type, rows: dict[str, str]) -> dict[int, str]:
    return {getattr(namespace, name): key for key, names in rows.items() for name in names.split()}


def _group(names: str) -> str:
    return " ".join("GroupNonUniform" + name for name in names.split())


SIGNATURES = _table(
    Op,
    {
        "im im~": "SNegate",
        "im im~ im~": "IAdd ISub IMul SDiv",
        "um = =": "UDiv",
        "u = =": "UMod",
        "i i~": "Not",
        "i i~ i~": "SRem SMod BitwiseOr BitwiseXor BitwiseAnd",
        "i i~ i#": "ShiftRightLogical ShiftRightArithmetic ShiftLeftLogical",
        "i = = i1 i1": "BitFieldInsert",
        "i = i1 i1": "BitFieldSExtract BitFieldUExtract",
        "i =": "BitReverse",
        "i i#": "BitCount",
        "fm =": "FNegate",
        "fm = =": "FAdd FSub FMul FDiv",
        "f = =": "FRem FMod",
        "f = = =": "FmaKHR",
        "f/32 =": "QuantizeToF16 DPdx DPdy Fwidth DPdxFine DPdyFine FwidthFine DPdxCoarse"
        " DPdyCoarse FwidthCoarse",
        "fv = f1.": "VectorTimesScalar",
        "f1 fv. @=": "Dot",
        "um fm#": "ConvertFToU",
        "im fm#": "ConvertFToS",
        "fm im#": "ConvertSToF ConvertUToF",
        "um im#": "UConvert",
        "im im#": "SConvert",
        "fm fm#": "FConvert",
        "b1 bv": "Any All",
        "b f#": "IsNan IsInf",
        "b =": "LogicalNot",
        "b = =": "LogicalEqual LogicalNotEqual LogicalOr LogicalAnd",
        "b i# i@~": "IEqual INotEqual UGreaterThan SGreaterThan UGreaterThanEqual"
        " SGreaterThanEqual ULessThan SLessThan ULessThanEqual SLessThanEqual",
        "b f# @=": "FOrdEqual FUnordEqual FOrdNotEqual FUnordNotEqual FOrdLessThan FUnordLessThan"
        " FOrdGreaterThan FUnordGreaterThan FOrdLessThanEqual FUnordLessThanEqual"
        " FOrdGreaterThanEqual FUnordGreaterThanEqual",
        "a1 av. i1": "VectorExtractDynamic",
        "av = a1. i1": "VectorInsertDynamic",
        "i1 i i@~ _?": "SDot UDot SUDot",
        "i1 i i@~ = _?": "SDotAccSat UDotAccSat SUDotAccSat",
        "a = =": "ExpectKHR",
        "u _": "ReadClockKHR",
        "u4/32 b1": "SubgroupBallotKHR",
        "a =": "SubgroupFirstInvocationKHR",
        "a = i1": "SubgroupReadInvocationKHR",
        "b1 =": "SubgroupAllKHR SubgroupAnyKHR",
        "b1 a": "SubgroupAllEqualKHR",
        "b1 _": _group("Elect"),
        "b1 _ =": _group("All Any"),
        "b1 _ a": _group("AllEqual"),
        "a _ =": _group("BroadcastFirst"),
        "a _ = i1": _group(
            "Broadcast Shuffle ShuffleXor ShuffleUp ShuffleDown QuadBroadcast QuadSwap"
        ),
        "a _ = i1 i1?": _group("RotateKHR"),
        "u4/32 _ b1": _group("Ballot"),
        "b1 _ i4/32": _group("InverseBallot"),
        "b1 _ i4/32 i1": _group("BallotBitExtract"),
        "u1 _ _ i4/32": _group("BallotBitCount"),
        "i1 _ i4/32": _group("BallotFindLSB BallotFindMSB"),
        "i _ _ = i?": _group("IAdd IMul SMin UMin SMax UMax BitwiseAnd BitwiseOr BitwiseXor"),
        "f _ _ = i?": _group("FAdd FMul FMin FMax"),
        "b _ _ = i?": _group("LogicalAnd LogicalOr LogicalXor"),
    },
)

GLSL_SIGNATURES = _table(
    GLSL,
    {
        "f =": "Round RoundEven Trunc FAbs FSign Floor Ceil Fract Radians Degrees Sin Cos Tan Asin"
        " Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Exp Log Exp2 Log2 Sqrt InverseSqrt Normalize",
        "f = =": "Atan2 Pow FMin FMax NMin NMax Step Reflect",
        "f = = =": "FClamp NClamp FMix SmoothStep Fma FaceForward",
        "f = = f1": "Refract",
        "f = i#": "Ldexp",
        "f = _": "Modf Frexp",
        "f3 = =": "Cross",
        "f1 f.": "Length",
        "f1 f. @=": "Distance",
        "i i~": "SAbs SSign FindILsb",
        "i/32 i~": "FindSMsb FindUMsb",
        "i i~ i~": "UMin SMin UMax SMax",
        "i i~ i~ i~": "UClamp SClamp",
        "i1/32 f4/32": "PackSnorm4x8 PackUnorm4x8",
        "i1/32 f2/32": "PackSnorm2x16 PackUnorm2x16 PackHalf2x16",
        "f1/64 i2/32": "PackDouble2x32",
        "f4/32 i1/32": "UnpackSnorm4x8 UnpackUnorm4x8",
        "f2/32 i1/32": "UnpackSnorm2x16 UnpackUnorm2x16 UnpackHalf2x16",
        "i2/32 f1/64": "UnpackDouble2x32",
    },
)

_KINDS = {
    "b": ("b", "boolean"),
    "i": ("su", "integer"),
    "u": ("u", "unsigned integer"),
    "f": ("f", "float"),
    "n": ("suf", "number"),
    "a": ("bsuf", "number or boolean"),
}
_LANES = {
    "": ((1, 2, 3, 4), "scalar or vector"),
    "m": ((COOPERATIVE, 1, 2, 3, 4), "scalar or vector"),
    "v": ((2, 3, 4), "vector"),
    "1": ((1,), "scalar"),
    **{str(count): ((count,), f"vector of {count}") for count in (2, 3, 4)},
}
_LIKENESS: dict[str, tuple[Callable[[Shape], object], str]] = {
    "~": (lambda shape: (shape.lanes, shape.width), "width and component count"),
    "#": (lambda shape: shape.lanes, "component count"),
    ".": (lambda shape: shape.component, "component type"),
}
_TOKEN = re.compile(r"([biufna]?)([1-4vm]?)(?:/(\d+))?(@?)([=~#.]?)\??")


class _Pattern(NamedTuple):
    kind: str
    lanes: str
    width: str
    first: str
    likeness: str


def check_signature(context: Context, signature: str, result: int, args: Sequence[int]) -> None:
    """The grammar has already settled how many `args` there are."""
    patterns = _parse(signature)
    first = 0
    for at, (pattern, word) in enumerate(zip(patterns, (0, *args), strict=False)):
        if pattern:
            type_id = context.type_of(word) if at else result
            first = first or (type_id if at else 0)
            problem = _mismatch(context, pattern, type_id, first if pattern.first else result)
            if problem:
                raise InvalidError(f"needs {f'%{word}' if at else 'its result'} to {problem}")


def check_type(context: Context, pattern: str, type_id: int) -> Shape:
    """Check one type against a pattern that has no likeness."""
    (parsed,) = _parse(pattern)
    problem = parsed and _mismatch(context, parsed, type_id, type_id)
    if problem:
        raise InvalidError(f"needs type %{type_id} to {problem}")
    return context.shapes[type_id]


def _mismatch(context: Context, pattern: _Pattern, type_id: int, model: int) -> str | None:
    whose = "the first operand" if pattern.first else "the result"
    if pattern.likeness == "=":
        return None if type_id == model else f"have the type of {whose}"
    shape = context.shapes.get(type_id)
    (kinds, kind_name), (lanes, lanes_name) = _KINDS[pattern.kind], _LANES[pattern.lanes]
    if not shape or shape.kind not in kinds or shape.lanes not in lanes:
        return f"be of {kind_name} type, as a {lanes_name}"
    if pattern.width and shape.width != int(pattern.width):
        return f"have {pattern.width} bits"
    if pattern.likeness:
        trait, name = _LIKENESS[pattern.likeness]
        if trait(shape) != trait(context.shapes[model]):
            return f"have the {name} of {whose}"
    return None


@cache
def _parse(signature: str) -> tuple[_Pattern | None, ...]:
    matches = (_TOKEN.fullmatch(token) for token in signature.split())
    return tuple(_Pattern(*match.groups("")) if match else None for match in matches)
