"""Matrix products, and the distances that are computed like them."""

from __future__ import annotations

from math import prod
from typing import Any, Literal

import numpy as np

from scry import ArgumentError, Buffer
from scry.ops import _common, _numbers
from scry.ops._common import F32, Input, Output, Shape, T
from scry.ops._elementwise import elementwise
from scry.ops._numbers import FLOAT32, Number
from scry.ops._planned import planned
from scry.ops._products import Factor, Product, contract

# The term that is summed, and whether the root is taken.
_METRICS = {
    "euclidean": ("SQUARE", True),
    "sqeuclidean": ("SQUARE", False),
    "cityblock": ("DISTANCE", False),
}


@planned()
def matmul(
    a: Input[T],
    b: Input[Any],
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    accumulate: bool = False,
    out: Buffer[Any] | None = None,
) -> Buffer[T]:
    """`a @ b`, or with `accumulate`, `out += a @ b`. Vectors and stacks work as in NumPy."""
    a = _common.operand("matmul", "a", a, b, out)
    b = _common.operand("matmul", "b", b, a)
    if accumulate and out is None:
        raise ArgumentError("ops.matmul: accumulate=True adds to out, so pass out=.")
    turned = bool(transpose_a) and a.ndim > 1, bool(transpose_b) and b.ndim > 1
    left, right = (
        (*x.shape[:-2], *x.shape[:-3:-1]) if turn else x.shape
        for x, turn in zip((a, b), turned, strict=True)
    )
    stack = _stack(left, right)
    rows, columns = left[-2:-1], right[-1:] if b.ndim > 1 else ()
    dtype = _result_of(_numbers.of(a), _numbers.of(b), out).dtype
    output = Output("matmul", out, stack + rows + columns or (1,), dtype, a.device, a, b)
    if accumulate and out is not None and output.target is not out:
        output.target.copy_from(out)
    matrices, m = prod(stack), prod(rows)
    if prod(b.shape[:-2]) == 1 and not turned[0]:  # Then a's stack is one tall matrix.
        matrices, m = 1, matrices * m
    factors = Factor(_spread(a, stack), not turned[0]), Factor(_spread(b, stack), turned[1])
    contract(
        output.target, Product(*factors, matrices, m, prod(columns), left[-1]), bool(accumulate)
    )
    return output.finish()


@planned()
def pairwise_distance(
    x: Input[np.float32],
    y: Input[np.float32] | None = None,
    metric: Literal["euclidean", "sqeuclidean", "cityblock"] = "euclidean",
    *,
    out: Buffer[np.float32] | None = None,
) -> Buffer[np.float32]:
    """The distance from each row of `x` to each row of `y`, or of `x`."""
    op = "pairwise_distance"
    x = _common.operand(op, "x", x, y, out)
    y = x if y is None else _common.operand(op, "y", y, x)
    if not isinstance(metric, str) or metric not in _METRICS:
        raise ArgumentError(f"ops.{op}: metric is one of {', '.join(_METRICS)}, not {metric!r}.")
    if x.dtype != y.dtype or _numbers.of(x).kind != "f":
        raise ArgumentError(
            f"ops.{op}: x and y must hold one kind of float, such as {F32}, not {x.dtype} and "
            f"{y.dtype}."
        )
    if x.ndim != 2 or y.ndim != 2 or x.shape[1] != y.shape[1]:
        raise ArgumentError(
            f"ops.{op}: x and y must have shapes (m, d) and (n, d), not {x.shape} and {y.shape}."
        )
    output = Output(op, out, (len(x), len(y)), x.dtype, x.device, x)
    product = Product(Factor(x, True), Factor(y, True), 1, len(x), len(y), x.shape[1])
    contract(output.target, product, False, *_METRICS[metric])
    return output.finish()


def _result_of(a: Number, b: Number, out: object) -> Number:
    if a is not b and not a.wide is b.wide is FLOAT32:
        raise ArgumentError(
            f"ops.matmul: a holds {a.name} and b {b.name}; they must agree. Convert one with "
            ".astype(dtype)."
        )
    widens = isinstance(out, Buffer) and out.dtype == a.wide.dtype
    return a if a is b and not widens else a.wide


def _stack(a: Shape, b: Shape) -> Shape:
    """The axes before the matrices, if the shapes fit."""
    problem = f"ops.matmul: shapes {a} and {b} don't fit"
    if not (a and b) or a[-1] != b[-2:][0]:
        raise ArgumentError(
            f"{problem}: they must be (..., m, k) and (..., k, n), or vectors of k."
        )
    try:
        return a[:-2] if a[:-2] == b[:-2] else np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        raise ArgumentError(f"{problem}: their stacks don't broadcast together.") from None


def _spread(x: Buffer[Any], stack: Shape) -> Buffer[Any]:
    """`x` as one matrix, or as one for each place in the stack."""
    if prod(x.shape[:-2]) in (1, prod(stack)):
        return x
    return elementwise("x", x=x, out=x.device.empty(stack + x.shape[-2:], x.dtype))
