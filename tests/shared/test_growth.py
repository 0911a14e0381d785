"""Short shaders that inlining or unrolling would make huge."""

import numpy as np
import pytest

import scry

HEAD = """#version 450
#extension GL_EXT_control_flow_attributes : require
layout(binding = 0) buffer X { uint x[]; };
"""


def doubling(language, levels):
    if language == "glsl":
        calls = (f"uint f{n + 1}(uint v) {{ return f{n}(f{n}(v)); }}" for n in range(levels))
        return f"""{HEAD} uint f0(uint v) {{ return v + 1; }} {"".join(calls)}
            void main() {{ x[0] = f{levels}(x[0]); }}"""
    calls = (f"fn f{n + 1}(v: u32) -> u32 {{ return f{n}(f{n}(v)); }}" for n in range(levels))
    return f"""@group(0) @binding(0) var<storage, read_write> x: array<u32>;
        fn f0(v: u32) -> u32 {{ return v + 1; }} {"".join(calls)}
        @compute @workgroup_size(1) fn main() {{ x[0] = f{levels}(x[0]); }}"""


@pytest.mark.parametrize("language", ["glsl", "wgsl"])
def test_calls_that_double_run_or_are_refused_by_the_limit(device, language):
    values = np.zeros(1, np.uint32)
    scry.Kernel(doubling(language, 5)).dispatch(1, values)
    assert values[0] == 32
    with pytest.raises(scry.UnsupportedError, match=r"more than [\d,]+ operations after inlining"):
        scry.Kernel(doubling(language, 26)).prepare()


@pytest.mark.parametrize("lengths", [(30_000,), (12, 12, 12, 12)], ids=str)
def test_long_loops_that_ask_to_be_unrolled(device, lengths):
    loops = "".join(f"[[unroll]] for (uint i = 0; i < {length}; i++) " for length in lengths)
    values = np.array([1, 5], np.uint32)
    scry.Kernel(f"{HEAD} void main() {{ {loops} x[0] = x[0] * 3 + x[1]; }}").dispatch(1, values)
    expected = 1
    for _ in range(np.prod(lengths)):
        expected = (expected * 3 + 5) % 2**32
    assert values[0] == expected


def test_many_copies_of_private_arrays_are_loops(open_device):
    """Written out, these would pass the limit on operations."""
    kernel = scry.Kernel(f"""
        @group(0) @binding(0) var<storage, read_write> x: array<u32>;
        var<private> p: array<u32, 2000>; var<private> q: array<u32, 2000>;
        @compute @workgroup_size(1) fn main() {{
            q[x[0]] = 7;
            if x[1] == 9 {{ {"p = q; q = p;" * 200} }}
            p = q;
            x[1] = p[x[0]];
        }}""")
    x = np.uint32([1999, 0])
    with open_device("interpreter"):
        kernel.dispatch(1, x)
    assert x[1] == 7


def test_long_arrays_are_copied_whole(device):
    if device.info.backend == "wgpu" and not device.info.is_gpu:
        pytest.skip("Through wgpu, lavapipe takes half a minute over long local arrays.")
    kernel = scry.Kernel("""
        struct Rows { count: i32, rows: array<array<vec3i, 10>, 40> }
        @group(0) @binding(0) var<storage, read_write> x: array<Rows>;
        var<private> saved: Rows;
        @compute @workgroup_size(1) fn main() {
            var own = x[0];
            saved = own;
            own.rows[own.count][1].y = -1;
            own.rows[2] = own.rows[own.count + 1];
            x[1] = own;
            x[2] = saved;
        }""")
    x = np.arange(3 * 1604, dtype=np.int32).reshape(3, 1604) + 7
    wanted = x.copy()
    rows = wanted[:, 4:].reshape(3, 40, 10, 4)
    wanted[1:, 0], rows[1:, ..., :3] = 7, rows[0, ..., :3]
    rows[1, 7, 1, 1], rows[1, 2, :, :3] = -1, rows[0, 8, :, :3]
    buffer = device.upload(x)
    kernel.dispatch(1, buffer.untyped())
    np.testing.assert_array_equal(buffer.download(), wanted)


@pytest.mark.parametrize("words", [3500, 20_000])
def test_long_local_arrays_run_or_name_their_limit(device, words):
    kernel = scry.Kernel(f"""#version 450
    layout(local_size_x = 1) in;
    layout(binding = 0) buffer X {{ uint x[]; }};
    void main() {{
        uint own[{words}];
        for (uint i = 0; i < x[0]; i++) own[i] = 3 * i;
        x[1] = own[x[1]];
    }}""")
    x = np.uint32([words, words - 1])
    try:
        kernel.dispatch(1, x)
    except scry.UnsupportedError as error:
        assert words > 3500 and "local array" in str(error) and "limit" in str(error)
    else:
        assert x[1] == 3 * (words - 1)
    assert scry.ops.sum(np.ones(9, np.float32)).item() == 9
