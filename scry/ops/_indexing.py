"""Taking elements by index, adding at indices, and joining buffers."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scry import ArgumentError, Buffer, Device
from scry.ops import _common, _numbers
from scry.ops._common import Input, Lines, Output, T
from scry.ops._elementwise import evaluate
from scry.ops._numbers import FLOAT32, FLOAT64, Defines
from scry.ops._planned import noting, planned
from scry.ops._tuning import tuning_for

_AS_BITS = {
    FLOAT32: {"FLOAT": "uintBitsToFloat", "BITS": "floatBitsToUint"},
    FLOAT64: {"FLOAT": "uint64BitsToDouble", "BITS": "doubleBitsToUint64"},
}


def take(
    x: Input[T],
    indices: Input[Any] | ArrayLike,
    axis: SupportsIndex | None = None,
    *,
    out: Buffer[T] | None = None,
) -> Buffer[T]:
    """`np.take`. An index that is out of range is an error, at the latest at the next wait."""
    x = _common.operand("take", "x", x, indices, out)
    at = None if axis is None else _common.axis_index("take", axis, x.shape)
    places = _indices("take", indices, _common.lines_along(at, x.shape).length, x.device)
    with noting(x.device, _refuse_index, 4) as note:
        return _take(x, places, at, note, out=out)


@planned()
def _take(
    x: Buffer[Any], indices: Buffer[Any], at: int | None, note: Buffer[Any], *, out: Any
) -> Buffer[Any]:
    shape = indices.shape if at is None else x.shape[:at] + indices.shape + x.shape[at + 1 :]
    output = Output("take", out, shape or (1,), x.dtype, x.device, x, indices)
    lines = _common.lines_along(at, x.shape)
    _run("take", output.target, x, indices, note, lines, False, {"UNIT": _numbers.unit(x)})
    return output.finish()


def take_along(target: Buffer[Any], x: Buffer[Any], indices: Buffer[Any], lines: Lines) -> None:
    """`np.take_along_axis`, for indices that are known to be in range."""
    note = x.device.empty(4, np.uint32)
    _run("take", target, x, indices, note, lines, True, {"UNIT": _numbers.unit(x)})


def scatter_add(
    x: Input[T],
    indices: Input[Any] | ArrayLike,
    values: Input[T] | float,
    axis: SupportsIndex = 0,
    *,
    out: Buffer[T] | None = None,
) -> Buffer[T]:
    """`x` with `values` added at `indices` along an axis, once for each time that one is named.

    Indices with one axis name whole slices, as in `np.add.at`. Otherwise each value has its own,
    as in `torch.scatter_add`.
    """
    op = "scatter_add"
    x = _common.operand(op, "x", x, indices, values, out)
    device, at, number = x.device, _common.axis_index(op, axis, x.shape), _numbers.of(x)
    lines = _common.lines_along(at, x.shape)
    places = _indices(op, indices, lines.length, device)
    shape = (
        *x.shape[:at],
        places.size // (prod(x.shape[:at]) * lines.inner or 1),
        *x.shape[at + 1 :],
    )
    if places.ndim <= 1:
        shape = (*x.shape[:at], places.size, *x.shape[at + 1 :])
    elif places.shape != shape and places.size:
        raise ArgumentError(
            f"ops.{op}: the indices have shape {places.shape}, but must have one axis, or but for "
            f"axis {at} the shape of x, {x.shape}."
        )
    output = Output(op, out, x.shape, x.dtype, device, places)
    total = number.wide
    if not (isinstance(values, Buffer) and (values.shape, values.dtype) == (shape, total.dtype)):
        values = evaluate(op, "values", out=device.empty(shape, total.dtype), values=values)
    in_place = number is total and not values.overlaps(output.target)
    sums = output.target if in_place else x.astype(total.dtype)
    if in_place and out is not x:
        sums.copy_from(x)
    is_native = total is FLOAT32 and "atomic_float" in device.info.features
    defines: Defines = {"T": total.held if is_native else _numbers.unsigned(total).held}
    defines.update({} if is_native else _AS_BITS.get(total, {}))
    with noting(device, _refuse_index, 4) as note:
        _run("scatter", sums, values, places, note, lines, places.ndim > 1, defines)
    if not in_place:
        output.target.copy_from(_numbers.as_type(sums, number))
    return output.finish()


def concatenate(
    buffers: Sequence[Input[T]], axis: SupportsIndex | None = 0, *, out: Buffer[T] | None = None
) -> Buffer[T]:
    """`np.concatenate`, of buffers of one dtype, which may be any."""
    op = "concatenate"
    if not isinstance(buffers, list | tuple) or not buffers:
        raise ArgumentError(f"ops.{op}: expected a list of one or more buffers, not {buffers!r}.")
    device = _common.device_of(op, *buffers, out)
    parts = [_common.as_buffer(op, "each item", each, device) for each in buffers]
    parts = [part.reshape(-1) for part in parts] if axis is None else parts
    first = parts[0]
    at = _common.axis_index(op, 0 if axis is None else axis, first.shape)
    for part in parts:
        others = [(*x.shape[:at], *x.shape[at + 1 :], x.ndim, x.dtype) for x in (first, part)]
        if others[0] != others[1]:
            raise ArgumentError(
                f"ops.{op}: {first!r} and {part!r} must agree in dtype, and in shape but for "
                f"axis {at}."
            )
    shape = (*first.shape[:at], sum(part.shape[at] for part in parts), *first.shape[at + 1 :])
    output, start = Output(op, out, shape, first.dtype, device, *parts, bound=False), 0
    target = output.target.reshape(shape)
    for part in parts:
        target[(*[slice(None)] * at, slice(start, start := start + part.shape[at]))] = part
    return output.finish()


def _indices(op: str, given: Any, length: int, device: Device) -> Buffer[Any]:
    """As a buffer of 32 or 64 bits. Those from the host are checked at once."""
    if not isinstance(given, Buffer):
        given = np.asarray(given, None if np.size(given) else np.int32)
    if given.dtype.kind not in "iu":
        raise ArgumentError(f"ops.{op}: the indices must be integers, not {given.dtype}.")
    if isinstance(given, np.ndarray):
        for index in map(int, (given.min(), given.max()) if given.size else ()):
            if not -length <= index < length:
                raise ArgumentError(f"ops.{op}: {_out_of_range(index, length)}.")
        return device.upload(given.astype(np.int64) % (length or 1), np.uint32)
    _common.check_size(op, "the indices", given.size, device, max(given.dtype.itemsize, 4))
    return _numbers.as_type(given, _numbers.of(given).wide)


def _run(
    shader: str,
    target: Buffer[Any],
    source: Buffer[Any],
    indices: Buffer[Any],
    note: Buffer[Any],
    lines: Lines,
    each: bool,
    defines: Defines,
) -> None:
    others = lines.outer * lines.inner
    picks = indices.size // (others or 1) if each else indices.size
    index = {"INDEX": _numbers.unit(indices), "SIGNED": indices.dtype.kind == "i", "EACH": each}
    group = tuning_for(target.device).elementwise
    kernel = _common.kernel(shader, GROUP=group, **index, **defines)
    sizes = {"count": others * picks, "picks": picks, "length": lines.length, "inner": lines.inner}
    untyped = (buffer.untyped() for buffer in (target, source, indices))
    kernel.dispatch(others * picks, *untyped, note, **sizes)


def _refuse_index(words: NDArray[np.uint32]) -> None:
    index = int(words[2:].view(np.int64 if words[0] > 1 else np.uint64)[0])
    raise ArgumentError(
        f"In an earlier ops.take or ops.scatter_add, {_out_of_range(index, int(words[1]))}. "
        "It took zero, or added nothing."
    )


def _out_of_range(index: int, length: int) -> str:
    return f"index {index} is out of range for an axis of {length}"
