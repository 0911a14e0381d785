"""Sums and extremes, of a whole buffer or along an axis."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from scry import ArgumentError, Buffer, Kernel
from scry.ops import _common
from scry.ops._common import (
    ORDERS,
    SCALARS,
    U32,
    DType,
    Input,
    Lines,
    Output,
    Shape,
    T,
    ceil_div,
    words,
)
from scry.ops._tuning import Tile, tuning_for

Axis = SupportsIndex | None
Indices = Buffer[np.uint32]

# What one invocation folds alone. It keeps the partial results under 1% of the input.
_SERIAL = 256
_FLAT_INDEX, _VALUE, _AXIS_INDEX = range(3)  # What a step gives, as in reduce.comp.


def sum(
    x: Input[T], axis: Axis = None, *, out: Buffer[T] | None = None, keepdims: bool = False
) -> Buffer[T]:
    """The sum of all elements, in a one-element buffer, or the sums along an axis."""
    x = _common.operand("sum", "x", x, out)
    lines, shape = _layout("sum", x, axis, keepdims)
    output = Output("sum", out, shape, x.dtype, x.device, x)
    add_up(x, lines, output.target)
    return output.finish()


def min(
    x: Input[T], axis: Axis = None, *, out: Buffer[T] | None = None, keepdims: bool = False
) -> Buffer[T]:
    """The least element, or NaN if there is one."""
    return _extreme("min", x, axis, out, keepdims)


def max(
    x: Input[T], axis: Axis = None, *, out: Buffer[T] | None = None, keepdims: bool = False
) -> Buffer[T]:
    """The greatest element, or NaN if there is one."""
    return _extreme("max", x, axis, out, keepdims)


def argmin(
    x: Input[Any], axis: Axis = None, *, out: Indices | None = None, keepdims: bool = False
) -> Indices:
    """The index of the first least element, or of the first NaN."""
    return _extreme("argmin", x, axis, out, keepdims)


def argmax(
    x: Input[Any], axis: Axis = None, *, out: Indices | None = None, keepdims: bool = False
) -> Indices:
    """The index of the first greatest element, or of the first NaN."""
    return _extreme("argmax", x, axis, out, keepdims)


def add_up(x: Buffer[Any], lines: Lines, target: Buffer[Any]) -> None:
    """Write the sum of each line to `target`."""
    if not x.nbytes:
        target.fill(0)
        return
    x, target, device = _common.summable(x), _common.summable(target), x.device
    tuning = tuning_for(device)
    *early, last = plan("sum", lines, x.dtype, tuning.reduce, tuning.lanes)
    for step in early:
        partial = device.empty(step.results, x.dtype)
        step.run(partial, x)
        x = partial
    last.run(target, x)


def _extreme(
    op: str, given: object, axis: Axis, out: Buffer[Any] | None, keepdims: bool
) -> Buffer[Any]:
    x = _common.operand(op, "x", given, out)
    lines, shape = _layout(op, x, axis, keepdims)
    if not lines.length:
        raise ArgumentError(f"ops.{op}: x has shape {x.shape}, so there is no element to pick.")
    output = Output(op, out, shape, U32 if op.startswith("arg") else x.dtype, x.device, x)
    if x.nbytes:
        tuning, bits, winners = tuning_for(x.device), words(x), list[Indices]()
        *early, last = plan(op, lines, x.dtype, tuning.reduce, tuning.lanes)
        for step in early:
            partial = x.device.empty(step.results, U32)
            step.run(partial, bits, *winners)
            winners = [partial]
        last.run(words(output.target), bits, *winners)
    return output.finish()


class Step(NamedTuple):
    """One dispatch of reduce.comp, which shortens each line."""

    kernel: Kernel
    invocations: int
    results: int
    parameters: dict[str, int]

    def run(self, *buffers: Buffer[Any]) -> None:
        self.kernel.dispatch(self.invocations, *buffers, **self.parameters)


@lru_cache(maxsize=1024)
def plan(op: str, lines: Lines, dtype: DType, tile: Tile, lanes: int) -> tuple[Step, ...]:
    """The steps that bring each line down to one element. `tile` counts quads."""
    outer, count, inner = lines
    scalar = SCALARS[dtype if op == "sum" else U32]
    steps: list[Step] = []
    while not steps or count > 1:
        defines: dict[str, str | int] = {"SUM": op == "sum"}
        indirect = op != "sum" and bool(steps)
        if op != "sum":
            defines.update(INDIRECT=indirect, ORDER=ORDERS[dtype])
        across = inner > 1 or (count <= _SERIAL and outer > 1)
        width = 1 if across or indirect or count % 4 else 4
        kernel = _common.kernel(
            "reduce",
            GROUP=tile.group,
            LANES=lanes,
            ITEMS=_SERIAL if across else tile.items * 4 // width,
            WIDTH=width,
            ACROSS=across,
            T=scalar,
            CELL=f"cell_{scalar}",
            **defines,
        )
        chunks = ceil_div(count, _SERIAL if across else tile.size * 4)
        results = outer * chunks * inner
        gives = _FLAT_INDEX if chunks > 1 else _AXIS_INDEX if op.startswith("arg") else _VALUE
        parameters = {"count": count, "inner": inner, "chunks": chunks, "results": results}
        parameters.update(
            gives=gives, axis_length=lines.length, flip=0xFFFFFFFF * op.endswith("min")
        )
        steps.append(Step(kernel, results * (1 if across else tile.group), results, parameters))
        count = chunks
    return tuple(steps)


def _layout(op: str, x: Buffer[Any], axis: Axis, keepdims: bool) -> tuple[Lines, Shape]:
    """The lines to reduce, and the result's shape."""
    if axis is None:
        return Lines(1, x.size, 1), (1,) * (x.ndim if keepdims else 1)
    at = _common.axis_index(op, axis, x.shape)
    shape = x.shape[:at] + (1,) * bool(keepdims) + x.shape[at + 1 :]
    return _common.lines_along(at, x.shape), shape or (1,)
