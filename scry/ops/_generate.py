"""Buffers that are made from nothing: ranges, and random numbers."""

from __future__ import annotations

import math
import operator
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from scry import ArgumentError, Buffer
from scry.ops import _common, _numbers
from scry.ops._common import Output, Shape
from scry.ops._numbers import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT32, Number
from scry.ops._tuning import tuning_for

_DIGITS = {FLOAT16: 11, BFLOAT16: 8, FLOAT32: 24, FLOAT64: 53}


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    out: Buffer[Any] | None = None,
) -> Buffer[Any]:
    """`np.arange`. By default it holds `int32`, or `float32` if any of the three is a float."""
    ends: Any = (0, start, step) if stop is None else (start, stop, step)
    if not all(isinstance(each, Real) and math.isfinite(each) for each in ends) or not step:
        raise ArgumentError(f"ops.arange: expected finite numbers and a step, not {ends}.")
    whole = all(isinstance(each, Integral) for each in ends)
    first, last, step = map(int if whole else float, ends)
    count = max(-int((first - last) // step) if whole else math.ceil((last - first) / step), 0)
    number = _number("arange", dtype, out, INT32 if whole else FLOAT32)
    total = _numbers.summing(number)
    if number.kind != "f":
        limits = np.iinfo(_numbers.unsigned(number).dtype if number.kind == "b" else number.dtype)
        values = (first, first + (count - 1) * step) if count else ()
        if number.kind == "b" or not (whole and all(limits.min <= v <= limits.max for v in values)):
            raise ArgumentError(f"ops.arange: {number.name} can't hold the values of {ends}.")
        first, step = (each % (1 << 8 * total.size) for each in (first, step))
    return _generate("arange", "RANGE", (count,), number, out, start=first, step=step)


def random(
    shape: int | tuple[int, ...],
    seed: int,
    distribution: Literal["uniform", "normal"] = "uniform",
    dtype: DTypeLike | None = None,
    *,
    out: Buffer[Any] | None = None,
) -> Buffer[Any]:
    """Floats from 0 up to 1, or of mean 0 and variance 1. A seed gives the same on every device."""
    if not isinstance(distribution, str) or distribution not in ("uniform", "normal"):
        raise ArgumentError(
            f"ops.random: distribution is 'uniform' or 'normal', not {distribution!r}."
        )
    if not (isinstance(seed, Integral) and 0 <= int(seed) < 1 << 64):
        raise ArgumentError(f"ops.random: a seed is a whole number below 2**64, not {seed!r}.")
    try:
        lengths = tuple(map(operator.index, np.atleast_1d(shape)))
    except (TypeError, ValueError):
        raise ArgumentError(f"ops.random: a shape is made of ints, not {shape!r}.") from None
    number = _number("random", dtype, out, FLOAT32)
    if number.kind != "f":
        raise ArgumentError(f"ops.random: it makes floats, not {number.name}.")
    key = divmod(int(seed), 1 << 32)[::-1]
    return _generate("random", distribution.upper(), lengths, number, out, seed=key)


def _number(op: str, dtype: Any, out: object, usual: Number) -> Number:
    if dtype is None and not isinstance(out, Buffer):
        return usual
    try:
        number = _numbers.number_of(out.dtype if dtype is None else np.dtype(dtype))  # type: ignore[attr-defined]
    except TypeError:
        number = None
    if number is None:
        raise ArgumentError(f"ops.{op}: the dtype must be a real number's, not {dtype or out!r}.")
    return number


def _generate(
    op: str, kind: str, shape: Shape, number: Number, out: Buffer[Any] | None, **named: object
) -> Buffer[Any]:
    device, total = _common.device_of(op, out), _numbers.summing(number)
    output = Output(op, out, shape, number.dtype, device)
    kernel = _common.kernel(
        "generate",
        GROUP=tuning_for(device).elementwise,
        KIND=kind,
        T=total.held,
        WIDE=total.size == 8,
        WIDTH=1,
        # Rounded to a small float, a uniform number could reach 1.
        DIGITS=f"{_DIGITS.get(number if kind == 'UNIFORM' else total, 0)}u",
        **number.macros("RESULT"),
    )
    size = output.target.size
    kernel.dispatch(size, _numbers.stored(output.target), count=size, **named)
    return output.finish()
