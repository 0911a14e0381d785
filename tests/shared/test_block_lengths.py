"""Blocks whose arrays are sized by a constant, or declared with one element."""

import pickle

import numpy as np
import pytest
from glsl_kernels import supported

import scry
from scry._compiler.frontends import compile_shader
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.passes.strip import strip_debug

HEAD = """#version 450
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shared_memory_block : enable
"""
CONSTANT = "layout(constant_id = 0) const int N = 4;\n"
STRUCTS = """
struct Inner { vec2 pair; float run[N]; bool flag; };
struct Outer { float first; Inner inner[2]; vec3 last; };
"""
MEMBERS = [
    "float head[N]; float tail;",
    "float head[N]; vec4 wide; float tail;",
    "vec3 head[2 * N + 1]; float tail;",
    "float grid[N][3]; vec2 rows[N][2]; float tail;",
    "mat2x3 turns[N]; layout(row_major) mat2x3 others[N]; float tail;",
    "Outer outer; float tail; Inner more[N];",
    "float head[N]; double fine; dvec3 finer[N]; float tail;",
]
BLOCKS = [
    "layout(binding = 0) buffer",
    "layout(binding = 0) uniform",
    "layout(push_constant) uniform",
    "layout(binding = 0, std140) buffer",
    "layout(scalar) layout(binding = 0) readonly buffer",
    "layout(scalar) uniform; layout(binding = 0) uniform",
]


def source(block, members, length=CONSTANT):
    return (
        f"{HEAD}{length}{STRUCTS}{block} B {{ {members} }} b; void main() {{ float t = b.tail; }}"
    )


def without_notes(spirv):
    module = Module.parse(spirv)
    return module.replace(i for i in module.instructions if i.op != Op.ModuleProcessed)


@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_that_grows_is_laid_out_as_with_a_literal_length(block):
    for members in MEMBERS:
        kernel = scry.Kernel(source(block, members), constants={"N": 7})
        literal = scry.Kernel(source(block, members, "const int N = 7;"))
        again = scry.Kernel(kernel.specialize(N=5).spirv, constants={"N": 7})
        for each in (kernel, again, pickle.loads(pickle.dumps(kernel))):
            assert each.dtype("b") == literal.dtype("b"), members


@pytest.mark.parametrize("members", MEMBERS)
def test_the_rule_of_a_module_from_elsewhere_is_inferred(members):
    text = source(BLOCKS[0], members).replace("#extension GL_EXT_scalar", "//")
    spirv = without_notes(compile_shader(text).spirv).to_bytes()
    literal = scry.Kernel(source(BLOCKS[0], members, "const int N = 7;"))
    assert scry.Kernel(spirv, constants={0: 7}).dtype("b") == literal.dtype("b")


def test_a_block_keeps_its_layout_while_everything_fits():
    kernel = scry.Kernel(source(BLOCKS[0], MEMBERS[0]), constants={"N": 2})
    assert kernel.dtype("b").fields["tail"][1] == 16


def test_an_overlap_that_cant_be_mended_names_the_member():
    placed = scry.Kernel(source(BLOCKS[0], "float head[N]; layout(offset = 16) float tail;"))
    with pytest.raises(scry.UnsupportedError, match="'head' would overlap 'tail' in the block B"):
        placed.specialize(N=5)
    with pytest.raises(scry.UnsupportedError, match="'head' would overlap 'tail'"):
        scry.Kernel(source(BLOCKS[0], MEMBERS[0]), constants={"N": 2**30})
    # Both std430 and scalar fit the default, and they part at 5.
    unclear = strip_debug(Module.parse(scry.Kernel(source(BLOCKS[0], MEMBERS[1])).spirv))
    with pytest.raises(scry.ArgumentError, match="'m0' would overlap 'm1'"):
        scry.Kernel(unclear.to_bytes(), constants={0: 5})


def test_members_move_up_to_one_that_is_placed_by_hand():
    members = "float head[N]; float next; layout(offset = 64) float tail;"
    fields = scry.Kernel(source(BLOCKS[0], members), constants={"N": 6}).dtype("b").fields
    assert (fields["next"][1], fields["tail"][1]) == (24, 64)


def test_the_device_sees_the_new_layout(device):
    kernel = scry.Kernel(
        f"""{HEAD}{CONSTANT}
        struct Row {{ int cells[N]; int sum; }};
        layout(binding = 0) buffer B {{ int head[N + 1]; int tail; Row rows[]; }};
        layout(binding = 1) uniform U {{ int weights[N]; int bias; }};
        layout(push_constant) uniform P {{ int steps[N]; int last; }};
        void main() {{
            for (int i = 0; i <= N; i++) head[i] = bias;
            tail = last;
            for (int r = 0; r < rows.length(); r++) {{
                for (int i = 0; i < N; i++) rows[r].cells[i] = weights[i] + r * steps[i];
                rows[r].sum = -1;
            }}
        }}""",
        constants={"N": 5},
    )
    words, weights = device.zeros(19, np.int32), [1, 2, 3, 4, 5]
    kernel.dispatch(1, words.untyped(), weights=weights, bias=7, steps=[10] * 5, last=8)
    assert words.download().tolist() == [*[7] * 6, 8, *weights, -1, 11, 12, 13, 14, 15, -1]


def test_a_workgroup_block_grows_too(device):
    kernel = scry.Kernel(
        f"""{HEAD}{CONSTANT}
        shared Tile {{ int head[N]; int tail; }};
        layout(binding = 0) buffer X {{ int x[]; }};
        void main() {{ tail = 9; for (int i = 0; i < N; i++) head[i] = 1; x[0] = tail; }}""",
        constants={"N": 6},
    )
    result = np.zeros(1, np.int32)
    supported(device, kernel).dispatch(1, result)
    assert result[0] == 9


def old_style(members, body, top=""):
    return scry.Kernel(f"""#version 450
        layout(local_size_x = 8) in; {top}
        layout(binding = 0) restrict buffer B {{ {members} }};
        void main() {{ int i = int(gl_LocalInvocationIndex); {body} }}""")


def test_a_last_array_of_one_element_covers_the_view_and_no_more(device):
    buffer = device.zeros(128, np.int32)
    kernel = old_style("int v[1];", "if (i < 5) atomicAdd(v[i], i + v.length());")
    for each in (kernel, scry.Kernel(kernel.spirv)):
        each.dispatch(1, buffer[:5])
    assert buffer.download()[:6].tolist() == [2, 4, 6, 8, 10, 0]
    old_style("int v[1];", "v[i] = 1;").dispatch(1, buffer[64:68])
    assert buffer.download()[63:72].tolist() == [0, 1, 1, 1, 1, 0, 0, 0, 0]


def test_a_header_before_it_takes_a_record_of_any_length(device):
    kernel = old_style("int n; ivec2 v[1];", "if (i < n) v[i].y = i + 1;")
    assert kernel.dtype("B")["v"].shape == kernel.bindings[0].dtype["v"].shape == (1, 2)
    for dtype, count in ((kernel.dtype("B"), 1), (kernel.dtype("B", 3), 3)):
        packed = np.dtype([("n", np.int32), ("v", np.int32, (count, 2))])
        for record in (np.zeros(1, dtype), np.zeros(1, packed)):
            record["n"] = count
            kernel.dispatch(1, record)
            assert record["v"][0, :, 1].tolist() == [1, 2, 3][:count]


def test_it_is_still_copied_as_one_element(device):
    body = (
        "if (i == 0) { v[n] = 5; int old[1] = v; v[n - 2] = 6; n = old[0]; v = int[](v[0] + 1); }"
    )
    record = np.array([2, 3, 0, 0], np.int32)
    words = device.upload(record)
    old_style("int n; int v[1];", body).dispatch(1, words.untyped())
    assert words.download().tolist() == [3, 7, 0, 5]


@pytest.mark.parametrize("language", ["glsl", "wgsl"])
def test_other_arrays_of_one_element_stay_that_short(device, language):
    kernel = old_style("int v[N];", "v[i] = 1;", "layout(constant_id = 0) const int N = 1;")
    if language == "wgsl":
        kernel = scry.Kernel("""
            @group(0) @binding(0) var<storage, read_write> v: array<i32, 1>;
            @compute @workgroup_size(8) fn main(@builtin(local_invocation_index) i: u32) {
                v[i] = 1;
            }""")
    values = np.zeros(4, np.int32)
    kernel.dispatch(1, values)
    assert values.tolist() == [1, 0, 0, 0]
