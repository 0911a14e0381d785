"""Stable sorting, by radix from the lowest digit."""

from __future__ import annotations

from functools import cached_property
from typing import Any, SupportsIndex

from scry import ArgumentError, Buffer, Kernel
from scry.ops import _common, _numbers
from scry.ops._common import U32, Input, Output, T, ceil_div
from scry.ops._indexing import take_along
from scry.ops._numbers import cell
from scry.ops._planned import planned
from scry.ops._reduce import Indices
from scry.ops._scan import scan
from scry.ops._transpose import swap
from scry.ops._tuning import tuning_for

# Rows of up to this many times the radix are sorted by comparing all pairs. For longer ones, the
# digits' counts take little room beside the keys.
_SHORT = 4
_SPAN = 8  # The most tiles that one workgroup counts.
_FEW_SPANS = 64  # Up to so many in a row, their counts need no scan.


@planned()
def sort(
    x: Input[T],
    axis: SupportsIndex | None = -1,
    *,
    descending: bool = False,
    out: Buffer[T] | None = None,
) -> Buffer[T]:
    """A stably sorted copy, in which NaN is the greatest. `axis=None` flattens it first."""
    return _sort("sort", x, axis, bool(descending), out)


@planned()
def argsort(
    x: Input[Any],
    axis: SupportsIndex | None = -1,
    *,
    descending: bool = False,
    out: Indices | None = None,
) -> Indices:
    """The indices that sort `x` stably."""
    return _sort("argsort", x, axis, bool(descending), out)


def topk(
    x: Input[T], k: SupportsIndex, axis: SupportsIndex = -1, *, largest: bool = True
) -> tuple[Buffer[T], Indices]:
    """The `k` greatest elements along an axis, or the least, in order, and their indices."""
    x = _common.operand("topk", "x", x)
    at = _common.axis_index("topk", axis, x.shape)
    if not (hasattr(k, "__index__") and 0 <= int(k) <= x.shape[at]):
        raise ArgumentError(
            f"ops.topk: k is from 0 to {x.shape[at]}, the axis's length, not {k!r}."
        )
    indices = argsort(x, at, descending=largest).copy((*[slice(None)] * at, slice(k)))
    values = x.device.empty(indices.shape, x.dtype)
    take_along(values, x, indices, _common.lines_along(at, x.shape))
    return values, indices


def _order(x: Buffer[Any], at: int | None, descending: bool) -> Indices:
    """The indices that sort numbers which don't have 32 bits: by each word of a key in turn."""
    number, device, lines = _numbers.of(x), x.device, _common.lines_along(at, x.shape)
    defines = _numbers.ordering(number, descending=descending)
    defines.update(GROUP=tuning_for(device).elementwise, UNIT=_numbers.unsigned(number).stored)

    def word(shift: int) -> Indices:
        keys, kernel = (
            device.empty(x.shape, U32),
            _common.kernel("sort_keys", SHIFT=shift, **defines),
        )
        kernel.dispatch(x.size, keys, _numbers.bits(x), count=x.size)
        return keys

    def arranged(values: Indices, order: Indices) -> Indices:
        take_along(result := device.empty(order.shape, U32), values, order, lines)
        return result

    order = argsort(word(0), at)
    return order if number.size < 8 else arranged(order, argsort(arranged(word(32), order), at))


def _sort(
    op: str, given: object, axis: SupportsIndex | None, descending: bool, out: Buffer[Any] | None
) -> Buffer[Any]:
    x = _common.operand(op, "x", given, out)
    at = None if axis is None else _common.axis_index(op, axis, x.shape)
    outer, length, inner = lines = _common.lines_along(at, x.shape)
    rows, shape = _Rows(x, length, descending), (x.size,) if at is None else x.shape
    # The first pass of a radix sort is the last to read x, and writes only scratch memory.
    read_first = op == "sort" and not rows.short and x.dtype.itemsize == 4
    dtype = x.dtype if op == "sort" else U32
    output = Output(op, out, shape, dtype, x.device, *([] if read_first else [x]))
    if x.dtype.itemsize != 4:
        if op == "sort":
            take_along(output.target, x, _order(x, at, descending), lines)
        else:
            output.target.copy_from(_order(x, at, descending))
        return output.finish()
    arrange = rows.sort if op == "sort" else rows.argsort
    keys, target = _numbers.bits(x), _numbers.bits(output.target)
    if x.size and inner == 1:
        arrange(keys, target)
    elif x.size:
        turned = x.device.empty(x.size, U32)
        swap(keys, turned, outer, length, inner)
        if read_first:
            rows.sort(turned, turned)
        elif rows.short:
            arrange(turned, target)
            turned.copy_from(target)
        else:
            turned = rows.circulate(turned, [target, x.device.empty(x.size, U32), turned])
        swap(turned, target, outer, inner, length)
    return output.finish()


class _Rows:
    """Sorts rows of `length` keys, with the size and dtype of `like`, given as words."""

    def __init__(self, like: Buffer[Any], length: int, descending: bool) -> None:
        self._device, self._size, self._length = like.device, like.size, length
        self._tuning = tuning = tuning_for(like.device)
        self._order = _numbers.ordering(_numbers.of(like), descending=descending)
        self._shifts = range(0, 32, tuning.digit_bits)
        self._tiles = ceil_div(length, tuning.sort.size)
        self._scanned = self._tiles > _SPAN * _FEW_SPANS
        self._span = min(ceil_div(self._tiles, _FEW_SPANS), _SPAN)
        self._rows = like.size // (length or 1)
        self.short = length <= _SHORT << tuning.digit_bits

    def sort(self, keys: Indices, target: Indices) -> None:
        if self.short:
            self._compare_all(keys, target, gives_indices=False)
            return
        turns = (self._device.empty(self._size, U32), target)
        for turn, shift in enumerate(self._shifts):
            self._move(shift, turns[turn % 2], keys, self._count(shift, keys))
            keys = turns[turn % 2]

    def argsort(self, keys: Indices, target: Indices) -> None:
        if self.short:
            self._compare_all(keys, target, gives_indices=True)
            return
        ring = [self._device.empty(self._size, U32) for _ in range(2)]
        ring.insert(len(self._shifts) % 3, target)
        self.circulate(keys, ring)

    def circulate(self, keys: Indices, ring: list[Indices]) -> Indices:
        """Gives the buffer of `ring` in which the sorting indices end: with 4 or 8 passes, not
        the first. The last may be `keys`.

        Indices and keys move in turn, so that three buffers do where four would be usual.
        """
        for turn, shift in enumerate(self._shifts):
            indices, free = ring[turn % 3], ring[(turn + 1) % 3]
            counts = self._count(shift, keys)
            self._move(shift, free, keys, counts, indices)
            if shift != self._shifts[-1]:
                self._move(shift, indices, keys, counts)
                keys = indices
        return free

    @cached_property
    def _counts(self) -> Indices:
        return self._device.empty(self._rows * self._tiles << self._tuning.digit_bits, U32)

    def _count(self, shift: int, keys: Indices) -> Indices:
        """What tells each tile where its keys of each digit go."""
        if self._tiles == 1:
            return keys
        counts = self._counts
        width = 1 if self._length % 4 else 4
        kernel = self._kernel("sort_count", WIDTH=width, CELL=cell("uint", width), SPAN=_SPAN)
        self._run(kernel, ceil_div(self._tiles, self._span), shift, counts, keys)
        if self._scanned:
            scan(counts, counts)
        return counts

    def _move(self, shift: int, *buffers: Indices) -> None:
        kernel = self._kernel("sort_move", INDICES=len(buffers) > 3)
        self._run(kernel, self._tiles, shift, *buffers)

    def _kernel(self, name: str, **defines: int | str) -> Kernel:
        tuning = self._tuning
        return _common.kernel(
            name,
            GROUP=tuning.sort.group,
            LANES=tuning.ranking_lanes,
            ITEMS=tuning.sort.items,
            SCANNED=self._scanned,
            BITS=tuning.digit_bits,
            **self._order,
            **defines,
        )

    def _run(self, kernel: Kernel, groups_per_row: int, shift: int, *buffers: Indices) -> None:
        groups, sizes = self._rows * groups_per_row, {"tiles": self._tiles, "span": self._span}
        kernel.dispatch_groups(groups, *buffers, count=self._length, shift=shift, **sizes)

    def _compare_all(self, keys: Indices, target: Indices, *, gives_indices: bool) -> None:
        kernel = _common.kernel("sort_short", GROUP=self._tuning.elementwise, **self._order)
        size, count = self._size, self._length
        kernel.dispatch(
            size, target, keys, count=count, size=size, gives_indices=int(gives_indices)
        )
