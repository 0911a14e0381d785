"""Workgroup memory, barriers, and the values that live across them."""

import numpy as np
import pytest
from glsl_kernels import glsl_kernel, supported

import scry


@pytest.mark.parametrize("size", [1, 3, 37, 64, 256])
def test_tree_reduction(device, size):
    kernel = glsl_kernel(
        device,
        f"""
        layout(binding = 0) readonly buffer Values {{ uint values[]; }};
        layout(binding = 1) buffer Sums {{ uint sums[]; }};
        shared uint tile[{size}];
        void main() {{
            uint l = gl_LocalInvocationIndex;
            tile[l] = values[gl_GlobalInvocationID.x];
            for (uint step = 128; step > 0; step >>= 1) {{
                barrier();
                if (l < step && l + step < {size}) tile[l] += tile[l + step];
            }}
            if (l == 0) sums[gl_WorkGroupID.x] = tile[0];
        }}
        """,
        size=size,
    )
    values = np.random.default_rng(size).integers(0, 2**20, (41, size), np.uint32)
    sums = device.zeros(41, np.uint32)
    kernel.dispatch_groups(41, device.upload(values), sums)
    np.testing.assert_array_equal(sums.download(), values.sum(axis=1))


def test_tiled_matmul_with_ragged_edges(device):
    kernel = glsl_kernel(
        device,
        """
        layout(binding = 0) readonly buffer A { float a[]; };
        layout(binding = 1) readonly buffer B { float b[]; };
        layout(binding = 2) buffer C { float c[]; };
        layout(push_constant) uniform Sizes { uint rows, inner, columns; };
        shared float left[8][9], right[8][16];
        void main() {
            uvec2 l = gl_LocalInvocationID.xy;
            uint row = gl_GlobalInvocationID.y, first = gl_WorkGroupID.x * 16;
            float sums[2] = float[](0, 0);
            for (uint base = 0; base < inner; base += 8) {
                left[l.y][l.x] = row < rows && base + l.x < inner ? a[row * inner + base + l.x] : 0;
                for (uint j = l.x; j < 16; j += 8) {
                    bool inside = base + l.y < inner && first + j < columns;
                    right[l.y][j] = inside ? b[(base + l.y) * columns + first + j] : 0;
                }
                barrier();
                for (uint k = 0; k < 8; k++)
                    for (uint j = 0; j < 2; j++) sums[j] += left[l.y][k] * right[k][l.x + 8 * j];
                barrier();
            }
            for (uint j = 0; j < 2; j++) {
                uint column = first + l.x + 8 * j;
                if (row < rows && column < columns) c[row * columns + column] = sums[j];
            }
        }
        """,
        size=(8, 8, 1),
    )
    rng = np.random.default_rng(1)
    a, b = (rng.integers(-9, 9, shape).astype(np.float32) for shape in ((19, 27), (27, 35)))
    c = device.zeros((19, 35), np.float32)
    buffers = device.upload(a), device.upload(b), c
    kernel.dispatch_groups((3, 3, 1), *buffers, rows=19, inner=27, columns=35)
    np.testing.assert_array_equal(c.download(), a @ b)


def test_barriers_in_calls_and_in_flow_that_differs_between_workgroups(device):
    kernel = glsl_kernel(
        device,
        """
        layout(binding = 0) buffer Values { uint values[]; };
        shared uint tile[30], rounds;
        uint rotate(uint x, uint by) {
            uint l = gl_LocalInvocationIndex;
            tile[l] = x;
            barrier();
            x = tile[(l + by) % 30];
            barrier();
            return x;
        }
        void main() {
            uint l = gl_LocalInvocationIndex, g = gl_WorkGroupID.x, i = g * 30 + l;
            if (g == 3) return;
            uint x = values[i], history[3] = uint[](0, 0, 0);
            bool odd = x % 2 == 1;
            if (l == 29) rounds = g;
            barrier();
            for (uint k = 0; k < rounds; k++) {
                history[(k + l) % 3] += x;
                if (k == 1) continue;
                if (g % 2 == 0) x = rotate(x, k + 1); else x += rotate(x, 7);
                if (k == 4) break;
            }
            values[i] = x + history[l % 3] * (odd ? 3 : 5);
        }
        """,
        size=(5, 3, 2),
    )
    values = np.random.default_rng(2).integers(0, 1000, (8, 30), np.uint32)
    buffer = device.upload(values)
    kernel.dispatch_groups(8, buffer)
    expected = values.copy()
    for g in (0, 1, 2, 4, 5, 6, 7):
        x, kept = values[g], 0
        for k in range(min(g, 5)):
            kept = kept + x * (k % 3 == 0)
            if k != 1:
                x = x + np.roll(x, -7) if g % 2 else np.roll(x, -k - 1)
        expected[g] = x + kept * np.where(values[g] % 2, 3, 5)
    np.testing.assert_array_equal(buffer.download(), expected)


def test_structs_vectors_matrices_and_bools(device):
    kernel = glsl_kernel(
        device,
        """
        layout(binding = 0) buffer Values { vec4 values[]; };
        struct Item { bool flag; vec3 position; mat2 turn; float weights[2]; ivec4 counts; };
        shared Item items[16];
        void main() {
            uint l = gl_LocalInvocationIndex;
            vec4 v = values[gl_GlobalInvocationID.x];
            items[l] = Item(v.x > 0, v.yzw, mat2(v), float[](v.w, v.x), ivec4(v));
            items[l].position[l % 3] += 100;
            barrier();
            Item other = items[15 - l];
            vec4 result = vec4(other.position, other.flag) + other.counts.wzyx;
            result.xy += items[15 - l].turn[l % 2] * items[15 - l].weights[l / 8];
            values[gl_GlobalInvocationID.x] = result;
        }
        """,
        size=16,
    )
    values = np.random.default_rng(3).integers(-9, 9, (3, 16, 4)).astype(np.float32)
    buffer = device.upload(values)
    kernel.dispatch_groups(3, buffer)
    expected = np.zeros_like(values)
    for g, lane in np.ndindex(3, 16):
        v = values[g, 15 - lane]
        expected[g, lane] = np.append(v[1:], v[0] > 0) + v[::-1]
        expected[g, lane, (15 - lane) % 3] += 100
        expected[g, lane, :2] += v.reshape(2, 2)[lane % 2] * v[0 if lane >= 8 else 3]
    np.testing.assert_array_equal(buffer.download(), expected)


def test_narrow_and_wide_scalars(device):
    kernel = glsl_kernel(
        device,
        """
        layout(binding = 0) buffer Values { uint values[]; };
        shared uint8_t bytes[33];
        shared double doubles[33];
        shared float16_t halves[33];
        void main() {
            uint l = gl_LocalInvocationIndex, x = values[gl_GlobalInvocationID.x];
            bytes[l] = uint8_t(x); doubles[l] = x * 1e6lf; halves[l] = float16_t(x);
            barrier();
            values[gl_GlobalInvocationID.x] = uint(bytes[(l + 1) % 33])
                + uint(doubles[(l + 2) % 33] / 1e6lf + 0.5lf) + uint(halves[(l + 3) % 33]);
        }
        """,
        size=33,
    )
    values = np.random.default_rng(4).integers(0, 2000, (4, 33), np.uint32)
    buffer = device.upload(values)
    kernel.dispatch_groups(4, buffer)
    expected = np.roll(values & 255, -1, 1) + np.roll(values, -2, 1) + np.roll(values, -3, 1)
    np.testing.assert_array_equal(buffer.download(), expected)


ZEROED = {
    "wgsl": """
        @group(0) @binding(0) var<storage, read_write> sums: array<u32>;
        struct Tile { count: atomic<u32>, cells: array<vec2u, 300> }
        var<workgroup> tile: Tile;
        @compute @workgroup_size(64)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) l: u32) {
            for (var k = l; k < 300u; k += 64u) { tile.cells[k] += vec2u(k, 1u); }
            atomicAdd(&tile.count, 1u);
            workgroupBarrier();
            sums[id.x] = atomicLoad(&tile.count) + tile.cells[299u - l].x + tile.cells[l].y;
        }
    """,
    "glsl": """
        layout(binding = 0) buffer Sums { uint sums[]; };
        shared uint count = {};
        shared uvec2 cells[300] = {};
        void main() {
            uint l = gl_LocalInvocationIndex;
            for (uint k = l; k < 300; k += 64) cells[k] += uvec2(k, 1);
            atomicAdd(count, 1);
            barrier();
            sums[gl_GlobalInvocationID.x] = count + cells[299 - l].x + cells[l].y;
        }
    """,
}


@pytest.mark.parametrize("language", ZEROED)
def test_each_workgroup_starts_with_zeros(device, language):
    if language == "wgsl":
        kernel = supported(device, scry.Kernel(ZEROED[language]))
    else:
        kernel = glsl_kernel(device, ZEROED[language], "EXT_null_initializer")
    sums = device.zeros((50, 64), np.uint32)
    for _ in range(2):
        kernel.dispatch_groups(50, sums)
    np.testing.assert_array_equal(sums.download(), np.tile(64 + 299 - np.arange(64) + 1, (50, 1)))


def test_blocks_with_explicit_layout_alias(device):
    kernel = glsl_kernel(
        device,
        """
        layout(binding = 0) buffer Values { uint values[]; };
        shared Words { uint words[64]; };
        shared Floats { layout(offset = 16) vec4 floats[15]; };
        void main() {
            uint l = gl_LocalInvocationIndex;
            words[l] = values[gl_GlobalInvocationID.x];
            barrier();
            values[gl_GlobalInvocationID.x] = uint(floats[l % 15].y);
        }
        """,
        "EXT_shared_memory_block",
    )
    values = np.arange(128, dtype=np.float32).reshape(2, 64)
    buffer = device.upload(values.view(np.uint32))
    kernel.dispatch_groups(2, buffer)
    np.testing.assert_array_equal(buffer.download(), values[:, 5 + 4 * (np.arange(64) % 15)])


def test_a_barrier_orders_buffer_accesses_in_a_workgroup(device):
    kernel = glsl_kernel(
        device,
        """
        layout(binding = 0) coherent buffer Values { uint values[]; };
        void main() {
            uint l = gl_LocalInvocationIndex, i = gl_GlobalInvocationID.x;
            for (uint step = 1; step < 128; step *= 2) {
                uint before = l >= step ? values[i - step] : 0;
                memoryBarrierBuffer(); barrier();
                values[i] += before;
                memoryBarrierBuffer(); barrier();
            }
        }
        """,
        size=128,
    )
    values = np.random.default_rng(5).integers(0, 1000, (6, 128), np.uint32)
    buffer = device.upload(values)
    kernel.dispatch_groups(6, buffer)
    np.testing.assert_array_equal(buffer.download(), values.cumsum(axis=1))


@pytest.mark.parametrize("space", ["private", "workgroup"])
def test_bools_in_wgsl_arrays_and_structs_do_not_overlap(device, space):
    values = np.arange(4, dtype=np.uint32)
    scry.Kernel(f"""
        struct Flags {{ on: bool, pairs: array<vec2<bool>, 2>, count: u32 }}
        var<{space}> flags: array<Flags, 2>;
        @group(0) @binding(0) var<storage, read_write> x: array<u32>;
        @compute @workgroup_size(1) fn main() {{
            flags[x[1]] = Flags(true, array(vec2(false, true), vec2(true, false)), 7u);
            for (var i = 0u; i < 4u; i++) {{
                x[i] = u32(flags[1].pairs[i / 2u][i % 2u]) + flags[i % 2u].count;
            }}
        }}""").dispatch(1, values)
    assert values.tolist() == [0, 8, 1, 7]
