"""Softmax and the normalizing layers of a neural network."""

from __future__ import annotations

from numbers import Real
from typing import Any, SupportsIndex

import numpy as np

from scry import ArgumentError, Buffer
from scry.ops import _common, _numbers
from scry.ops._common import Input, Output, ceil_div
from scry.ops._numbers import FLOAT64, Defines, cell
from scry.ops._planned import planned
from scry.ops._tuning import tuning_for

_SHORT = 32  # One invocation takes a line of up to so many elements.
_USUAL_ITEMS, _MOST_ITEMS = 4, 16  # Cells that an invocation holds.
_LARGEST_SUBGROUP = 128


def softmax(
    x: Input[Any], axis: SupportsIndex = -1, *, out: Buffer[Any] | None = None
) -> Buffer[Any]:
    """`exp(x)` over its sum along an axis, without overflow."""
    return _normalize("softmax", x, axis, 0, out=out)


def layer_norm(
    x: Input[Any],
    weight: Input[Any] | None = None,
    bias: Input[Any] | None = None,
    *,
    axis: SupportsIndex = -1,
    eps: float = 1e-5,
    out: Buffer[Any] | None = None,
) -> Buffer[Any]:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, along an axis."""
    return _normalize("layer_norm", x, axis, eps, out=out, weight=weight, bias=bias)


def rms_norm(
    x: Input[Any],
    weight: Input[Any] | None = None,
    *,
    axis: SupportsIndex = -1,
    eps: float | None = None,
    out: Buffer[Any] | None = None,
) -> Buffer[Any]:
    """`x / sqrt(mean(x²) + eps) * weight`. By default `eps` is the precision of its sums."""
    return _normalize("rms_norm", x, axis, eps, out=out, weight=weight)


@planned()
def _normalize(
    op: str, given: object, axis: SupportsIndex, eps: object, *, out: Any, **factors: object
) -> Buffer[Any]:
    x = _common.operand(op, "x", given, out, *factors.values())
    device, result = x.device, _numbers.total_of(_numbers.real_of(_numbers.of(x)), out)
    outer, length, inner = _common.lines_along(_common.axis_index(op, axis, x.shape), x.shape)
    eps = np.finfo(result.wide.dtype).eps if eps is None else eps
    if not isinstance(eps, Real):
        raise ArgumentError(f"ops.{op}: eps is a number, not {eps!r}.")
    buffers = {n: _common.operand(op, n, v, x) for n, v in factors.items() if v is not None}
    for name, buffer in buffers.items():
        if buffer.shape != (length,):
            raise ArgumentError(
                f"ops.{op}: {name} must have shape ({length},), like that axis of x, "
                f"not {buffer.shape}."
            )
    others = [*buffers.values(), *([] if out is x else [x])]
    output = Output(op, out, x.shape, result.dtype, device, *others)

    tuning, across = tuning_for(device), inner > 1 or length <= _SHORT
    width = 1 if across or length % 4 else 4
    lanes = 1 if result is FLOAT64 else tuning.lanes
    cells, group = length // width, tuning.elementwise
    if not across:
        wanted = 1 << (ceil_div(cells, _USUAL_ITEMS) - 1).bit_length()
        group = min(max(wanted, lanes or _LARGEST_SUBGROUP), group)
    items = 0 if across else ceil_div(cells, group)
    defines: Defines = {"T": result.held, "CELL": cell(result.held, width), "WIDTH": width}
    defines |= {"ACROSS": across, "ITEMS": items * (items <= _MOST_ITEMS), "KIND": op.upper()}
    for name, buffer in {"result": output.target, "x": x, **buffers}.items():
        defines.update(_numbers.of(buffer).macros(name.upper(), width))
    kernel = _common.kernel(
        "normalize", GROUP=group, LANES=lanes, WIDE=result is FLOAT64, **defines
    )
    kernel.dispatch(
        outer * inner * (1 if across else group) * bool(length),
        *map(_numbers.stored, (output.target, x, *buffers.values())),
        epsilon=float(eps),
        count=cells,
        inner=inner,
        lines=outer * inner,
    )
    return output.finish()
