"""`histogram`: how many elements fall in each bin."""

from __future__ import annotations

from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scry import ArgumentError, Buffer
from scry.ops import _common, _numbers, _reduce
from scry.ops._common import F32, U32, DType, Input, Output, ceil_div
from scry.ops._numbers import BFLOAT16
from scry.ops._planned import planned
from scry.ops._reduce import Indices
from scry.ops._tuning import tuning_for

_SHARED_BINS = 2048
_ITEMS = 64
# From the bits of a key to about its number.
_VALUES = {
    ("f", 2): "unpackHalf2x16(bits).y",
    ("f", 4): "uintBitsToFloat(bits)",
    ("f", 8): "uint64BitsToDouble(bits)",
    ("i", 0): "(bits >= SIGN ? -float(-bits >> PAD) : float(bits >> PAD))",
    ("u", 0): "bits >> PAD",
}


@planned()
def histogram(
    x: Input[Any],
    bins: SupportsIndex | ArrayLike = 10,
    range: tuple[float, float] | None = None,
    *,
    out: Indices | None = None,
) -> Indices:
    """The counts of `np.histogram`. `bins` is how many equal ones span `range`, or their edges.

    Without a `range` it waits for the extremes of `x`, and so can't be recorded in a graph.
    """
    x = _common.operand("histogram", "x", x, out)
    x = x.astype(F32) if _numbers.of(x) is BFLOAT16 else _numbers.stored(x)
    number, order = _numbers.of(x), _numbers.ordering(_numbers.of(x))
    device, edges = x.device, _edges(x, bins, range)
    # Counting starts by clearing, so it is done apart from `out`, which a refusal must leave alone.
    output = Output("histogram", out, (len(edges) - 1,), U32, device, apart=True)
    limits = _limits(edges, x.dtype)
    _common.check_size("histogram", "the list of edges", len(limits), device)
    output.target.fill(0)
    if x.size and len(limits) > 1:
        reached, group = len(limits) - 1, tuning_for(device).elementwise
        kernel = _common.kernel(
            "histogram",
            GROUP=group,
            LANES=1,
            ITEMS=_ITEMS,
            SHARED_BINS=_SHARED_BINS,
            UNIT=_numbers.unsigned(number).stored,
            VALUE=_VALUES[number.kind, number.size if number.kind == "f" else 0],
            **order,
        )
        with np.errstate(all="ignore"):
            low, high = edges[[0, reached]].astype(F32)
            origin, density = np.nan_to_num([low, np.float32(reached) / (high - low)])
        keys = limits.view(_numbers.unsigned(number).dtype).astype(f"u{number.wide.size}")
        keys <<= 8 * (number.wide.size - number.size)
        kernel.dispatch_groups(
            ceil_div(x.size, group * _ITEMS),
            output.target,
            _numbers.bits(x),
            _common.table(device, keys),
            count=x.size,
            bins=reached,
            origin=origin,
            density=density,
        )
    return output.finish()


def _edges(x: Buffer[Any], bins: Any, range: Any) -> NDArray[Any]:
    """Exactly those that NumPy would use for this data."""
    if isinstance(bins, str):
        raise ArgumentError(f"ops.histogram: bins is a number or the edges, not {bins!r}.")
    extremes = np.empty(0, x.dtype)
    if range is None and x.size and isinstance(bins, int | np.integer):
        least, most = _reduce.min(x), _reduce.max(x)
        try:
            extremes = np.concatenate([least.download(), most.download()])
        except ArgumentError as error:
            raise ArgumentError(f"ops.histogram reads back unless given range=. {error}") from None
    try:
        edges: NDArray[Any] = np.histogram_bin_edges(extremes, bins, range)
        if len(edges) < 2 or edges.dtype.kind not in "fiu" or np.isnan(edges).any():
            raise ValueError("there must be two or more edges, all numbers")
    except (TypeError, ValueError, IndexError, MemoryError) as error:
        raise ArgumentError(f"ops.histogram: {error}.") from None
    return edges


def _limits(edges: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """The lowest value of `dtype` in each bin that it reaches, and the highest in the last."""
    exact = edges.astype(np.float64)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            near = exact.astype(dtype)
            above, below = (np.nextafter(near, dtype.type(way)) for way in (np.inf, -np.inf))
        lowest = np.where(near < exact, above, near)[:-1]
        return np.append(lowest, np.where(near > exact, below, near)[-1])
    bounds = np.iinfo(dtype)
    lowest, highest = np.ceil(exact[:-1]), np.floor(exact[-1])
    lowest = lowest[lowest <= bounds.max] if highest >= bounds.min else lowest[:0]
    if dtype.itemsize == 8:  # NumPy compares these as floats, to which their neighbours round.
        firsts = (int(e) - int(np.spacing(abs(e)) / 2 - 0.5) for e in lowest.clip(bounds.min))
        lowest = np.array(list(firsts), object)
        highest = int(top := min(highest, 2.0**64)) + int(np.spacing(abs(top)) / 2)
    return np.array([min(max(e, bounds.min), bounds.max) for e in (*lowest, highest)], dtype)
