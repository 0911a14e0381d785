"""Past a device's limit on workgroups, each invocation runs once and sees the right built-ins."""

import numpy as np
import pytest

import scry

# Each invocation counts its visit, and notes its built-ins along the long axis.
GLSL = """
#version 450
layout(local_size_x = 2, local_size_y = 1, local_size_z = 1) in;
layout(binding = 0) buffer Visits { uint visits[]; };
layout(binding = 1) buffer Seen { uvec4 seen[]; };
layout(push_constant) uniform Params { uint axis; };

uvec3 extent() { return gl_NumWorkGroups * gl_WorkGroupSize; }

void main() {
    uvec3 id = gl_GlobalInvocationID;
    uint at = (id.z * extent().y + gl_GlobalInvocationID.y) * extent().x + id.x;
    atomicAdd(visits[at], 1);
    seen[at] = uvec4(
        gl_WorkGroupID[axis], gl_GlobalInvocationID[axis], gl_NumWorkGroups[axis],
        gl_LocalInvocationIndex);
}
"""
WGSL = """
struct Params { axis: u32 }
var<immediate> params: Params;
@group(0) @binding(0) var<storage, read_write> visits: array<atomic<u32>>;
@group(0) @binding(1) var<storage, read_write> seen: array<vec4u>;

@compute @workgroup_size(2)
fn main(
    @builtin(global_invocation_id) id: vec3u,
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) local: u32,
) {
    let at = (id.z * groups.y + id.y) * groups.x * 2 + id.x;
    atomicAdd(&visits[at], 1u);
    seen[at] = vec4u(group[params.axis], id[params.axis], groups[params.axis], local);
}
"""


def check(device, source, groups, axis):
    z, y, x = np.indices((groups[2], groups[1], groups[0] * 2), np.uint32).reshape(3, -1)
    visits, seen = device.zeros(x.size, np.uint32), device.zeros((x.size, 4), np.uint32)
    scry.Kernel(source).dispatch_groups(groups, visits, seen, axis=axis)

    total = np.full_like(x, groups[axis])
    expected = np.stack([(x // 2, y, z)[axis], (x, y, z)[axis], total, x % 2], axis=1)
    np.testing.assert_array_equal(visits.download(), 1)
    np.testing.assert_array_equal(seen.download(), expected)


@pytest.mark.parametrize("axis", [0, 1, 2], ids="xyz")
@pytest.mark.parametrize("count", [65_535, 65_536, 70_000])
@pytest.mark.parametrize("source", [GLSL, WGSL], ids=["glsl", "wgsl"])
def test_each_invocation_runs_once(device, source, count, axis):
    check(device, source, tuple(count if each == axis else 1 for each in range(3)), axis)


@pytest.mark.parametrize("axis", [0, 1, 2], ids="xyz")
def test_the_short_axes_of_a_long_grid(device, axis):
    check(device, GLSL, (2, 66_000, 2), axis)


def test_global_ids_follow_a_specialized_workgroup_size(device):
    source = """
    #version 450
    layout(local_size_y_id = 0) in;
    layout(binding = 0) buffer Out { uint ids[]; };
    void main() { ids[gl_GlobalInvocationID.y] += gl_GlobalInvocationID.y; }
    """
    ids = device.zeros(3 * 70_000, np.uint32)
    scry.Kernel(source, constants={0: 3}).dispatch((1, len(ids), 1), ids)
    np.testing.assert_array_equal(ids.download(), np.arange(len(ids)))


def test_split_grids_repeat_alternate_and_leave_no_memory_behind(backend):
    device = scry.device(backend, limits={"workgroup_count": (4, 4, 4)})
    kernel = scry.Kernel("""#version 450
        layout(local_size_x = 1) in;
        layout(binding = 0) buffer Y { uint y[]; };
        void main() { y[gl_GlobalInvocationID.x] += gl_NumWorkGroups.x; }
    """)
    y, expected = device.zeros(30, np.uint32), np.zeros(30, np.uint32)
    used = device.memory.used
    for count in (9, 9, 30, 9, 10, 30):
        kernel.dispatch(count, y)
        expected[:count] += count
        device.zeros(8, np.uint32).fill(7)  # This would land on offsets that had been given up.
    assert device.memory.used == used
    with device.record() as graph:
        kernel.dispatch(9, y)
    device.memory.trim()
    kernel.dispatch(10, y)
    graph.replay()
    expected[:9] += 9
    expected[:10] += 10
    np.testing.assert_array_equal(y.download(), expected)

    del graph, y
    device.memory.trim()
    assert device.memory.reserved == 0
    device.close()
