"""Small kernels for tests that are about the work around them."""

import time
from functools import cache

import numpy as np

import scry

MIX = """
struct Params { k: u32 }
var<immediate> params: Params;
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&y) { y[id.x] = y[id.x] * 3u + x[id.x] + params.k; }
}
"""
ADD = """#version 450
layout(local_size_x = 64) in;
layout(push_constant) uniform Params { uint k; };
layout(binding = 0) buffer Y { uint y[]; };
void main() {
    if (gl_GlobalInvocationID.x < y.length()) y[gl_GlobalInvocationID.x] += k;
}
"""
CHURN = """#version 450
layout(local_size_x = 64) in;
layout(push_constant) uniform Params { uint steps; };
layout(binding = 0) buffer Y { uint y[]; };
void main() {
    uint value = y[gl_LocalInvocationID.x];
    for (uint i = 0; i < steps; i++) value = (value ^ (value >> 7)) * 1664525u + i;
    if (value == 12345u) y[0] = value;
}
"""


@cache
def mix():
    """y = 3 * y + x + k, whose result depends on the order of calls."""
    return scry.Kernel(MIX, name="mix")


@cache
def add():
    return scry.Kernel(ADD, name="add")


def is_synchronous(device):
    """Whether work is done by the time it is submitted. Mesa's software OpenGL is like that."""
    return device.info.kind == "cpu" or (
        "llvmpipe" in device.info.name and "GL" in device.info.driver
    )


def slow_work(device, seconds):
    """A function that issues about this much work, in dispatches too short to lose a GPU."""
    kernel, data = scry.Kernel(CHURN, name="churn"), device.zeros(64, np.uint32)

    def timed(groups, steps):
        start = time.perf_counter()
        kernel.dispatch_groups(groups, data, steps=steps)
        device.synchronize()
        return time.perf_counter() - start

    timed(1, 1)
    groups, steps = 1, 16
    while (took := min(timed(groups, steps), timed(groups, steps))) < min(seconds / 4, 0.02):
        groups, steps = (groups, steps * 2) if steps < 16384 else (groups * 2, steps)

    def issue():
        for _ in range(max(1, round(seconds / took))):
            kernel.dispatch_groups(groups, data, steps=steps)

    return issue
