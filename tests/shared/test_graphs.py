import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from everyday import ADD, add, mix

import scry
from scry import ops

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


def test_temporaries_share_memory_and_held_buffers_keep_theirs(own_device):
    size = 1 << 12
    x, held = own_device.zeros(size, np.uint32), {}
    with own_device.record() as graph:
        y = x
        for step in range(1, 41):
            y = ops.elementwise("y + 1", y=y)
            if step == 10:
                held[step] = y
            if step == 20:
                held[step] = y[8:]
        late_input = own_device.empty(size, np.uint32)
        y = ops.elementwise("y + z", y=y, z=late_input)
    assert own_device.memory.peak <= 10 * x.nbytes
    for start in (0, 7):
        x.fill(start)
        late_input.fill(1000 + start)
        graph.replay(2)
        np.testing.assert_array_equal(y.download(), 1040 + 2 * start)
        for step, buffer in held.items():
            np.testing.assert_array_equal(buffer.download(), start + step)


def test_a_dropped_buffer_that_carries_values_between_replays_keeps_its_memory(own_device):
    before, after = own_device.zeros(64, np.uint32), own_device.zeros(64, np.uint32)
    with own_device.record() as graph:
        own_device.zeros(64, np.uint32)
        carried = own_device.empty(64, np.uint32)
        before.copy_from(carried)
        add().dispatch(64, carried, k=3)
        after.copy_from(carried)
        del carried
        own_device.zeros(64, np.uint32)
    graph.replay()
    first = after.download()
    graph.replay()
    np.testing.assert_array_equal(before.download(), first)
    np.testing.assert_array_equal(after.download(), first + 3)


def test_a_temporary_that_another_graph_reads_stays_where_it_is(device, y):
    def record_reader(source):
        with device.record() as graph:
            y.copy_from(source)
        return graph

    with device.record() as writer:
        device.zeros(64, np.uint32)
        shared = device.empty(64, np.uint32)
        shared.fill(5)
        with ThreadPoolExecutor(1) as other:
            reader = other.submit(record_reader, shared).result()
        del shared
        device.zeros(64, np.uint32)
    writer.replay()
    reader.replay()
    np.testing.assert_array_equal(y.download(), 5)


def test_built_ins_give_the_same_on_each_replay_with_shared_scratch(device):
    rng, x = np.random.default_rng(0), device.empty((3, 700), np.uint32)
    with device.record() as graph:
        y = x
        for _ in range(3):
            y = ops.sort(ops.cumsum(y.reshape(-1)[1:].copy() if y is x else y))
        y = ops.histogram(y, 16, (0, 2**32))
    for _ in range(2):
        data = rng.integers(0, 1000, x.shape, np.uint32)
        x.upload(data)
        graph.replay(2)
        want = data.ravel()[1:]
        for _ in range(3):
            want = np.sort(np.cumsum(want, dtype=np.uint32))
        np.testing.assert_array_equal(y.download(), np.histogram(want, 16, (0, 2**32))[0])


def test_a_recorded_replay_takes_no_memory_for_its_count(device, y):
    with device.record() as inner:
        add().dispatch(64, y, k=1)
    with device.record() as endless:
        inner.replay(10**15)
    assert len(endless) == 10**15
    with device.record() as middle:
        inner.replay(300)
        scry.Kernel(SCALE).dispatch(64, y, k=0)
    with device.record() as outer:
        y.fill(1)
        middle.replay(2)
    del inner, middle, endless
    gc.collect()
    device.memory.trim()
    with device.stream():
        outer.replay(2)
    np.testing.assert_array_equal(y.download(), ((1 + 300) * 2 + 300) * 2)
