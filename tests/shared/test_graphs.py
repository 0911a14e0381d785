import asyncio
import gc
import threading

import numpy as np
import pytest
from everyday import ADD, add, mix

import scry

SCALE = """
struct Params { k: u32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] = y[id.x] * 2u + params.k; }
"""


@pytest.fixture
def y(device):
    return device.zeros(64, np.uint32)


def test_recording_runs_nothing_and_replay_is_ordered(device, y):
    with device.record() as graph:
        add().dispatch(64, y, k=1)
        add().dispatch(64, y, k=10)
    assert not y.download().any()
    y.fill(100)
    graph.replay(times=200)
    add().dispatch(64, y, k=5)
    graph.replay(0)
    np.testing.assert_array_equal(y.download(), 100 + 200 * 11 + 5)


def test_uniform_values_are_captured(device, y):
    scale = scry.Kernel(SCALE)
    with device.record() as graph:
        scale.dispatch(64, y, k=1)
        scale.dispatch(64, y, k=3)
    scale.dispatch(64, y, k=100)
    graph.replay(2)
    np.testing.assert_array_equal(y.download(), (100 * 4 + 5) * 4 + 5)


def test_odd_fills_and_copies_are_captured(device):
    data, wide = device.zeros(23, np.uint8), device.zeros(5, np.float64)
    with device.record() as graph:
        data[1:10].fill(7)
        data[5:20].copy_from(data[0:15])
        wide.fill(0.1)
    graph.replay()
    np.testing.assert_array_equal(data.download(), [0, 7, 7, 7, 7, 0] + [7] * 9 + [0] * 8)
    np.testing.assert_array_equal(wide.download(), 0.1)


def test_a_graph_keeps_its_buffers_and_kernels_alive(device, y):
    x = device.upload(np.full(64, 2, np.uint32))
    with device.record() as graph:
        temporary = device.zeros(64, np.uint32)
        scry.Kernel(ADD + "// its own pipeline").dispatch(64, temporary, k=4)
        mix().dispatch(64, x, temporary, k=0)
        y.copy_from(temporary)
    del x, temporary
    gc.collect()
    device.memory.trim()
    others = [device.upload(np.full(64, 99, np.uint32)) for _ in range(8)]
    graph.replay(2)
    np.testing.assert_array_equal(y.download(), 14)
    assert all((other.download() == 99).all() for other in others)


def test_dropping_a_graph_gives_its_buffers_back(own_device):
    with own_device.record() as graph:
        own_device.zeros(1000, np.uint32)
    graph.replay()
    assert own_device.memory.used == 4000
    del graph
    assert own_device.memory.used == 0


def test_replay_after_free_raises(device, y):
    with device.record() as graph:
        add().dispatch(32, y[:32], k=1)
    y.free()
    with pytest.raises(scry.ArgumentError, match="freed"):
        graph.replay()


def test_host_transfers_are_refused_while_recording(device, y):
    host = np.zeros(64, np.uint32)
    refused = [
        y.download,
        y.download_async,
        lambda: y.upload(host),
        lambda: device.upload(host),
        lambda: add().dispatch(64, host, k=1),
        lambda: device.timer().__enter__(),
        device.record,
        device.event,
    ]
    with device.record() as graph:
        for call in refused:
            with pytest.raises(scry.ArgumentError, match="can't be recorded"):
                call()
        add().dispatch(64, y, k=1)
    graph.replay()
    np.testing.assert_array_equal(y.download(), 1)


def test_an_exception_leaves_the_device_usable(device, y):
    with pytest.raises(KeyError), device.record() as graph:
        add().dispatch(64, y, k=1)
        raise KeyError
    add().dispatch(64, y, k=2)
    np.testing.assert_array_equal(y.download(), 2)
    with pytest.raises(scry.ArgumentError, match="ended in an exception"):
        graph.replay()


def test_bad_replays(device):
    with device.record() as graph, pytest.raises(scry.ArgumentError, match="only after"):
        graph.replay()
    graph.replay()
    for times in (-1, 1.5, "2", None):
        with pytest.raises(scry.ArgumentError, match="times"):
            graph.replay(times)


def test_a_replay_can_be_recorded(device, y):
    with device.record() as inner:
        add().dispatch(64, y, k=1)
    with device.record() as outer:
        inner.replay(3)
        add().dispatch(64, y, k=10)
    del inner
    outer.replay(2)
    np.testing.assert_array_equal(y.download(), 26)


def test_other_threads_are_not_captured(device, y):
    with device.record() as graph:
        thread = threading.Thread(target=lambda: add().dispatch(64, y, k=5))
        thread.start()
        thread.join()
    assert len(graph) == 0
    np.testing.assert_array_equal(y.download(), 5)


def test_other_tasks_are_not_captured(device, y):
    async def recorder():
        with device.record() as graph:
            await asyncio.sleep(0.01)
            add().dispatch(64, y, k=1)
        return graph

    async def worker():
        add().dispatch(64, y, k=50)

    async def both():
        return await asyncio.gather(recorder(), worker())

    graph, _ = asyncio.run(both())
    graph.replay(2)
    np.testing.assert_array_equal(y.download(), 52)
