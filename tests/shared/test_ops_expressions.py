"""`elementwise`, the activations and `stencil` against NumPy."""

import math

import numpy as np
import pytest
from ops_data import close, correlate, same, sample, summable

import scry
from scry import ops

erf = np.vectorize(math.erf)
NUMPY = {**vars(np), "erf": erf, "rsqrt": lambda x: 1 / np.sqrt(x)}


def numpy_value(expression, **operands):
    with np.errstate(all="ignore"):
        return eval(expression, NUMPY, operands)


def test_any_size_and_new_scalars(device):
    for size, a in ((0, 1.0), (1, 2.0), (4, -3.0), (1003, 0.5)):
        x, y = summable(size), summable(size, seed=1)
        same(ops.elementwise("a * x + y", a=a, x=scry.upload(x), y=y, out=None), a * x + y)


@pytest.mark.parametrize(
    "shapes",
    [((5, 8), (8,)), ((5, 8), (5, 1)), ((5, 1), (7,)), ((2, 3, 4), (2, 1, 4)), ((9,), (1,))],
)
def test_broadcasting(device, shapes):
    x, y = summable(shapes[0]), summable(shapes[1], seed=1)
    same(ops.elementwise("x - 3 * y", x=x, y=y), x - 3 * y)


@pytest.mark.parametrize(
    "expression",
    [
        "x // y + x % y + fmod(x, y) * 3",
        "x ** y + x ** 3 + abs(x) ** 0.5",
        "minimum(x, y) + 2 * maximum(x, y) + clip(x, -1, 1) + sign(y)",
        "where((x > y) & ~(x > 2) | isnan(y), floor(x), -ceil(y)) + rint(x) + (x != y)",
        "where(isfinite(x), 1 / 4, inf) + copysign(pi, y) + isinf(y)",
    ],
)
def test_floats_with_special_values(device, expression):
    values = np.array([np.nan, np.inf, -np.inf, 0, 1, -1, 2, -3, 2.5, -0.1, 7.3, 3], np.float32)
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    close(ops.elementwise(expression, x=x, y=y), numpy_value(expression, x=x, y=y), atol=1e-5)


def test_functions_keep_relative_precision_near_zero(device):
    x = np.geomspace(1e-12, 0.9, 200, dtype=np.float32) * np.resize(np.float32([1, -1]), 200)
    for name in ("tanh", "expm1", "log1p", "erf"):
        close(ops.elementwise(f"{name}(x)", x=x), NUMPY[name](x.astype(float)), 5e-6, 0)


def test_the_device_s_own_functions(device):
    names = "sqrt rsqrt exp exp2 log log2 log10 sin cos tan arcsin arccos arctan sinh cosh"
    terms = [f"{name}(x)" for name in names.split()]
    terms += ["arcsinh(x)", "arccosh(1 + x)", "arctanh(x)", "arctan2(x, 2)", "square(x)"]
    expression = " + ".join(f"{weight} * {term}" for weight, term in enumerate(terms, 1))
    x = np.linspace(0.1, 0.9, 40, dtype=np.float32)
    close(ops.elementwise(expression, x=x), numpy_value(expression, x=x), rtol=2e-4)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_integers(device, dtype):
    x, y = sample(64, dtype), np.resize(np.arange(-3, 40), 64).astype(dtype)
    x[:4] = np.array([1 << 31, 0, 1 << 31, 5]).astype(dtype)
    expression = (
        "(x // y + 3 * (x % y) - k * x ** (y & 7)) ^ (x << y) + (~x >> y) + abs(x) + (x < y)"
    )
    same(ops.elementwise(expression, x=x, y=y, k=7), numpy_value(expression, x=x, y=y, k=7))


def test_result_types(device):
    x = np.arange(4, dtype=np.int32)
    same(ops.elementwise("x / 2", x=x), x / 2, np.float32)
    same(ops.elementwise("x / (n * n)", x=x, n=1 << 20), x / 2**40, np.float32)
    same(
        ops.elementwise("x * 2 ** -3 + n * -n * 1.0 / 2 ** 40", x=x, n=1 << 20),
        x / 8 - 1,
        np.float32,
    )
    same(ops.elementwise("0 < x <= 2 and not x == 1", x=x), [0, 0, 1, 0], np.uint32)
    same(ops.elementwise("u32(x * 1.5) if x else 9", x=x), [9, 1, 3, 4], np.uint32)
    same(ops.elementwise("x + 1", x=x, out=scry.empty((2, 4), np.float32)), [x + 1] * 2, np.float32)


def test_names_and_length_are_free(device):
    x = summable(8)
    many = {f"p{i}": float(i) for i in range(40)}
    text = f"main + result * größe + {' + '.join(many)}  # }} void"
    same(ops.elementwise(text, main=x, result=x, größe=2, **many), 3 * x + 780)


def gelu_tanh(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize(
    ("name", "options", "reference"),
    [
        ("relu", {}, lambda x: np.maximum(x, 0)),
        ("sigmoid", {}, lambda x: (1 + np.tanh(x / 2)) / 2),
        ("tanh", {}, np.tanh),
        ("gelu", {}, lambda x: x / 2 * (1 + erf(x / np.sqrt(2)))),
        ("gelu", {"approximate": "tanh"}, gelu_tanh),
    ],
)
def test_activations_and_derivatives(device, name, options, reference):
    x = np.append(np.linspace(-9, 9, 196), [-1e4, 200, 1e4, np.nan]).astype(np.float32)
    wide, grad = x.astype(float), sample(200)
    with np.errstate(invalid="ignore"):
        value, slope = reference(wide), (reference(wide + 1e-4) - reference(wide - 1e-4)) / 2e-4
    close(getattr(ops, name)(x, **options), value)
    close(getattr(ops, f"{name}_grad")(x, grad, **options), slope * grad)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("x +", "not a Python expression"),
        ("x) + (x", "not a Python expression"),
        ("x; } void f() {", "not a Python expression"),
        ("x + y", "pass it as y="),
        ("1", "'x' was passed, but is not in the expression"),
        ("x.real", "only numbers, names"),
        ("x[0]", "only numbers, names"),
        ("open(x)", "no function 'open'"),
        ("clip(x, 1)", "takes 3 arguments"),
        ("x << 1", "not float32"),
        ("x @ x", "not one that works on elements"),
        ("i32(x) + u32(x)", "int32 and uint32 meet"),
        ("u32(x) > -1", "int32 and uint32 meet"),
        ("-" * 2000 + "x", "nests too deeply"),
    ],
    ids=range(14),
)
def test_bad_expressions(device, expression, message):
    with pytest.raises(scry.ArgumentError, match=message):
        ops.elementwise(expression, x=scry.zeros(4, np.float32))


def test_bad_operands(device):
    x = scry.zeros((2, 3), np.float32)
    for call, message in (
        (lambda: ops.bias(x, x[0][:2]), r"x has \(2, 3\), b has \(2,\)"),
        (lambda: ops.scale(x, "2"), "or a number, not str"),
        (lambda: ops.relu(x, out=x.view(np.int32)), "result is float32, but out holds int32"),
        (lambda: ops.relu(x, out=x[0]), r"out has \(3,\)"),
        (lambda: ops.stencil(x, [1, 2, 1]), "need 2 axes"),
        (lambda: ops.stencil(x, "x[1]"), "needs 2 whole numbers"),
        (lambda: ops.stencil(x, "x[0, 1] + y[0, 1]", y=x), "only the grid has neighbours"),
        (lambda: ops.stencil(x, "x", edge="mirror"), "not 'mirror'"),
    ):
        with pytest.raises(scry.ArgumentError, match=message):
            call()


@pytest.mark.parametrize("edge", ["clamp", "wrap", "constant"])
@pytest.mark.parametrize(
    ("shape", "taps"),
    [((5000,), (11,)), ((37, 140), (3, 2)), ((3, 2), (7, 9)), ((9, 10, 19), (3, 1, 3))],
)
def test_stencil_weights(device, shape, taps, edge):
    grid, weights = summable(shape), summable(taps, seed=1)
    same(ops.stencil(grid, weights, edge=edge, value=5), correlate(grid, weights, edge, 5))


def test_stencil_dtypes_and_weights_on_the_device(device):
    grid = np.arange(12, dtype=np.uint32) ** 2
    same(ops.stencil(grid, [-1, 0, 1], edge="wrap"), np.roll(grid, -1) - np.roll(grid, 1))
    weights = np.float32([0.5, 0.25])
    same(ops.stencil(grid, scry.upload(weights)), correlate(grid, weights, "clamp"), np.float32)


def test_stencil_expressions(device):
    u, source = summable((20, 24)), summable((20, 24), seed=1)
    text = "max(u[-1, 0], u[0, 5], u) + rate * source - u[300, -9]"  # Too far for a tile.
    result = ops.stencil(u, text, rate=2.0, source=source, edge="wrap")
    highest = np.maximum.reduce([np.roll(u, 1, 0), np.roll(u, -5, 1), u])
    same(result, highest + 2 * source - np.roll(u, (-300, 9), (0, 1)))
