import numpy as np
import pytest
from everyday import add

import scry

COUNT_GROUPS = """#version 450
layout(local_size_x = 1) in;
layout(binding = 0) buffer Data { uint data[]; };
void main() {
    atomicAdd(data[3], 1u);
    data[4] = gl_NumWorkGroups.x * 100 + gl_NumWorkGroups.y * 10 + gl_NumWorkGroups.z;
}
"""


def test_counts_come_from_earlier_work(device):
    counts, y = device.upload([0, 1, 1], np.uint32), device.zeros(256, np.uint32)
    add().dispatch(1, counts[:1], k=3)
    add().dispatch_indirect(counts, y, k=7)
    counts.fill(0)
    np.testing.assert_array_equal(y.download(), [7] * 192 + [0] * 64)


def test_the_counts_may_lie_in_a_written_buffer_at_any_offset(device):
    data = device.upload([9, 2, 3, 4, 0], np.uint32)
    scry.Kernel(COUNT_GROUPS).dispatch_indirect(data[1:4], data)
    np.testing.assert_array_equal(data.download(), [9, 2, 3, 4 + 24, 234])


def test_a_zero_count_runs_nothing(device):
    y = device.zeros(64, np.uint32)
    add().dispatch_indirect(device.upload([5, 0, 1], np.uint32), y, k=1)
    assert not y.download().any()


@pytest.mark.parametrize("wait", ["synchronize", "download"])
def test_a_count_past_the_limit_runs_nothing_and_raises_once(device, wait):
    y = device.zeros(64, np.uint32)
    add().dispatch_indirect(device.upload([0xFFFFFFFF, 1, 1], np.uint32), y, k=1)
    with pytest.raises(scry.ArgumentError, match=r"\(4294967295, 1, 1\).*limit"):
        device.synchronize() if wait == "synchronize" else y.download()
    add().dispatch_indirect(device.upload([1, 1, 1], np.uint32), y, k=5)
    np.testing.assert_array_equal(y.download(), 5)


def test_a_graph_reads_the_counts_at_each_replay(device):
    counts, y = device.upload([1, 1, 1], np.uint32), device.zeros(128, np.uint32)
    with device.record() as graph:
        add().dispatch_indirect(counts, y, k=1)
    graph.replay()
    counts.upload([2, 1, 1])
    graph.replay()
    np.testing.assert_array_equal(y.download(), [2] * 64 + [1] * 64)
    counts.upload([0xFFFFFFFF, 1, 1])
    graph.replay()
    with pytest.raises(scry.ArgumentError, match="ran nothing"):
        device.synchronize()


def test_the_counts_must_be_three_uint32_in_a_buffer(device):
    y = device.zeros(64, np.uint32)
    for counts in (np.ones(3, np.uint32), device.zeros(2, np.uint32), device.zeros(3, np.float32)):
        with pytest.raises(scry.ArgumentError, match="three uint32"):
            add().dispatch_indirect(counts, y, k=1)
