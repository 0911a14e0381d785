import gc
import random

import numpy as np
import pytest
from everyday import add

import scry

MIB = 1 << 20


def test_statistics_follow_buffers(own_device):
    memory = own_device.memory
    assert (memory.used, memory.reserved, memory.peak, memory.limit) == (0, 0, 0, None)
    first, second = scry.zeros(1000, np.float32), scry.empty(20 * MIB, np.uint8)
    view = second[5:]
    assert memory.used == 4000 + 20 * MIB <= memory.reserved
    first.free()
    del second
    assert memory.used == 20 * MIB
    del view
    assert (memory.used, memory.peak) == (0, 4000 + 20 * MIB)
    memory.trim()
    assert memory.reserved == 0


def test_the_limit_trims_and_then_refuses(own_device):
    memory = own_device.memory
    memory.limit = 64 * MIB
    kept = scry.zeros(64, np.uint32)
    for size in (40, 50, 3, 59):
        scry.zeros(size * MIB, np.uint8)
        assert memory.reserved <= memory.limit
    with pytest.raises(scry.OutOfMemoryError, match="67,108,864") as caught:
        scry.empty(64 * MIB, np.uint8)
    assert isinstance(caught.value, MemoryError)
    add().dispatch(64, kept, k=1)
    np.testing.assert_array_equal(kept.download(), 1)
    del kept
    assert scry.empty(64 * MIB, np.uint8).nbytes == memory.reserved
    memory.limit = None
    assert len(scry.empty(65 * MIB, np.uint8)) == 65 * MIB


@pytest.mark.parametrize("size", [1 << 45, 1 << 70])
def test_more_than_the_device_has_is_refused(device, size):
    with pytest.raises(scry.OutOfMemoryError):
        device.empty(size, np.uint8)
    assert not device.zeros(4, np.uint8).download().any()


def test_a_full_gpu_recovers(own_device):
    if not (own_device.info.kind == "discrete" and own_device.info.memory):
        pytest.skip("filling this device would fill the host")
    size, held = min(own_device.info.limits.buffer_size, own_device.info.memory * 2 // 3), []
    with pytest.raises(scry.OutOfMemoryError):
        while len(held) < 1000:
            held.append(scry.empty(size, np.uint8))
    held.clear()
    assert not scry.zeros(size - (size >> 3), np.uint8)[-4:].download().any()


@pytest.mark.parametrize("limit", [-1, 1.5, "1"])
def test_a_bad_limit_is_refused(device, limit):
    with pytest.raises(scry.ArgumentError, match="limit"):
        device.memory.limit = limit


def test_live_buffers_never_share_memory(own_device):
    rng, live = random.Random(0), {}
    for value in range(1500):
        if live and rng.random() < 0.48:
            del live[rng.choice(list(live))]
        else:
            live[value] = scry.empty(int(2 ** rng.uniform(0, 17)), np.uint32)
            live[value].fill(value)
    assert own_device.memory.used == sum(buffer.nbytes for buffer in live.values())
    assert all((buffer.download() == value).all() for value, buffer in live.items())


def test_a_buffer_in_a_cycle_is_collected(own_device):
    cycle = [scry.zeros(100, np.uint8)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert own_device.memory.used == 0


@pytest.mark.parametrize("gib", [3, 5])
def test_huge_buffers(own_device, gib):
    info, count = own_device.info, gib << 28
    if not info.is_gpu or 0 < info.memory < 16 << 30 or info.limits.buffer_size < 4 * count:
        pytest.skip(f"needs a GPU with room for {gib} GiB")
    data = np.arange(count, dtype=np.uint32)
    buffer = scry.upload(data)
    step = min(count, info.limits.storage_binding_size // 4 & -64)
    if step < count:
        with pytest.raises(scry.ArgumentError, match="in slices"):
            add().dispatch(count, buffer, k=1)
    for start in range(0, count, step):
        part = buffer[start : start + step]
        add().dispatch(len(part), part, k=1)
    buffer.download(out=data)
    assert data[-1] == count
    assert np.array_equal(data[::4099], np.arange(1, count + 1, 4099))
