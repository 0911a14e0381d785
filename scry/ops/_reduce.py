"""Sums and extremes, of a whole buffer or along an axis."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from scry import ArgumentError, Buffer, Kernel
from scry.ops import _common, _numbers
from scry.ops._common import U32, Input, Lines, Output, Shape, T, ceil_div
from scry.ops._elementwise import elementwise
from scry.ops._numbers import UINT32, Defines, Number, cell
from scry.ops._planned import planned, standing
from scry.ops._tuning import Tile, tuning_for

Axis = SupportsIndex | None
Indices = Buffer[np.uint32]

# What one invocation folds alone. It keeps the partial results under 1% of the input.
SERIAL = 256
_MOST_GATHERED = 1024


@planned()
def sum(
    x: Input[T], axis: Axis = None, *, out: Buffer[Any] | None = None, keepdims: bool = False
) -> Buffer[T]:
    """The sum of all elements, in a one-element buffer, or the sums along an axis."""
    x = _common.operand("sum", "x", x, out)
    lines, shape = _layout("sum", x, axis, keepdims)
    output = Output("sum", out, shape, _numbers.total_of(_numbers.of(x), out).dtype, x.device, x)
    add_up(x, lines, output.target)
    return output.finish()


@planned()
def mean(
    x: Input[Any], axis: Axis = None, *, out: Buffer[Any] | None = None, keepdims: bool = False
) -> Buffer[Any]:
    """The mean, which is NaN of no elements. That of integers is a float."""
    x = _common.operand("mean", "x", x, out)
    lines, shape = _layout("mean", x, axis, keepdims)
    result = _numbers.total_of(_numbers.real_of(_numbers.of(x)), out)
    output = Output("mean", out, shape, result.dtype, x.device)
    sums = x.device.empty(output.target.shape, result.wide.dtype)
    add_up(x, lines, sums)
    elementwise("x / n", x=sums, n=float(lines.length) or math.nan, out=output.target)
    return output.finish()


@planned()
def min(
    x: Input[T], axis: Axis = None, *, out: Buffer[T] | None = None, keepdims: bool = False
) -> Buffer[T]:
    """The least element, or NaN if there is one."""
    return _extreme("min", x, axis, out, keepdims)


@planned()
def max(
    x: Input[T], axis: Axis = None, *, out: Buffer[T] | None = None, keepdims: bool = False
) -> Buffer[T]:
    """The greatest element, or NaN if there is one."""
    return _extreme("max", x, axis, out, keepdims)


@planned()
def argmin(
    x: Input[Any], axis: Axis = None, *, out: Indices | None = None, keepdims: bool = False
) -> Indices:
    """The index of the first least element, or of the first NaN."""
    return _extreme("argmin", x, axis, out, keepdims)


@planned()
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
    target = _numbers.summable(target)
    total = _numbers.summing(_numbers.of(target))
    x = x if total.kind == "f" else _numbers.summable(x)
    *early, last = _steps("sum", lines, x, _numbers.of(target))
    for step in early:
        partial = x.device.empty(step.results, total.dtype)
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
        bits, winners = _numbers.bits(x), list[Indices]()
        *early, last = _steps(op, lines, x, _numbers.of(output.target))
        for step in early:
            partial = x.device.empty(step.results, U32)
            step.run(partial, bits, *winners)
            winners = [partial]
        last.run(_numbers.bits(output.target), bits, *winners)
    return output.finish()


class Step(NamedTuple):
    """One dispatch of reduce.comp, which shortens each line."""

    kernel: Kernel
    invocations: int
    results: int
    parameters: dict[str, int]
    gathers: bool

    def run(self, *buffers: Buffer[Any]) -> None:
        if self.gathers:
            buffers += (standing(buffers[0].device, "reduce", 2 * _MOST_GATHERED),)
        self.kernel.dispatch(self.invocations, *map(_numbers.stored, buffers), **self.parameters)


def _steps(op: str, lines: Lines, x: Buffer[Any], result: Number) -> tuple[Step, ...]:
    tuning = tuning_for(x.device)
    tile = tuning.pick(tuning.reduce, ceil_div(x.size, 4))
    return plan(op, lines, _numbers.of(x), result, tile, tuning.lanes, tuning.look_back)


@lru_cache(maxsize=1024)
def plan(
    op: str,
    lines: Lines,
    source: Number,
    result: Number,
    tile: Tile,
    lanes: int,
    may_wait: bool = False,
) -> tuple[Step, ...]:
    """The steps that bring each line down to one element. `tile` counts quads."""
    outer, count, inner = lines
    total = _numbers.summing(result) if op == "sum" else _numbers.unsigned(source.wide)
    if total.size == 8:  # Subgroups and the board take 32 bits.
        lanes, may_wait = 1, False
    steps: list[Step] = []
    while not steps or count > 1:
        indirect = op != "sum" and bool(steps)
        across = inner > 1 or (count <= SERIAL and outer > 1)
        width = 1 if across or indirect or count % 4 else 4
        chunks = ceil_div(count, SERIAL if across else tile.size * 4)
        one_line = outer == 1 and not (across or indirect)
        gathers = may_wait and one_line and 1 < chunks <= tile.group
        results, left = outer * chunks * inner, 1 if gathers else chunks
        defines: Defines = {"SUM": op == "sum", "T": total.held, "CELL": cell(total.held, width)}
        if op == "sum":
            defines.update((total if steps else source).macros("X", width))
            defines.update((total if left > 1 else result).macros("RESULT"))
        else:
            gives = "FLAT_INDEX" if left > 1 else "AXIS_INDEX" if op.startswith("arg") else "VALUE"
            unit = _numbers.unsigned(source)
            defines.update(_numbers.ordering(source), INDIRECT=indirect, GIVES=gives)
            defines.update(State=cell(total.held, 2), X_CELL=cell(unit.stored, width))
            defines.update(RESULT_CELL=(unit if gives == "VALUE" else UINT32).stored)
        kernel = _common.kernel(
            "reduce",
            GROUP=tile.group,
            LANES=lanes,
            ITEMS=SERIAL if across else tile.items * 4 // width,
            WIDTH=width,
            ACROSS=across,
            GATHER=gathers,
            **defines,
        )
        parameters = {"count": count, "inner": inner, "chunks": chunks, "results": results}
        parameters.update(axis_length=lines.length, flip=int(op.endswith("min")))
        invocations = results * (1 if across else tile.group)
        steps.append(Step(kernel, invocations, results, parameters, gathers))
        count = left
    return tuple(steps)


def _layout(op: str, x: Buffer[Any], axis: Axis, keepdims: bool) -> tuple[Lines, Shape]:
    """The lines to reduce, and the result's shape."""
    if axis is None:
        return Lines(1, x.size, 1), (1,) * (x.ndim if keepdims else 1)
    at = _common.axis_index(op, axis, x.shape)
    shape = x.shape[:at] + (1,) * bool(keepdims) + x.shape[at + 1 :]
    return _common.lines_along(at, x.shape), shape or (1,)
