"""Exponentials, logarithms, sine and cosine of F32 scalars or vectors, without branches.

Each reduces its argument to a short range, and evaluates a polynomial there.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from scry._compiler.codegen.builder import Builder, Operand, number
from scry._compiler.ir.operations import Type

# Interpolants at the Chebyshev nodes of each reduced range, lowest power first.
# (e^r - 1 - r) / r^2
_EXP = (0.5, 0.16666577, 0.0416665546, 0.00836317763, 0.00139261818)
# (2^r - 1) / r
_EXP2 = (0.693147188, 0.240226508, 0.0555035711, 0.00961808256, 0.00133908634, 0.000154531629)
# (log(1 + r) - r) / r^2
_LOG = (
    -0.499999971,
    0.333336706,
    -0.250011477,
    0.199720497,
    -0.165884885,
    0.148347868,
    -0.14159647,
    0.0878726551,
)
# (sin(r) - r) / r^3, in r^2
_SIN = (-0.166666667, 0.00833333274, -0.000198410793, 2.75359159e-06, -2.40675962e-08)

# Constants in parts. The early ones are so short that their whole multiples are exact.
_LN2 = (0.693359375, math.log(2) - 0.693359375)
_PI = (3.140625, 2029 / 2**21, math.pi - 3.140625 - 2029 / 2**21)

_ROUNDER = 1.5 * 2**23  # Adding it rounds to a whole number, and leaves that in the low bits.
_ROUNDER_BITS = 0x4B400000
_SQRT_HALF_BITS = 0x3F3504F3
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127


def exp(b: Builder, x: Operand) -> Operand:
    x = _clamp(b, x, -105, 90)
    whole, power = _round(b, b.binary("fmul", x, 1 / math.log(2)))
    r = _reduce(b, x, whole, _LN2)
    return _scale(b, _polynomial(b, r, (1, 1, *_EXP)), power)


def exp2(b: Builder, x: Operand) -> Operand:
    x = _clamp(b, x, -152, 130)
    whole, power = _round(b, x)
    return _scale(b, _polynomial(b, b.binary("fsub", x, whole), (1, *_EXP2)), power)


def log(b: Builder, x: Operand) -> Operand:
    power, rest = _split_logarithm(b, x)
    return _logarithm_limits(b, x, _fma(b, power, _LN2[0], _fma(b, power, _LN2[1], rest)))


def log2(b: Builder, x: Operand) -> Operand:
    power, rest = _split_logarithm(b, x)
    return _logarithm_limits(b, x, _fma(b, rest, 1 / math.log(2), power))


def sin(b: Builder, x: Operand) -> Operand:
    whole, turns = _round(b, b.binary("fmul", x, 1 / math.pi))
    return _signed_sine(b, _reduce(b, x, whole, _PI), turns)


def cos(b: Builder, x: Operand) -> Operand:
    whole, turns = _round(b, _fma(b, x, 1 / math.pi, 0.5))
    result = _signed_sine(b, _reduce(b, x, b.binary("fsub", whole, 0.5), _PI), turns)
    near_zero = b.compare("olt", b.intrinsic("fabs", x), 2**-12)
    return b.select(near_zero, _like(x, 1), result)


def _signed_sine(b: Builder, r: Operand, turns: Operand) -> Operand:
    """sin(r + turns * pi). The clamps keep it a sine when x is too large to be reduced."""
    r = _clamp(b, r, -2, 2)
    square = b.binary("fmul", r, r)
    sine = _fma(b, b.binary("fmul", r, square), _polynomial(b, square, _SIN), r)
    bits = b.cast("bitcast", _clamp(b, sine, -1, 1), Type.I32)
    return b.cast("bitcast", b.binary("xor", bits, b.binary("shl", turns, 31)), Type.F32)


def _split_logarithm(b: Builder, x: Operand) -> tuple[Operand, Operand]:
    """n and log(m), where x = m * 2^n and m is within a factor of sqrt(2) of 1."""
    denormal = b.compare("olt", x, 2.0**-126)
    x = b.select(denormal, b.binary("fmul", x, 2.0**_MANTISSA_BITS), x)
    bits = b.cast("bitcast", x, Type.I32)
    power = b.binary("ashr", b.binary("sub", bits, _SQRT_HALF_BITS), _MANTISSA_BITS)
    m = b.cast("bitcast", b.binary("sub", bits, b.binary("shl", power, _MANTISSA_BITS)), Type.F32)
    r = b.binary("fsub", m, 1)
    scaled = b.select(denormal, _like(x, _MANTISSA_BITS), _like(x, 0))
    n = b.binary("fsub", b.cast("sitofp", power, Type.F32), scaled)
    return n, _fma(b, b.binary("fmul", r, r), _polynomial(b, r, _LOG), r)


def _logarithm_limits(b: Builder, x: Operand, result: Operand) -> Operand:
    result = b.select(b.compare("olt", x, math.inf), result, x)
    result = b.select(b.compare("olt", x, 0), _like(x, math.nan), result)
    return b.select(b.compare("oeq", x, 0), _like(x, -math.inf), result)


def _round(b: Builder, x: Operand) -> tuple[Operand, Operand]:
    """The nearest whole number, as a float and as an integer."""
    shifted = b.binary("fadd", x, _ROUNDER)
    integer = b.binary("sub", b.cast("bitcast", shifted, Type.I32), _ROUNDER_BITS)
    return b.binary("fsub", shifted, _ROUNDER), integer


def _reduce(b: Builder, x: Operand, times: Operand, parts: Sequence[float]) -> Operand:
    for part in parts:
        x = _fma(b, times, -part, x)
    return x


def _scale(b: Builder, x: Operand, power: Operand) -> Operand:
    """x * 2^power, in two steps, since the factor alone may be out of range."""
    half = b.binary("ashr", power, 1)
    for step in (half, b.binary("sub", power, half)):
        bits = b.binary("shl", b.binary("add", step, _EXPONENT_BIAS), _MANTISSA_BITS)
        x = b.binary("fmul", x, b.cast("bitcast", bits, Type.F32))
    return x


def _polynomial(b: Builder, x: Operand, coefficients: Sequence[float]) -> Operand:
    total = _like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _fma(b, total, x, coefficient)
    return total


def _clamp(b: Builder, x: Operand, low: float, high: float) -> Operand:
    """A NaN passes through."""
    x = b.select(b.compare("olt", x, low), _like(x, low), x)
    return b.select(b.compare("ogt", x, high), _like(x, high), x)


def _fma(b: Builder, x: Operand, y: Operand | float, z: Operand | float) -> Operand:
    return b.intrinsic(
        "fmuladd", x, *(v if isinstance(v, Operand) else _like(x, v) for v in (y, z))
    )


def _like(x: Operand, value: float) -> Operand:
    return number(x.type, value, x.lanes)
