"""y += a * x on the default device."""

import numpy as np

import scry

saxpy = scry.Kernel("""
    struct Params { a: f32, n: u32 }
    var<immediate> params: Params;
    @group(0) @binding(0) var<storage, read> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;

    @compute @workgroup_size(256)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < params.n { y[id.x] += params.a * x[id.x]; }
    }
""")

x = scry.upload(np.arange(1000, dtype=np.float32))  # Buffer[np.float32]
y = scry.zeros(1000, np.float32)
saxpy.dispatch(1000, x, y, a=2.0, n=1000)

result = y.download()
np.testing.assert_array_equal(result, 2 * np.arange(1000))
print(f"{y.device.info.name}: {result[:5]} ...")
