"""Copies to and from the elements that one of NumPy's basic indexes picks."""

from __future__ import annotations

import operator
import struct
from collections.abc import Sequence
from math import gcd, prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from scry._backends.base import Span
from scry._backends.pool import ALIGNMENT
from scry._runtime import copies
from scry._runtime.data.convert import show
from scry._runtime.data.layouts import DType, fields_of
from scry._runtime.programs.builtin import builtin, run_over
from scry._runtime.views import View
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._runtime.runtime import Runtime

_UNITS = {1: "uint8_t", 2: "uint16_t", 4: "uint", 8: "uvec2", 16: "uvec4"}
_MOST_AXES = 8  # As many as fit every device's push constants.


class Part(NamedTuple):
    """Some elements of a view. The offset and the strides count bytes."""

    view: View
    dtype: DType
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, _dense(self.shape, self.dtype), strict=True)
        return 0 in self.shape or all(length == 1 or a == b for length, a, b in axes)


def whole(view: View) -> Part:
    return Part(view, view.dtype, 0, view.shape, _dense(view.shape, view.dtype))


def pick(view: View, index: object) -> Part:
    """What `array[index]` would be."""
    part = whole(view)
    try:
        if not isinstance(index, str):
            return _indexed(part, index if isinstance(index, tuple) else (index,))
        if index not in (fields := fields_of(view.dtype)):
            raise IndexError(f"its fields are: {', '.join(fields) or 'none'}")
    except (TypeError, ValueError, IndexError) as error:
        raise ArgumentError(
            f"Can't take [{show(index)}] of a buffer of shape {view.shape}: {error}."
        ) from None
    field, offset = fields[index]
    strides = part.strides + _dense(field.shape, field.base)
    return Part(view, field.base, offset, part.shape + field.shape, strides)


def broadcast(part: Part, shape: tuple[int, ...]) -> Part:
    extra = len(part.shape) - len(shape)
    lengths, strides = ((1,) * -extra + each[max(extra, 0) :] for each in part[3:])
    fits = all(own in (1, wanted) for own, wanted in zip(lengths, shape, strict=True))
    if not fits or prod(lengths) != prod(part.shape):
        raise ArgumentError(f"A value of shape {part.shape} doesn't broadcast to shape {shape}.")
    repeated = (stride * (own > 1) for own, stride in zip(lengths, strides, strict=True))
    return part._replace(shape=shape, strides=tuple(repeated))


def copy(target: Part, source: Part) -> None:
    """They have one shape, one dtype and one device, and may overlap."""
    runtime, to, start = target.view.runtime, target.view.span(), source.view.span()
    if 0 in target.shape:
        return
    if to.overlaps(start):
        source = source._replace(view=copies.duplicate(source.view, runtime))
        start = source.view.span()
    axes = [_Axis(target.dtype.itemsize, 1, 1)]
    for axis in reversed([*map(_Axis, target.shape, source.strides, target.strides)]):
        length, *strides = axes[-1]
        if axis[1:] == tuple(length * stride for stride in strides):
            axes[-1] = axes[-1]._replace(length=length * axis.length)
        elif axis.length > 1:
            axes.append(axis)
    _copy(runtime, (start.part(source.offset, 0), to.part(target.offset, 0)), axes)


class _Axis(NamedTuple):
    length: int
    source: int
    target: int


def _copy(runtime: Runtime, firsts: Sequence[Span], axes: list[_Axis]) -> None:
    """`axes` start with the bytes that are adjacent on both sides."""
    run, *outer = axes
    if not outer:
        copies.copy(runtime, firsts[1].part(0, run.length), firsts[0].part(0, run.length))
        return
    spans = [_reach(first, axes, side) for side, first in enumerate(firsts, 1)]
    most = min(runtime.info.limits.storage_binding_size, 1 << 31)
    if len(axes) > _MOST_AXES or max(span.size for span in spans) > most:
        widest = max(outer, key=lambda axis: (axis.length - 1) * max(map(abs, axis[1:])))
        at, half = axes.index(widest, 1), widest.length // 2
        for skipped, length in ((0, half), (half, widest.length - half)):
            moved = [e.part(skipped * step, 0) for e, step in zip(firsts, widest[1:], strict=True)]
            shorter = [widest._replace(length=length)] * (length > 1)
            _copy(runtime, moved, axes[:at] + shorter + axes[at + 1 :])
        return
    starts = [first.offset - span.offset for first, span in zip(firsts, spans, strict=True)]
    unit = gcd(16, run.length, *starts, *(stride for axis in outer for stride in axis[1:]))
    unit = 1 if unit == 2 and "storage16" not in runtime.info.features else unit
    axes = [_Axis(run.length // unit, unit, unit)] * (run.length > unit) + outer
    count = prod(axis.length for axis in axes)
    steps = [stride // unit for axis in axes for stride in axis[1:]]
    words = count, 0, *(start // unit for start in starts), *steps, *(axis.length for axis in axes)
    push = struct.pack(f"<{len(words)}I", *(word & 0xFFFFFFFF for word in words))
    programs = builtin("strided", UNIT=_UNITS[unit], AXES=str(len(axes)))
    run_over(runtime, programs, count, spans, push)


def _reach(first: Span, axes: Sequence[_Axis], side: int) -> Span:
    """All that one side touches, from the aligned offset below it."""
    moves = [(axis.length - 1) * axis[side] for axis in axes]
    low, high = sum(min(move, 0) for move in moves), sum(max(move, 0) for move in moves)
    low -= (first.offset + low) % ALIGNMENT
    return first.part(low, high + 1 - low)


def _dense(shape: tuple[int, ...], dtype: DType) -> tuple[int, ...]:
    return tuple(dtype.itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _indexed(part: Part, items: tuple[Any, ...]) -> Part:
    taken = sum(item is not None and item is not ... for item in items)
    dots = [at for at, item in enumerate(items) if item is ...] or [len(items)]
    if taken > len(part.shape) or len(dots) > 1:
        raise IndexError("there are too many indexes")
    items = (*items[: dots[0]], *[slice(None)] * (len(part.shape) - taken), *items[dots[0] + 1 :])
    offset, shape, strides = 0, [], []
    axes = zip(part.shape, part.strides, strict=True)
    for item in items:
        length, stride = (1, 0) if item is None else next(axes)
        if item is None or isinstance(item, slice):
            picked = range(length)[item or slice(None)]
            offset += picked.start * stride * bool(picked)
            shape.append(len(picked))
            strides.append(picked.step * stride)
        elif isinstance(item, bool | np.bool_) or not hasattr(item, "__index__") or np.ndim(item):
            raise TypeError(
                "an index is made of ints, slices, ... and None. For a list or a mask, use "
                "ops.take or ops.compact"
            )
        else:
            offset += range(length)[operator.index(item)] * stride
    return part._replace(offset=offset, shape=tuple(shape), strides=tuple(strides))
