"""OpenGL's GLSL: loose uniforms, missing and shared slots, and atomic counters."""

import pickle

import numpy as np
import pytest

import scry

HEAD = "#version 430\nlayout(local_size_x = 4) in;\n"
OUT = "layout(std430, binding = 0) buffer Out { float x[]; };\n"
SCALE = f"""{HEAD}{OUT}
layout(location = 3) uniform float gain = 2.0, bias;
uniform bool negate = true;
float unused_yet() {{ return gain; }}
const float HALF = 0.5;
uniform vec3 tint = vec3(1, 2, 3) * HALF;
uniform int never_read;
void main() {{
    uint i = gl_GlobalInvocationID.x;
    x[i] = (negate ? -1.0 : 1.0) * (x[i] * gain + bias) + tint[i % 3u];
}}"""


def run(kernel, size, *args, **named):
    x = np.arange(size, dtype=np.float32)
    kernel.dispatch(1, x, *args, **named)
    return x.tolist()


def test_loose_uniforms_go_by_keyword_and_initializers_are_defaults(device):
    kernel, start = scry.Kernel(SCALE), np.arange(4, dtype=np.float32)
    assert [each.name for each in kernel.bindings] == ["x"]
    tint = np.float32([0.5, 1, 1.5, 0.5])
    calls = [
        ({"bias": 1}, tint - (start * 2 + 1)),
        ({"bias": 3, "gain": 0, "negate": False}, tint + 3),
        ({"bias": 0, "tint": (0, 0, 0)}, start * -2),
        ({"bias": 0, "gain": None}, tint - start * 2),
    ]
    x = scry.empty(4, np.float32)
    for named, expected in calls:
        for _ in range(3):  # The later ones take the fast path.
            x.upload(start)
            kernel.dispatch(4, x, **named)
            np.testing.assert_array_equal(x.download(), expected)


def test_a_used_uniform_without_an_initializer_must_be_given():
    with pytest.raises(scry.ArgumentError, match="missing 'bias' of the uniforms"):
        run(scry.Kernel(SCALE), 4)


def test_defaults_travel_with_the_kernel():
    kernel = scry.Kernel(SCALE)
    for copy in (pickle.loads(pickle.dumps(kernel)), scry.Kernel(kernel.spirv)):
        assert run(copy, 4, bias=0) == [0.5, -1, -2.5, -5.5]


def test_arrays_matrices_and_structs_as_uniforms(device):
    kernel = scry.Kernel(f"""{HEAD}{OUT}
        layout(row_major) uniform;
        uniform float weights[] = float[](1, 2,
                                          3, 4);
        uniform mat2x3 m = mat2x3(1, 2, 3, 4, 5, 6);
        uniform struct Light {{ vec3 at; bool on; }} lights[2] =
            {{ {{vec3(7), false}}, {{vec3(8), true}} }};
        uniform struct {{ int n; }} anonymous;
        uniform ivec2[2] pairs = ivec2[2](ivec2(-1, -2), ivec2(-3, -4));
        void main() {{
            uint i = gl_LocalInvocationIndex;
            x[i] = weights[i] * weights.length();
            x[4 + i] = m[i / 2][i % 2 + 1];
            x[8 + i] = lights[i / 2].on ? lights[i / 2].at.z : anonymous.n;
            x[12 + i] = pairs[i / 2][i % 2];
        }}""")
    rest = [8, 8, -1, -2, -3, -4]
    assert run(kernel, 16, anonymous={"n": 9}) == [4, 8, 12, 16, 2, 3, 5, 6, 9, 9, *rest]
    given = {"weights": [0, 1, 0, 1], "m": np.arange(6), "anonymous": {"n": 1}}
    assert run(kernel, 16, **given) == [0, 4, 0, 4, 1, 2, 4, 5, 1, 1, *rest]


def test_a_block_of_nothing_but_defaults_may_be_left_out(device):
    kernel = scry.Kernel(f"""{HEAD}{OUT}
        layout(push_constant) uniform Push {{ float a; }};
        uniform float b = 10.0;
        void main() {{ x[gl_LocalInvocationIndex] = a + b; }}""")
    assert run(kernel, 4, a=1) == [11] * 4
    assert run(kernel, 4, a=1, b=2) == [3] * 4


def test_opengl_es(device):
    kernel = scry.Kernel("""#version 310 es
        precision mediump float;
        layout(local_size_x = 4) in;
        layout(std430) buffer Out { highp float x[]; };
        layout(binding = 0) uniform highp atomic_uint calls;
        uniform highp float step;
        void main() { x[gl_LocalInvocationIndex] += step; atomicCounterIncrement(calls); }""")
    calls = np.zeros(1, np.uint32)
    assert run(kernel, 4, calls, step=0.25) == [0.25, 1.25, 2.25, 3.25]
    assert calls[0] == 4


def test_atomic_counters_at_one_binding_share_a_buffer(device):
    kernel = scry.Kernel(f"""{HEAD}
        layout(binding = 0) buffer Seen {{ uint seen[]; }};
        layout(binding = 0, offset = 4) uniform atomic_uint up;
        layout(binding = 0) uniform atomic_uint pair[2], down;
        layout(binding = 2, offset = 8) uniform atomic_uint;
        layout(binding = 2) uniform atomic_uint other;
        void main() {{
            seen[atomicCounterIncrement(up)] = 1u;
            seen[atomicCounterDecrement(down)] = 2u;
            atomicCounterAdd(pair[0], 10u);
            atomicCounterSubtract(pair[1], 1u + 1u);
            memoryBarrierAtomicCounter();
            atomicCounterMax(other, gl_LocalInvocationIndex);
        }}""")
    assert [each.name for each in kernel.bindings] == ["seen", "up", "other"]
    seen, counters, other = np.zeros(8, np.uint32), np.uint32([7, 0, 1, 9, 8]), np.uint32([5, 5, 0])
    kernel.dispatch(4, seen, counters, other=other)
    assert seen.tolist() == [1, 1, 1, 1, 2, 2, 2, 2]
    assert counters.tolist() == [7, 4, 41, 1, 4]
    assert other.tolist() == [5, 5, 3]


def test_shared_and_packed_layouts(device):
    kernel = scry.Kernel(f"""{HEAD}
        layout(shared) uniform;
        layout(packed, binding = 0) buffer Out {{ float x[]; }};
        layout(binding = 1, shared) uniform Params {{ float a; vec2 b; }};
        shared float total;
        void main() {{ x[gl_LocalInvocationIndex] *= a + b.y; }}""")
    assert run(kernel, 4, a=1, b=(0, 2)) == [0, 3, 6, 9]


IMAGE = "layout(r32f, binding = {}) uniform image2D image;"
BUFFER = "layout(binding = {0}) buffer B{1} {{ float {1}[]; }};"


@pytest.mark.parametrize(
    ("declarations", "body", "order"),
    [
        ([BUFFER.format(1, "b"), BUFFER.format(0, "a")], "b[0] = a[0];", "a b"),
        ([BUFFER.format(1, "b"), "buffer C { float c[]; };", BUFFER.format(0, "a")], "", "b c a"),
        (
            [BUFFER.format(1, "b"), IMAGE.format(0), BUFFER.format(0, "a")],
            "a[0] = imageLoad(image, ivec2(0)).x;",
            "b image a",
        ),
        ([BUFFER.format(1, "b"), IMAGE.format(0), BUFFER.format(0, "a")], "a[0] = 1;", "a b"),
        (
            [BUFFER.format(0, "a"), "layout(binding = 0) uniform U { float k; } u;"],
            "a[0] = u.k;",
            "a u",
        ),
        (  # Blocks of one kind at one slot are one buffer, however the rest are numbered.
            [BUFFER.format(4, "b"), "uniform sampler2D s, t;", BUFFER.format(4, "alias")],
            "b[0] = alias[1];",
            "b s t",
        ),
    ],
)
def test_the_order_of_bindings(declarations, body, order):
    kernel = scry.Kernel(f"{HEAD}{' '.join(declarations)} void main() {{ {body} }}")
    assert [each.name for each in kernel.bindings] == order.split()


def test_an_image_and_a_buffer_at_one_slot(device):
    kernel = scry.Kernel(f"""#version 330 compatibility
        #extension GL_ARB_compute_shader : require
        #extension GL_ARB_arrays_of_arrays : require
        layout(local_size_x = 4) in;
        {OUT}
        layout(location = 0) uniform sampler2D sampler;
        layout(binding = 0) uniform image2D image;
        void main() {{
            ivec2 at = ivec2(gl_GlobalInvocationID.xy);
            imageStore(image, at, x[at.x] + texture2D(sampler, vec2(0.5)));
        }}""")
    image = np.zeros((1, 4), np.float32)
    run(kernel, 4, sampler=np.full((1, 1, 4), 255, np.uint8), image=image)
    assert image.tolist() == [[1, 2, 3, 4]]


@pytest.mark.parametrize(
    ("third_and_fourth_lines", "message"),
    [
        ("uniform float a = 1.0,\n b = missing;", "'missing': undeclared"),
        ("uniform float a;\n uniform float b = a;", "must be constant"),
        ("layout(constant_id = 0) const int N = 1;\n uniform int n = N;", "initializer of 'n'"),
        ("uniform float a;\n void f() { a = 1.0; }", "can't modify a uniform"),
        ("uniform float a;\n uniform float b c;", "syntax error"),
        ("struct S { sampler2D s; };\n uniform S s;", "a uniform of its own"),
        ("layout(binding = 0) uniform atomic_uint c;\n void f() { missing; }", "undeclared"),
    ],
)
def test_errors_are_at_the_line_of_the_source(third_and_fourth_lines, message):
    with pytest.raises(scry.CompileError, match=message) as caught:
        scry.Kernel(f"{HEAD}{third_and_fourth_lines}\nvoid main() {{}}")
    assert caught.value.line == 4


def test_the_sanitizer_names_the_line_of_the_source():
    kernel = scry.Kernel(f"""{HEAD}{OUT}uniform int at =
        9; layout(binding = 1) uniform atomic_uint unused;
        void main() {{
            x[at] = 1.0;
        }}""")
    with pytest.raises(scry.SanitizerError) as caught, scry.device("sanitizer"):
        run(kernel, 4)
    assert caught.value.line == 7
