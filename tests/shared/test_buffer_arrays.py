"""Arrays of buffers, which take a list."""

import numpy as np
import pytest

import scry

HEAD = """#version 460
#extension GL_EXT_nonuniform_qualifier : require
#define ID gl_LocalInvocationID.x
#define OWN(array, count) array[nonuniformEXT(ID % count)]
layout(local_size_x = 6) in;
layout(binding = 0) buffer R { int result[]; };
"""
POKE = scry.Kernel(
    HEAD
    + """layout(binding = 1) buffer B { int head; int v[]; } parts[];
    layout(push_constant) uniform P { uint part; uint i; };
    void main() { if (ID == 0) { result[0] = parts[part].v[i]; parts[part].v[i] = -1; } }"""
)


def ints(*values):
    return scry.upload(np.array(values, np.int32))


@pytest.mark.parametrize("length", ["3", ""], ids=["fixed", "run-time"])
def test_each_invocation_picks_its_own_buffer(device, length):
    kernel = scry.Kernel(
        HEAD
        + f"""layout(binding = 1) buffer B {{ int v[]; }} parts[{length}];
        void main() {{
            result[ID] = 10 * OWN(parts, 3).v[0] + OWN(parts, 3).v.length();
            atomicAdd(OWN(parts, 3).v[1], int(ID));
        }}"""
    )
    parts, result = [ints(1, 0), ints(2, 0, 0), ints(3, 0, 0, 0)], np.zeros(6, np.int32)
    kernel.dispatch(6, result, parts)
    assert result.tolist() == [12, 23, 34] * 2
    assert [part.download()[1] for part in parts] == [3, 5, 7]


def test_a_list_may_change_its_length_and_hold_arrays(device):
    kernel = scry.Kernel(
        HEAD
        + """layout(binding = 1) readonly buffer B { int v[]; } parts[];
        layout(push_constant) uniform P { uint n; };
        void main() {
            result[ID] = 0;
            for (uint i = 0; i < n; i++) result[ID] += parts[i].v[ID];
        }"""
    )
    rows, result = np.arange(30, dtype=np.int32).reshape(5, 6), np.zeros(6, np.int32)
    for count in (1, 5, 2):
        kernel.dispatch(6, result, [scry.upload(rows[0]), *rows[1:count]], n=count)
        assert result.tolist() == rows[:count].sum(0).tolist()


def test_uniform_blocks_and_two_types_on_one_binding(device):
    kernel = scry.Kernel(
        HEAD
        + """layout(binding = 1) uniform U { int scale; ivec4 terms; } blocks[2];
        layout(binding = 2) buffer A { int v[]; } as_ints[];
        layout(binding = 2) buffer B { float v[]; } as_floats[];
        void main() {
            result[ID] = OWN(blocks, 2).scale * blocks[1].terms[ID % 4] + as_ints[0].v[0];
            result[ID] += int(as_floats[nonuniformEXT(1)].v[0]);
        }"""
    )
    blocks = [{"scale": 1, "terms": (0, 0, 0, 0)}, {"scale": 10, "terms": (1, 2, 3, 4)}]
    result = np.zeros(6, np.int32)
    kernel.dispatch(6, result, blocks, [ints(100), scry.upload(np.array([1000], np.float32))])
    assert (result - 1100).tolist() == [1, 20, 3, 40, 1, 20]


def test_a_binding_array_in_wgsl(device):
    kernel = scry.Kernel(
        """
        enable wgpu_binding_array;
        struct Part { v: array<i32> }
        @group(0) @binding(0) var<storage, read_write> parts: binding_array<Part, 2>;
        @compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32) {
            parts[i].v[1] = parts[1 - i].v[0];
        }"""
    )
    parts = [ints(1, 0), ints(2, 0)]
    kernel.dispatch(2, [part.untyped() for part in parts])
    assert [part.download().tolist() for part in parts] == [[1, 2], [2, 1]]


@pytest.mark.parametrize(("part", "i"), [(2, 0), (2**32 - 1, 0), (0, 2), (1, 1), (0, 2**30)])
def test_a_bad_index_stays_inside_the_arrays(device, part, i):
    memory = scry.upload(np.full((3, 64), 7, np.int32))
    parts, result = [memory[0][:3], memory[1][:2]], ints(9)
    for view in parts:
        view[1:].fill(5)
    before = memory.download()
    POKE.dispatch(1, result, [view.untyped() for view in parts], part=part, i=i)
    robust = "robust_access" in device.info.features
    assert result.item() in ({0} if robust else {0, 5})
    assert set(before[memory.download() != before]) <= (set() if robust else {5})


def test_a_graph_holds_a_list(device):
    parts, result = [ints(0, 1).untyped(), ints(0, 2).untyped()], ints(0)
    with device.record() as graph:
        POKE.dispatch(1, result, parts, part=1, i=0)
    graph.replay()
    assert (result.item(), parts[1].view(np.int32).download()[1]) == (2, -1)


def test_the_sanitizer_names_the_element():
    with scry.device("sanitizer"):
        parts = [ints(0, 1).untyped(), ints(0, 2).untyped()]
        with pytest.raises(scry.SanitizerError, match="index 2 is outside an array of 2 buffers"):
            POKE.dispatch(1, ints(0), parts, part=2, i=0)
        with pytest.raises(scry.SanitizerError, match=r"parts\[0\]\.v\[1\]: index 1 is outside"):
            POKE.dispatch(1, ints(0), parts, part=0, i=1)
