"""Sums and extremes, of a whole buffer or along an axis."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, SupportsIndex

import numpy as np

from scry import ArgumentError, Buffer
from scry.ops import _common
from scry.ops._common import SCALARS, U32, Input, Lines, Output, Shape, T, ceil_div, words
from scry.ops._tuning import Tile, tuning_for

Axis = SupportsIndex | None
Indices = Buffer[np.uint32]

# What one invocation folds alone. It keeps the partial results under 1% of the input.
_SERIAL = 256


class _Gives(IntEnum):
    FLAT_INDEX = 0
    VALUE = 1
    AXIS_INDEX = 2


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
    if not x.size:
        target.fill(0)
        return
    x, target = _common.summable(x), _common.summable(target)
    while True:
        step = Step(x, lines, tuning_for(x.device).reduce)
        result = target if step.last else x.device.empty(step.results, x.dtype)
        step.add(result, x)
        if step.last:
            return
        x, lines = result, step.following


class Step:
    """One dispatch of reduce.comp, which shortens each line. `tile` counts quads."""

    def __init__(self, x: Buffer[Any], lines: Lines, tile: Tile, *, gathers: bool = False) -> None:
        self._across = lines.inner > 1 or (lines.length <= _SERIAL and lines.outer > 1)
        self._width = 1 if self._across or gathers or lines.length % 4 else 4
        self._items = _SERIAL if self._across else tile.items * 4 // self._width
        self._lines, self._group, self._lanes = lines, tile.group, tuning_for(x.device).lanes
        chunks = ceil_div(lines.length, _SERIAL if self._across else tile.size * 4)
        self.following = Lines(lines.outer, chunks, lines.inner)
        self.results = lines.outer * chunks * lines.inner
        self.last = chunks == 1

    def add(self, result: Buffer[Any], x: Buffer[Any]) -> None:
        self.run((result, x), 0, 0, SUM=1)

    def run(
        self, buffers: tuple[Buffer[Any], ...], gives: int, axis_length: int, **defines: str | int
    ) -> None:
        scalar = SCALARS[buffers[0].dtype]
        kernel = _common.kernel(
            "reduce",
            GROUP=self._group,
            LANES=self._lanes,
            ITEMS=self._items,
            WIDTH=self._width,
            ACROSS=self._across,
            T=scalar,
            CELL=f"cell_{scalar}",
            **defines,
        )
        kernel.dispatch(
            self.results * (1 if self._across else self._group),
            *buffers,
            count=self._lines.length,
            inner=self._lines.inner,
            chunks=self.following.length,
            results=self.results,
            gives=gives,
            axis_length=axis_length,
        )


def _extreme(
    op: str, given: object, axis: Axis, out: Buffer[Any] | None, keepdims: bool
) -> Buffer[Any]:
    x = _common.operand(op, "x", given, out)
    lines, shape = _layout(op, x, axis, keepdims)
    if not lines.length:
        raise ArgumentError(f"ops.{op}: x has shape {x.shape}, so there is no element to pick.")
    gives_index = op.startswith("arg")
    output = Output(op, out, shape, U32 if gives_index else x.dtype, x.device, x)
    tile, axis_length = tuning_for(x.device).reduce, lines.length
    winners: tuple[Indices, ...] = ()
    while x.size:
        step = Step(x, lines, tile, gathers=bool(winners))
        result = words(output.target) if step.last else x.device.empty(step.results, U32)
        final = _Gives.AXIS_INDEX if gives_index else _Gives.VALUE
        step.run(
            (result, words(x), *winners),
            int(final if step.last else _Gives.FLAT_INDEX),
            axis_length,
            SUM=0,
            LEAST=op.endswith("min"),
            INDIRECT=len(winners),
            ORDER=_common.ORDERS[x.dtype],
        )
        if step.last:
            break
        winners, lines = (result,), step.following
    return output.finish()


def _layout(op: str, x: Buffer[Any], axis: Axis, keepdims: bool) -> tuple[Lines, Shape]:
    """The lines to reduce, and the result's shape."""
    if axis is None:
        return Lines(1, x.size, 1), (1,) * (x.ndim if keepdims else 1)
    at = _common.axis_index(op, axis, x.shape)
    shape = x.shape[:at] + (1,) * bool(keepdims) + x.shape[at + 1 :]
    return _common.lines_along(at, x.shape), shape or (1,)
