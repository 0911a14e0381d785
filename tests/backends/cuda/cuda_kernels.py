"""The device and kernels that the CUDA tests share."""

import pytest

import scry

AXPY = scry.Kernel("""
    struct Params { a: f32 }
    var<immediate> params: Params;
    @group(0) @binding(0) var<storage, read> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @compute @workgroup_size(256)
    fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] += params.a * x[id.x]; }
""")

# It takes about a millisecond for each 100,000 steps, and only then adds 1 to data[0].
SLOW = scry.Kernel("""
    struct Params { steps: u32 }
    var<immediate> params: Params;
    @group(0) @binding(0) var<storage, read_write> data: array<f32>;
    @compute @workgroup_size(1)
    fn main() {
        var noise = 1u;
        for (var i = 0u; i < params.steps; i++) { noise = (noise ^ (noise >> 7u)) * 1664525u + i; }
        data[0] += select(1.0, 2.0, noise == 12345u);
    }
""")
LONG = 5_000_000


@pytest.fixture
def cuda(open_device):
    with open_device("cuda") as device:
        yield device
    device.synchronize()
