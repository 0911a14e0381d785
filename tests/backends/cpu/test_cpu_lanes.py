"""The shapes of workgroups, accesses and control flow for which the generator has special cases."""

import numpy as np
import pytest

import scry


@pytest.fixture(autouse=True)
def cpu(open_device, monkeypatch):
    """A device that refuses what it can't compile."""
    pytest.importorskip("llvmlite")
    monkeypatch.setenv("SCRY_CPU_FALLBACK", "0")
    device = open_device("cpu", threads=3)
    with device:
        yield device
    device.close()


def glsl(body, size=(64, 1, 1), head="", element="uint"):
    return scry.Kernel(f"""#version 450
    #extension GL_KHR_shader_subgroup_arithmetic : enable
    layout(local_size_x = {size[0]}, local_size_y = {size[1]}, local_size_z = {size[2]}) in;
    layout(binding = 0) buffer X {{ {element} x[]; }};
    layout(binding = 1) buffer Y {{ {element} y[]; }};
    {head}
    void main() {{ uint i = gl_GlobalInvocationID.x, l = gl_LocalInvocationIndex; {body} }}""")


@pytest.mark.parametrize("subgroups", [False, True])
@pytest.mark.parametrize(
    "size", [(1, 1, 1), (3, 1, 1), (1, 40, 1), (2, 3, 5), (8, 8, 1), (10, 3, 2), (48, 2, 1)]
)
def test_each_invocation_has_its_ids_across_a_barrier(cpu, size, subgroups):
    total = np.prod(size)
    kernel = glsl(
        f"""
        uvec3 id = gl_LocalInvocationID, group = gl_WorkGroupID;
        ids[l] = id.x + 100 * id.y + 10000 * id.z;
        barrier();
        uint at = (group.x + 3 * group.y + 6 * group.z) * {total} + l;
        x[at] += ids[{total - 1} - l];
        y[at] = {"subgroupAdd(1u)" if subgroups else "1u"};
        """,
        size,
        f"shared uint ids[{total}];",
    )
    x, y = np.zeros((2, 12, total), np.uint32)
    kernel.dispatch_groups((3, 2, 2), x, y)
    z_ids, y_ids, x_ids = np.indices(size[::-1]).reshape(3, -1)
    assert (x == (x_ids + 100 * y_ids + 10000 * z_ids)[::-1]).all()
    subgroup = np.arange(total) // cpu.info.subgroup_size
    assert (y == (np.bincount(subgroup)[subgroup] if subgroups else 1)).all()


def test_workgroups_of_one_invocation():
    kernel = glsl(
        """
        uint at = i + gl_NumWorkGroups.x * (gl_WorkGroupID.y + 5 * gl_WorkGroupID.z);
        for (uint k = 0; k < x[at] % 4; k++) y[at] += at + l;
        """,
        (1, 1, 1),
    )
    for width in (1, 7, 1000, 1031):
        x = np.arange(width * 15 + 40, dtype=np.uint32) * 7 // 3
        y = np.zeros_like(x)
        kernel.dispatch((width, 5, 3), x, y)
        expected = np.arange(len(x)) * (x % 4)
        expected[-40:] = 0
        np.testing.assert_array_equal(y, expected)


INDICES = {
    "i - 5u": lambda i: i - 5,
    "i + 4294967290u": lambda i: i - 6,
    "2u * i + 1u": lambda i: 2 * i + 1,
    "3u * i": lambda i: 3 * i,
    "100u - i": lambda i: 100 - i,
    "i % 37u": lambda i: i % 37,
    "i / 24u": lambda i: i // 24,
    "uint(clamp(int(i) - 3, 0, 120))": lambda i: np.clip(i - 3, 0, 120),
    "uint(int(l) % 32 + int(l) / 32 * 70)": lambda i: i % 64 % 32 + i % 64 // 32 * 70,
    "uint((int(l) - 40) / 16)": lambda i: np.trunc((i % 64 - 40) / 16).astype(int),
    "(l + 8u & 31u) + (i >> 4)": lambda i: (i + 8 & 31) + (i >> 4),
}


@pytest.mark.parametrize("index", INDICES)
def test_a_load_near_the_ends_of_its_array(index):
    kernel = glsl(f"y[i] = x[{index}];")
    at = INDICES[index](np.arange(192))
    for length in (0, 3, 101):
        whole = scry.upload(np.arange(1, 400, dtype=np.uint32))
        y = np.ones(192, np.uint32)
        kernel.dispatch(192, whole[50 : 50 + length], y)
        np.testing.assert_array_equal(y, np.where((at >= 0) & (at < length), at + 51, 0))


@pytest.mark.parametrize("element", ["uint", "uvec2", "uvec4"])
@pytest.mark.parametrize("condition", ["true", "i % 3u != 0u || i > 70u"])
def test_a_store_touches_only_active_lanes_in_bounds(element, condition):
    width = {"uint": 1, "uvec2": 2, "uvec4": 4}[element]
    kernel = glsl(f"if ({condition}) y[i - 5u] = x[i] + 1u;", element=element)
    x = np.arange(128 * width, dtype=np.uint32).reshape(128, width)
    whole = scry.zeros((200, width), np.uint32)
    kernel.dispatch(128, x, whole[20:121])
    i = np.arange(5, 106)
    i = i if condition == "true" else i[(i % 3 != 0) | (i > 70)]
    expected = np.zeros((200, width), np.uint32)
    expected[i + 15] = x[i] + 1
    np.testing.assert_array_equal(whole.download(), expected)


def test_values_and_local_arrays_outlive_barriers_in_loops():
    kernel = glsl(
        """
        uint own[5], kept = x[i], total = 0;
        for (uint k = 0; k < 5; k++) own[(k + kept) % 5] = k;
        for (uint round = 0; round < x[0]; round++) {
            uint steps = 0;
            while (steps < (kept + round) % 7) steps++;
            tile[l] = steps;
            barrier();
            if (l % 2 == 0) total += tile[(l + 17) % 64] + own[round % 5];
            barrier();
        }
        y[i] = total + kept;
        """,
        head="shared uint tile[64];",
    )
    x = np.random.default_rng(0).integers(0, 1000, (3, 64), np.uint32)
    x[0, 0] = 6
    y = np.zeros_like(x)
    kernel.dispatch(x.size, x, y)
    x = x.astype(int)
    total = sum(np.roll((x + r) % 7, -17, 1) + (r - x) % 5 for r in range(6))
    np.testing.assert_array_equal(y, x + np.where(np.arange(64) % 2, 0, total))


def test_a_barrier_doesnt_wait_for_invocations_that_have_ended():
    kernel = glsl(
        "if (l >= x[0]) return; tile[l] = l; barrier(); y[l] = tile[x[0] - 1u - l] + 1u;",
        head="shared uint tile[64];",
    )
    y = np.zeros(64, np.uint32)
    kernel.dispatch(64, [21], y)
    assert y.tolist() == [*range(21, 0, -1)] + [0] * 43


@pytest.mark.parametrize("size", [1, 64])
def test_dividing_by_zero_doesnt_trap(size):
    kernel = glsl(
        """
        int a = int(x[0]), b = int(x[1]), c = int(x[2]), d = int(x[i % 3]);
        y[i + 64] = uint(a / b + a % b + a / c + a % c + a / d) + i / x[1] + i % x[1];
        y[i] = 1;
        """,
        (size, 1, 1),
    )
    y = np.zeros(128, np.uint32)
    kernel.dispatch(64, [0x80000000, 0, 0xFFFFFFFF], y)
    assert y[:64].all()
