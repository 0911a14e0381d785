"""The elementwise layers of a neural network, and their derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np

from scry import ArgumentError, Buffer
from scry.ops._common import Input, T
from scry.ops._elementwise import evaluate

Floats = Buffer[np.float32]
Factor = Input[Any] | float

_GELUS = {"none": "gelu", "tanh": "gelu_tanh"}


def bias(x: Input[Any], b: Factor, *, out: Buffer[Any] | None = None) -> Buffer[Any]:
    """`x + b`. A `b` of shape `(n,)` is added to each row of `(m, n)`."""
    return evaluate("bias", "x + b", out=out, x=x, b=b)


def scale(x: Input[Any], factor: Factor, *, out: Buffer[Any] | None = None) -> Buffer[Any]:
    """`x * factor`."""
    return evaluate("scale", "x * factor", out=out, x=x, factor=factor)


def relu(x: Input[T], *, out: Buffer[T] | None = None) -> Buffer[T]:
    """`np.maximum(x, 0)`."""
    return _activate("relu", x, out)


def sigmoid(x: Input[Any], *, out: Floats | None = None) -> Floats:
    """`1 / (1 + exp(-x))`."""
    return _activate("sigmoid", x, out)


def tanh(x: Input[Any], *, out: Floats | None = None) -> Floats:
    """`np.tanh(x)`."""
    return _activate("tanh", x, out)


def gelu(x: Input[Any], *, approximate: str = "none", out: Floats | None = None) -> Floats:
    """`x` times the normal distribution's CDF, or with `approximate="tanh"` the usual estimate."""
    return _activate(_gelu(approximate), x, out)


def relu_grad(x: Input[Any], grad: Factor = 1.0, *, out: Floats | None = None) -> Floats:
    """The derivative of `relu` at `x`, which is 0 at 0, times `grad`."""
    return _derive("relu", x, grad, out)


def sigmoid_grad(x: Input[Any], grad: Factor = 1.0, *, out: Floats | None = None) -> Floats:
    """The derivative of `sigmoid` at `x`, times `grad`."""
    return _derive("sigmoid", x, grad, out)


def tanh_grad(x: Input[Any], grad: Factor = 1.0, *, out: Floats | None = None) -> Floats:
    """The derivative of `tanh` at `x`, times `grad`."""
    return _derive("tanh", x, grad, out)


def gelu_grad(
    x: Input[Any], grad: Factor = 1.0, *, approximate: str = "none", out: Floats | None = None
) -> Floats:
    """The derivative of `gelu` at `x`, times `grad`."""
    return _derive(_gelu(approximate), x, grad, out)


def _activate(name: str, x: object, out: Buffer[Any] | None) -> Buffer[Any]:
    return evaluate(name, f"{name}(x)", out=out, x=x)


def _derive(name: str, x: object, grad: object, out: Floats | None) -> Floats:
    return evaluate(f"{name}_grad", f"{name}_grad(x) * grad", out=out, x=x, grad=grad)


def _gelu(approximate: object) -> str:
    if not isinstance(approximate, str) or approximate not in _GELUS:
        raise ArgumentError(f"ops.gelu: approximate is 'none' or 'tanh', not {approximate!r}.")
    return _GELUS[approximate]
