"""A resource that the entry never uses needs no support, from scry or from the device."""

import numpy as np
import pytest

import scry

GLSL = """#version 460
#extension GL_EXT_nonuniform_qualifier : require
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
{}
layout(binding = 9) buffer X {{ int x[]; }};
void main() {{ x[0] = 5; }}
"""
WGSL = """{}
@group(0) @binding(9) var<storage, read_write> x: array<i32>;
@compute @workgroup_size(1) fn main() {{ x[0] = 5; }}
"""
SOURCES = {
    "images": GLSL.format("""
        layout(binding = 0, rg16f) uniform image1D a;
        layout(binding = 1) uniform samplerCubeArray b;
        layout(binding = 2) uniform writeonly image2DMSArray c;
        layout(binding = 3) uniform sampler d;
        layout(binding = 4) uniform textureBuffer e;
        vec4 never_called() { return imageLoad(a, 0); }"""),
    "64-bit image": GLSL.format("""#extension GL_EXT_shader_image_int64 : require
        layout(binding = 0, r64ui) uniform u64image2D a;"""),
    "descriptor arrays": GLSL.format("""
        layout(binding = 0) uniform sampler2D a[]; layout(binding = 1) buffer B { int v; } b[];
        layout(binding = 2) uniform C { int v; } c[3];"""),
    "acceleration structure": GLSL.format("""#extension GL_EXT_ray_query : require
        layout(binding = 0) uniform accelerationStructureEXT a;"""),
    "tensor": GLSL.format("""#extension GL_ARM_tensors : require
        layout(binding = 0) uniform tensorARM<int, 2> a;"""),
    "references": GLSL.format("""
        layout(buffer_reference) buffer Node;
        layout(buffer_reference) buffer Node { Node next; int value; };
        layout(push_constant) uniform P { Node head; };
        layout(binding = 0) buffer B { Node b; };"""),
    "numbers": GLSL.format("layout(binding = 0) buffer B { double a; int8_t b; float16_t c; };"),
    "wgsl textures": WGSL.format("""
        @group(0) @binding(0) var a: texture_1d<f32>; @group(0) @binding(1) var b: sampler;
        @group(1) @binding(0) var c: texture_storage_2d<rg32float, read_write>;
        @group(1) @binding(1) var d: texture_depth_cube_array;
        @group(1) @binding(2) var e: texture_external;
        @group(1) @binding(3) var f: texture_multisampled_2d<f32>;
        @fragment fn other() -> @location(0) vec4f { return textureSample(a, b, 0.5); }"""),
}


@pytest.mark.parametrize("as_spirv", [False, True], ids=["source", "spirv"])
@pytest.mark.parametrize("name", SOURCES)
def test_it_runs_without_them(device, name, as_spirv):
    kernel = scry.Kernel(SOURCES[name])
    if as_spirv:
        kernel = scry.Kernel(kernel.spirv)
    x = np.zeros(1, np.int32)
    kernel.dispatch(1, x=x)
    assert x[0] == 5
    assert not kernel.requires


def test_it_may_even_be_of_a_kind_that_vulkan_lacks(device):
    x = np.zeros(1, np.int32)
    scry.Kernel(GLSL.format("layout(binding = 0) uniform sampler2DRect a;")).dispatch(1, x)
    assert x[0] == 5
