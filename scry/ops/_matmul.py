"""Matrix products, and the distances that are computed like them."""

from __future__ import annotations

from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np

from scry import ArgumentError, Buffer
from scry.ops import _common
from scry.ops._common import F32, QUADS, SCALARS, Input, Lines, Output, Shape, T, ceil_div
from scry.ops._elementwise import elementwise
from scry.ops._planned import planned
from scry.ops._reduce import add_up
from scry.ops._transpose import transpose
from scry.ops._tuning import tuning_for

# The term that is summed, and whether the root is taken.
_METRICS = {
    "euclidean": ("SQUARE", True),
    "sqeuclidean": ("SQUARE", False),
    "cityblock": ("DISTANCE", False),
}
_LEAST_SLICE = 512
_MOST_SLICE = 1 << 15  # Some drivers end long loops.


class _Sizes(NamedTuple):
    matrices: int
    m: int
    n: int
    k: int


@planned()
def matmul(a: Input[T], b: Input[T], *, out: Buffer[T] | None = None) -> Buffer[T]:
    """`a @ b`. Vectors and stacks of matrices work as in NumPy."""
    a = _common.operand("matmul", "a", a, b, out)
    b = _common.operand("matmul", "b", b, a)
    if a.dtype != b.dtype:
        raise ArgumentError(f"ops.matmul: a holds {a.dtype} and b {b.dtype}; they must agree.")
    stack = _stack(a.shape, b.shape)
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    output = Output("matmul", out, stack + rows + columns or (1,), a.dtype, a.device, a, b)
    sizes = _Sizes(prod(stack), prod(rows), prod(columns), a.shape[-1])
    if prod(b.shape[:-2]) == 1:  # Then a's stack is one tall matrix.
        sizes = sizes._replace(matrices=1, m=sizes.matrices * sizes.m)
    operands = (_common.summable(each) for each in (_spread(a, stack), _spread(b, stack)))
    _contract(_common.summable(output.target), *operands, sizes=sizes, term="PRODUCT", root=False)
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
    if x.dtype != F32 or y.dtype != F32:
        raise ArgumentError(f"ops.{op}: x and y must hold float32, not {x.dtype} and {y.dtype}.")
    if x.ndim != 2 or y.ndim != 2 or x.shape[1] != y.shape[1]:
        raise ArgumentError(
            f"ops.{op}: x and y must have shapes (m, d) and (n, d), not {x.shape} and {y.shape}."
        )
    output = Output(op, out, (len(x), len(y)), F32, x.device, x)
    term, root = _METRICS[metric]
    sizes = _Sizes(1, len(x), len(y), x.shape[1])
    _contract(output.target, x, transpose(y), sizes=sizes, term=term, root=root)
    return output.finish()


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


def _contract(
    target: Buffer[Any], *operands: Buffer[Any], sizes: _Sizes, term: str, root: bool
) -> None:
    (a, b), (matrices, m, n, k), device = operands, sizes, target.device
    if not (k and target.size):
        target.fill(0)
        return
    tuning = tuning_for(device)
    for blocking in tuning.products:
        across, down = ceil_div(n, blocking.columns), ceil_div(m, blocking.rows)
        if across * down * matrices >= tuning.busy_groups:
            break

    # With few tiles or a long k, workgroups take slices of k, and their results are added up.
    wanted = min(tuning.busy_groups // (across * down * matrices), k // _LEAST_SLICE)
    wanted = min(
        max(wanted, ceil_div(k, _MOST_SLICE)), _common.most_elements(device) // target.size
    )
    slice_depth = ceil_div(k, wanted * blocking.depth) * blocking.depth
    slices = ceil_div(k, slice_depth)
    partial = target if slices == 1 else device.empty(slices * target.size, target.dtype)

    width = 1 if n % 4 or k % 4 else 4
    kernel = _common.kernel(
        "matmul",
        **{name.upper(): length for name, length in blocking._asdict().items()},
        WIDTH=width,
        WHOLE_STEPS=k % blocking.depth == 0,
        VECTOR_TILES=tuning.vector_tiles,
        T=SCALARS[a.dtype],
        CELL=f"cell_{SCALARS[a.dtype]}",
        QUAD=QUADS[a.dtype],
        TERM=term,
        FINISH="sqrt" if root and slices == 1 else "",
    )
    kernel.dispatch_groups(
        (across, down, matrices * slices),
        partial,
        a,
        b,
        m=m,
        n=n,
        k=k,
        slices=slices,
        slice_depth=slice_depth,
        a_stride=m * k // width if a.size > m * k else 0,
        b_stride=k * n // width if b.size > k * n else 0,
    )
    if slices > 1:
        add_up(partial, Lines(matrices, slices, m * n), target)
        if root:
            elementwise("sqrt(x)", x=target, out=target)
