"""Between the bits of a texel and the channels that a shader sees.

A *raw* channel is one that a shader would see but for a constant factor. Filters mix raw channels,
so that only their result needs scaling.
"""

from __future__ import annotations

import struct
from functools import reduce
from itertools import accumulate

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.expressions import Expr, Vector
from scry._compiler.ir.operations import INTEGERS, Op, Space, Type
from scry._compiler.spirv.formats import Format

_ALPHA = 3
_ROUNDER = 1.5 * 2**23  # Adding it leaves the nearest integer in a float's low bits.
_SMALL_BIAS = 15  # Of the five-bit exponents of small floats.
_SHARED_BITS = 9
_SRGB_KNEE = 0.0031308


def _from_srgb(stored: float) -> float:
    return stored / 12.92 if stored <= 0.04045 else ((stored + 0.055) / 1.055) ** 2.4


_SRGB = n.Region(
    Space.CONSTANT,
    "srgb",
    1024,
    data=struct.pack("<256f", *(_from_srgb(code / 255) for code in range(256))),
)


def words(format: Format) -> tuple[Type, int]:
    """The type and the number of the scalars in which a texel is loaded and stored."""
    if format.number == "float" and format.bits[0] == 32:
        return Type.F32, format.channels
    return INTEGERS[min(format.size, 4) * 8], max(format.size // 4, 1)


def unit(format: Format, channel: int) -> int:
    """The raw value that a shader sees as 1."""
    if format.number not in ("unorm", "snorm") or (format.srgb and channel != _ALPHA):
        return 1
    return (1 << format.bits[channel] - (format.number == "snorm")) - 1


def decode(format: Format, texel: Vector) -> list[Expr]:
    """The raw channels that the format has, red first."""
    if format.bits[0] == 32:
        return list(texel)
    wide = [word.resize(Type.I32) for word in texel]
    channels = []
    for channel, (first, bits) in enumerate(_fields(format)):
        word, shift = wide[first // 32], first % 32
        if format.number in ("snorm", "sint"):
            field = (word << 32 - shift - bits).op(Op.ASHR, 32 - bits)
        else:
            field = word >> shift if shift + bits == 32 else word >> shift & (1 << bits) - 1
        channels.append(_decode_field(format, channel, field, word))
    return _in_order(format, channels)


def normalize(format: Format, raw: Vector) -> list[Expr]:
    units = (unit(format, channel) for channel in range(len(raw)))
    return [x if one == 1 else x * (1 / one) for x, one in zip(raw, units, strict=True)]


def complete(channels: Vector) -> list[Expr]:
    """All four. Missing colours are 0, and a missing alpha is 1."""
    return [*channels, *map(channels[0].like, (0, 0, 0, 1)[len(channels) :])]


def encode(format: Format, given: Vector) -> list[Expr]:
    """The scalars of a texel, from four channels."""
    channels = _in_order(format, list(given[: format.channels]))
    if format.bits[0] == 32:
        return channels
    if format.shared_exponent:
        return [_encode_shared(channels)]
    type, count = words(format)
    placed: list[list[Expr]] = [[] for _ in range(count)]
    for channel, (first, _) in enumerate(_fields(format)):
        placed[first // 32].append(_encode_field(format, channel, channels[channel]) << first % 32)
    return [reduce(Expr.__or__, fields).resize(type) for fields in placed]


def clamp(x: Expr, low: Expr | float, high: Expr | float) -> Expr:
    """Of floats. On most devices a NaN becomes `low`."""
    return x.like(high).op(Op.FMIN, x.like(low).op(Op.FMAX, x))


def to_float(x: Expr) -> Expr:
    return x.convert(Op.STOF, Type.F32)


def to_int(x: Expr) -> Expr:
    return x.convert(Op.FTOS, Type.I32)


def _fields(format: Format) -> list[tuple[int, int]]:
    """The first bit and the width of each channel."""
    return list(zip(accumulate(format.bits, initial=0), format.bits, strict=False))


def _in_order(format: Format, channels: list[Expr]) -> list[Expr]:
    return [*channels[2::-1], channels[_ALPHA]] if format.bgra else channels


def _decode_field(format: Format, channel: int, field: Expr, word: Expr) -> Expr:
    if format.shared_exponent:
        return to_float(field) * _power_of_two((word >> 27) - (_SMALL_BIAS + _SHARED_BITS))
    if format.number in ("float", "ufloat"):
        half = field << max(15 - format.bits[channel], 0)  # It lacks a sign, and the last bits.
        return half.resize(Type.I16).as_float().resize(Type.F32)
    if format.srgb and channel != _ALPHA:
        address = n.Address(_SRGB, 0, (n.Index(field.value, 4, field.like(256).value),), 4, "")
        return Expr(field.b, field.b.load(address, Type.F32, 1, False)[0])
    if format.number == "snorm":
        return to_float(field.op(Op.SMAX, -unit(format, channel)))
    return to_float(field) if format.number == "unorm" else field


def _encode_field(format: Format, channel: int, x: Expr) -> Expr:
    """Values out of range are clamped, and a NaN that the format can't hold becomes 0."""
    bits = format.bits[channel]
    mask = (1 << bits) - 1
    if format.number == "uint":
        return x.op(Op.UMIN, mask)
    if format.number == "sint":
        return x.op(Op.SMIN, mask >> 1).op(Op.SMAX, ~(mask >> 1)) & mask
    if format.number == "float":
        return x.resize(Type.F16).as_int().resize(Type.I32)
    if format.number == "ufloat":
        return _encode_small_float(x, bits - 5)
    if format.number == "snorm":
        return _rounded(clamp(x.equals(x).select(x, 0), -1, 1) * (mask >> 1)) & mask
    x = _saturated(x, 1)
    if format.srgb and channel != _ALPHA:
        curve = (x.op(Op.LOG2) * (1 / 2.4)).op(Op.EXP2) * 1.055 - 0.055
        x = (x <= _SRGB_KNEE).select(x * 12.92, curve)
    return _rounded(x * mask) & mask


def _encode_small_float(x: Expr, mantissa: int) -> Expr:
    infinity, dropped = 31 << mantissa, 23 - mantissa
    finite = _saturated(x, (2 - 2**-mantissa) * 2**15)
    bits = finite.as_int() - (127 - _SMALL_BIAS << 23)
    normal = bits + (bits >> dropped & 1) + ((1 << dropped - 1) - 1) >> dropped  # Ties to even.
    tiny = to_int((finite * 2 ** (_SMALL_BIAS - 1 + mantissa)).op(Op.RINT))
    code = (finite < 2 ** (1 - _SMALL_BIAS)).select(tiny, normal)
    code = x.equals(float("inf")).select(code.like(infinity), code)
    return x.is_nan().select(code.like(infinity | 1 << mantissa - 1), code)


def _encode_shared(channels: Vector) -> Expr:
    """The exponent is the least with which the largest channel fits, once that is rounded."""
    most = (1 - 2**-_SHARED_BITS) * 2 ** (31 - _SMALL_BIAS)
    clamped = [_saturated(x, most) for x in channels]
    largest = reduce(lambda x, y: x.op(Op.FMAX, y), clamped).as_int() + (1 << 23 - _SHARED_BITS)
    exponent = ((largest >> 23) - (126 - _SMALL_BIAS)).op(Op.SMAX, 0)
    scale = _power_of_two(_SMALL_BIAS + _SHARED_BITS - exponent)
    fields = (to_int(x * scale + 0.5) << _SHARED_BITS * at for at, x in enumerate(clamped))
    return reduce(Expr.__or__, fields, exponent << 27)


def _saturated(x: Expr, most: float) -> Expr:
    return x.like(most).op(Op.FMIN, (x > 0).select(x, 0))


def _rounded(x: Expr) -> Expr:
    """Only its low 22 bits are those of the integer."""
    return (x + _ROUNDER).as_int()


def _power_of_two(exponent: Expr) -> Expr:
    return (exponent + 127 << 23).as_float()
