"""The built-ins against NumPy at zeros, infinities, NaN and the ends of float32's range."""

import math

import numpy as np
import pytest

from scry import ops

SIZES = [0, 1e-30, 1e-10, 1e-3, 0.25, 0.5, 0.99, 1, 1.5, np.pi / 2, 2, 3, 7, 20, 40, 88, 89.2, 200]
SIZES += [12345.678, 2**24, 1e10, 1e20, 3e38, np.inf]
EDGES = np.array([*SIZES, *(-float(size) for size in SIZES), np.nan], np.float32)

AS_IN_NUMPY = """sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh
    tanh arcsinh arccosh arctanh floor ceil trunc rint abs sign square isnan isinf isfinite"""
UNARY = {
    **{name: getattr(np, name) for name in AS_IN_NUMPY.split()},
    "-": np.negative,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh_grad": lambda x: np.cosh(x) ** -2,
}
BINARY = {
    "arctan2(x, y)": np.arctan2,
    "x ** y": np.power,
    "x % y": np.remainder,
    "x // y": np.floor_divide,
    "x / y": np.divide,
    "fmod(x, y)": np.fmod,
    "copysign(x, y)": np.copysign,
    "x < y": np.less,
    "x >= y": np.greater_equal,
    "x != y": np.not_equal,
    "x * 0": lambda x, y: x * 0,
    "x - x": lambda x, y: x - x,
    "x / x": lambda x, y: x / x,
    "x != x": lambda x, y: np.isnan(x),
}


def faults(name, got, function, *inputs):
    with np.errstate(all="ignore"):
        want = function(*(each.astype(np.float64) for each in inputs)).astype(np.float32)
        # A device's own sine is good to a fixed number of places, and it may flush tiny results.
        slack = 5e-6 if name in ("sin", "cos") else 3e-38
        right = np.isclose(got, want, rtol=2e-4, atol=slack, equal_nan=True)
    right &= (want != 0) | (np.signbit(got) == np.signbit(want))
    return [
        f"{name} of {[float(each[at]) for each in inputs]} is {got[at]}, not {want[at]}"
        for at in np.flatnonzero(~right)[:4]
    ]


def each_of(expressions, **operands):
    """One kernel evaluates them all, a row for each, since compiling is what takes time."""
    rows = np.arange(len(expressions), dtype=np.int32)[:, None]
    text = " ".join(f"float({each}) if row == {at} else" for at, each in enumerate(expressions))
    return ops.elementwise(f"{text} 0.0", row=rows, **operands).download()


def test_functions_of_one_argument(device):
    rows = each_of([f"{name}(x)" for name in UNARY], x=EDGES)
    found = [faults(name, row, UNARY[name], EDGES) for name, row in zip(UNARY, rows, strict=True)]
    assert not any(found), "\n".join(line for lines in found for line in lines)


def test_functions_of_two_arguments(device):
    x, y = (each.ravel() for each in np.meshgrid(EDGES, EDGES))
    rows = each_of(list(BINARY), x=x, y=y)
    found = [faults(name, row, BINARY[name], x, y) for name, row in zip(BINARY, rows, strict=True)]
    assert not any(found), "\n".join(line for lines in found for line in lines)


def test_angles_of_every_size(device):
    x = np.random.default_rng(0).integers(0x30000000, 0x7F800000, 2001, np.uint32).view(np.float32)
    for name, row in zip(("sin", "tan"), each_of(["sin(x)", "tan(x)"], x=x), strict=True):
        assert not faults(name, row, UNARY[name], x)


@pytest.mark.parametrize("odd", [np.inf, np.nan])
def test_an_odd_value_reaches_only_the_results_that_depend_on_it(device, odd):
    a, b = np.ones((5, 7), np.float32), np.ones((7, 3), np.float32)
    a[4, 6] = b[0, 0] = a[0, 0] = odd
    with np.errstate(all="ignore"):
        distances = np.sqrt(((a[:, None] - b.T) ** 2).sum(-1))
        np.testing.assert_array_equal(ops.matmul(a, b).download(), (a[..., None] * b).sum(1))
    np.testing.assert_array_equal(ops.pairwise_distance(a, b.T).download(), distances)
    line = np.ones(3001, np.float32)
    line[1502] = odd
    np.testing.assert_array_equal(ops.cumsum(line).download(), np.cumsum(line))
    np.testing.assert_array_equal(ops.sum(a, 1).download(), a.sum(1))
    weights = np.r_[np.ones(15), 0, np.ones(15)]
    around = ops.stencil(line, weights).download()
    assert around[1502] == 30 and np.isfinite(around).sum() == len(line) - 30
