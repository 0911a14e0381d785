"""Floating-point functions against NumPy in more precision, within what Vulkan allows."""

from typing import NamedTuple

import numpy as np
import pytest
from glsl_kernels import evaluate, glsl_kernel, random_integers

COUNT = 2048
# Lavapipe 26 leaves large doubles unrounded, and rounds -1.5 to -1.
WRONG_IN_LAVAPIPE_DOUBLES = {"trunc(x)", "roundEven(x)", "int(x)", "uint(x)"}


class Case(NamedTuple):
    """The error may be `ulps` of the result, plus `absolute`; either may depend on the inputs."""

    text: str
    reference: object
    domains: tuple
    ulps: object = 0
    absolute: object = 0


def even(low, high):
    return lambda rng: rng.uniform(low, high, COUNT)


def wide(low, high, signs=(-1, 1)):
    """Magnitudes from 2^low to 2^high."""
    return lambda rng: rng.choice(signs, COUNT) * 2 ** rng.uniform(low, high, COUNT)


def positive(low, high):
    return wide(low, high, signs=(1,))


def among(*values):
    return lambda rng: rng.choice(values, COUNT)


def quarters(rng):
    return rng.integers(-40, 40, COUNT) / 4


def check(device, dtype, cases):
    rng = np.random.default_rng(0)
    inputs = np.zeros((len(cases), 3, COUNT), dtype)
    for row, case in zip(inputs, cases, strict=True):
        row[: len(case.domains)] = [domain(rng) for domain in case.domains]
    results = evaluate(device, [case.text for case in cases], inputs)
    wrong = []
    for case, row, got in zip(cases, inputs, results, strict=True):
        args = row[: len(case.domains)].astype(np.float64)
        with np.errstate(all="ignore"):
            exact = np.asarray(case.reference(*args), np.float64)
            ulps, absolute = (x(*args) if callable(x) else x for x in (case.ulps, case.absolute))
            rounded = exact.astype(dtype)
            allowed = ulps * np.spacing(abs(rounded)).astype(np.float64) + absolute
            allowed += np.finfo(dtype).tiny * (abs(exact) < np.finfo(dtype).tiny)
            good = (
                (got == rounded) | (abs(got - exact) <= allowed) | np.isnan(got) & np.isnan(exact)
            )
        if not good.all():
            at = np.argmin(good)
            wrong.append(f"{case.text} of {args[:, at]} is {got[at]}, not {exact[at]}")
    assert not wrong, "\n".join(wrong)


def basic_cases(dtype):
    reach = np.finfo(dtype).maxexp // 2 - 2
    any_size, above_zero = wide(-reach, reach), positive(-2 * reach, 2 * reach)
    special = among(0.0, -0.0, 1.0, -2.5, np.inf, -np.inf, np.nan)
    epsilon = float(np.finfo(dtype).eps)
    loose = 2**29 if dtype is np.float64 else 1  # Vulkan asks no more of doubles than of floats.
    return [
        Case("x + y", np.add, (any_size, any_size), 1),
        Case("x - y", np.subtract, (even(-4, 4), even(-4, 4)), 1),
        Case("x * y", np.multiply, (any_size, any_size), 1),
        Case("x / y", np.divide, (any_size, any_size), 2.5 * loose),
        Case("fma(x, y, z)", lambda x, y, z: x * y + z, (quarters,) * 3),
        Case("sqrt(x)", np.sqrt, (above_zero,), 5 * loose),
        Case("inversesqrt(x)", lambda x: x**-0.5, (above_zero,), 2 * loose),
        Case("-abs(x)", lambda x: -abs(x), (any_size,)),
        Case("sign(x)", np.sign, (quarters,)),
        *(
            Case(f"{name}(x)", reference, (domain,))
            for name, reference in (
                ("floor", np.floor),
                ("ceil", np.ceil),
                ("trunc", np.trunc),
                ("roundEven", np.rint),
            )
            for domain in (quarters, any_size)
        ),
        Case("round(x + T(0.125))", lambda x: np.rint(x + 0.125), (quarters,)),
        Case("fract(x)", lambda x: x % 1, (quarters,)),
        Case("mod(x, y)", np.mod, (lambda rng: quarters(rng) + 0.125, among(-3, 0.5, 1.5, 7))),
        Case("modf(x, t) + T(2) * t", lambda x: x + np.trunc(x), (quarters,)),
        Case("min(x, y)", np.minimum, (any_size, any_size)),
        Case("max(x, y)", np.maximum, (any_size, any_size)),
        Case("clamp(x, y, z)", np.clip, (even(-9, 9), even(-5, 0), even(0, 5))),
        Case("mix(x, y, z)", lambda x, y, t: x + (y - x) * t, (even(0, 1),) * 3, 0, 4 * epsilon),
        Case("step(x, y)", np.less_equal, (quarters, quarters)),
        Case(
            "smoothstep(x, y, z)",
            lambda a, b, x: (t := np.clip((x - a) / (b - a), 0, 1)) * t * (3 - 2 * t),
            (even(-2, -1), even(1, 2), even(-3, 3)),
            absolute=16 * epsilon * loose,
        ),
        Case("frexp(x, e)", lambda x: np.frexp(x)[0], (any_size,)),
        Case("(frexp(x, e), e)", lambda x: np.frexp(x)[1], (any_size,)),
        Case(
            "ldexp(x, int(y))",
            lambda x, y: np.ldexp(x, y.astype(int)),
            (any_size, even(-reach, reach)),
        ),
        Case("isnan(x)", np.isnan, (special,)),
        Case("isinf(x)", np.isinf, (special,)),
        Case("x < y", np.less, (quarters, quarters)),
        Case("x >= y", np.greater_equal, (quarters, quarters)),
        Case("x != y", np.not_equal, (quarters, quarters)),
        Case("int(x)", np.trunc, (wide(-3, min(2 * reach, 30.9)),)),
        Case("uint(x)", np.trunc, (positive(-3, min(2 * reach, 31.9)),)),
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64])
def test_basic_functions(device, dtype):
    cases = basic_cases(dtype)
    if dtype is np.float64 and "llvmpipe" in device.info.name:
        cases = [case for case in cases if case.text not in WRONG_IN_LAVAPIPE_DOUBLES]
    check(device, dtype, cases)


def transcendental_cases(dtype):
    half = dtype is np.float16
    reach, trig, inverse = (13, 2**-7, 5) if half else (120, 2**-11, 4096)
    near_one = 2**-7 if half else 2**-21
    circle, unit = even(-np.pi, np.pi), even(-0.999, 0.999)

    def growing(x):
        return 3 + 2 * abs(x)

    return [
        Case("exp(x)", np.exp, (even(-0.69 * reach, 0.69 * reach),), growing),
        Case("exp(x)", np.exp, (wide(-12, 1),), growing),
        Case("exp2(x)", np.exp2, (even(-reach, reach),), growing),
        Case("log(x)", np.log, (positive(-reach, reach),), 3, near_one),
        Case("log(x)", np.log, (even(0.5, 2),), 0, near_one),
        Case("log2(x)", np.log2, (positive(-reach, reach),), 3, near_one),
        Case("pow(x, y)", np.power, (positive(-3, 3), even(-4, 4)), 128),
        Case("pow(x, y)", np.power, (among(0.0), even(0.5, 4))),
        Case("sin(x)", np.sin, (circle,), 0, trig),
        Case("cos(x)", np.cos, (circle,), 0, trig),
        Case("sin(x)", np.sin, (even(-100, 100),), 0, 0.1 if half else trig),
        Case("cos(x)", np.cos, (even(-100, 100),), 0, 0.1 if half else trig),
        Case("tan(x)", np.tan, (even(-1.4, 1.4),), 3, lambda x: 2 * trig / np.cos(x) ** 2),
        Case("asin(x)", np.arcsin, (unit,), inverse, trig),
        Case("acos(x)", np.arccos, (unit,), inverse, trig),
        Case("atan(x)", np.arctan, (wide(-12, 12),), inverse),
        Case("atan(x, y)", np.arctan2, (wide(-6, 6), wide(-6, 6)), inverse),
        Case("sinh(x)", np.sinh, (even(-9, 9),), lambda x: 2 * growing(x), 2 * near_one),
        Case("cosh(x)", np.cosh, (even(-9, 9),), lambda x: 2 * growing(x)),
        Case("tanh(x)", np.tanh, (even(-5, 5),), 64, 2 * near_one),
        Case("asinh(x)", np.arcsinh, (even(0, 100),), 16, 4 * near_one),
        Case("acosh(x)", np.arccosh, (even(1.1, 100),), 16, 4 * near_one),
        Case("atanh(x)", np.arctanh, (even(-0.9, 0.9),), 16, 4 * near_one),
        Case("radians(x)", np.radians, (even(-720, 720),), 3),
        Case("degrees(x)", np.degrees, (even(-9, 9),), 3),
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_transcendental_functions(device, dtype):
    check(device, dtype, transcendental_cases(dtype))


def test_what_softmax_and_activations_rely_on(device):
    cases = [
        Case("exp(x)", np.zeros_like, (among(-np.inf, -3e38, -1e4, -200),)),
        Case("1 / (1 + exp(x))", np.zeros_like, (among(100, 1e4, 3e38),)),
        Case("max(x, y)", np.maximum, (among(-np.inf), wide(-9, 9))),
        Case("exp(x)", np.ones_like, (among(0.0),)),
        Case("exp2(x)", np.exp2, (among(*range(-20, 20)),), 1),
    ]
    check(device, np.float32, cases)


def test_precise_forbids_fusing(device):
    kernel = glsl_kernel(
        device,
        """
        layout(binding = 0) buffer Values { vec4 values[]; };
        void main() {
            vec4 v = values[gl_GlobalInvocationID.x];
            precise float unfused = v.x * v.y - v.z, lost = (v.w + v.x) - v.w;
            values[gl_GlobalInvocationID.x].xy = vec2(unfused, lost);
        }
        """,
    )
    x, y = np.random.default_rng(1).uniform(1, 2, (2, 256)).astype(np.float32)
    big = np.full(256, 2**20, np.float32)
    values = device.upload(np.stack([x, y, x * y, big], axis=1))
    kernel.dispatch(256, values)
    np.testing.assert_array_equal(values.download()[:, 0], 0)
    np.testing.assert_array_equal(values.download()[:, 1], (big + x) - big)


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (np.uint32, np.float32),
        (np.int32, np.float64),
        (np.uint64, np.float32),
        (np.int64, np.float64),
        (np.int8, np.float16),
    ],
)
def test_integers_become_the_nearest_floats(device, given, wanted):
    inputs = random_integers(np.random.default_rng(2), given, (1, 3, COUNT))
    (got,) = evaluate(device, ["x"], inputs, wanted)
    np.testing.assert_array_max_ulp(got, inputs[0, 0].astype(wanted), 1)


@pytest.mark.parametrize(
    ("given", "wanted", "domain"),
    [
        (np.float32, np.uint64, positive(-2, 63.9)),
        (np.float64, np.int64, wide(-2, 62.9)),
        (np.float32, np.int16, wide(-2, 14.9)),
        (np.float32, np.uint8, positive(-2, 7.9)),
        (np.float16, np.float64, wide(-14, 15.9)),
    ],
)
def test_exact_conversions_of_floats(device, given, wanted, domain):
    inputs = np.tile(domain(np.random.default_rng(3)).astype(given), (1, 3, 1))
    np.testing.assert_array_equal(
        evaluate(device, ["x"], inputs, wanted)[0], inputs[0, 0].astype(wanted)
    )


def test_packing(device):
    def stepped(scale):
        """Never near a tie, where devices may round either way."""
        return lambda rng: (rng.integers(-scale - 9, scale + 9, COUNT) + 0.25) / scale

    cases = [
        Case(
            f"unpack{name}(pack{name}({vector})).y",
            lambda x, low=low, scale=scale: np.rint(np.clip(x, low, 1) * scale) / scale,
            (stepped(scale),),
            3,
        )
        for name, vector, low, scale in (
            ("Unorm4x8", "vec4(1, x, 1, y)", 0, 255),
            ("Snorm4x8", "vec4(-1, x, -1, y)", -1, 127),
            ("Unorm2x16", "vec2(1, x)", 0, 65535),
            ("Snorm2x16", "vec2(-1, x)", -1, 32767),
        )
    ]
    halves = (lambda rng: wide(-14, 15.9)(rng).astype(np.float16),)
    cases += [
        Case("unpackHalf2x16(packHalf2x16(vec2(-1, x))).y", lambda x: x, halves),
        Case("packHalf2x16(vec2(x, 0))", lambda x: x.astype(np.float16).view(np.uint16), halves),
        Case("packUnorm4x8(vec4(0, x, 0, 0))", lambda x: x * 255 * 256, (among(0, 1),)),
        Case("unpackSnorm4x8(uint(x)).x", lambda x: -np.ones_like(x), (among(128, 129),), 3),
    ]
    check(device, np.float32, cases)


def test_geometry(device):
    def dot(a, b):
        return (a * b).sum(axis=1, keepdims=True)

    def unit(v):
        return v / np.sqrt(dot(v, v))

    def refract(i, n, eta):
        k = 1 - eta**2 * (1 - dot(n, i) ** 2)
        return np.where(k < 0, 0, eta * i - (eta * dot(n, i) + np.sqrt(abs(k))) * n)

    a, b = np.random.default_rng(4).uniform(-2, 2, (2, 128, 3))
    cases = {
        "cross(a, b)": np.cross(a, b),
        "vec3(dot(a, b), length(a), distance(a, b))": np.hstack(
            [dot(a, b), np.sqrt(dot(a, a)), np.sqrt(dot(a - b, a - b))]
        ),
        "normalize(a)": unit(a),
        "reflect(a, normalize(b))": a - 2 * dot(unit(b), a) * unit(b),
        "refract(normalize(a), normalize(b), 0.7)": refract(unit(a), unit(b), 0.7),
        "refract(normalize(a), normalize(b), 1.5)": refract(unit(a), unit(b), 1.5),
        "faceforward(a, b, a.zxy)": np.where(dot(a[:, [2, 0, 1]], b) < 0, a, -a),
    }
    rows = "\n".join(f"results[i][{k}].xyz = {text};" for k, text in enumerate(cases))
    kernel = glsl_kernel(
        device,
        f"""
        layout(binding = 0) readonly buffer Pairs {{ vec3 pairs[][2]; }};
        layout(binding = 1) buffer Results {{ vec4 results[][{len(cases)}]; }};
        void main() {{
            uint i = gl_GlobalInvocationID.x;
            vec3 a = pairs[i][0], b = pairs[i][1];
            {rows}
        }}
        """,
    )
    pairs = np.pad(np.stack([a, b], axis=1), ((0, 0), (0, 0), (0, 1))).astype(np.float32)
    results = device.zeros((128, len(cases), 4), np.float32)
    kernel.dispatch(128, device.upload(pairs).untyped(), results.untyped())
    for got, (text, expected) in zip(results.download().swapaxes(0, 1), cases.items(), strict=True):
        np.testing.assert_allclose(got[:, :3], expected, atol=2e-5, err_msg=text)


@pytest.mark.parametrize("major", ["column_major", "row_major"])
def test_matrices(device, major):
    kernel = glsl_kernel(
        device,
        f"""
        struct Item {{ mat4 a; mat4x3 b; mat4x3 product; mat4 inverted; mat3x4 outer; vec4 v[3]; }};
        layout(binding = 0, {major}) buffer Items {{ Item items[]; }};
        void main() {{
            uint i = gl_GlobalInvocationID.x;
            mat4 a = items[i].a;
            mat4x3 b = items[i].b;
            vec4 v = items[i].v[0];
            items[i].product = b * a - 2 * matrixCompMult(b, b);
            items[i].inverted = inverse(a);
            items[i].outer = outerProduct(v, v.xyz) + transpose(b);
            items[i].v[0] = vec4(b * v, determinant(a));
            items[i].v[1] = v.xyz * b + items[i].a[i % 4];
            items[i].v[2] = vec4(inverse(mat3(a))[1], inverse(mat2(a))[0][1]);
            items[i].a[i % 4][i / 16] = items[i].b[i / 16][i % 3];
        }}
        """,
    )
    shapes = {"a": (4, 4), "b": (3, 4), "product": (3, 4), "inverted": (4, 4), "outer": (4, 3)}
    flip = major == "column_major"
    fields = [(name, np.float32, (shape[flip], 4)) for name, shape in shapes.items()]
    items = np.zeros(64, [*fields, ("v", np.float32, (3, 4))])

    def matrix(name):
        rows, columns = shapes[name]
        return (items[name].swapaxes(1, 2) if flip else items[name])[:, :rows, :columns]

    rng = np.random.default_rng(5)
    a, b = rng.uniform(-1, 1, (64, 4, 4)) + 4 * np.eye(4), rng.uniform(-1, 1, (64, 3, 4))
    v, i = rng.uniform(-1, 1, (64, 4)), np.arange(64)
    matrix("a")[:], matrix("b")[:], items["v"][:, 0] = a, b, v
    buffer = device.upload(items.view(np.float32))
    kernel.dispatch(64, buffer.untyped())
    items = buffer.download().view(items.dtype)

    inv, changed = np.linalg.inv, a.copy()
    changed[i, i // 16, i % 4] = b[i, i % 3, i // 16]
    for got, expected in (
        (matrix("product"), b @ a - 2 * b * b),
        (matrix("inverted"), inv(a)),
        (matrix("outer"), v[:, :, None] * v[:, None, :3] + b.swapaxes(1, 2)),
        (matrix("a"), changed),
        (items["v"][:, 0], np.column_stack([np.einsum("nij,nj->ni", b, v), np.linalg.det(a)])),
        (items["v"][:, 1], np.einsum("ni,nij->nj", v[:, :3], b) + a[i, :, i % 4]),
        (
            items["v"][:, 2],
            np.column_stack([inv(a[:, :3, :3])[:, :, 1], inv(a[:, :2, :2])[:, 1, 0]]),
        ),
    ):
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)
