"""What naga writes from a module made fit for it means what the GLSL meant."""

import numpy as np
import pytest

import scry
from scry._compiler.frontends.translate import TARGETS, translate_spirv
from scry._compiler.spirv.passes.for_naga import fit_for_naga

HEAD = """#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : enable
#extension GL_KHR_shader_subgroup_basic : enable
layout(local_size_x = 8) in;
"""
A = np.array([0, 1, -7, 2**31 - 1, -(2**31) + 1, 123456789, -1, 0x7F800000], np.int32)
B = np.array([3, -1, 2, 10, 7, -1000, 0x7FC00000, 5], np.int32)
UA, UB = A.view(np.uint32).astype(np.uint64), B.view(np.uint32).astype(np.uint64)
FA, FB = A.view(np.float32), B.view(np.float32)
CASES = {
    "r = a % b;": A % B,
    "r = bitCount(uint(a));": [bin(a).count("1") for a in UA],
    "r = findMSB(uint(a));": [int(a).bit_length() - 1 for a in UA],
    "uint c; r = int(uaddCarry(a, b, c) ^ c);": (UA + UB) ^ (UA + UB >> 32),
    "uint c; usubBorrow(a, b, c); r = int(c);": UA < UB,
    "uint h, l; umulExtended(a, b, h, l); r = int(h);": UA * UB >> 32,
    "r = int(isnan(intBitsToFloat(a))) + 2 * int(isinf(intBitsToFloat(a)));": (
        np.isnan(FA) + 2 * np.isinf(FA)
    ),
    "r = int(intBitsToFloat(b) != intBitsToFloat(b));": np.isnan(FB),
    "r = int(vec2(1.0 / 0.0, 0.0)[i & 1u] > float(b));": [1, 1, 1, 0, 1, 1, 1, 0],
    "float w; r = int(8.0 * modf(float(i) * 0.375, w)) + 100 * int(w);": (
        np.arange(8) * 3 % 8 + 100 * (np.arange(8) * 3 // 8)
    ),
    "r = int(outerProduct(vec2(i, 1), vec3(1, 2, 3))[2].x);": np.arange(8) * 3,
    "switch (i) { case 2u: default: r = 5; break; case 1u: r = 9; }": [5, 9, 5, 5, 5, 5, 5, 5],
    "s[i] = a; if (i > 2u) memoryBarrierShared(); barrier(); r = s[7u - i];": A[::-1],
}
REFUSED = {
    "8-bit integers": "layout(binding = 0) buffer X { uint8_t x[]; }; void main() { x[0]++; }",
    "row-major": "layout(binding = 0, row_major) buffer X { mat2 x; }; void main() { x[0].y++; }",
    "stride of 16": "layout(binding = 0, std140) buffer X { int x[]; }; void main() { x[1]++; }",
    "offset of member x": (
        "layout(binding = 0) buffer X { layout(offset = 8) int x; }; void main() { x++; }"
    ),
    "falls through": (
        "layout(binding = 0) buffer X { int x; };"
        "void main() { switch (x) { default: x++; case 1: x *= 2; } }"
    ),
    "memory barrier": (
        "layout(binding = 0) buffer X { int x, y; };"
        "void main() { y = 1; memoryBarrierBuffer(); atomicAdd(x, 1); }"
    ),
}


def translate(source, target="wgsl"):
    module = fit_for_naga(scry.Kernel(HEAD + source).__scry__.interface.module)
    return translate_spirv(module.to_bytes(), "main", target)


@pytest.mark.parametrize("code", CASES)
def test_rewritten_instructions(open_device, code):
    source = f"""
        layout(binding = 0) readonly buffer X {{ ivec2 pairs[]; }};
        layout(binding = 1) writeonly buffer Y {{ int results[]; }};
        shared int s[8];
        void main() {{
            uint i = gl_LocalInvocationIndex;
            int a = pairs[i].x, b = pairs[i].y, r;
            {code}
            results[i] = r;
        }}"""
    texts = {target: translate(source, target) for target in TARGETS}
    assert all("pairs" in texts[target] for target in ("wgsl", "msl"))
    results = np.zeros(8, np.int32)
    with open_device("wgpu"):
        scry.Kernel(texts["wgsl"]).dispatch(8, np.stack([A, B], 1), results)
    np.testing.assert_array_equal(results, np.asarray(CASES[code]).astype(np.int32))


@pytest.mark.parametrize("construct", REFUSED)
def test_what_naga_would_misread_is_named(construct):
    with pytest.raises(scry.UnsupportedError, match=construct):
        translate(REFUSED[construct])


@pytest.mark.parametrize("target", TARGETS)
def test_blocks_and_push_constants_may_all_be_nameless(target):
    kernel = scry.Kernel(
        HEAD + "layout(push_constant) uniform P { uint n; };"
        "layout(binding = 0) buffer Y { uint y[]; }; void main() { y[0] = n; }"
    )
    text = translate_spirv(
        fit_for_naga(kernel.__scry__.interface.module).to_bytes(), "main", target
    )
    assert {"wgsl": "var<immediate>", "msl": "constant P&", "hlsl": "register(b0, space1)"}[
        target
    ] in text
