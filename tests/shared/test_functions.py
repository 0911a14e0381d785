"""`scry.Function` beside NumPy, on every device."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scry
from scry._api.functions.elementwise import Elementwise

F32 = np.float32
TONEMAP = {
    "glsl": "vec3 tonemap(vec3 c, float exposure) { c *= exposure; return c / (1.0 + c); }",
    "wgsl": "fn tonemap(c: vec3f, exposure: f32) -> vec3f "
    "{ let e = c * exposure; return e / (1 + e); }",
    "hlsl": "float3 tonemap(in float3 c, float exposure = 1) "
    "{ c *= exposure; return c / (1 + c); }",
    "slang": "[Differentiable] public float3 tonemap(vector<float, 3> c, float exposure)"
    "{ let e = c * exposure; return e / (1 + e); }",
}
LIGHTS = """
struct Light { vec3 place; float power[2]; bool on; };
struct Sum { mat2 m; int count; };
Sum gather(Light lights[2], vec3 at) {
    Sum sum = Sum(mat2(0.0), 0);
    for (int i = 0; i < 2; i++) if (lights[i].on) {
        sum.m[i][0] = dot(lights[i].place, at);
        sum.m[i][1] = lights[i].power[1];
        sum.count++;
    }
    return sum;
}"""


def random(*shape):
    return np.random.default_rng(len(shape)).random(shape, F32) + F32(0.5)


def tonemapped(c, exposure):
    return c * exposure / (1 + c * exposure)


def function(source, name, language):
    if language in ("hlsl", "slang"):
        pytest.importorskip("slangpy")
    return scry.Function(source, name, language=language)


@pytest.mark.parametrize("language", TONEMAP)
def test_each_language(device, language):
    tonemap, pixels = function(TONEMAP[language], "tonemap", language), random(7, 45, 3)
    assert_allclose(tonemap(pixels, exposure=1.5), tonemapped(pixels, 1.5), 1e-5)
    again = pickle.loads(pickle.dumps(tonemap))
    for exposure in (2, 0.25, 0.5):
        result = again(scry.upload(pixels), exposure)
        assert isinstance(result, scry.Buffer)
        assert_allclose(result.download(), tonemapped(pixels, exposure), 1e-5)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((), ()),
        ((5,), ()),
        ((), (4,)),
        ((3, 1), (1, 300)),
        ((2, 1, 4, 3), (5, 1, 3)),
        ((0, 2), (2,)),
    ],
)
def test_broadcasting(device, first, second):
    pixels, exposure = random(*first, 3), np.asarray(random(*second))
    result = scry.Function(TONEMAP["glsl"], "tonemap")(pixels[..., ::-1], exposure)
    expected = tonemapped(pixels[..., ::-1], exposure[..., None])
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert_allclose(result, expected, 1e-5)


def test_structs_as_records_and_as_mappings(device):
    gather = scry.Function(LIGHTS, "gather")
    lights = np.zeros((5, 2), [("on", bool), ("power", F32, 2), ("place", F32, 3)])
    lights["on"], lights["power"], lights["place"] = (
        random(5, 2) > 1,
        random(5, 2, 2),
        random(5, 2, 3),
    )
    expected = np.stack([lights["place"] @ F32([1, 2, 3]), lights["power"][..., 1]], -1)
    mapping = {name: scry.upload(lights[name]) for name in lights.dtype.names}
    for given in (lights, mapping):
        result = np.asarray(gather(given, (1, 2, 3)))
        assert_allclose(result["m"], expected * lights["on"][..., None], 1e-5)
        assert_array_equal(result["count"], lights["on"].sum(1))


@pytest.mark.parametrize(
    ("language", "source"),
    [
        (
            "glsl",
            "bool f(out int whole, float x, inout vec2 v) "
            "{ whole = int(x); v.y += x; return x > 1; }",
        ),
        (
            "hlsl",
            "bool f(out int whole, float x, inout float2 v) "
            "{ whole = int(x); v.y += x; return x > 1; }",
        ),
    ],
)
def test_out_parameters(device, language, source):
    x, v = random(9), random(9, 2)
    before = v.copy()
    above, whole, moved = function(source, "f", language)(x, v)
    assert_array_equal(above, x > 1, strict=True)
    assert_array_equal(whole, x.astype(np.int32), strict=True)
    assert_allclose(moved, v + np.outer(x, [0, 1]), 1e-6)
    assert_array_equal(v, before)


def test_pointers_and_out(device):
    swap = scry.Function(
        "fn swap(a: ptr<function, vec2f>, b: ptr<private, f32>) "
        "{ let x = (*a).x; *a = vec2f(*b, x); *b = 7; }",
        "swap",
    )
    a, b = random(6, 2), random(6)
    expected = np.stack([b, a[:, 0]], 1)
    buffers = scry.upload(a), scry.upload(b)
    for given in (buffers, (a, b)):
        assert swap(*given, out=given) is given
        assert_array_equal(given[0], expected)
        assert_array_equal(given[1], np.full(6, 7))


def test_overloads(device):
    f = scry.Function(
        "int f(float x) { return 1; } int f(vec3 x) { return 3; } int f(int x) { return 0; }"
        "int f(float x, float y) { return 2; }",
        "f",
    )
    assert [f(2.0), f(2), f(random(2))[0], f(random(4, 3))[0], f(1, y=1)] == [1, 0, 1, 3, 2]
    with pytest.raises(scry.ArgumentError, match=r"(?s)int f\(float x\).*float64.*int f\(vec3 x\)"):
        f(np.zeros(3))


def test_indices(device):
    source = "ivec3 f(ivec2 at, uint count) { return ivec3(at, count); }"
    result = scry.Function(source, "f")(scry.indices((4, 70)), scry.indices((2, 1, 70)))
    z, y, x = np.indices((2, 4, 70))
    assert_array_equal(result, np.stack([x, y, z * 70 + x], -1))


def test_resources_and_uniforms(device):
    source = """#version 450
    layout(binding = 0) readonly buffer Table { float table[]; };
    layout(push_constant) uniform Push { float gain; };
    layout(constant_id = 0) const float SHIFT = 0;
    uniform float bias;
    float look(sampler2D picture, uint i) {
        return table[i] * gain + bias + SHIFT + texelFetch(picture, ivec2(i, 0), 0).x;
    }
    void main() { }"""
    look, table = scry.Function(source, "look", constants={"SHIFT": 10}), random(5)
    picture = scry.image(table[None])
    result = look(picture, scry.indices(5), table=table, gain=2, bias=0.5)
    assert_allclose(result, 3 * table + 10.5, 1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((4, 2), F32), 1), r"'c' must be float32 with shape \(..., 3\), not .* \(4, 2\)"),
        ((np.zeros((4, 3)), 1), "never cast"),
        ((random(4, 3), random(5)), r"don't broadcast together: c \(4,\), exposure \(5,\)"),
        ((random(4, 3),), "'exposure' is missing"),
        ((random(4, 3), 1, 2), "takes 2 arguments"),
        ((random(4, 3), "much"), "not a str"),
        (({"x": 1}, 1), "no field 'x'"),
    ],
)
def test_a_refusal_shows_the_signature(arguments, message):
    with pytest.raises(scry.ArgumentError, match=message) as caught:
        scry.Function(TONEMAP["glsl"], "tonemap")(*arguments)
    assert "vec3 tonemap(vec3 c, float exposure)" in str(caught.value)


def test_faults_in_the_source():
    with pytest.raises(scry.ArgumentError, match="no function 'tone'. It has: tonemap"):
        scry.Function(TONEMAP["wgsl"], "tone")
    with pytest.raises(scry.ArgumentError, match="identifier"):
        scry.Function(TONEMAP["glsl"], "tonemap(); //")
    for source in ("float f(float x) {\n return y; }", "float f(float x) {\n return (x; }"):
        with pytest.raises(scry.CompileError) as caught:
            scry.Function(source, "f")
        assert caught.value.line == 2


def test_the_sanitizer_names_the_line(tmp_path):
    (tmp_path / "pick.glsl").write_text("float pick(float a[3], int i) {\n    return a[i];\n}\n")
    pick = scry.Function.from_file(tmp_path / "pick.glsl", "pick")
    with scry.device("sanitizer"):
        assert_array_equal(pick([4, 5, 6], [2, 0]), [6, 4])
        with pytest.raises(scry.SanitizerError, match=r"(?s)a\[3\].*pick.glsl:2"):
            pick([4, 5, 6], [2, 3])


def test_in_a_graph(device):
    tonemap, pixels = scry.Function(TONEMAP["glsl"], "tonemap"), scry.zeros((9, 3), F32)
    with device.record() as graph:
        result = tonemap(tonemap(pixels, 2.0), 3.0)
    pixels.upload(random(9, 3))
    graph.replay()
    assert_allclose(result.download(), tonemapped(tonemapped(random(9, 3), 2), 3), 1e-5)


def test_a_whole_kernel(device):
    kernel = scry.Kernel("""#version 450
    layout(local_size_x = 32) in;
    layout(binding = 0) buffer X { float x[]; };
    layout(binding = 1) buffer Y { float y[]; };
    layout(binding = 2) buffer Z { vec2 z[]; };
    layout(push_constant) uniform Push { float a; };
    void main() {
        uint i = gl_GlobalInvocationID.x;
        if (i >= x.length()) return;
        y[i] += a * x[i]; z[i / 2][i % 2] = x[i]; x[i] = 0;
    }""")
    f = kernel.function({"y": "x", "z": lambda x: len(x) // 2})
    for x in (random(100), scry.upload(random(100))):
        y, z = f(x, a=2)
        assert_array_equal(y, 2 * random(100))
        assert_array_equal(z, random(100).reshape(50, 2))
        assert_array_equal(x, random(100))
    assert_array_equal(
        pickle.loads(pickle.dumps(kernel.function({"y": "x", "z": "x"})))(x, a=2)[0], y
    )
    with pytest.raises(scry.ArgumentError, match="is an output"):
        f(x, y=y, a=1)
    with pytest.raises(scry.ArgumentError, match="unknown argument 'w'"):
        kernel.function({"w": "x"})


def test_calls_on_buffers_take_a_fast_path(device, monkeypatch):
    f = scry.Function("float f(float x, float y) { return x - y; }", "f")
    x, short = scry.upload(np.float32([5, 7])), scry.upload(np.float32([9]))
    monkeypatch.setattr(Elementwise, "forward", None)
    for _ in range(2):
        assert f(x, 1.0).download().tolist() == [4, 6]
        assert f(y=x, x=1.0).download().tolist() == [-4, -6]
        assert f(x=x, y=2.0).download().tolist() == [3, 5]
        assert f(short, y=2).download().tolist() == [7]
        assert f(x, short).download().tolist() == [-4, -2]
    with pytest.raises(scry.ArgumentError, match="never cast"):
        f(x.astype(np.int32), short)
