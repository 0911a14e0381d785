"""Elementary functions of an F32, from the IR's few, and a float's exponent at any width.

Vulkan asks only for what the textbook formulas give. These also avoid those formulas' overflow for
large arguments, and their cancellation near zero, where a Taylor series takes over.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from scry._compiler.ir.building.expressions import Expr
from scry._compiler.ir.nodes import Const
from scry._compiler.ir.operations import Op, Type

_FRACTION_BITS = {Type.F32: 23, Type.F64: 52}

# The coefficients of x, x^3, x^5...
_ATAN = [(-1) ** k / (2 * k + 1) for k in range(8)]
_ATANH = [1 / (2 * k + 1) for k in range(6)]
_SINH = [1 / math.factorial(2 * k + 1) for k in range(4)]
_ASINH = [(-1) ** k * math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in range(5)]
_TANH = [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835]
_SERIES_BELOW = 0.25
_HUGE = 2.0**14  # From here on, x * x + 1 is x * x.


def copy_sign(magnitude: Expr, sign: Expr) -> Expr:
    """`magnitude` is not negative."""
    return (magnitude.as_int() | sign.as_int() & 1 << sign.type.bits - 1).as_float()


def _odd_series(x: Expr, coefficients: Sequence[float]) -> Expr:
    square, result = x * x, x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * square + coefficient
    return result * x


def _odd_function(
    x: Expr, coefficients: Sequence[float], of_magnitude: Expr, slope: Callable[[], Expr]
) -> Expr:
    y = (abs(x) < _SERIES_BELOW).select(_odd_series(x, coefficients), copy_sign(of_magnitude, x))
    return y.sloping(lambda: [(x, slope())])


def atan2(y: Expr, x: Expr) -> Expr:
    steep = abs(y) > abs(x)
    low, high = steep.select(abs(x), abs(y)), steep.select(abs(y), abs(x))
    ratio = low.equals(high).select(low.equals(0).select(low, 1), low / high)
    # atan(r) = pi / 4 + atan((r - 1) / (r + 1)) brings the series' argument under tan(pi / 8).
    far = ratio > math.tan(math.pi / 8)
    angle = _odd_series(far.select((ratio - 1) / (ratio + 1), ratio), _ATAN)
    angle = far.select(angle + math.pi / 4, angle)
    angle = steep.select(math.pi / 2 - angle, angle)
    angle = copy_sign((x.as_int() < 0).select(math.pi - angle, angle), y)
    return angle.sloping(lambda: [(y, x / (x * x + y * y)), (x, -y / (x * x + y * y))])


def _other_side(x: Expr) -> Expr:
    return ((1 - x) * (x + 1)).op(Op.SQRT)


def asin(x: Expr) -> Expr:
    return atan2(x, _other_side(x)).sloping(lambda: [(x, 1 / _other_side(x))])


def acos(x: Expr) -> Expr:
    return atan2(_other_side(x), x).sloping(lambda: [(x, -1 / _other_side(x))])


def sinh(x: Expr) -> Expr:
    grown = abs(x).op(Op.EXP)
    return _odd_function(x, _SINH, grown * 0.5 - 0.5 / grown, lambda: cosh(x))


def cosh(x: Expr) -> Expr:
    grown = abs(x).op(Op.EXP)
    return grown * 0.5 + 0.5 / grown


def tanh(x: Expr) -> Expr:
    shrunk = (abs(x) * -2).op(Op.EXP)
    whole = shrunk + 1
    return _odd_function(x, _TANH, (1 - shrunk) / whole, lambda: shrunk * 4 / (whole * whole))


def _log_of_sum(x: Expr, square: Expr) -> Expr:
    """log(x + sqrt(square)), where `square` is x * x within one."""
    huge = x > _HUGE
    logarithm = huge.select(x, x + square.op(Op.SQRT)).op(Op.LOG)
    return huge.select(logarithm + math.log(2), logarithm)


def asinh(x: Expr) -> Expr:
    return _odd_function(
        x, _ASINH, _log_of_sum(abs(x), x * x + 1), lambda: (x * x + 1).op(Op.RSQRT)
    )


def acosh(x: Expr) -> Expr:
    return _log_of_sum(x, (x - 1) * (x + 1))


def atanh(x: Expr) -> Expr:
    return _odd_function(
        x, _ATANH, ((abs(x) + 1) / (1 - abs(x))).op(Op.LOG) * 0.5, lambda: 1 / (1 - x * x)
    )


def power(x: Expr, y: Expr) -> Expr:
    """Drivers multiply out small whole exponents, and shaders count on that for negative `x`."""
    if isinstance(y.value, Const) and y.value.number in (1, 2, 3, 4):
        result = x
        for _ in range(int(y.value.number) - 1):
            result = result * x
        return result

    def raised(y: Expr) -> Expr:
        return y.equals(0).select(x.like(1), (x.op(Op.LOG2) * y).op(Op.EXP2))

    def slopes() -> list[tuple[Expr, Expr]]:
        by_x, by_y = y * raised(y - 1), raised(y) * x.op(Op.LOG)
        return [(x, y.equals(0).select(y, by_x)), (y, x.equals(0).select(x, by_y))]

    return raised(y).sloping(slopes)


def _bias(type: Type) -> int:
    return (1 << type.bits - _FRACTION_BITS[type] - 2) - 1


def ldexp(x: Expr, exponent: Expr) -> Expr:
    return _scaled(x, exponent).sloping(lambda: [(x, _scaled(x.like(1), exponent))])


def _scaled(x: Expr, exponent: Expr) -> Expr:
    """By the exponent's bits, as drivers merge a row of factors into one that overflows."""
    if x.type is Type.F16:
        return _scaled(x.resize(Type.F32), exponent).resize(Type.F16)
    bias, shift = _bias(x.type), _FRACTION_BITS[x.type]
    fraction, own = _parted(x)
    wide = exponent.resize(Type.I64 if exponent.type is Type.I64 else Type.I32, signed=True)
    total = own + wide.op(Op.SMAX, -4 * bias).op(Op.SMIN, 4 * bias).resize(Type.I32)
    # A denormal is made too large by a power of two, so that one product rounds it.
    lift, denormal = shift + 3, total < 2 - bias
    step = denormal.select((total + lift).op(Op.SMAX, 2 - bias), total)
    bits = fraction.as_int()
    result = (bits + (step.resize(bits.type, signed=True) << shift)).as_float()
    result = denormal.select(result * 2.0**-lift, result)
    result = (total > bias + 1).select(copy_sign(x.like(math.inf), x), result)
    return ((abs(x) > 0) & (abs(x) < math.inf)).select(result, x)


def frexp(x: Expr) -> tuple[Expr, Expr]:
    """The exponent is an I32."""
    fraction, exponent = _parted(x.sloping(list))
    return fraction.sloping(lambda: [(x, _scaled(x.like(1), -exponent))]), exponent


def _parted(x: Expr) -> tuple[Expr, Expr]:
    if x.type is Type.F16:
        fraction, exponent = _parted(x.resize(Type.F32))
        return fraction.resize(Type.F16), exponent
    bias, shift = _bias(x.type), _FRACTION_BITS[x.type]
    denormal = abs(x) < 2.0 ** (1 - bias)
    scaled = denormal.select(x * 2.0**shift, x)
    bits, field = scaled.as_int(), 2 * bias + 1 << shift
    exponent = ((bits & field) >> shift).resize(Type.I32) - (bias - 1)
    exponent = denormal.select(exponent - shift, exponent)
    fraction = (bits & ~field | bias - 1 << shift).as_float()
    ordinary = (abs(scaled) > 0) & (abs(scaled) < math.inf)
    return ordinary.select(fraction, scaled), ordinary.select(exponent, 0)


def modf(x: Expr) -> tuple[Expr, Expr]:
    whole = x.op(Op.FTRUNC)
    rest = copy_sign(abs(x).equals(math.inf).select(x.like(0), abs(x - whole)), x)
    return rest.sloping(lambda: [(x, x.like(1))]), whole
