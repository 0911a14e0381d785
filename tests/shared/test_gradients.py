"""Gradients beside calculus, and beside finite differences."""

import numpy as np
import pytest
import random_gradients
from numpy.testing import assert_allclose, assert_array_equal

import scry
from scry._api.functions import pullbacks
from scry._api.functions.patterns import Reads, reads_in

F32 = np.float32


def random(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 0.9, shape).astype(F32)


def differences(f, x, step=1e-5):
    """The gradient of a scalar function of one array, in doubles."""
    x, steps = x.astype(float), step * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(f(x + d) - f(x - d)) / (2 * step) for d in steps], x.shape)


def needs(device, *features):
    if missing := set(features) - device.info.features:
        pytest.skip(f"no {missing}")


def kernel(body, size=32):
    return scry.Kernel(f"""#version 450
#extension GL_KHR_shader_subgroup_arithmetic : enable
#extension GL_KHR_shader_subgroup_shuffle : enable
#extension GL_EXT_shader_atomic_float : enable
layout(local_size_x = {size}) in;
layout(binding = 0) buffer X {{ float x[]; }};
layout(binding = 1) buffer Y {{ float y[]; }};
shared float tile[{size}];
void main() {{ uint i = gl_GlobalInvocationID.x, l = gl_LocalInvocationIndex;
{body} }}""")


@pytest.fixture(params=["own", "sanitizer"])
def checked(request, device):
    """Each device, and the sanitizer in the interpreter's place."""
    if request.param == "own":
        yield device
    elif device.info.backend != "interpreter":
        pytest.skip("once is enough")
    else:
        with scry.device("sanitizer") as sanitizer:
            yield sanitizer


BUILT_INS = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp")},
    **{name: getattr(np, name) for name in ("exp2", "log", "log2", "sqrt", "radians", "degrees")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "tanh")},
    "acosh(1 + x)": lambda x: np.arccosh(1 + x),
    "asin(-x) + tanh(-x) + sinh(-x)": lambda x: -np.arcsin(x) - np.tanh(x) - np.sinh(x),
    "atan(x - 0.5, -x * x)": lambda x: np.arctan2(x - 0.5, -x * x),
    "pow(x, 1 + x) + pow(-x, 3.0) + pow(0.0, x)": lambda x: x ** (1 + x) - x**3,
    "inversesqrt(x) + sign(x) + floor(x) + step(0.05, x)": lambda x: x**-0.5,
    "mod(7 * x, 1 + x)": lambda x: np.mod(7 * x, 1 + x),
    "modf(-5 * x, whole)": lambda x: np.modf(-5 * x)[0],
    "frexp(x, e) + ldexp(x, 3)": lambda x: np.frexp(x)[0] + 8 * x,
    "inverse(mat2(x, 1, 2, 5 + x))[0][1]": lambda x: -1 / (x * (5 + x) - 2),
    "distance(vec2(x, 1), vec2(0, x)) + length(vec2(0) * x)": lambda x: np.hypot(x, 1 - x),
    "refract(vec2(0.6, -0.8), vec2(0, 1), x).y": lambda x: -np.sqrt(1 - 0.36 * x * x),
    "uintBitsToFloat(floatBitsToUint(x))": lambda x: x,
}


def test_built_ins(device):
    calls = [text if "(" in text else f"{text}(x)" for text in BUILT_INS]
    lines = "".join(f"x = given[{at}]; y[{at}] = {call};" for at, call in enumerate(calls))
    size = len(calls)
    source = (
        f"void f(float given[{size}], out float y[{size}]) {{ float x, whole; int e; {lines} }}"
    )
    x = random(20, size)
    found = scry.Function(source, "f").vjp(x)[1](np.ones_like(x))["given"]
    for at, (text, f) in enumerate(BUILT_INS.items()):
        column = x[:, at].astype(float)
        assert_allclose(
            found[:, at], (f(column + 1e-7) - f(column - 1e-7)) / 2e-7, 2e-3, 1e-3, err_msg=text
        )


def test_broadcast_axes_and_numbers_are_summed(checked):
    f = scry.Function(
        "vec2 f(vec2 a, float b, vec2 c, float d, int n) { return a * b * c + d * n; }", "f"
    )
    a, b, g = random(3, 1, 2), random(300, seed=1), random(3, 300, 2, seed=2)
    for to in (np.asarray, scry.upload):
        gradients = f.vjp(to(a), to(b), (2, 3), d=1.5, n=4)[1](to(g))
        assert set(gradients) == set("abcd") and type(gradients["d"]) is type(to(a))
        assert_allclose(gradients["a"], (g * b[:, None] * F32([2, 3])).sum(1, keepdims=True), 1e-4)
        assert_allclose(gradients["b"], (g * a * F32([2, 3])).sum((0, 2)), 1e-4)
        assert_allclose(gradients["c"], (g * a * b[:, None]).sum((0, 1)), 1e-4)
        number = np.asarray(gradients["d"])
        assert (number.shape, number.dtype) == ((), F32)
        assert_allclose(number, 4 * g.sum(), 1e-4)


def test_structs_several_results_and_none(device):
    f = scry.Function(
        "struct S { vec3 p; int n; float w; };"
        "S f(S s, float unused, out float z) { z = s.w * s.w; s.p.x *= s.w; return s; }",
        "f",
    )
    s = np.zeros(6, [("p", F32, 3), ("n", np.int32), ("w", F32)])
    s["p"], s["w"] = random(6, 3), random(6, seed=1)
    for given in (s, scry.upload(s), {name: s[name] for name in s.dtype.names}):
        _, pullback = f.vjp(given, random(6))
        gradients = pullback((None, np.ones(6, F32)))
        assert set(gradients["s"]) == {"p", "w"}
        assert_allclose(gradients["s"]["w"], 2 * s["w"])
        assert not np.any(np.asarray(gradients["s"]["p"])) and not np.any(
            np.asarray(gradients["unused"])
        )
        for seed in (s, {"p": s["p"], "w": s["w"]}):
            assert_allclose(pullback((seed, None))["s"]["w"], s["p"][:, 0] ** 2 + s["w"], 1e-6)
    with pytest.raises(scry.ArgumentError, match=r"result 1 must be .* \(6,\), not .* \(5,\)"):
        pullback((None, np.ones(5, F32)))


def test_a_side_that_is_not_taken(device):
    source = """float f(float x) {
        float root = sqrt(x), logarithm = log(-x), kept[2] = float[](root, logarithm), looped = x;
        for (int i = 0; i < 3; i++) looped = sqrt(looped) * x;
        float y = x > 0 ? root : logarithm;
        if (x > 0) y += looped * 0;
        return y + kept[int(x < 0)] + mix(logarithm, root, x > 0);
    }"""
    x = F32([4, -2])
    assert_allclose(scry.Function(source, "f").vjp(x)[1](1)["x"], [0.75, -1.5], 1e-5)


def test_long_loops_grow_the_tape(checked):
    power = scry.Function(
        "float f(float x, int n) { float y = 1; for (int i = 0; i < n; i++) y *= x; return y; }",
        "f",
    )
    assert power.vjp(2.0, 3)[1](1.0)["x"] == 12
    for most in (100, 3000, 200):
        n = np.arange(500, dtype=np.int32) % 7
        n[::71] = most
        x = np.full(500, 1.0005, F32)
        assert_allclose(power.vjp(x, n)[1](1.0)["x"], n * x.astype(float) ** (n - 1), 1e-3)


def test_memory_follows_the_steps_taken(own_device):
    f = scry.Function("float f(float x, int n) { while (n-- > 0) x = sin(x); return x; }", "f")
    n = np.ones(20_000, np.int32)
    n[0] = 2000
    own_device.memory.limit = 2 << 20  # The longest loop for everyone would take 160 MB.
    gradients = f.vjp(scry.upload(random(20_000)), scry.upload(n))[1](1.0)
    assert_allclose(gradients["x"].download()[1:], np.cos(random(20_000)[1:]), 2e-3)


def test_buffers_and_uniforms(checked):
    source = """struct U { scale: vec3f, m: mat3x3f }
    @group(0) @binding(0) var<storage> table: array<f32>;
    @group(0) @binding(1) var<uniform> u: U;
    fn f(i: u32) -> f32 {
        var sum = 0.0;
        for (var k = 0u; k <= i % 5; k++) { sum += table[k] * table[(i + k) % 9] * u.scale[k % 3]; }
        return sum * u.m[1].z;
    }"""

    def f(table, scale):
        terms = (
            table[k] * table[(i + k) % 9] * scale[k % 3]
            for i in range(70)
            for k in range(i % 5 + 1)
        )
        return sum(terms)

    table, scale, m = random(9), random(3, seed=1), np.full((3, 3), 2, F32)
    function = scry.Function(source, "f")
    for named in ({"scale": scale, "m": m}, {"u": {"scale": scale.tolist(), "m": m}}):
        gradients = function.vjp(scry.indices(70), table=table, **named)[1](1.0)
        assert_allclose(gradients["table"], differences(lambda t: 2 * f(t, scale), table), 1e-4)
        own = gradients.get("u", gradients)
        assert_allclose(own["scale"], differences(lambda s: 2 * f(table, s), scale), 1e-4)
        assert_allclose(own["m"], np.outer([0, 1, 0], [0, 0, f(table, scale)]), 1e-4)


def test_half_floats_are_summed_in_32_bits(device):
    needs(device, "f16")
    f = scry.Function("enable f16; fn f(x: f16, y: f16) -> f16 { return x * y; }", "f")
    gradients = f.vjp(np.ones(5000, np.float16), np.float16([3]))[1](1.0)
    assert_array_equal(gradients["x"], np.full(5000, 3, np.float16), strict=True)
    assert_array_equal(gradients["y"], np.float16([5000]), strict=True)


@pytest.mark.parametrize("address", ["clamp", "repeat"])
def test_sampling(device, address):
    f = scry.Function("float f(sampler2D s, vec2 uv) { return textureLod(s, uv, 0).x; }", "f")
    texels = random(4, 8)
    picture = scry.image(texels)
    uv = F32([[2.75 / 8, 1.5 / 4], [7.75 / 8, 2.5 / 4]])
    gradient = f.vjp((picture, scry.Sampler(address=address)), uv)[1](1.0)["uv"]
    down = texels[2] - texels[1]
    assert_allclose(gradient[0], [8 * (texels[1, 3] - texels[1, 2]), 3 * down[2] + down[3]], 1e-4)
    assert_allclose(gradient[1, 0], 8 * (texels[2, 0] - texels[2, 7]) * (address == "repeat"), 1e-4)
    assert not f.vjp((picture, scry.Sampler("nearest")), uv)[1](1.0)["uv"].any()


def _tiled(x):
    return np.sin(x[:, None] * x).sum(1)


KERNELS = {
    "tiles": (
        """float sum = 0;
        for (uint t = 0; t < x.length(); t += 32) {
            tile[l] = x[t + l]; barrier();
            for (uint k = 0; k < 32; k++) sum += sin(x[i] * tile[k]);
            barrier();
        }
        y[i] = sum;""",
        _tiled,
    ),
    "all pairs": (
        "float sum = 0; for (uint k = 0; k < x.length(); k++) sum += sin(x[i] * x[k]); y[i] = sum;",
        _tiled,
    ),
    "tree": (
        """tile[l] = x[i] + 0.5; barrier();
        for (uint half_ = 16; half_ > 0; half_ /= 2) {
            if (l < half_) tile[l] *= tile[l + half_];
            barrier();
        }
        y[i] = tile[0];""",
        lambda x: (x + 0.5).reshape(-1, 32).prod(1).repeat(32),
    ),
    "early ends": (
        """if (i % 5 == 0) return;
        float clear = 1, sum = 0;
        for (uint k = 0; ; k++) {
            if (k % 3 == 1) continue;
            sum += clear * x[i];
            clear *= x[k];
            if (k >= i / 2) break;
        }
        y[i] = sum;""",
        lambda x: np.array(
            [
                x[i]
                * (i % 5 > 0)
                * np.cumprod([1, *x[[k for k in range(i // 2) if k % 3 != 1]]]).sum()
                for i in range(64)
            ]
        ),
    ),
    "uneven sums": (
        """float sum = 0, other = 1;
        for (uint k = 0; k < 20 + i % 7; k++) {
            float near = x[k + 1];
            if (k % 5 != i % 5) sum += near * x[i];
            other -= near * x[2 * k];
        }
        y[i] = sum * other;""",
        lambda x: np.array(
            [
                x[i] * x[k + 1] @ (k % 5 != i % 5) * (1 - x[k + 1] @ x[2 * k])
                for i in range(64)
                for k in [np.arange(20 + i % 7)]
            ]
        ),
    ),
    "a total that fades": (
        "float s = 0; for (uint k = 0; k < 43; k++) s = 0.9 * s + x[k] * x[i]; y[i] = s;",
        lambda x: x * np.polyval(x[:43], 0.9),
    ),
    "totals that take turns": (
        """vec2 s = vec2(0);
        for (uint k = 0; k < 43; k++) s = vec2(s.y + x[k] * x[i], s.x);
        y[i] = s.x;""",
        lambda x: x * x[:43:2].sum(),
    ),
    "a product through a table": (
        """uint first = uint(x[0]);
        float s = 1;
        for (uint k = 0; k < 35; k++) s *= 1 + 0.1 * x[i] * x[first + 7 * k % 64];
        y[i] = s;""",
        lambda x: (1 + 0.1 * np.outer(x, x[7 * np.arange(35) % 64])).prod(1),
    ),
    "overwritten": ("y[i] = sqrt(-x[i]); y[i] = x[i] * x[63 - i];", lambda x: x * x[::-1]),
    "atomics": (
        "atomicAdd(y[i % 3], x[i] * x[i]);",
        lambda x: np.bincount(np.arange(64) % 3, x * x, 64),
    ),
    "shuffles": (
        "y[i] = x[i] * subgroupShuffleXor(x[i] * x[i], 1);",
        lambda x: x * x[np.arange(64) ^ 1] ** 2,
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_whole_kernels(checked, name):
    body, f = KERNELS[name]
    whole, x, g = kernel(body), random(64), random(64, seed=1)
    needs(checked, *whole.requires)
    y, pullback = whole.function({"y": "x"}).vjp(x)
    assert_allclose(y, f(x), 1e-3, 1e-4)
    expected = differences(lambda x: f(x) @ g, x)
    for _ in range(2):
        assert_allclose(pullback(g)["x"], expected, 2e-3, 1e-3)


LAYERS = """#version 450
layout(local_size_x = 32) in;
layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform Push { uint stride, depth; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= y.length()) return;
    float product = 1;
    for (uint k = 0; k < depth; k++) product *= x[i + k * stride];
    y[i] = product;
}"""


def test_calls_that_repeat_are_measured(checked, monkeypatch):
    """Each word is read once, or some not at all, or some twice, or some that don't exist."""
    found = []
    monkeypatch.setattr(pullbacks, "_WORTH_MEASURING", 0)
    monkeypatch.setattr(
        pullbacks, "reads_in", lambda marks: found.append(reads_in(marks)) or found[-1]
    )
    function = scry.Kernel(LAYERS).function({"y": lambda x: x.shape[1:]})
    cases = [(50, 130), (50, 3), (49, 130), (51, 2)] + [(50, 131)] * (checked.info.backend == "cpu")
    for turn, (stride, depth) in enumerate(cases):
        for again in range(3):
            x, g = random(130, 50, seed=turn + again) / 20 + 0.975, random(50, seed=again)
            at = np.arange(50) + stride * np.arange(depth)[:, None]
            factors = np.append(x, np.zeros(50))[at]
            parts = g * factors.prod(0) / np.where(factors, factors, 1)
            expected = np.bincount(at.ravel(), parts.ravel(), x.size)[: x.size].reshape(x.shape)
            pullback = function.vjp(scry.upload(x), stride=stride, depth=depth)[1]
            assert_allclose(pullback(g)["x"].download(), expected, 1e-3)
    assert found[:4] == [Reads.ONCE, Reads.AT_MOST_ONCE, Reads.MORE, Reads.AT_MOST_ONCE]


@pytest.mark.parametrize(
    "body",
    [
        "y[i] = x[x[i] < 0.5 ? i : 0];",
        "if (x[i] > 0.5) y[i] = x[i / 64];",
        "tile[l] = x[i] < 0.5 ? i : 0; barrier(); y[i] = x[uint(tile[l])];",
    ],
)
def test_reads_that_follow_the_data_are_not_measured(device, monkeypatch, body):
    monkeypatch.setattr(pullbacks, "_WORTH_MEASURING", 0)
    function = kernel(body).function({"y": "x"})
    for value in (0.1, 0.1, 0.1, 0.9):
        gradient = function.vjp(np.full(64, value, F32))[1](1.0)["x"]
    assert_array_equal(gradient, [64] + [0] * 63)


def test_a_tape_of_known_size_goes_in_a_graph(device):
    function = scry.Kernel(LAYERS).function({"y": lambda x: x.shape[1:]})
    x, g = scry.upload(np.ones((200, 50), F32)), scry.zeros(50, F32)
    pullback = function.vjp(x, stride=50, depth=200)[1]
    with pytest.raises(scry.ArgumentError, match="run-time length"), device.record():
        pullback(g)
    pullback(g)
    with device.record() as graph:
        gradient = pullback(g)["x"]
    for seed in range(2):
        g.upload(random(50, seed=seed))
        graph.replay()
        assert_array_equal(gradient.download(), np.tile(random(50, seed=seed), (200, 1)))


def test_subgroup_sums(device):
    needs(device, "subgroups")
    lanes = device.info.subgroup_size
    body = """float sum = 0;
    for (uint k = 0; k <= l % 2; k++) sum += x[i] * subgroupAdd(x[i]) + subgroupInclusiveAdd(x[i]);
    y[i] = sum + subgroupMax(x[i]);"""

    def f(x):
        rows = x.reshape(-1, lanes)
        odd = rows * (np.arange(lanes) % 2)
        twice = (odd * odd.sum(1, keepdims=True) + odd.cumsum(1)) * (np.arange(lanes) % 2)
        return (
            rows * rows.sum(1, keepdims=True) + rows.cumsum(1) + twice + rows.max(1, keepdims=True)
        ).ravel()

    x, g = random(128), random(128, seed=1)
    found = kernel(body, 128).function({"y": "x"}).vjp(x)[1](g)["x"]
    assert_allclose(found, differences(lambda x: f(x) @ g, x, 1e-7), 1e-3)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (
            "float old = x[i];\nx[i] = old * old;\ny[i] = old;",
            "'X' is read at line 10 and overwritten",
        ),
        ("\ny[i] += x[i];", "'Y' is read"),
        ("\ny[i] = uintBitsToFloat(floatBitsToUint(x[i]) >> 1);", "bits of a float"),
        ("\ny[i] = subgroupMul(x[i]);", "only sums"),
    ],
)
def test_refusals_name_the_line(body, reason):
    with scry.device("interpreter"):
        f = kernel(body).function({"y": "x"})
        assert f(random(32)).shape == (32,)
        with pytest.raises(scry.UnsupportedError, match=f"<source>:11: .*{reason}"):
            f.vjp(random(32))


def test_arguments_may_change_before_the_pullback(device):
    x = scry.upload(random(8))
    _, pullback = scry.Function("float f(float x) { return x * x; }", "f").vjp(x)
    x.fill(0)
    assert_allclose(pullback(1)["x"].download(), 2 * random(8))


@pytest.mark.parametrize("seed", range(6))
def test_random_programs(device, seed):
    needs(device, "f64")
    assert random_gradients.check(seed, [device]) > 20
