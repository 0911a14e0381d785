"""WGSL's operators and built-in functions on floats, within the specification's bounds."""

import math
import operator

import numpy as np
import pytest
import wgsl_accuracy as real
from wgsl_accuracy import require
from wgsl_expressions import EARLY, LATE, Case, check, combinations, componentwise, on_numbers

SMALL = [0.5, -2.5, 1.5, 0.0, -0.75, 3.0, 1.0, -1.0, 0.1, 2.5, -0.5, 7.25, -0.003, 100.0, -33.3]
# The largest value, the smallest normal one, and those around where fractions end.
EXTREME = {
    "f32": [3.4028234e38, -1.17549435e-38, 8388607.5, -8388609.0, 0.49999997, 1e10, -1e-10],
    "f16": [65504.0, -(2.0**-14), 1023.5, -1025.0, 0.4998],
}


def exact(t):
    """What is correctly rounded, or inherits from what is."""
    values = SMALL + EXTREME[t]
    ones, two = [(x,) for x in values], f"{t} {t} {t}"
    pairs = combinations(values, values, first=[(-7.25, 3.0), (7.25, -3.0), (1.5, 1.5)])
    for sign, formula in [
        ("+", operator.add),
        ("-", operator.sub),
        ("*", operator.mul),
        ("/", operator.truediv),
        ("%", operator.mod),
    ]:
        text = f"{{0}} {sign} {{1}}"
        yield from componentwise(text, two, formula, pairs)
        for scalar in (0, 1):
            yield componentwise(text, two, formula, pairs, size=2, scalars=[scalar])[1]
    for sign, name in {
        "==": "eq",
        "!=": "ne",
        "<": "lt",
        "<=": "le",
        ">": "gt",
        ">=": "ge",
    }.items():
        formula = on_numbers(getattr(operator, name))
        yield from componentwise(f"({{0}} {sign} {{1}})", f"{t} {t} bool", formula, pairs)
    for name, formula in {"min": min, "max": max, "step": operator.le}.items():
        yield from componentwise(f"{name}({{0}}, {{1}})", two, on_numbers(formula), pairs)
    for text, formula in {
        "-{0}": operator.neg,
        "abs({0})": abs,
        "ceil({0})": math.ceil,
        "floor({0})": math.floor,
        "trunc({0})": math.trunc,
        "round({0})": round,
        "sign({0})": lambda x: (x > 0) - (x < 0),
        "saturate({0})": lambda x: min(max(x, 0), 1),
        "modf({0}).whole": math.trunc,
        "modf({0}).fract": lambda x: math.modf(x)[0],
        "frexp({0}).fract": lambda x: math.frexp(x)[0],
    }.items():
        yield from componentwise(text, f"{t} {t}", on_numbers(formula), ones)
    yield from componentwise("fract({0})", f"{t} {t}", lambda x: x - x.through(math.floor), ones)
    exponent = on_numbers(lambda x: math.frexp(x)[1])
    yield from componentwise("frexp({0}).exp", f"{t} i32", exponent, [x for x in ones if x[0]])
    bias = 127 if t == "f32" else 15
    powers = [0, 1, -3, 10, bias, bias + 1, 1 - bias, -bias, -2 * bias, -1000, -65536, -(2**31)]

    def ldexp(x, power):
        result = x.like(math.ldexp(x.low, power))
        return result | x.like(0) if power + bias <= 0 else result

    rows = combinations(values, powers, first=[(0.5, bias + 1), (3.0, -1000)])
    yield from componentwise("ldexp({0}, {1})", f"{t} i32 {t}", ldexp, rows)
    triples = combinations(SMALL, SMALL, SMALL, first=[(3.0, 1.0, 0.5), (1.0, 0.0, 0.25)])
    text, three = "({0}, {1}, {2})", f"{t} {two}"
    yield from componentwise("clamp" + text, three, clamp, triples, lambda x, a, b: a <= b)
    yield from componentwise("fma" + text, three, lambda x, y, z: x * y + z, triples)
    yield from componentwise("smoothstep" + text, three, smoothstep, triples)
    yield from componentwise("mix" + text, three, mix, triples)
    yield componentwise("mix" + text, three, mix, triples, scalars=[2])[1]


@on_numbers
def clamp(x, low, high):
    return {min(max(x, low), high), sorted([x, low, high])[1]}


def mix(x, y, t):
    """The second form is a reassociation, which is allowed."""
    return (x * (1 - t) + y * t) | (x + (y - x) * t) | real.total([x, -x * t, y * t])


def smoothstep(start, end, x):
    t = ((x - start) / (end - start)).through(lambda value: min(max(value, 0), 1))
    return t * t * (3 - t * 2)


def arcsine(x):
    bound = x.through(math.asin, error=x.pick(6.81e-5, 3.91e-3))
    return bound | real.atan2(x, real.sqrt(1 - x * x))


def arccosine(x):
    bound = x.through(math.acos, error=x.pick(6.77e-5, 3.91e-3))
    return bound | real.atan2(real.sqrt(1 - x * x), x)


ELEMENTARY = {
    "sin": lambda x: real.wave(x, math.sin),
    "cos": lambda x: real.wave(x, math.cos),
    "tan": lambda x: real.wave(x, math.sin) / real.wave(x, math.cos),
    "asin": arcsine,
    "acos": arccosine,
    "atan": lambda x: x.through(math.atan, ulps=x.pick(4096, 5)),
    "sinh": real.sinh,
    "cosh": real.cosh,
    "tanh": lambda x: x.through(math.tanh, error=1e-5) | real.sinh(x) / real.cosh(x),
    "asinh": lambda x: real.log(x + real.sqrt(x * x + 1)),
    "acosh": lambda x: real.log(x + real.sqrt(x * x - 1)),
    "atanh": lambda x: real.log((x + 1) / (1 - x)) * 0.5,
    "exp": real.exp,
    "exp2": lambda x: real.exp(x, math.exp2),
    "log": real.log,
    "log2": lambda x: real.log(x, math.log2),
    "sqrt": real.sqrt,
    "inverseSqrt": real.inverse_sqrt,
    "degrees": lambda x: x * (180 / math.pi),
    "radians": lambda x: x * (math.pi / 180),
}


def elementary(t):
    spread = [
        *np.linspace(-0.99, 0.99, 40),
        *np.linspace(-3.14, 3.14, 30),
        *np.geomspace(1, 85, 20),
    ]
    values = [*SMALL, *EXTREME[t], *spread]
    for name, formula in ELEMENTARY.items():
        yield from componentwise(f"{name}({{0}})", f"{t} {t}", formula, [(x,) for x in values])

    def power(x, y):
        return real.exp(y * real.log(x, math.log2), math.exp2)

    pairs = combinations(SMALL, SMALL)
    yield from componentwise("pow({0}, {1})", f"{t} {t} {t}", power, pairs)
    yield from componentwise("atan2({0}, {1})", f"{t} {t} {t}", real.atan2, pairs)


def random_rows(*sizes):
    """Rows of eighths. A size of 0 stands for a scalar."""
    rng = np.random.default_rng(sizes)
    return [
        tuple(np.divide(rng.integers(-16, 17, size or ()), 8).tolist() for size in sizes)
        for _ in range(24)
    ]


def face_forward(x, y, z):
    facing = real.dot(y, z)
    require(0 not in facing)
    return [each if facing.high < 0 else -each for each in x]


def reflect(x, normal):
    return [a - real.dot(x, normal) * 2 * n for a, n in zip(x, normal, strict=True)]


def refract(x, normal, ratio):
    cosine = real.dot(normal, x)
    k = 1 - ratio * ratio * (1 - cosine * cosine)
    if k.high < 0:
        return [0.0] * len(x)
    return [ratio * a - (ratio * cosine + real.sqrt(k)) * n for a, n in zip(x, normal, strict=True)]


def distance(u, v):
    return real.length([*map(operator.sub, u, v)])


def geometry(t):
    yield Case("length({0})", [t, t], lambda x: real.length([x]), random_rows(0))
    yield Case("distance({0}, {1})", [t] * 3, lambda x, y: distance([x], [y]), random_rows(0, 0))
    for n in (2, 3, 4):
        v, ones, pairs = f"vec{n}<{t}>", random_rows(n), random_rows(n, n)
        yield Case("length({0})", [v, t], real.length, ones)
        yield Case("normalize({0})", [v, v], lambda u: [x / real.length(u) for x in u], ones)
        yield Case("distance({0}, {1})", [v, v, t], distance, pairs)
        yield Case("dot({0}, {1})", [v, v, t], real.dot, pairs)
        yield Case("reflect({0}, {1})", [v] * 3, reflect, pairs)
        yield Case("refract({0}, {1}, {2})", [v, v, t, v], refract, random_rows(n, n, 0))
        yield Case("faceForward({0}, {1}, {2})", [v] * 4, face_forward, random_rows(n, n, n))

    def cross(u, v):
        return [u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))]

    yield Case("cross({0}, {1})", [f"vec3<{t}>"] * 3, cross, random_rows(3, 3))


def matrix_case(text, t, shapes, formula):
    """On small whole numbers, for which every result is exact. `shapes` are (columns, rows)."""

    def name(shape):
        return f"{('vec', 'mat')[len(shape) - 1]}{'x'.join(map(str, shape))}<{t}>" if shape else t

    def flat_formula(*operands):
        numbers = (np.vectorize(lambda x: x.low)(operand) for operand in operands)
        result = formula(*(x.reshape(shape).T for x, shape in zip(numbers, shapes, strict=False)))
        return np.ravel(result, order="F").tolist()

    rng = np.random.default_rng(0)
    sizes = [math.prod(shape) if shape else () for shape in shapes[:-1]]
    rows = [tuple(rng.integers(-3, 4, size).tolist() for size in sizes) for _ in range(8)]
    return Case(text, [*map(name, shapes)], flat_formula, rows)


def matrices(t):
    for c, r in [(2, 2), (2, 3), (3, 2), (3, 4), (4, 3)]:
        m = (c, r)
        yield matrix_case("{0} * {1}", t, [m, (c,), (r,)], np.matmul)
        yield matrix_case("{0} * {1}", t, [(r,), m, (c,)], np.matmul)
        yield matrix_case("{0} * {1}", t, [m, (2, c), (2, r)], np.matmul)
        yield matrix_case("transpose({0})", t, [m, (r, c)], np.transpose)
    m = (2, 3)
    yield matrix_case("{0} + {1}", t, [m, m, m], np.add)
    yield matrix_case("{0} - {1}", t, [m, m, m], np.subtract)
    yield matrix_case("{0} * {1}", t, [m, (), m], np.multiply)
    yield matrix_case("{0} * {1}", t, [(), m, m], np.multiply)
    yield matrix_case("mat2x3({0}, {1})", t, [(3,), (3,), m], lambda u, v: np.stack([u, v], 1))
    for n in (2, 3, 4):
        yield matrix_case("determinant({0})", t, [(n, n), ()], lambda x: np.linalg.det(x).round())


GROUPS = {
    f"{group.__name__}-{t}": [*group(t)]
    for group in (exact, elementary, geometry, matrices)
    for t in ("f32", "f16")
}


@pytest.mark.parametrize("way", LATE)
@pytest.mark.parametrize("group", GROUPS)
def test_at_run_time(open_device, backend, group, way):
    check(open_device(backend), GROUPS[group], way)


@pytest.mark.parametrize("way", EARLY)
@pytest.mark.parametrize("group", GROUPS)
def test_before_run_time(open_device, group, way):
    check(open_device("interpreter"), GROUPS[group], way)


@pytest.mark.parametrize("group", [name for name in GROUPS if name.endswith("f32")])
def test_abstract_floats_are_as_accurate_as_f32(open_device, group):
    check(open_device("interpreter"), GROUPS[group], "abstract")
