"""The dtypes that the shaders take, and the forms in which they take them."""

from __future__ import annotations

from typing import Any

from scry import Buffer
from scry._runtime.data.numbers import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    NUMBERS,
    UINT32,
    UINT64,
    Number,
    cell,
    number_of,
)

__all__ = [
    "BFLOAT16", "BOOL", "FLOAT16", "FLOAT32", "FLOAT64", "INT32", "INT64", "NUMBERS", "UINT32",
    "UINT64", "Number", "cell", "number_of",
]  # fmt: skip

Defines = dict[str, str | int]

_INFINITIES = {FLOAT16: 0x7C00 << 16, BFLOAT16: 0x7F80 << 16, FLOAT32: 0x7F80 << 16}
_UNITS = {1: "uint8_t", 2: "uint16_t", 4: "uint", 8: "uvec2"}


def of(buffer: Buffer[Any]) -> Number:
    """For a buffer that has been checked."""
    number = number_of(buffer.dtype)
    assert number
    return number


def unsigned(number: Number) -> Number:
    return NUMBERS[f"uint{8 * number.size}"]


def as_type(buffer: Buffer[Any], number: Number) -> Buffer[Any]:
    return buffer if buffer.dtype == number.dtype else buffer.astype(number.dtype)


def stored(buffer: Buffer[Any]) -> Buffer[Any]:
    """As the shader's binding has it, which is of the bits of a bool or a bfloat16."""
    return bits(buffer) if buffer.dtype.kind in "bV" else buffer


def bits(buffer: Buffer[Any]) -> Buffer[Any]:
    """For kernels that only compare, and so serve every dtype of a size."""
    return buffer if buffer.dtype.kind == "u" else buffer.view(unsigned(of(buffer)).dtype)


def unit(buffer: Buffer[Any]) -> str:
    """The GLSL type in which to move its elements, from an untyped view."""
    return _UNITS[buffer.dtype.itemsize]


def summable(buffer: Buffer[Any]) -> Buffer[Any]:
    """Signed sums and products have the bits of unsigned ones, so one kernel serves both."""
    return bits(buffer) if buffer.dtype.kind == "i" and buffer.dtype.itemsize >= 4 else buffer


def summing(number: Number) -> Number:
    """What sums of this number are kept in on the way."""
    return number.wide if number.kind == "f" else unsigned(number.wide)


def total_of(number: Number, out: object) -> Number:
    """That of a sum: small integers widen, unless `out` is of their type, and small floats may."""
    wanted = number_of(out.dtype) if isinstance(out, Buffer) else None
    if wanted in (number, number.wide) and wanted is not BOOL:
        return wanted
    return number if number.kind == "f" else number.wide


def real_of(number: Number) -> Number:
    """That of a quotient."""
    return number if number.kind == "f" else FLOAT64 if number.size == 8 else FLOAT32


def ordering(number: Number, *, descending: bool = False) -> Defines:
    """What include/order.glsl needs."""
    key = unsigned(number.wide)
    return {
        "ORDER": f"ORDER_{number.kind}",
        "Key": key.stored,
        "PAD": 8 * (key.size - number.size),
        "INFINITE": "Key(0x7FF) << 52" if number is FLOAT64 else _INFINITIES.get(number, 0),
        "DESCENDING": descending,
    }
