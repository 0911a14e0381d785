"""Atomics under contention, in buffers and in workgroup memory."""

import numpy as np
import pytest
from glsl_kernels import GLSL_TYPES, glsl_kernel, random_integers, supported

import scry

SIZE, GROUPS, CELLS = 96, 7, 5
COUNT = SIZE * GROUPS
EXTENSIONS = (
    "EXT_shader_atomic_int64",
    "EXT_shader_atomic_float",
    "EXT_shader_atomic_float2",
    "KHR_memory_scope_semantics",
)
INTEGER_OPS = {
    "Add": np.add,
    "Min": np.minimum,
    "Max": np.maximum,
    "And": np.bitwise_and,
    "Or": np.bitwise_or,
    "Xor": np.bitwise_xor,
    "Exchange": lambda old, value: value,
}


def contend(device, dtype, names, values, start, workgroup):
    """Two lanes in three apply each operation to a cell. Gives what they saw, and the cells."""
    cells = len(names) * CELLS
    target = "tile[{}]" if workgroup else "cells[{}]"
    calls = "\n".join(
        f"seen[{row * COUNT} + i] = atomic{name}("
        f"{target.format(f'{row * CELLS} + i % {CELLS}')}, values[{row * COUNT} + i]);"
        for row, name in enumerate(names)
    )
    copy = f"if (l < {cells}) {{}} = {{}};" if workgroup else ""
    own = f"cells[gl_WorkGroupID.x * {cells} + l]"
    kernel = glsl_kernel(
        device,
        f"""
        #define T {GLSL_TYPES[dtype]}
        layout(binding = 0) readonly buffer Values {{ T values[]; }};
        layout(binding = 1) buffer Cells {{ T cells[]; }};
        layout(binding = 2) buffer Seen {{ T seen[]; }};
        shared T tile[{cells}];
        void main() {{
            uint i = gl_GlobalInvocationID.x, l = gl_LocalInvocationID.x;
            {copy.format("tile[l]", own)}
            barrier();
            if (i % 3 != 0) {{ {calls} }}
            barrier();
            {copy.format(own, "tile[l]")}
        }}
        """,
        *EXTENSIONS,
        size=SIZE,
    )
    memory, seen = device.upload(start), device.zeros(values.shape, dtype)
    kernel.dispatch(COUNT, device.upload(values), memory, seen)
    return seen.download(), memory.download()


def check_histories(device, dtype, ops, values, start, workgroup):
    """Whatever the order, each value that a cell held was seen once, or is its last."""
    seen, final = contend(device, dtype, list(ops), values, start, workgroup)
    lanes = np.arange(COUNT)
    for copy, row, cell in np.ndindex(start.shape):
        name, op = list(ops.items())[row]
        mine = (lanes % 3 != 0) & (lanes % CELLS == cell) & ((lanes // SIZE == copy) | ~workgroup)
        before, given = seen[row, mine], values[row, mine]
        written = np.append(op(before, given), start[copy, row, cell])
        read = np.append(before, final[copy, row, cell])
        np.testing.assert_array_equal(np.sort(written), np.sort(read), err_msg=name)
        if name != "Exchange":
            assert final[copy, row, cell] == op.reduce(np.append(given, written[-1]), dtype=dtype)
    assert not seen[:, ::3].any()


@pytest.mark.parametrize("workgroup", [np.False_, np.True_], ids=["buffer", "workgroup"])
@pytest.mark.parametrize("dtype", [np.uint32, np.int32, np.uint64, np.int64])
def test_integer_atomics(device, dtype, workgroup):
    rng = np.random.default_rng(1)
    values = random_integers(rng, dtype, (len(INTEGER_OPS), COUNT))
    bits = dtype(1) << rng.integers(0, 8 * values.itemsize, COUNT).astype(dtype)
    values[3], values[4] = ~bits, bits  # So that `and` and `or` don't saturate at once.
    start = random_integers(rng, dtype, (GROUPS if workgroup else 1, len(INTEGER_OPS), CELLS))
    check_histories(device, dtype, INTEGER_OPS, values, start, workgroup)


@pytest.mark.parametrize("workgroup", [np.False_, np.True_], ids=["buffer", "workgroup"])
@pytest.mark.parametrize(
    ("dtype", "names"),
    [(np.float32, "Add Exchange"), (np.float32, "Min Max"), (np.float64, "Add Exchange")],
)
def test_float_atomics(device, dtype, names, workgroup):
    rng = np.random.default_rng(2)
    ops = {name: INTEGER_OPS[name] for name in names.split()}
    values = (rng.integers(-999, 999, (2, COUNT)) / 4).astype(dtype)  # Their sums are exact.
    start = rng.integers(-9, 9, (GROUPS if workgroup else 1, 2, CELLS)).astype(dtype)
    check_histories(device, dtype, ops, values, start, workgroup)


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_compare_and_swap(device, dtype):
    kernel = glsl_kernel(
        device,
        f"""
        #define T {GLSL_TYPES[dtype]}
        layout(binding = 0) buffer Cells {{ T product, owners[{CELLS}]; }};
        layout(binding = 1) buffer Seen {{ T seen[]; }};
        void main() {{
            uint i = gl_GlobalInvocationID.x;
            seen[i] = atomicCompSwap(owners[i % {CELLS}], T(1), T(i + 2));
            T expected = T(0);
            while (i % 4 == 0) {{
                T found = atomicCompSwap(product, expected, expected * T(2 * i + 3));
                if (found == expected) break;
                expected = found;
            }}
        }}
        """,
        *EXTENSIONS,
        size=SIZE,
    )
    cells, seen = device.upload(np.ones(1 + CELLS, dtype)), device.zeros(COUNT, dtype)
    kernel.dispatch(COUNT, cells.untyped(), seen)
    product, *owners = cells.download()
    assert product == np.prod(2 * np.arange(0, COUNT, 4, dtype) + 3, dtype=dtype)
    expected = np.resize(owners, COUNT)
    expected[np.array(owners, int) - 2] = 1
    np.testing.assert_array_equal(seen.download(), expected)


def test_tickets_compact_a_list(device):
    kernel = scry.Kernel("""
        @group(0) @binding(0) var<storage, read> values: array<u32>;
        @group(0) @binding(1) var<storage, read_write> kept: array<u32>;
        @group(0) @binding(2) var<storage, read_write> counts: array<atomic<i32>, 2>;
        var<workgroup> taken: atomic<u32>;
        var<workgroup> first: u32;

        @compute @workgroup_size(96)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) l: u32) {
            let keep = values[id.x] % 3u == 0u;
            var ticket = 0u;
            if keep { ticket = atomicAdd(&taken, 1u); } else { atomicSub(&counts[1], 2); }
            workgroupBarrier();
            if l == 0u { first = u32(atomicAdd(&counts[0], i32(atomicLoad(&taken)))); }
            let start = workgroupUniformLoad(&first);
            if keep { kept[start + ticket] = values[id.x]; }
        }
    """)
    values = np.random.default_rng(3).integers(1, 2**32, 40 * SIZE, np.uint32)
    kept, counts = device.zeros(len(values), np.uint32), device.zeros(2, np.int32)
    supported(device, kernel).dispatch(len(values), device.upload(values), kept, counts)
    expected = np.sort(values[values % 3 == 0])
    assert counts.download().tolist() == [len(expected), 2 * (len(expected) - len(values))]
    np.testing.assert_array_equal(np.sort(kept.download()[: len(expected)]), expected)


def test_the_last_workgroup_sees_what_the_others_published(device):
    kernel = glsl_kernel(
        device,
        """
        layout(binding = 0) coherent buffer State { uint arrived, total, parts[]; };
        void main() {
            if (gl_LocalInvocationIndex != 0) return;
            parts[gl_WorkGroupID.x] = gl_WorkGroupID.x * gl_WorkGroupID.x;
            memoryBarrierBuffer();
            if (atomicAdd(arrived, 1) != gl_NumWorkGroups.x - 1) return;
            memoryBarrierBuffer();
            uint sum = 0;
            for (uint i = 0; i < gl_NumWorkGroups.x; i++) sum += parts[i];
            total = sum;
        }
        """,
    )
    state = device.zeros(2 + 300, np.uint32)
    kernel.dispatch_groups(300, state.untyped())
    assert state.download()[:2].tolist() == [300, sum(i * i for i in range(300))]


def test_loads_stores_and_a_workgroup_s_compare_exchange(device):
    cells = device.upload(np.arange(128, dtype=np.uint32))
    winners = device.zeros(2, np.uint32)
    scry.Kernel("""
        @group(0) @binding(0) var<storage, read_write> cells: array<atomic<u32>>;
        @group(0) @binding(1) var<storage, read_write> winners: array<atomic<u32>>;
        var<workgroup> owner: atomic<u32>;

        @compute @workgroup_size(64)
        fn main(@builtin(global_invocation_id) id: vec3u) {
            atomicStore(&cells[id.x], atomicLoad(&cells[id.x]) * 3u);
            while atomicLoad(&owner) == 0u {
                if atomicCompareExchangeWeak(&owner, 0u, id.x + 1u).exchanged {
                    atomicAdd(&winners[id.x / 64u], 1u);
                }
            }
        }
    """).dispatch(128, cells, winners)
    np.testing.assert_array_equal(cells.download(), 3 * np.arange(128))
    np.testing.assert_array_equal(winners.download(), [1, 1])
