"""An index that is out of range never crashes, and never leaves its array or its view."""

import numpy as np
import pytest

import scry

# Just past the end, far past it, where byte offsets wrap round 32 bits, and negative.
BAD = [4, 5, 1000, 1 << 28, (1 << 28) + 1, 1 << 30, (1 << 30) + 1, 1 << 31, (1 << 32) - 1]
VALUES = [10, 11, 12, 13]
GUARD = 77
MARGIN = 64  # Words on each side of a view: 256 bytes suit any device's alignment.


def glsl(declarations, body):
    return f"""
    #version 450
    layout(local_size_x = 1) in;
    layout(push_constant) uniform Params {{ uint i; }};
    layout(binding = 0) buffer Result {{ uint result[]; }};
    {declarations}
    void main() {{ {body} }}
    """


def wgsl(declarations, body):
    return f"""
    struct Params {{ i: u32 }}
    var<immediate> params: Params;
    @group(0) @binding(0) var<storage, read_write> result: array<u32>;
    {declarations}
    @compute @workgroup_size(1) fn main() {{ let i = params.i; {body} }}
    """


def storage(members):
    return f"layout(binding = 1) buffer Data {{ {members} }};"


def wgsl_storage(type_name):
    return f"@group(0) @binding(1) var<storage, read_write> data: {type_name};"


def allowed_reads(device):
    return {0} if "robust_access" in device.info.features else {0, *VALUES}


# Declarations, one of four words that hold VALUES, and the words of the view before and after.
BUFFERS = {
    "runtime array": (storage("uint a[];"), "a[i]", 0, 0),
    "signed index": (storage("uint a[];"), "a[int(i)]", 0, 0),
    "after a header": (storage("uint head[4]; uint a[];"), "a[i]", 4, 0),
    "fixed array": (storage("uint head[4]; uint a[4]; uint tail[4];"), "a[i]", 4, 4),
    "vector": (storage("uvec4 head; uvec4 a; uvec4 tail;"), "a[i]", 4, 4),
    "inner array": (storage("uint a[][4];"), "a[1][i]", 4, 4),
    "inner vector": (storage("uvec4 a[];"), "a[1][i]", 4, 4),
    "inner struct": ("struct S { uint m[4]; };" + storage("S a[3];"), "a[1].m[i]", 4, 4),
    "wgsl runtime array": (wgsl_storage("array<u32>"), "data[i]", 0, 0),
    "wgsl inner array": (wgsl_storage("array<array<u32, 4>>"), "data[1][i]", 4, 4),
    "wgsl member": (
        "struct S { head: vec4u, a: array<u32, 4>, tail: vec4u }" + wgsl_storage("S"),
        "data.a[i]",
        4,
        4,
    ),
}


@pytest.mark.parametrize("name", BUFFERS)
def test_a_buffer_index_stays_in_its_array(device, name):
    declarations, element, before, after = BUFFERS[name]
    template = wgsl if name.startswith("wgsl") else glsl
    kernel = scry.Kernel(template(declarations, f"result[0] = {element}; {element} = 99u;"))
    start = MARGIN + before
    initial = np.full(start + 4 + after + MARGIN, GUARD, np.uint32)
    initial[start : start + 4] = VALUES
    result = device.zeros(1, np.uint32)

    for index in [3, *BAD]:
        memory = device.upload(initial)
        kernel.dispatch(1, result, memory[MARGIN:-MARGIN].untyped(), i=index)
        changed = np.flatnonzero(memory.download() != initial) - start
        if index == 3:
            assert (result.download()[0], changed.tolist()) == (13, [3])
        else:
            assert result.download()[0] in allowed_reads(device), index
            assert set(changed) <= (set() if allowed_reads(device) == {0} else {0, 1, 2, 3}), index


@pytest.mark.parametrize("stride", [3, 4])
def test_a_wide_element_doesnt_wrap_into_the_view(device, stride):
    declarations = f"struct S {{ uint m[{stride}]; }};" + storage("S a[];")
    kernel = scry.Kernel(glsl(declarations, "result[0] = a[i].m[1]; a[i].m[1] = 99;"))
    initial = np.full(4 * stride, GUARD, np.uint32)
    initial[1::stride] = VALUES
    result = device.zeros(1, np.uint32)
    for index in [(1 << 32) // (4 * stride) + step for step in (-1, 0, 1, 2)]:
        memory = device.upload(initial)
        kernel.dispatch(1, result, memory.untyped(), i=index)
        assert result.download()[0] in allowed_reads(device), index
        changed = np.flatnonzero(memory.download() != initial)
        assert set(changed % stride) <= (set() if allowed_reads(device) == {0} else {1}), index


def test_a_loop_that_runs_off_a_buffer_reads_nothing_else(device):
    body = """uint t = gl_LocalInvocationID.x; result[t] = 0;
        for (uint k = 0; k < i; k++) result[t] += a[t + 2 * k].x + a[t + 2 * k].y;"""
    kernel = scry.Kernel(glsl(storage("uvec2 a[];"), body).replace("size_x = 1", "size_x = 2"))
    memory = device.upload(np.repeat(np.uint32([1, 1000]), [6, 58]))
    result = device.zeros(2, np.uint32)
    kernel.dispatch(2, result, memory[:6], i=8)
    clamped = [] if "robust_access" in device.info.features else [[16, 16]]
    assert result.download().tolist() in [[4, 2], *clamped]


def test_an_atomic_stays_in_its_array(device):
    declarations = storage("uint head; uint a[4]; uint tail[4];")
    kernel = scry.Kernel(glsl(declarations, "result[0] = atomicAdd(a[i], 100);"))
    initial = np.array([GUARD, *VALUES, *[GUARD] * 4], np.uint32)
    result = device.zeros(1, np.uint32)
    for index in BAD:
        memory = device.upload(initial)
        kernel.dispatch(1, result, memory.untyped(), i=index)
        assert result.download()[0] in allowed_reads(device), index
        np.testing.assert_array_equal(memory.download()[initial == GUARD], GUARD)


def test_a_uniform_index_stays_in_its_array(device):
    declarations = "layout(binding = 1) uniform Data { uvec4 head; uvec4 a[4]; uvec4 tail[4]; };"
    kernel = scry.Kernel(glsl(declarations, "uvec4 v = a[i]; result[0] = v.x + v.y;"))
    words = np.full((9, 4), GUARD, np.uint32)
    words[1:5, 0], words[1:5, 1] = VALUES, 0
    result, memory = device.zeros(1, np.uint32), device.upload(words)
    for index in [2, *BAD]:
        kernel.dispatch(1, result, memory.untyped(), i=index)
        assert result.download()[0] in ({12} if index == 2 else allowed_reads(device)), index


def test_a_64_bit_index_isnt_cut_to_32(device):
    if "i64" not in device.info.features:
        pytest.skip("the device has no 64-bit integers")
    source = glsl(storage("uint a[];"), "result[0] = a[(uint64_t(i) << 32) + 1];").replace(
        "450",
        "450\n#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require"
        "\n#extension GL_EXT_shader_64bit_indexing : require",
    )
    result = device.zeros(1, np.uint32)
    kernel, memory = scry.Kernel(source), device.upload(VALUES, np.uint32)
    kernel.dispatch(1, result, memory, i=0)
    assert result.download()[0] == 11
    kernel.dispatch(1, result, memory, i=1)
    assert result.download()[0] in allowed_reads(device) - {11}


FILL = "s.head = 77; s.tail = 77; for (uint k = 0; k < 4; k++) s.a[k] = 10 + k;"
REPORT = "result[1] = s.head; result[2] = s.tail;"
USE = FILL + "result[0] = s.a[i]; s.a[i] = 99;" + REPORT
ARRAY = "struct S { uint head; uint a[4]; uint tail; };"
WGSL_ARRAY = "struct S { head: u32, a: array<u32, 4>, tail: u32 }"
WGSL_USE = USE.replace("uint k = 0; k < 4; k++) s.a[k] = 10 + k;", "var k = 0u; k < 4; k++) {}")
WGSL_USE = WGSL_USE.replace("{}", "{ s.a[k] = 10 + k; }")
LOCALS = {
    "shared": glsl(ARRAY + "shared S s;", USE),
    "private": glsl(ARRAY + "S s;", USE),
    "local": glsl(ARRAY, "S s;" + USE),
    "signed": glsl(ARRAY + "shared S s;", USE.replace("[i]", "[int(i)]")),
    "vector": glsl("struct S { uint head; uvec4 a; uint tail; }; shared S s;", USE),
    "vector value": glsl(
        "struct S { uint head; uvec4 a; uint tail; };",
        "S s;" + FILL + "result[0] = (s.a + 0)[i];" + REPORT,
    ),
    "matrix": glsl(
        "struct S { uint head; mat4 a; uint tail; }; shared S s;",
        FILL.replace("10 + k", "vec4(10 + k)")
        + "result[0] = uint(s.a[i][i]); s.a[i][i] = 99;"
        + REPORT,
    ),
    "parameter": glsl(
        ARRAY + "void use(inout S s) { result[0] = s.a[i]; s.a[i] = 99; }",
        "S s;" + FILL + "use(s);" + REPORT,
    ),
    "constant table": glsl(
        "const uint table[4] = uint[](10, 11, 12, 13);",
        "result[0] = table[i]; result[1] = 77; result[2] = 77;",
    ),
    "wgsl workgroup": wgsl(WGSL_ARRAY + "var<workgroup> s: S;", WGSL_USE),
    "wgsl private": wgsl(WGSL_ARRAY + "var<private> s: S;", WGSL_USE),
    "wgsl local": wgsl(WGSL_ARRAY, "var s: S;" + WGSL_USE),
}


@pytest.mark.parametrize("name", LOCALS)
def test_a_local_index_stays_in_its_array(device, name):
    kernel, result = scry.Kernel(LOCALS[name]), device.zeros(3, np.uint32)
    for index in [1, *BAD]:
        kernel.dispatch(1, result, i=index)
        read, head, tail = result.download()
        assert read in ({11} if index == 1 else {0, *VALUES}), index
        assert (head, tail) == (GUARD, GUARD), index


def test_a_push_constant_index_stays_in_its_array(device):
    source = glsl("", "result[0] = a[i];").replace("uint i;", "uint i; uint a[4]; uint tail[4];")
    kernel, result = scry.Kernel(source), device.zeros(1, np.uint32)
    for index in [1, *BAD]:
        kernel.dispatch(1, result, i=index, a=VALUES, tail=[GUARD] * 4)
        assert result.download()[0] in ({11} if index == 1 else {0, *VALUES}), index


def test_an_empty_view_touches_no_neighbour(device):
    kernel = scry.Kernel(glsl(storage("uint a[];"), "a[i] = 99; result[0] = 1;"))
    memory = device.upload(np.full(2 * MARGIN, GUARD, np.uint32))
    for index in [0, *BAD]:
        kernel.dispatch(1, device.zeros(1, np.uint32), memory[MARGIN:MARGIN], i=index)
    np.testing.assert_array_equal(memory.download(), GUARD)


def test_an_index_that_turns_out_to_be_a_constant_may_be_out_of_range(device):
    kernel = scry.Kernel("""#version 450
        layout(binding = 0) buffer Data { int data[2]; };
        shared int cells[2];
        void main() {
            int own[2] = int[](data[0], 7), beyond = 5;
            if (data[0] == 9) {
                own[beyond] = cells[-beyond] + data[beyond];
                cells[beyond] = own[-beyond];
            }
            data[1] = own[data[0]];
        }""")
    data = scry.upload(np.int32([1, 0]))
    kernel.dispatch(1, data)
    assert data.download().tolist() == [1, 7]


def test_the_largest_constant_index_is_out_of_range_like_any_other(device):
    kernel = scry.Kernel("""#version 450
        layout(binding = 0) buffer X { uint x[]; };
        void put(uint at) { atomicAdd(x[at], 2); x[0] = 1; }
        void main() { put(0xffffffffu); }""")
    x = device.upload(np.uint32([5, 6]))
    kernel.dispatch(1, x)
    assert x.download().tolist() in ([1, 6], [1, 8])  # Dropped, or clamped.
