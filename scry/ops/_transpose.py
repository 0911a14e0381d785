"""`transpose`: a copy with the axes in another order."""

from __future__ import annotations

from collections.abc import Sequence
from math import isqrt, prod
from typing import Any, SupportsIndex

from scry import ArgumentError, Buffer
from scry.ops import _common, _numbers
from scry.ops._common import Input, Output, T, ceil_div
from scry.ops._planned import planned
from scry.ops._tuning import tuning_for


@planned()
def transpose(
    x: Input[T], axes: Sequence[SupportsIndex] | None = None, *, out: Buffer[T] | None = None
) -> Buffer[T]:
    """A contiguous copy with its axes reversed, or in the order `axes`."""
    x = _common.operand("transpose", "x", x, out)
    shape, order = x.shape, list(range(x.ndim))
    wanted = order[::-1]
    if axes is not None:
        listed = axes if isinstance(axes, Sequence) else [axes]
        wanted = [_common.axis_index("transpose", axis, shape) for axis in listed]
        if sorted(wanted) != order:
            raise ArgumentError(
                f"ops.transpose: axes must name each of {x.ndim} axes once, but is {axes!r}."
            )
    output = Output("transpose", out, tuple(shape[axis] for axis in wanted), x.dtype, x.device, x)

    # Each swap of two runs of axes brings one more axis to its place.
    swaps = []
    for place, axis in enumerate(wanted):
        found = order.index(axis)
        runs = order[:place], order[place:found], order[found:]
        outer, rows, columns = (prod(shape[each] for each in run) for run in runs)
        order = runs[0] + runs[2] + runs[1]
        if outer and rows > 1 and columns > 1:
            swaps.append((outer, rows, columns))
    if not swaps:
        output.target.reshape(shape).copy_from(x)
    for done, lengths in enumerate(swaps, 1):
        following = output.target if done == len(swaps) else x.device.empty(x.size, x.dtype)
        swap(x, following, *lengths)
        x = following
    return output.finish()


def swap(x: Buffer[Any], target: Buffer[Any], outer: int, rows: int, columns: int) -> None:
    """From (outer, rows, columns) to (outer, columns, rows)."""
    tile = tuning_for(x.device).transpose
    side = isqrt(tile.size)
    unit = _numbers.unit(x)
    held = unit if x.dtype.itemsize >= 4 else "uint"
    kernel = _common.kernel("transpose", GROUP=tile.group, SIDE=side, UNIT=unit, HELD=held)
    groups = (ceil_div(rows, side), ceil_div(columns, side), outer)
    kernel.dispatch_groups(groups, target.untyped(), x.untyped(), rows=rows, columns=columns)
