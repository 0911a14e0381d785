"""Slices at any offset can be copied, filled and bound, and nothing beside them changes."""

import numpy as np
import pytest

import scry

ADD = """
@group(0) @binding(0) var<storage> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> sums: array<u32>;
@compute @workgroup_size(32) fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&sums) { sums[id.x] += source[id.x] + arrayLength(&source); }
}
"""
# Each binding gets its own elements, wherever the two views lie.
TWO_WRITERS = """#version 450
layout(binding = 0) buffer A { uint a[]; };
layout(binding = 1) buffer B { uint b[]; };
layout(push_constant) uniform P { uint in_a; uint in_b; };
void main() { a[in_a] += 1000; b[in_b] += 2000; }
"""
STARTS = [*range(6), 16, 63, 64, 65, 128]


def test_slices_follow_python(device):
    data = np.arange(30, dtype=np.int16).reshape(10, 3)
    buffer = scry.upload(data)
    ends = [None, 0, 3, 10, 99, -1, -4, -99, np.int64(2)]
    for rows in (slice(a, b) for a in ends for b in ends):
        np.testing.assert_array_equal(buffer[rows].download(), data[rows], strict=True)
    np.testing.assert_array_equal(buffer[2:9][1:-1][-2].download(), data[6])
    for rows in (
        slice(0, 4, 2),
        slice(4, 0, -1),
        slice(0, 4, 0),
        slice(1.5),
        10,
        [1],
        (slice(None), 1),
    ):
        with pytest.raises(scry.ArgumentError):
            buffer[rows]


def test_slices_at_any_offset_are_bound(device):
    kernel, data = scry.Kernel(ADD), np.arange(400, dtype=np.uint32)
    buffer = scry.upload(data)
    for length in (0, 1, 7, 7, 40):
        for start in STARTS:
            source, sums = slice(start, start + length), slice(192 + start, 192 + start + length)
            kernel.dispatch(64, buffer[source], buffer[sums])
            data[sums] += data[source] + length
    np.testing.assert_array_equal(buffer.download(), data)


def test_a_view_at_an_odd_byte_is_bound(device):
    data = np.arange(64, dtype=np.uint8)
    buffer = scry.upload(data)
    scry.Kernel(ADD).dispatch(3, buffer[1:13].view(np.uint32), buffer[23:35].untyped())
    data[23:35].view(np.uint32)[:] += data[1:13].view(np.uint32) + 3
    np.testing.assert_array_equal(buffer.download(), data)


@pytest.mark.parametrize(("a", "b"), [(0, 0), (1, 1), (0, 1), (1, 0), (1, 2), (0, 64), (3, 64)])
def test_overlapping_views_are_both_written(device, a, b):
    kernel, data = scry.Kernel(TWO_WRITERS), np.arange(200, dtype=np.uint32)
    buffer = scry.upload(data)
    for in_a, in_b in [(80, 5), (70, 30)]:
        kernel.dispatch(1, buffer[a : a + 100], buffer[b : b + 100], in_a=in_a, in_b=in_b)
        data[a + in_a] += 1000
        data[b + in_b] += 2000
    np.testing.assert_array_equal(buffer.download(), data)


def test_a_uniform_block_at_any_offset(device):
    kernel = scry.Kernel("""
        struct P { a: u32, b: u32, c: u32 }
        @group(0) @binding(0) var<uniform> p: P;
        @group(0) @binding(1) var<storage, read_write> total: u32;
        @compute @workgroup_size(1) fn main() { total += p.c; }""")
    table = scry.upload([(0, 0, n) for n in range(70)], kernel.dtype("p"))
    total = scry.zeros((), np.uint32)
    for n in range(70):
        kernel.dispatch(1, table[n:], total)
        kernel.dispatch(1, table[n : n + 1], total)
    assert total.download() == 2 * sum(range(70))


@pytest.mark.parametrize("name", ["uint8", "uint16"])
def test_odd_slices_of_small_elements_keep_their_length(device, name):
    kernel = scry.Kernel(f"""#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types : enable
        layout(binding = 0) buffer A {{ {name}_t a[]; }};
        void main() {{ for (int i = 0; i < a.length(); i++) a[i] += {name}_t(a.length()); }}""")
    if kernel.requires - device.info.features:
        pytest.skip(f"needs {kernel.requires}")
    data = np.zeros(140, name)
    buffer = scry.upload(data)
    for start in STARTS:
        for length in (1, 3, 6):
            kernel.dispatch(1, buffer[start : start + length])
            data[start : start + length] += length
    np.testing.assert_array_equal(buffer.download(), data)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("u1", 7), ("i2", -2), ("f4", 1.5), ("f8", 0.1), ("u8", 2**64 - 1), ("u1,u2", (1, 515))],
)
def test_fills_and_uploads_at_any_offset(device, dtype, value):
    size = np.dtype(dtype).itemsize
    data = np.arange(200, dtype=np.uint8)
    for start in range(5):
        for length in (0, 1, 2, 3, 11):
            buffer, expected = scry.upload(data), data.copy()
            for at, fill in [(start, True), (start + 100, False)]:
                part = slice(at, at + length * size)
                expected[part].view(dtype)[:] = value
                view = buffer[part].view(dtype)
                view.fill(value) if fill else view.upload([value] * length)
            np.testing.assert_array_equal(buffer.download(), expected)


@pytest.mark.parametrize("length", [1, 6, 64, 100_001])
def test_overlapping_copies(device, length):
    data = np.random.default_rng(0).integers(0, 256, length + 8, np.uint8)
    buffer = scry.upload(data)
    for to, start in [(0, 1), (1, 0), (4, 0), (0, 8), (3, 3), (7, 2)]:
        buffer[to : to + length].copy_from(buffer[start : start + length])
        data[to : to + length] = data[start : start + length].copy()
    np.testing.assert_array_equal(buffer.download(), data)


def test_a_view_past_the_binding_limit_gives_the_limit(open_device):
    kernel = scry.Kernel(ADD)
    device = open_device("vulkan", limits={"storage_binding_size": 4096})
    buffer = device.zeros(2048, np.uint32)
    with pytest.raises(scry.ScryError, match="'sums'.* 8,192 bytes.* is 4096 .*slices"):
        kernel.dispatch(1, buffer[:1024], buffer)
    kernel.dispatch(1024, buffer[:1024], buffer[1024:])
    assert buffer.download().tolist() == [0] * 1024 + [1024] * 1024
    device.close()
