"""`#include <scry/NAME>` in both languages, against NumPy."""

import numpy as np
import pytest
from bundle_samples import cli, write

import scry

RNG = np.random.default_rng(3)
FOLDS = ("sum", "min", "max", "exclusive_sum", "inclusive_sum", "sum")
TYPES = {"float": "f32", "int": "i32", "uint": "u32"}
DTYPES = {"float": np.float32, "int": np.int32, "uint": np.uint32}


def folding(language, type_, size, **options):
    calls = enumerate(FOLDS)
    if language == "glsl":
        source = f"""
            layout(local_size_x = {size[0]}, local_size_y = {size[1]}) in;
            #include <scry/workgroup>
            #include <scry/workgroup>
            layout(binding = 0) buffer X {{ {type_} x[]; }};
            layout(binding = 1) buffer Y {{ {type_} y[]; }};
            void main() {{
                uint i = gl_WorkGroupID.x * {size[0] * size[1]} + gl_LocalInvocationIndex;
                {" ".join(f"y[6 * i + {k}] = workgroup_{name}(x[i]);" for k, name in calls)}
            }}"""
    else:
        t = TYPES[type_]
        source = f"""
            #include <scry/workgroup>
            @group(0) @binding(0) var<storage> x: array<{t}>;
            @group(0) @binding(1) var<storage, read_write> y: array<{t}>;
            @compute @workgroup_size{size}
            fn main(@builtin(workgroup_id) g: vec3u, @builtin(local_invocation_index) j: u32) {{
                let i = g.x * {size[0] * size[1]} + j;
                {" ".join(f"y[6 * i + {k}] = workgroup_{name}_{t}(x[i], j);" for k, name in calls)}
            }}"""
    return scry.Kernel(source, **options)


def check_folds(kernel, device, type_):
    count, dtype = np.prod(kernel.workgroup_size), DTYPES[type_]
    # All of one sign in a workgroup, so that a wrong identity shows.
    x = (RNG.integers(1, 999, (2, count)) * [[1], [1 if type_ == "uint" else -1]]).astype(dtype)
    y = device.zeros((2, count, 6), dtype)
    kernel.dispatch_groups(2, x, y)
    whole = [np.broadcast_to(f(x, 1, keepdims=True), x.shape) for f in (np.sum, np.min, np.max)]
    wanted = np.stack([*whole, x.cumsum(1) - x, x.cumsum(1), whole[0]], -1)
    np.testing.assert_array_equal(y.download(), wanted)


@pytest.mark.parametrize("language", ["glsl", "wgsl"])
def test_workgroup(device, language):
    check_folds(folding(language, "float", (19, 3)), device, "float")


@pytest.mark.parametrize("language", ["glsl", "wgsl"])
@pytest.mark.parametrize(("type_", "size"), [("int", (1, 1)), ("uint", (5, 1)), ("int", (32, 32))])
def test_workgroup_has_no_race_at_any_size(language, type_, size):
    check_folds(folding(language, type_, size), scry.device("sanitizer"), type_)


def test_workgroup_through_subgroups(device):
    with pytest.raises(scry.CompileError, match="power_of_two|array size"):
        folding("glsl", "int", (24, 1), defines={"SCRY_SUBGROUPS": 1})
    kernel = folding("glsl", "int", (128, 1), defines={"SCRY_SUBGROUPS": 1})
    assert kernel.requires == {"subgroups"}
    if "subgroups" in device.info.features:
        check_folds(kernel, device, "int")


def philox(counter, key):
    (a, b, c, d), (k, j) = np.broadcast_arrays(*map(np.uint64, counter)), key
    half, low = np.uint64(32), np.uint64(0xFFFFFFFF)
    for _ in range(10):
        p, q = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = (
            (q >> half) ^ b ^ np.uint64(k),
            q & low,
            (p >> half) ^ d ^ np.uint64(j),
            p & low,
        )
        k, j = (k + 0x9E3779B9) % 2**32, (j + 0xBB67AE85) % 2**32
    return np.stack([a, b, c, d], -1)


RANDOM = {
    "glsl": """
        #include <scry/random>
        layout(local_size_x = 64) in;
        layout(binding = 0) buffer B { uvec4 bits[]; };
        layout(binding = 1) buffer F { vec4 floats[]; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            bits[i] = random_bits(7, i, 3);
            floats[2 * i] = random_uniform(7, i, 3);
            floats[2 * i + 1] = random_normal(7, i, 3);
        }""",
    "wgsl": """
        #include <scry/random>
        @group(0) @binding(0) var<storage, read_write> bits: array<vec4u>;
        @group(0) @binding(1) var<storage, read_write> floats: array<vec4f>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            bits[id.x] = random_bits(7, id.x, 3);
            floats[2 * id.x] = random_uniform(7, id.x, 3);
            floats[2 * id.x + 1] = random_normal(7, id.x, 3);
        }""",
}


@pytest.mark.parametrize("language", RANDOM)
def test_random(device, language):
    # Random123's known answer shows that the model is Philox.
    assert philox([0] * 4, [0, 0]).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    bits, floats = device.zeros((4096, 4), np.uint32), np.zeros((4096, 2, 4), np.float32)
    scry.Kernel(RANDOM[language]).dispatch(4096, bits, floats)
    wanted = philox([np.arange(4096), 3, 0, 0], [7, 0])
    np.testing.assert_array_equal(bits.download(), wanted)
    u, normal = (wanted >> 8) / 2**24, floats[:, 1]
    np.testing.assert_array_equal(floats[:, 0], u)
    radius, angle = np.sqrt(-2 * np.log(1 - u[:, ::2])), 2 * np.pi * (u[:, 1::2] - 0.5)
    points = np.hstack([radius * np.cos(angle), radius * np.sin(angle)])
    np.testing.assert_allclose(normal, points, atol=3e-3)
    assert abs(normal.mean()) < 0.03 and abs(normal.std() - 1) < 0.03


ATOMIC = {
    "glsl": """
        #include <scry/atomic>
        layout(local_size_x = 32) in;
        layout(binding = 0) buffer X { float x[]; };
        layout(binding = 1) buffer B { uint bits[]; };
        layout(binding = 1) buffer F { float y[]; };
        shared uint part;
        void main() {
            float value = x[gl_GlobalInvocationID.x];
            if (gl_LocalInvocationIndex == 0) part = 0;
            barrier();
            if (!isnan(value)) atomic_add_float(part, value);
            atomic_min_float(bits[1], value);
            atomic_max_float(bits[2], value);
            barrier();
            if (gl_LocalInvocationIndex == 0) atomic_add_float(bits[0], uintBitsToFloat(part));
        }""",
    "wgsl": """
        #include <scry/atomic>
        @group(0) @binding(0) var<storage> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> bits: array<atomic<u32>>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        var<workgroup> part: atomic<u32>;
        @compute @workgroup_size(32) fn main(@builtin(global_invocation_id) id: vec3u) {
            if id.x != 5 { atomic_add_f32_workgroup(&part, x[id.x]); }
            atomic_min_f32(&bits[1], x[id.x]);
            atomic_max_f32(&bits[2], x[id.x]);
            workgroupBarrier();
            if id.x % 32 == 0 { atomic_add_f32(&bits[0], bitcast<f32>(atomicLoad(&part))); }
        }""",
}


@pytest.mark.parametrize("language", ATOMIC)
def test_atomic(device, language):
    x, y = RNG.integers(-999, 999, 256).astype(np.float32) / 4, np.float32([0.5, np.inf, -np.inf])
    x[5] = np.nan
    kernel = scry.Kernel(ATOMIC[language])
    kernel.dispatch(256, device.upload(x), y)
    assert not kernel.requires and y.tolist() == [np.nansum(x) + 0.5, np.nanmin(x), np.nanmax(x)]


def test_a_wrong_name_lists_the_right_ones():
    with pytest.raises(scry.CompileError, match="<scry/atomic>, .*<scry/workgroup>"):
        scry.Kernel("#include <scry/rand>\nvoid main() {}")


def test_a_bundle_does_not_name_where_scry_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(".", {"noise.comp": RANDOM["glsl"]})
    cli("build", "noise.comp", "-j1", "-o", "k.scry")
    data = (tmp_path / "k.scry").read_bytes()
    assert b"<scry/random.glsl>" in data and b"library" not in data
