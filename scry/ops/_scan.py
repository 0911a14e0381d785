"""Running sums, and the compaction that rests on them."""

from __future__ import annotations

from functools import cache
from typing import Any, SupportsIndex

import numpy as np

from scry import ArgumentError, Buffer, Kernel, UnsupportedError
from scry.ops import _common
from scry.ops._common import (
    F32,
    QUADS,
    SCALARS,
    U32,
    DType,
    Input,
    Lines,
    Output,
    T,
    ceil_div,
    words,
)
from scry.ops._planned import planned, standing
from scry.ops._reduce import Indices, plan
from scry.ops._tuning import Tile, tuning_for

_COMPACT_ITEMS = 16
_STANDING_TILES = 1024  # With more, clearing a new board costs little beside the scan.


@planned()
def cumsum(
    x: Input[T], axis: SupportsIndex | None = None, *, out: Buffer[T] | None = None
) -> Buffer[T]:
    """The running sum of the flattened buffer."""
    x = _common.operand("cumsum", "x", x, out)
    shape = (x.size,) if axis is None else x.shape
    if axis is not None and shape[_common.axis_index("cumsum", axis, shape)] != x.size:
        raise UnsupportedError(
            f"ops.cumsum: x has shape {shape}, and only one line can be summed along. "
            "Pass one line at a time: x[i] is a row, and ops.transpose makes rows of columns."
        )
    output = Output("cumsum", out, shape, x.dtype, x.device, *([] if out is x else [x]))
    if x.size:
        scan(_common.summable(x), _common.summable(output.target))
    return output.finish()


def scan(x: Buffer[Any], target: Buffer[Any]) -> None:
    """Write the running sums of float32 or uint32 to `target`, which may be `x`."""
    device, count = x.device, x.size
    tuning = tuning_for(device)
    tile = tuning.pick(tuning.scan, ceil_div(count, 4))
    tiles, side = ceil_div(count, tile.size * 4), 0
    helpers: list[Buffer[Any]] = []
    if tiles == 1:
        method = "ALONE"
    elif tuning.look_back and tiles <= _STANDING_TILES:
        method, side = "LOOK_BACK", 2 * _STANDING_TILES
        helpers.append(standing(device, "scan", 2 + 2 * side))
    elif tuning.look_back:
        method = "LOOK_BACK"
        helpers.append(device.zeros(2 + 2 * tiles, U32))
    else:
        method, totals = "CARRIED", device.empty(tiles, x.dtype)
        plan("sum", Lines(1, count, 1), x.dtype, tile, tuning.lanes)[0].run(totals, x)
        helpers.append(device.empty(tiles, x.dtype))
        scan(totals, helpers[0])
    kernel = _scan_kernel(tile, tuning.lanes, 1 if count % 4 else 4, method, x.dtype)
    kernel.dispatch(tiles * tile.group, target, x, *helpers, count=count, side=side)


@cache
def _scan_kernel(tile: Tile, lanes: int, width: int, method: str, dtype: DType) -> Kernel:
    return _common.kernel(
        "scan",
        GROUP=tile.group,
        LANES=lanes,
        ITEMS=tile.items,
        WIDTH=width,
        METHOD=method,
        T=SCALARS[dtype],
        CELL=f"cell_{SCALARS[dtype]}",
        QUAD=QUADS[dtype],
    )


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
    mask = _common.as_buffer("compact", "mask", chosen, device)
    bytewise = mask.dtype.itemsize == 1 and mask.dtype.kind in "biu"
    if not bytewise and mask.dtype not in SCALARS:
        raise ArgumentError(
            f"ops.compact: the mask holds {mask.dtype}, but must hold bools, bytes, "
            "float32, int32 or uint32."
        )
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
        )
        kernel.dispatch(
            tiles * group, bits, *buffers, count=size, packing=2 * bytewise, truth=truth
        )

    run(counts, counting=True)
    scan(counts, ends)
    run(ends, words(values), words(kept.target), counting=False)
    result = kept.finish()
    count.target.copy_from(ends[-1:])
    return result
