"""A WGSL kernel on PyTorch's tensors, and PyTorch on scry's buffers, with no copies.

It needs PyTorch. With an NVIDIA GPU the memory is the GPU's; without one, it is the host's.
"""

import sys

import numpy as np

import scry

try:
    import torch
except ImportError:
    print("This example needs PyTorch: pip install torch")
    sys.exit()

swiglu = scry.Kernel("""
    @group(0) @binding(0) var<storage, read> gate: array<vec4f>;
    @group(0) @binding(1) var<storage, read> value: array<vec4f>;
    @group(0) @binding(2) var<storage, read_write> out: array<vec4f>;

    @compute @workgroup_size(256)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&out) {
            let g = gate[id.x];
            out[id.x] = value[id.x] * g / (1.0 + exp(-g));
        }
    }
""")

where = "cuda" if torch.cuda.is_available() else "cpu"
gate, value = torch.randn(2, 256, 1024, device=where)
expected = torch.nn.functional.silu(gate) * value

with scry.device(where):
    # Tensors are arguments like any other. The call is ordered with PyTorch's current stream.
    out = torch.empty_like(gate)
    swiglu.dispatch(out.numel() // 4, gate, value, out)
    torch.testing.assert_close(out, expected)

    # Wrapped once, they cost as little a call as scry's own buffers do.
    inputs = scry.from_dlpack(gate), scry.from_dlpack(value)
    result = scry.empty(tuple(gate.shape), np.float32)
    swiglu.dispatch(result.size // 4, *inputs, result)
    torch.testing.assert_close(torch.from_dlpack(result), expected)

print(f"SwiGLU of {tuple(gate.shape)} tensors on {where} matches PyTorch's.")
