"""The built-in functions that naga can't evaluate in a constant."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from scry._compiler.frontends.wgsl.values import (
    DTYPES,
    FLOAT,
    FLOATS,
    INT,
    NoValueError,
    Numbers,
    Value,
)

Members = dict[str, Value]
"""The struct that `modf` or `frexp` gives."""


def evaluate(name: str, arguments: list[Value]) -> Value | Members:
    """The first argument of `bitcast` is any value of the type to cast to."""
    count, function = FUNCTIONS[name]
    _require(len(arguments) == count)
    with np.errstate(all="ignore"):
        return function(*arguments)


def _require(condition: object) -> None:
    if not condition:
        raise NoValueError


def _floats(*values: Value, ranks: tuple[int, ...] = (0, 1)) -> tuple[str, list[Numbers]]:
    """The float type that all of them become, and their numbers in it."""
    kind = next((value.kind for value in values if value.kind not in (INT, FLOAT)), FLOAT)
    _require(kind in FLOATS and values[0].numbers.ndim in ranks)
    return kind, [value.to(kind).numbers for value in values]


def _mix(*values: Value) -> Value:
    kind, (a, b, t) = _floats(*values)
    _require(a.shape == b.shape and t.shape in (a.shape, ()))
    return Value.of(kind, a * (1 - t) + b * t)


def _smoothstep(*values: Value) -> Value:
    kind, (low, high, x) = _floats(*values)
    _require(low.shape == high.shape == x.shape and (low != high).all())
    t = np.clip((x - low) / (high - low), 0, 1)
    return Value.of(kind, t * t * (3 - 2 * t))


def _atanh(value: Value) -> Value:
    """naga has this one, but near -1 it is less accurate than WGSL allows."""
    kind, (x,) = _floats(value)
    return Value.of(kind, np.arctanh(x))


def _ldexp(value: Value, exponent: Value) -> Value:
    kind, (x,) = _floats(value)
    _require(exponent.kind in (INT, "i32") and exponent.numbers.shape == x.shape)
    if (kind, exponent.kind) == (FLOAT, "i32"):
        kind, x = value.to("f32")
    _require((exponent.numbers <= np.finfo(DTYPES[kind]).maxexp).all())
    return Value.of(kind, np.ldexp(x, np.maximum(exponent.numbers, -9999).astype(np.int32)))


def _modf(value: Value) -> Members:
    kind, (x,) = _floats(value)
    return {"fract": Value.of(kind, x - np.trunc(x)), "whole": Value.of(kind, np.trunc(x))}


def _frexp(value: Value) -> Members:
    kind, (x,) = _floats(value)
    fraction, exponent = np.frexp(x)
    whole = INT if kind == FLOAT else "i32"
    return {"fract": Value.of(kind, fraction), "exp": Value.of(whole, exponent)}


def _transpose(value: Value) -> Value:
    kind, (matrix,) = _floats(value, ranks=(2,))
    return Value.of(kind, matrix.T)


def _determinant(value: Value) -> Value:
    def expand(matrix: Numbers) -> float:
        """By minors, which is exact for small whole numbers, as elimination is not."""
        minors = (expand(np.delete(matrix[1:], at, axis=1)) for at in range(len(matrix)))
        terms = [(-1) ** at * matrix[0, at] * minor for at, minor in enumerate(minors)]
        return float(sum(terms)) if terms else 1.0

    kind, (matrix,) = _floats(value, ranks=(2,))
    _require(matrix.shape[0] == matrix.shape[1])
    return Value.of(kind, expand(matrix))


def _quantize(value: Value) -> Value:
    _, (x,) = _floats(value.to("f32"))
    return Value.of("f32", Value.of("f16", x).numbers)


def _bitcast(target: Value, value: Value) -> Value:
    same_shape = target.numbers.shape == value.numbers.shape
    if value.kind in (INT, FLOAT):
        keeps = same_shape and (target.kind == "f16" or (value.kind, target.kind) == (INT, "u32"))
        value = value.to(target.kind) if keeps else value.concrete()
    _require("bool" not in (target.kind, value.kind))
    _require(max(target.numbers.ndim, value.numbers.ndim) < 2)
    bits = value.numbers.ravel().astype(DTYPES[value.kind])
    _require(bits.nbytes == target.numbers.size * np.dtype(DTYPES[target.kind]).itemsize)
    return Value.of(target.kind, bits.view(DTYPES[target.kind]).reshape(target.numbers.shape))


def _pack(kind: str, part: str, form: str, value: Value) -> Value:
    """A vector of `kind` as parts of NumPy's type `part`, the first in the lowest bits."""
    x = value.to(kind).numbers
    _require(x.shape == (4 // np.dtype(part).itemsize,))
    if form == "norm":
        most = np.iinfo(part).max
        x = np.floor(0.5 + most * np.clip(x, -1 if np.iinfo(part).min else 0, 1))
    elif form == "clamp":
        x = np.clip(x, np.iinfo(part).min, np.iinfo(part).max)
    parts = Value.of("f16", x).numbers if form == "float" else x.astype(np.int64)
    return Value.of("u32", parts.astype(part).view("<u4")[0])


def _unpack(kind: str, part: str, form: str, value: Value) -> Value:
    word = value.to("u32").numbers
    _require(word.ndim == 0)
    x = word.reshape(1).astype("<u4").view(part).astype(np.float64)
    return Value.of(kind, np.maximum(x / np.iinfo(part).max, -1) if form == "norm" else x)


_PACKINGS = {
    "4x8snorm": ("f32", "i1", "norm"),
    "4x8unorm": ("f32", "u1", "norm"),
    "2x16snorm": ("f32", "<i2", "norm"),
    "2x16unorm": ("f32", "<u2", "norm"),
    "2x16float": ("f32", "<f2", "float"),
    "4xI8": ("i32", "i1", "wrap"),
    "4xU8": ("u32", "u1", "wrap"),
}

FUNCTIONS: dict[str, tuple[int, Callable[..., Value | Members]]] = {
    "mix": (3, _mix),
    "smoothstep": (3, _smoothstep),
    "atanh": (1, _atanh),
    "ldexp": (2, _ldexp),
    "modf": (1, _modf),
    "frexp": (1, _frexp),
    "transpose": (1, _transpose),
    "determinant": (1, _determinant),
    "quantizeToF16": (1, _quantize),
    "bitcast": (2, _bitcast),
    "pack4xI8Clamp": (1, partial(_pack, "i32", "i1", "clamp")),
    "pack4xU8Clamp": (1, partial(_pack, "u32", "u1", "clamp")),
    **{f"pack{name}": (1, partial(_pack, *how)) for name, how in _PACKINGS.items()},
    **{f"unpack{name}": (1, partial(_unpack, *how)) for name, how in _PACKINGS.items()},
}
