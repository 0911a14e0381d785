"""Small shaders over two buffers of u32, `x` and `y`, in workgroups of 64."""

import numpy as np

import scry

GLSL = """#version 450
#extension GL_KHR_memory_scope_semantics : enable
#extension GL_KHR_shader_subgroup_arithmetic : enable
#extension GL_KHR_shader_subgroup_ballot : enable
#extension GL_EXT_shader_explicit_arithmetic_types : enable
#extension GL_EXT_debug_printf : enable
layout(local_size_x = 64) in;
layout(binding = 0) buffer X { uint x[]; };
layout(binding = 1) buffer Y { uint y[]; };
shared uint tile[64];
shared uint total;
DECLARATIONS
void main() {
uint i = gl_GlobalInvocationID.x, l = gl_LocalInvocationID.x, g = gl_WorkGroupID.x;
BODY
}"""

WGSL = """enable subgroups;
@group(0) @binding(0) var<storage, read_write> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
var<workgroup> tile: array<u32, 64>;
var<workgroup> total: atomic<u32>;
DECLARATIONS
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) l: u32) {
let i = id.x; let g = i / 64;
BODY
}"""


def source(language, body, declarations=""):
    template = GLSL if language == "glsl" else WGSL
    return template.replace("DECLARATIONS", declarations).replace("BODY", body)


def run(device, text, groups=3, **named):
    """`y`, after a run on x = 1, 2, 3... and y = 0."""
    x = np.arange(1, 64 * groups + 1, dtype=np.uint32)
    named = {"x": device.upload(x), "y": device.zeros(len(x), np.uint32), **named}
    scry.Kernel(text).dispatch_groups(groups, **named)
    return named["y"].download()
