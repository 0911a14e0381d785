"""The range of values that WGSL allows for a floating-point expression.

A formula written with `Real`s gives the range that a built-in "inherits" from that formula.
"""

import math
from dataclasses import dataclass

import numpy as np


class Undefined(Exception):
    """WGSL promises nothing for these operands."""


def require(condition):
    if not condition:
        raise Undefined


@dataclass(frozen=True)
class Real:
    low: float
    high: float
    type: type

    def __repr__(self):
        return repr(self.low) if self.low == self.high else f"{self.low!r} to {self.high!r}"

    def __contains__(self, value):
        return self.low <= value <= self.high

    def like(self, *values):
        """From the least to the greatest of `values`, rounded outwards. Subnormals may flush."""
        low, high, kind = min(values), max(values), self.type
        limits = np.finfo(kind)
        require(float(limits.min) <= low and high <= float(limits.max))
        down, up = kind(low), kind(high)
        down = float(np.nextafter(down, limits.min) if float(down) > low else down)
        up = float(np.nextafter(up, limits.max) if float(up) < high else up)
        tiny = float(limits.tiny)
        return Real(0.0 if 0 < down < tiny else down, 0.0 if -tiny < up < 0 else up, kind)

    def ulp(self, value):
        limits = np.finfo(self.type)
        return 2.0 ** (math.frexp(max(abs(value), float(limits.tiny)))[1] - 1 - limits.nmant)

    def near(self, *values, ulps=0, error=0):
        spread = [(value, ulps * self.ulp(value) + error) for value in values]
        return self.like(*(value + sign * by for value, by in spread for sign in (-1, 1)))

    def through(self, function, **accuracy):
        """For a function that is monotonic over this range."""
        try:
            return self.near(function(self.low), function(self.high), **accuracy)
        except (ValueError, OverflowError, ZeroDivisionError):
            raise Undefined from None

    def pick(self, single, half):
        """The specification's figure for this type."""
        return single if self.type is np.float32 else half

    @property
    def magnitude(self):
        return max(-self.low, self.high)

    def _corners(self, other):
        other = other if isinstance(other, Real) else self.like(other)
        return [(x, y) for x in (self.low, self.high) for y in (other.low, other.high)]

    def __or__(self, other):
        return self.like(self.low, self.high, other.low, other.high)

    def __neg__(self):
        return self.like(-self.low, -self.high)

    def __add__(self, other):
        return self.like(*(x + y for x, y in self._corners(other)))

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __mul__(self, other):
        return self.like(*(x * y for x, y in self._corners(other)))

    def __truediv__(self, other):
        limit = self.pick(2.0**126, 2.0**14)
        require(
            0 not in other and all(1 / limit <= abs(y) <= limit for y in (other.low, other.high))
        )
        return self.near(*(x / y for x, y in self._corners(other)), ulps=2.5)

    def __mod__(self, other):
        return self - other * (self / other).through(math.trunc)


def total(terms):
    """A sum in any order."""
    terms = list(terms)
    error = (len(terms) - 1) * terms[0].ulp(sum(term.magnitude for term in terms))
    return terms[0].near(sum(t.low for t in terms), sum(t.high for t in terms), error=error)


def dot(u, v):
    return total(x * y for x, y in zip(u, v, strict=True))


def inverse_sqrt(x):
    return x.through(lambda value: 1 / math.sqrt(value), ulps=2)


def sqrt(x):
    return x.like(1) / inverse_sqrt(x)


def exp(x, function=math.exp):
    return x.through(function, ulps=x.pick(3, 1) + 2 * x.magnitude)


def log(x, function=math.log):
    near_one = x.high >= 0.5 and x.low <= 2
    return x.through(function, ulps=3) | x.through(function, error=near_one * x.pick(2**-21, 2**-7))


def wave(x, function):
    require(x.magnitude <= math.pi)
    return x.through(function, error=x.pick(2**-11, 2**-7))


def atan2(y, x):
    require(0 not in x and 0 not in y and x.magnitude <= x.pick(2.0**126, 2.0**14))
    angles = (math.atan2(a, b) for a in (y.low, y.high) for b in (x.low, x.high))
    return x.near(*angles, ulps=x.pick(4096, 5))


def sinh(x):
    return (exp(x) - exp(-x)) * 0.5


def cosh(x):
    return (exp(x) + exp(-x)) * 0.5


def length(v):
    return sqrt(dot(v, v))
