"""`elementwise`: one fused kernel from an expression."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from math import prod
from typing import Any, NamedTuple

import numpy as np

from scry import ArgumentError, Buffer, Kernel
from scry.ops import _common
from scry.ops._common import DTYPES, SCALARS, DType, Shape
from scry.ops._expression import Term, Translator, parse
from scry.ops._operands import Declarations, Kind, gather
from scry.ops._planned import planned
from scry.ops._tuning import tuning_for

_PIECE_MULTIPLE = 1024  # Elements: it keeps each piece of a split buffer aligned.


class _Launch(NamedTuple):
    kernel: Kernel
    first: int
    end: int
    numbers: dict[str, int]
    """The parameters that broadcasting needs."""


class _Plan(NamedTuple):
    dtype: DType
    launches: tuple[_Launch, ...]
    keywords: tuple[str | None, ...]
    """What each operand is called in the shader. None if it is the result's own buffer."""


@planned(numbers_for="elementwise")
def elementwise(
    expression: str, /, *, out: Buffer[Any] | None = None, **operands: object
) -> Buffer[Any]:
    """Evaluate a Python expression for each element, in one kernel.

    `elementwise("a * x + y", a=2.0, x=x, y=y)`. Buffers broadcast as in NumPy.
    """
    return _evaluate("elementwise", expression, operands, out)


@planned(numbers_for="elementwise")
def evaluate(
    op: str, expression: str, /, *, out: Buffer[Any] | None, **operands: object
) -> Buffer[Any]:
    """`elementwise` for another built-in, which errors then name."""
    return _evaluate(op, expression, operands, out)


def _evaluate(
    op: str, expression: str, operands: Mapping[str, object], out: Buffer[Any] | None
) -> Buffer[Any]:
    if not isinstance(expression, str):
        raise ArgumentError(f"ops.{op}: the expression is a str, not {type(expression).__name__}.")
    if not isinstance(out, Buffer | None):
        raise ArgumentError(f"ops.{op}: out must be a Buffer, not {type(out).__name__}.")
    device = _common.device_of(op, out, *operands.values())
    kinds, values = gather(op, parse(op, expression).names, operands, device)
    shape = _broadcast(op, kinds, None if out is None else out.shape)
    size, most = prod(shape), _common.most_elements(device)
    wanted = None if out is None else SCALARS.get(out.dtype)
    in_place = tuple(value is out for value in values)
    group = tuning_for(device).elementwise
    plan = _plan(op, expression, kinds, in_place, shape, wanted, group)

    if out is None:
        out = device.empty(shape, plan.dtype)
    else:
        _common.check_out(op, out, shape, plan.dtype)
        if any(isinstance(v, Buffer) and v is not out and v.overlaps(out) for v in values):
            target = device.empty(shape, plan.dtype)
            out.copy_from(_evaluate(op, expression, operands, target))
            return out
    if size <= most:
        named = {key: value for key, value in zip(plan.keywords, values, strict=True) if key}
        for kernel, first, end, numbers in plan.launches:
            kernel.dispatch(end - first, out, first=first, end=end, **numbers, **named)
    else:
        _split(op, expression, dict(zip(operands, values, strict=True)), out, shape, most)
    return out


def _split(
    op: str, expression: str, operands: dict[str, Any], out: Buffer[Any], shape: Shape, most: int
) -> None:
    """Evaluate a result that no binding can hold, by ranges of its first axis."""
    buffers = {name: v for name, v in operands.items() if isinstance(v, Buffer) and v.size > 1}
    if all(buffer.size == out.size for buffer in buffers.values()):
        shape = (out.size,)
        shaped = {name: buffer.reshape(shape) for name, buffer in buffers.items()}
    else:
        shaped = {n: b.reshape((1,) * (len(shape) - b.ndim) + b.shape) for n, b in buffers.items()}
    whole, rows = out.reshape(shape), most // prod(shape[1:])
    rows = rows - rows % _PIECE_MULTIPLE or rows
    if rows % _PIECE_MULTIPLE or not rows:
        # A later piece may need scratch copies. With no room for those, none is to be written.
        cut = [view for view in (whole, *shaped.values()) if len(view) > 1]
        sizes = [min(view.size // len(view) * (rows or 1), most) for view in cut]
        alignment = out.device.info.limits.storage_alignment
        scratch = [out.device.empty(size, out.dtype) for size in sizes if 4 * size % alignment]
        del scratch
    ones = {n: v.reshape(()) for n, v in operands.items() if isinstance(v, Buffer) and v.size == 1}
    for start in range(0, shape[0], rows or 1):
        piece = slice(start, start + rows) if rows else start
        target = whole[piece]
        pieces = {
            name: target if buffers[name] is out else view[piece if len(view) > 1 else 0]
            for name, view in shaped.items()
        }
        _evaluate(op, expression, {**operands, **ones, **pieces}, target)


@lru_cache(maxsize=1024)
def _broadcast(op: str, kinds: tuple[Kind, ...], out: Shape | None) -> Shape:
    shapes = {kind.name: kind.shape for kind in kinds if kind.shape is not None}
    if not shapes and out is None:
        raise ArgumentError(f"ops.{op}: no operand is a buffer, so pass out= to give the shape.")
    try:
        shape = np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{name} has {shape}" for name, shape in shapes.items())
        raise ArgumentError(f"ops.{op}: the shapes don't broadcast together: {listed}.") from None
    if out is None or len(out) < len(shape):
        return shape
    fills_out = all(own in (1, n) for own, n in zip(shape[::-1], out[::-1], strict=False))
    return out if fills_out else shape


@lru_cache(maxsize=1024)
def _plan(
    op: str,
    expression: str,
    kinds: tuple[Kind, ...],
    in_place: tuple[bool, ...],
    shape: Shape,
    wanted: str | None,
    group: int,
) -> _Plan:
    size = prod(shape)
    keywords = tuple(None if own else f"operand{i}" for i, own in enumerate(in_place))
    runs = [None if kind.shape is None else _runs(kind.shape, shape) for kind in kinds]
    # A cell of four must not straddle the end of a run. Without broadcasting, only the last does.
    if all(len(each) < 2 or each[0][1] % 4 == 0 for each in runs if each):
        ranges = [(4, 0, size // 4), (1, size - size % 4, size)]
    else:
        ranges = [(1, 0, size)]

    launches = []
    for width, first, end in ranges:
        declarations, numbers = Declarations(bindings=1, parameters=2), dict[str, int]()
        terms: dict[str, Term] = {}
        for kind, keyword, own_runs in zip(kinds, keywords, runs, strict=True):
            name = keyword or "result"
            if own_runs is None:
                terms[kind.name] = declarations.scalar(name, kind)
                continue
            whole_cell = not own_runs or own_runs[0][0]
            if keyword:
                declarations.buffer(name, "cell_" * whole_cell + kind.type)
            index = _index(own_runs, width, numbers)
            terms[kind.name] = declarations.load(name, kind.type, index, whole_cell=whole_cell)
        for name in numbers:
            declarations.scalar(name, Kind(name, "uint"))
        body, value = Translator(op, terms).translate(parse(op, expression).tree, wanted)
        if first < end and wanted in (None, value.type):
            defines = declarations.defines(body, value)
            kernel = _common.kernel("elementwise", GROUP=group, WIDTH=width, **defines)
            launches.append(_Launch(kernel, first, end, numbers))
    return _Plan(DTYPES[value.type], tuple(launches), keywords)


def _runs(own: Shape, shape: Shape) -> list[tuple[bool, int]]:
    """The result's axes, innermost first, merged by whether an operand has them or is repeated."""
    padded = (1,) * (len(shape) - len(own)) + own
    axes = [(has > 1, length) for has, length in zip(padded, shape, strict=True) if length > 1]
    merged = groupby(reversed(axes), key=lambda axis: axis[0])
    return [(has, prod(length for _, length in run)) for has, run in merged]


def _index(runs: Sequence[tuple[bool, int]], width: int, numbers: dict[str, int]) -> str:
    """GLSL for an operand's index at the result's cell `i`. Adds its parameters to `numbers`."""

    def number(value: int) -> str:
        name = f"number{len(numbers)}"
        numbers[name] = value
        return name

    parts, below, stride = list[str](), 1, 1
    for position, (has, length) in enumerate(runs):
        length //= 1 if position else width
        if has:
            part = f"i / {number(below)}" if position else "i"
            part += f" % {number(length)}" if position < len(runs) - 1 else ""
            parts.append(part + (f" * {number(stride)}" if parts else ""))
            stride *= length
        below *= length
    return " + ".join(parts) or "0"
