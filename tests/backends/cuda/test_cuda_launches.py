"""Kernels that start before the last has ended, and grids that the device sets."""

from contextlib import nullcontext

import numpy as np
import pytest
from cuda_kernels import LONG, SLOW, cuda  # noqa: F401

import scry

pytestmark = pytest.mark.usefixtures("cuda")

# It reads at once what another workgroup wrote late, through the read-only cache.
ROTATE = scry.Kernel("""
    layout(local_size_x = 64) in;
    layout(push_constant) uniform Push { uint delay; };
    layout(binding = 0) readonly buffer X { uint x[]; };
    layout(binding = 1) buffer Y { uint y[]; };
    void main() {
        uint i = gl_GlobalInvocationID.x, value = x[(i + 65) % x.length()] + x[0];
        for (uint step = 0; step < delay; step++) value = value * 3 ^ value >> 5;
        y[i] = value;
    }""")
TALLY = """
    layout(push_constant) uniform Push { uint slot; };
    layout(binding = 0) buffer Y { uint y[]; };
    void main() { atomicAdd(y[slot], 1); }"""


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("groups", [2, 16, 1000])
def test_a_kernel_sees_all_of_the_one_before(groups, recorded):
    expected = np.random.default_rng(0).integers(0, 1 << 32, 64 * groups, np.uint32)
    x, y, delays = scry.upload(expected), scry.empty(len(expected), np.uint32), [300, 0, 1, 0] * 25
    with scry.device().record() if recorded else nullcontext() as graph:
        for delay in delays:
            ROTATE.dispatch_groups(groups, x, y, delay=delay)
            x, y = y, x
    if recorded:
        graph.replay()
    for delay in delays:
        expected = np.roll(expected, -65) + expected[:1]
        for _ in range(delay):
            expected = expected * np.uint32(3) ^ expected >> 5
    np.testing.assert_array_equal(x.download(), expected)


@pytest.mark.parametrize("recorded", [False, True])
def test_an_indirect_dispatch_does_not_wait_on_the_host(recorded):
    device, tally = scry.device(), scry.Kernel(TALLY)
    if tuple(map(int, device.info.driver.split()[1].split("."))) < (12, 4):
        pytest.skip("This driver can't set a grid on the device.")
    grids = np.array([[3, 1, 1, 0], [0, 1, 1, 0], [5, 4, 2, 0], [2, 2, 0, 0], [70000, 1, 1, 0]])
    counts, busy = scry.upload(grids, np.uint32), scry.zeros(1, np.float32)
    tallies = scry.zeros(len(grids), np.uint32)

    def issue():
        for slot in range(len(grids)):
            tally.dispatch_indirect(counts[slot], tallies, slot=slot)

    if recorded:
        with device.record() as graph:
            issue()
        issue = graph.replay
    SLOW.prepare()
    issue()
    counts.upload(grids[::-1].astype(np.uint32))
    SLOW.dispatch(1, busy, steps=LONG)
    slow = device.event()
    issue()
    assert not slow.done()
    totals = grids[:, :3].prod(1)
    assert tallies.download().tolist() == (totals + totals[::-1]).tolist()
