"""SPIR-V modules for tests, and Khronos's tools as the independent judge of them."""

import shutil
import subprocess
from collections import defaultdict

import pytest

from scry._compiler.frontends import compile_shader
from scry._compiler.spirv.constants import freeze
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.passes.prune import prune

# Most of what compute shaders do, for passes and mutations to work on.
RICH = """
#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x_id = 0, local_size_y = 2) in;
layout(constant_id = 1) const int N = 4;
layout(constant_id = 2) const bool FLIP = false;
struct Item { vec3 p; uint tags[3]; };
layout(binding = 0) buffer Items { uint count; uint histogram[8]; Item items[]; };
layout(set = 1, binding = 1) uniform Frame { mat3 turn; vec4 weights[4]; };
layout(push_constant) uniform Params { int mode; float scale; };
shared float tile[N * 2][FLIP ? 3 : 5];

float blend(inout vec3 p, int k) {
    if (k < 0) return 0.0;
    p = turn * p;
    return dot(weights[k].xyz, p) + p[k];
}

void main() {
    uint i = gl_GlobalInvocationID.x + gl_NumWorkGroups.x * gl_WorkGroupID[mode];
    vec3 p = items[i].p;
    float sum = 0;
    for (int k = 0; k < N && sum < 9; k++) {
        switch (mode) {
            case 0: sum += blend(p, k);
            case 1: continue;
            default: sum = max(sum, sqrt(scale));
        }
        tile[k][mode] = sum;
    }
    barrier();
    items[i].tags[mode] = atomicAdd(histogram[i], 1) + items.length();
    items[i].p = p * subgroupAdd(tile[i][1]);
}
"""
RICH_WGSL = """
@group(0) @binding(0) var<storage, read_write> data: array<array<vec4f, 2>>;
var<workgroup> total: atomic<u32>;

fn bump(value: ptr<function, array<f32, 4>>, at: u32) { (*value)[at] += 1.0; }

@compute @workgroup_size(8)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    var local: array<f32, 4>;
    var k = 0u;
    loop {
        bump(&local, k);
        continuing { k++; break if k > groups.y; }
    }
    let seen = atomicAdd(&total, 1u);
    data[id.x][seen] = select(vec4f(local[id.y]), data[0][1].wzyx, seen > 3);
}
"""

_ASSEMBLY = """
OpCapability Shader
{header}
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" {interface}
{mode}
{decorations}
%void = OpTypeVoid
%fn = OpTypeFunction %void
%bool = OpTypeBool
%uint = OpTypeInt 32 0
%int = OpTypeInt 32 1
%float = OpTypeFloat 32
%uvec3 = OpTypeVector %uint 3
%true = OpConstantTrue %bool
%u0 = OpConstant %uint 0
%u1 = OpConstant %uint 1
%u2 = OpConstant %uint 2
%f1 = OpConstant %float 1
{declarations}
%main = OpFunction %void None %fn
%start = OpLabel
{body}
OpReturn
OpFunctionEnd
{functions}
"""


def tool(name, *args, data):
    if not shutil.which(name):
        pytest.skip(f"{name} is not on PATH; it is part of SPIRV-Tools")
    return subprocess.run([name, *args, "-"], input=data, capture_output=True, timeout=60)


def assemble(target="vulkan1.1", mode="OpExecutionMode %main LocalSize 1 1 1", **parts):
    """Fill in the assembly above. A `|` stands for a new line."""
    text = _ASSEMBLY.format_map(defaultdict(str, mode=mode, **parts)).replace("|", "\n")
    done = tool("spirv-as", "--target-env", target, "-o", "-", data=text.encode())
    assert done.returncode == 0, done.stderr.decode()
    return Module.parse(done.stdout)


def complaint(module):
    """What spirv-val has against a module: nothing, if it is valid."""
    options = ("--target-env", "vulkan1.3", "--scalar-block-layout")
    done = tool("spirv-val", *options, data=module.to_bytes())
    return done.stderr.decode(errors="replace") if done.returncode else ""


def compiled(source):
    return Module.parse(compile_shader(source).spirv)


def ready(module):
    """A module as backends get it."""
    return prune(freeze(module), module.entry_points[0])
