"""Cooperative matrices, in whichever shape the driver offers."""

import re

import numpy as np
import pytest

import scry

PRODUCT = """#version 450
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int M = 1;
layout(constant_id = 2) const int N = 1;
layout(constant_id = 3) const int K = 1;
layout(binding = 0) readonly buffer A { float16_t a[]; };
layout(binding = 1) readonly buffer B { float16_t b[]; };
layout(binding = 2) buffer C { SUM c[]; };
void main() {
    const int rows = gl_CooperativeMatrixLayoutRowMajor;
    coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA> x;
    coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB> y;
    coopmat<SUM, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator> z;
    coopMatLoad(x, a, 0, K, rows);
    coopMatLoad(y, b, 0, N, rows);
    coopMatLoad(z, c, 0, N, rows);
    coopMatStore(coopMatMulAdd(x, y, z), c, 0, N, rows);
}
"""


@pytest.fixture
def vulkan(open_device):
    device = open_device("vulkan")
    if "cooperative_matrix" not in device.info.features:
        pytest.skip("the driver has no cooperative matrices")
    return device


def product(width, m, n, k, sum_type="float"):
    return scry.Kernel(PRODUCT, defines={"SUM": sum_type}, constants={0: width, 1: m, 2: n, 3: k})


def offered_shape(device):
    """The refusal of a shape that no device has lists those that this one does."""
    with pytest.raises(scry.UnsupportedError, match="needs the cooperative A matrix 3×7 f16") as no:
        product(device.info.subgroup_size, 3, 5, 7).prepare(device)
    m, k, n = re.search(r"(\d+)×(\d+) f16 · \d+×(\d+) f16 \+ \S+ f32", str(no.value)).groups()
    return int(m), int(n), int(k)


def test_a_product_matches_numpy(vulkan):
    m, n, k = offered_shape(vulkan)
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-8, 8, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    c = rng.integers(-8, 8, (m, n)).astype(np.float32)
    buffers = [vulkan.upload(array) for array in (a, b, c)]
    product(vulkan.info.subgroup_size, m, n, k).dispatch_groups(1, *buffers)
    np.testing.assert_array_equal(buffers[2].download(), a.astype(np.float32) @ b + c)


def test_types_that_are_not_multiplied_together_are_refused(vulkan):
    kernel = product(vulkan.info.subgroup_size, *offered_shape(vulkan), "int")
    with pytest.raises(scry.UnsupportedError, match=r"needs the cooperative .* i32.*, which"):
        kernel.prepare(vulkan)


def test_a_workgroup_is_whole_subgroups(vulkan):
    width = vulkan.info.subgroup_size
    with pytest.raises(scry.UnsupportedError, match=f"multiple of {width}"):
        product(width + 1, *offered_shape(vulkan)).prepare(vulkan)
