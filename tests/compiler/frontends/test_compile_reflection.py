"""What naga reshapes must still be reflected as the user wrote it."""

import scry

SOURCE = """
struct Params { gain: f32, turn: mat3x2f, stack: array<mat2x2f, 2>, spare: mat2x2f, end: u32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<uniform> alone: mat4x2f;
@group(0) @binding(2) var<storage, read_write> out: array<vec2f>;
@compute @workgroup_size(1) fn main() {
    out[0] = params.turn[2] + params.stack[1][0] + alone[3] + f32(params.end);
}
"""


def test_two_row_matrices_in_uniforms_stay_matrices():
    kernel = scry.Kernel(SOURCE)
    fields = kernel.dtype("params").fields
    assert {name: (dtype.shape, offset) for name, (dtype, offset) in fields.items()} == {
        "gain": ((), 0),
        "turn": ((3, 2), 8),
        "stack": ((2, 2, 2), 32),
        "spare": ((2, 2), 64),
        "end": ((), 80),
    }
    assert kernel.dtype("alone").shape == (4, 2)
