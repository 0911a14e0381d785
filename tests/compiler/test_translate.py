"""A kernel that is written in another language means what it meant before."""

import numpy as np
import pytest

import scry
from scry._compiler.translate import translate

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
# naga would misread these, so their WGSL comes from the IR.
LAYOUTS = {
    "uint8_t x[]; }; void main() { x[1]++; }": ("", [256, 1, 2, 3, 4]),
    "mat2 x; }; void main() { x[0].y = x[0].x; }": ("row_major,", [0, 1, 0, 3, 4]),
    "int x[]; }; void main() { x[1]++; }": ("std140,", [0, 1, 2, 3, 5]),
    "layout(offset = 8) int x; }; void main() { x++; }": ("", [0, 1, 3, 3, 4]),
    "int x; }; void main() { switch (x) { default: x++; case 1: x *= 2; } }": ("", [2, 1, 2, 3, 4]),
}
COMPILED_HERE = ("glsl", "hlsl", "wgsl")


def written(kernel, target):
    own = kernel.__scry__
    return translate(own.specialized.shader, own.interface, own.programs.plain, target)


def again(kernel, target):
    if target == "hlsl":
        pytest.importorskip("slangpy")
    return scry.Kernel(written(kernel, target), language=target)


@pytest.mark.parametrize("target", COMPILED_HERE)
@pytest.mark.parametrize("code", CASES)
def test_instructions_keep_their_meaning(open_device, code, target):
    kernel = scry.Kernel(f"""{HEAD}
        layout(binding = 0) readonly buffer X {{ ivec2 pairs[]; }};
        layout(binding = 1) writeonly buffer Y {{ int results[]; }};
        shared int s[8];
        void main() {{
            uint i = gl_LocalInvocationIndex;
            int a = pairs[i].x, b = pairs[i].y, r;
            {code}
            results[i] = r;
        }}""")
    with open_device("wgpu" if target == "wgsl" else "interpreter"):
        results = scry.zeros(8, np.int32)
        pairs = scry.upload(np.stack([A, B], 1))
        new = again(kernel, target)
        new.dispatch(8, *(pairs.untyped(), results.untyped())[-len(new.bindings) :])
    np.testing.assert_array_equal(results, np.asarray(CASES[code]).astype(np.int32))


@pytest.mark.parametrize("target", COMPILED_HERE)
@pytest.mark.parametrize("code", LAYOUTS)
def test_layouts_that_a_language_lacks(open_device, code, target):
    layout, expected = LAYOUTS[code]
    head = HEAD.replace("= 8", "= 1")
    kernel = scry.Kernel(f"{head} layout({layout} binding = 0) buffer X {{ {code}")
    if target == "hlsl" and "uint8_t" in code:
        with pytest.raises(scry.UnsupportedError, match="HLSL has no 8-bit integers"):
            written(kernel, target)
        return
    data = open_device("interpreter").upload(np.arange(5, dtype=np.int32))
    again(kernel, target).dispatch(1, data.untyped())
    assert data.download().tolist() == expected


def test_what_wgsl_lacks_is_named():
    kernel = scry.Kernel(
        HEAD + "layout(binding = 0) buffer X { int x, y; };"
        "void main() { y = 1; memoryBarrierBuffer(); y = atomicAdd(x, 1); }"
    )
    with pytest.raises(scry.UnsupportedError, match="memory barrier"):
        written(kernel, "wgsl")


@pytest.mark.parametrize(
    ("target", "sign"),
    [
        ("glsl", "layout(push_constant"),
        ("wgsl", "var<immediate>"),
        ("msl", "constant P& _"),
        ("hlsl", "register(b0, space1)"),
    ],
)
def test_blocks_and_push_constants_may_all_be_nameless(target, sign):
    kernel = scry.Kernel(
        HEAD + "layout(push_constant) uniform P { uint n; };"
        "layout(binding = 0) buffer Y { uint y[]; }; void main() { y[0] = n; }"
    )
    assert sign in written(kernel, target)


@pytest.mark.parametrize("target", COMPILED_HERE)
def test_overrides_are_fixed(open_device, target):
    kernel = scry.Kernel(
        """override size: u32; override twice = size * 2;
        @group(0) @binding(0) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(size)
        fn main(@builtin(local_invocation_index) i: u32) { y[i] = twice; }""",
        constants={"size": 3},
    )
    data = open_device("interpreter").zeros(4, np.uint32)
    again(kernel, target).dispatch_groups(1, data.untyped())
    assert data.download().tolist() == [6, 6, 6, 0]
