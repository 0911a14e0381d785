"""Running sums, and the compaction that rests on them."""

from __future__ import annotations

from typing import Any, SupportsIndex

import numpy as np

from scry import ArgumentError, Buffer
from scry.ops import _common, _numbers
from scry.ops._common import F32, U32, Input, Lines, Output, T, ceil_div
from scry.ops._elementwise import elementwise
from scry.ops._numbers import cell
from scry.ops._planned import planned, standing
from scry.ops._reduce import SERIAL, Indices, plan
from scry.ops._tuning import tuning_for

_COMPACT_ITEMS = 16
_STANDING_TILES = 1024  # With more, clearing a new board costs little beside the scan.


@planned()
def cumsum(
    x: Input[T], axis: SupportsIndex | None = None, *, out: Buffer[Any] | None = None
) -> Buffer[T]:
    """The running sums along an axis, or of the flattened buffer."""
    x = _common.operand("cumsum", "x", x, out)
    at = None if axis is None else _common.axis_index("cumsum", axis, x.shape)
    shape, dtype = (
        (x.size,) if at is None else x.shape,
        _numbers.total_of(_numbers.of(x), out).dtype,
    )
    output = Output("cumsum", out, shape, dtype, x.device, *([] if out is x else [x]))
    if x.size:
        scan(
            _numbers.summable(x), _numbers.summable(output.target), _common.lines_along(at, x.shape)
        )
    return output.finish()


def scan(x: Buffer[Any], target: Buffer[Any], lines: Lines | None = None) -> None:
    """Write the running sums of each line, or of all, to `target`, which may be `x`."""
    device, source, result = x.device, _numbers.of(x), _numbers.of(target)
    outer, count, inner = lines = lines or Lines(1, x.size, 1)
    tuning, total = tuning_for(device), _numbers.summing(result)
    tile, lanes = (
        tuning.pick(tuning.scan, ceil_div(x.size, 4)),
        tuning.lanes if total.size == 4 else 1,
    )
    across = inner > 1 or (count <= SERIAL and outer > 1)
    tiles, side = ceil_div(count, SERIAL if across else tile.size * 4), 0
    looks_back = tuning.look_back and outer == 1 and total.size == 4 and not across
    helpers: list[Buffer[Any]] = []
    if tiles == 1:
        method = "ALONE"
    elif looks_back and tiles <= _STANDING_TILES:
        method, side = "LOOK_BACK", 2 * _STANDING_TILES
        helpers.append(standing(device, "scan", 2 + 2 * side))
    elif looks_back:
        method = "LOOK_BACK"
        helpers.append(device.zeros(2 + 2 * tiles, U32))
    else:
        method, totals = "CARRIED", device.empty(outer * tiles * inner, total.dtype)
        plan("sum", lines, source, total, tile, tuning.lanes)[0].run(totals, x)
        helpers.append(device.empty(totals.size, total.dtype))
        scan(totals, helpers[0], Lines(outer, tiles, inner))
    width = 1 if across or count % 4 else 4
    defines = {"T": total.held, **source.macros("X", width), **result.macros("RESULT", width)}
    buffers, size = (*map(_numbers.stored, (target, x)), *helpers), outer * tiles * inner
    if across:
        sizes = {"GROUP": tuning.elementwise, "ITEMS": SERIAL, "CARRIED": tiles > 1, "WIDTH": 1}
        kernel = _common.kernel("scan_lines", **sizes, **defines)
        kernel.dispatch(size, *buffers, count=count, inner=inner, chunks=tiles, size=size)
        return
    sizes = {"GROUP": tile.group, "LANES": lanes, "ITEMS": tile.items, "WIDTH": width}
    kernel = _common.kernel("scan", METHOD=method, QUAD=cell(total.held, 4), **sizes, **defines)
    kernel.dispatch_groups(size, *buffers, count=count, tiles=tiles, side=side)


def compact(
    values: Input[T],
    mask: Input[Any],
    *,
    out: Buffer[T] | tuple[Buffer[T] | None, Indices | None] | None = None,
) -> tuple[Buffer[T], Indices]:
    """The values whose mask is not zero, at the start of a flat buffer, and how many they are.

    `out` is the buffer for the values, or a pair with that for the count.
    """
    outs = out if isinstance(out, tuple) else (out, None)
    if len(outs) != 2:
        raise ArgumentError(
            f"ops.compact: out is a Buffer or (kept, count), not {len(outs)} items."
        )
    kept, count = outs
    if count is None:
        count = _common.device_of("compact", values, mask, kept).empty(1, np.uint32)
    return _compact(values, mask, count, out=kept), count


@planned()
def _compact(
    given: object, chosen: object, counted: Indices, *, out: Buffer[Any] | None
) -> Buffer[Any]:
    values = _common.operand("compact", "values", given, chosen, out, counted)
    device, size = values.device, values.size
    mask = _common.numeric("compact", "mask", chosen, device)
    if mask.dtype.itemsize in (2, 8):
        mask = elementwise("x != 0", x=mask)
    bytewise = mask.dtype.itemsize == 1
    if not _common.same_shape(mask.shape, values.shape):
        raise ArgumentError(
            f"ops.compact: the values have shape {values.shape}, but the mask has {mask.shape}."
        )
    kept = Output("compact", out, (size,), values.dtype, device, values, mask)
    count = Output("compact", counted, (1,), U32, device)
    if not size:
        count.target.fill(0)
        return kept.finish()
    if out is not None and kept.target is not out:
        kept.target.copy_from(out)  # What isn't written stays as it was.

    tuning = tuning_for(device)
    group, bits = tuning.elementwise, mask.untyped()
    tiles = ceil_div(size, group * _COMPACT_ITEMS)
    counts, ends = device.empty(tiles, U32), device.empty(tiles, U32)
    truth = 0xFF if bytewise else 0x7FFFFFFF if mask.dtype == F32 else 0xFFFFFFFF

    def run(*buffers: Buffer[Any], counting: bool) -> None:
        kernel = _common.kernel(
            "compact",
            GROUP=group,
            LANES=tuning.ranking_lanes,
            ITEMS=_COMPACT_ITEMS,
            COUNTING=counting,
            UNIT="uint" if counting else _numbers.unit(values),
        )
        kernel.dispatch(
            tiles * group, bits, *buffers, count=size, packing=2 * bytewise, truth=truth
        )

    run(counts, counting=True)
    scan(counts, ends)
    run(ends, values.untyped(), kept.target.untyped(), counting=False)
    result = kept.finish()
    count.target.copy_from(ends[-1:])
    return result
