"""Cooperative matrices, in each shape that a device lists, and bfloat16."""

import re

import numpy as np
import pytest

import scry

bfloat16 = pytest.importorskip("ml_dtypes").bfloat16

HEAD = """#version 450
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_bfloat16 : require
#extension GL_EXT_buffer_reference : require
layout(local_size_x = LANES) in;
#define LEFT coopmat<FACTOR, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define RIGHT coopmat<FACTOR, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define SUMS(type) coopmat<type, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
const int ROWS = gl_CooperativeMatrixLayoutRowMajor, COLUMNS = 1 - ROWS;
"""
BUFFERS = """
layout(binding = 0) readonly buffer A { FACTOR a[]; };
layout(binding = 1) readonly buffer B { FACTOR b[]; };
layout(binding = 2) buffer C { SUM c[]; };
"""
# Each matrix lies in the corner of 32 × 32, after 16 other elements.
PRODUCT = """
layout(binding = 0) readonly buffer A { uvec4 a[]; };
layout(binding = 1) readonly buffer B { FACTOR b[]; };
layout(binding = 2) buffer C { SUM c[]; };
shared uvec4 a_tile[66 * SIZE];
shared FACTOR b_tile[33][32];
void main() {
    LEFT x; RIGHT y; SUMS(SUM) z;
#if SHARED
    for (uint i = gl_LocalInvocationIndex; i < 1040; i += LANES) {
        if (i < 65 * SIZE) a_tile[i] = a[i];
        b_tile[i / 32][i % 32] = b[i];
    }
    barrier();
    coopMatLoad(x, a_tile, SIZE, 2 * SIZE, ORDER);
    coopMatLoad(y, b_tile[0], 16, 32, ORDER);
#else
    coopMatLoad(x, a, SIZE, 2 * SIZE, ORDER);
    coopMatLoad(y, b, 16, 32, ORDER);
#endif
    coopMatLoad(z, c, 16, 32, ORDER);
    coopMatStore(coopMatMulAdd(x, y, z), c, 16, 32, ORDER);
}
"""
TYPES = {
    "f16": ("float16_t", np.float16),
    "bf16": ("bfloat16_t", bfloat16),
    "f32": ("float", np.float32),
    "i8": ("int8_t", np.int8),
    "u8": ("uint8_t", np.uint8),
    "i32": ("int", np.int32),
    "u32": ("uint", np.uint32),
}
NVIDIA = scry.CooperativeMatrix(16, 16, 16, "f16", "f16", "f32", "f32")


def kernel_for(source, shape, lanes, **more):
    sizes = {"M": shape.m, "N": shape.n, "K": shape.k, "LANES": lanes}
    types = {"FACTOR": TYPES[shape.a][0], "SUM": TYPES[shape.c][0]}
    size = np.dtype(TYPES[shape.a][1]).itemsize
    return scry.Kernel(HEAD + source, defines={**sizes, **types, "SIZE": size, **more})


def shapes_of(device):
    found = device.info.cooperative_matrices
    if not found:
        pytest.skip("it has no cooperative matrices")
    assert "cooperative_matrix" in device.info.features
    return [s for s in found if s.a == s.b and s.c == s.result and {s.a, s.c} <= TYPES.keys()]


def usual(device):
    return next(shape for shape in shapes_of(device) if (shape.a, shape.c) == ("f16", "f32"))


def check_product(device, shape, order, shared):
    rng = np.random.default_rng(0)
    least = 0 if shape.a == "u8" else -8
    a, b, c = (rng.integers(least, 8, 1040) for _ in range(3))
    factor, total = TYPES[shape.a][1], TYPES[shape.c][1]
    buffers = device.upload(a.astype(factor)), device.upload(b.astype(factor))
    result = device.upload(c.astype(total))
    kernel = kernel_for(PRODUCT, shape, device.info.subgroup_size, ORDER=order, SHARED=shared)
    kernel.dispatch_groups(1, buffers[0].untyped(), buffers[1], result)
    x, y, z = (
        each[16:].reshape(32, 32, order="C" if order == "ROWS" else "F") for each in (a, b, c)
    )
    z[: shape.m, : shape.n] += x[: shape.m, : shape.k] @ y[: shape.k, : shape.n]
    np.testing.assert_array_equal(result, c, err_msg=f"{shape} {order} {shared}")


def test_each_listed_product_matches_numpy(backend):
    device = scry.device(backend)
    for turn, shape in enumerate(shapes_of(device)):
        ways = [(order, shared) for order in ("ROWS", "COLUMNS") for shared in (0, 1)]
        for way in ways if device.info.is_gpu else [ways[turn % 4]]:
            check_product(device, shape, *way)


@pytest.mark.parametrize("lanes", [1, 4, 64])
def test_any_size_of_subgroup(lanes):
    device = scry.device("interpreter", subgroup_size=lanes)
    check_product(device, scry.CooperativeMatrix(16, 8, 16, "f16", "f16", "f32", "f32"), "ROWS", 0)


def test_arithmetic_elements_and_conversions(backend):
    device = scry.device(backend)
    shape = usual(device)
    source = """
        layout(binding = 0) readonly buffer X { float x[]; };
        layout(binding = 1) writeonly buffer Y { float16_t y[]; };
        void main() {
            SUMS(float) z[2];
            for (int i = 0; i < 2; i++) coopMatLoad(z[i], x, i * M * N, N, ROWS);
            SUMS(float) sum = -z[0] * 2.0 + z[1] - SUMS(float)(3.0);
            for (int i = 0; i < sum.length(); i++) sum[i] = max(sum[i], 0.0);
            coopMatStore(SUMS(float16_t)(sum), y, 0, M, COLUMNS);
        }"""
    x = np.random.default_rng(1).integers(-50, 50, (2, shape.m, shape.n)).astype(np.float32)
    y = device.zeros((shape.n, shape.m), np.float16)
    kernel_for(source, shape, device.info.subgroup_size).dispatch_groups(1, device.upload(x), y)
    np.testing.assert_array_equal(y, np.maximum(x[1] - 2 * x[0] - 3, 0).T)


MOVE = """
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform P { uint from, to, stride; };
void main() {
    SUMS(float) z;
    coopMatLoad(z, x, from, stride, ROWS);
    coopMatStore(z + SUMS(float)(1.0), y, to, stride, ROWS);
}"""


def test_a_matrix_stays_within_its_views(backend):
    device = scry.device(backend)
    shape = usual(device)
    size, kernel = shape.m * shape.n, kernel_for(MOVE, shape, device.info.subgroup_size)
    x, y = device.upload(np.full(4 * size, 5, np.float32)), device.zeros(4 * size, np.float32)
    kernel.dispatch_groups(1, x[: size // 4], y[: size // 2], **{"from": 0}, to=0, stride=shape.n)
    kernel.dispatch_groups(1, x, y, **{"from": 1 << 28}, to=1 << 28, stride=shape.n)
    whole = backend == "vulkan"  # There a matrix that doesn't fit is skipped whole.
    assert y[size // 2 :].download().tolist() == [0] * (7 * size // 2)
    np.testing.assert_array_equal(y[: size // 2], np.repeat([0, 0] if whole else [6, 1], size // 4))
    kernel.dispatch_groups(1, x[:size], y[:size], **{"from": 0}, to=0, stride=shape.n)
    np.testing.assert_array_equal(y, np.repeat([6, 0], [size, 3 * size]))


def test_a_matrix_need_not_be_aligned(backend):
    if backend == "vulkan":
        pytest.skip("Vulkan forbids it")
    device = scry.device(backend)
    shape = usual(device)
    x = np.arange(300, dtype=np.float32)
    y = device.zeros(300, np.float32)
    kernel = kernel_for(MOVE, shape, device.info.subgroup_size)
    kernel.dispatch_groups(1, device.upload(x), y, **{"from": 3}, to=1, stride=17)
    places = np.add.outer(17 * np.arange(16), np.arange(16))
    np.testing.assert_array_equal(y.download()[places + 1], x[places + 3] + 1)


def test_the_sanitizer_names_the_line_of_a_load_past_the_end():
    with scry.device("sanitizer"), pytest.raises(scry.SanitizerError) as found:
        arrays = np.zeros(255, np.float32), np.zeros(256, np.float32)
        kernel_for(MOVE, NVIDIA, 32).dispatch_groups(1, *arrays, **{"from": 0}, to=0, stride=16)
    assert "coopMatLoad" in (HEAD + MOVE).splitlines()[found.value.line - 1]
    check_product(scry.device("sanitizer"), NVIDIA, "ROWS", 1)


def test_what_a_device_cannot_multiply_is_refused(backend):
    device = scry.device(backend)
    lanes, shape = device.info.subgroup_size, usual(device)
    odd = scry.CooperativeMatrix(3, 5, 7, "f16", "f16", "f32", "f32")
    with pytest.raises(scry.UnsupportedError, match="needs the cooperative .*matrix 3×[57] f"):
        kernel_for(PRODUCT, odd, lanes, ORDER="ROWS", SHARED=0).prepare(device)
    with pytest.raises(scry.UnsupportedError, match=f"a multiple of {lanes}"):
        kernel_for(MOVE, shape, lanes + 1).prepare(device)


def test_ptx_has_tensor_cores_dot_products_and_pairs():
    pytest.importorskip("llvmlite")
    kernel = kernel_for(PRODUCT, NVIDIA, 32, ORDER="ROWS", SHARED=1)
    text = kernel.ptx("sm_80")
    assert text.count("mma.sync") == 2 and len(re.findall(r"ldmatrix.*x4(\.trans)?", text)) == 2
    assert "mma" not in kernel.ptx("sm_75")
    text = scry.Kernel(SMALL).ptx()
    assert text.count("dp4a") == 3 and text.count("fma.rn.f16x2") == 2 and ".f16 " not in text


SMALL = """#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_integer_dot_product : require
layout(local_size_x = 32) in;
layout(binding = 0) buffer H { f16vec4 h[]; };
layout(binding = 1) buffer W { ivec4 w[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    h[i] = fma(h[i], h[i].wzyx, h[i]);
    ivec4 v = w[i];
    w[i] = ivec4(v.z + dotPacked4x8EXT(v.x, v.y), dotPacked4x8EXT(uint(v.x), uint(v.y)),
                 dotEXT(unpack8(v.x), unpack8(uint(v.y))), 0);
}"""


def test_packed_dot_products_and_pairs_of_halves(device):
    kernel = scry.Kernel(SMALL)
    if not kernel.requires <= device.info.features:
        pytest.skip("it lacks small types")
    rng = np.random.default_rng(2)
    h, w = rng.integers(-20, 20, (32, 4)).astype(np.float16), rng.integers(-(2**31), 2**31, (32, 4))
    w = w.astype(np.int32)
    s, u = (w.view(type_).reshape(32, 4, 4).astype(int) for type_ in (np.int8, np.uint8))
    dots = [(x[:, 0] * y[:, 1]).sum(1) for x, y in ((s, s), (u, u), (s, u))]
    expected = h * h[:, ::-1] + h, np.stack([w[:, 2] + dots[0], *dots[1:], 0 * dots[0]], 1)
    kernel.dispatch(32, h, w)
    np.testing.assert_array_equal(h, expected[0])
    np.testing.assert_array_equal(w, expected[1].astype(np.int32))


def test_bfloat16_in_a_shader(device):
    kernel = scry.Kernel("""#version 450
        #extension GL_EXT_bfloat16 : require
        layout(local_size_x = 64) in;
        layout(binding = 0) buffer X { bfloat16_t x[]; };
        layout(binding = 1) buffer Y { float y[]; };
        layout(push_constant) uniform P { float factor; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            float old = float(x[i]);
            x[i] = bfloat16_t(y[i]);
            y[i] = old * factor;
        }""")
    assert kernel.requires == {"bf16"} and kernel.dtype("x") == np.uint16
    if "bf16" not in device.info.features:
        pytest.skip("it has no bf16")
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=64).astype(bfloat16), rng.normal(size=64).astype(np.float32)
    y[:6] = 1 + 2**-8, 1 + 3 * 2**-8, 3.4e38, -np.inf, np.nan, -0.0
    for given in (x.copy(), x.copy().view(np.uint16), scry.upload(x)):
        result = y.copy()
        kernel.dispatch(64, given, result, factor=2)
        np.testing.assert_array_equal(result, 2 * x.astype(np.float32))
        found = np.asarray(given).view(bfloat16).astype(np.float32)
        roundings = [y.astype(bfloat16).astype(np.float32)]
        if device.info.backend == "vulkan":  # Its drivers may also round toward zero.
            roundings.append((y.view(np.uint32) & 0xFFFF0000).view(np.float32))
        assert any(np.array_equal(found, each, equal_nan=True) for each in roundings)
    with pytest.raises(scry.ArgumentError, match="float16"):
        kernel.dispatch(64, scry.zeros(64, np.float16), y, factor=2)
