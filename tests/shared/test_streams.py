import asyncio
import threading

import numpy as np
import pytest
from everyday import add, is_synchronous, mix, slow_work

import scry


@pytest.fixture
def busy_work(device):
    if is_synchronous(device):
        pytest.skip("this device finishes its work before a submission returns")
    return slow_work(device, 0.3)


def test_a_buffer_on_two_streams_sees_program_order(device):
    x, y = device.zeros(64, np.uint32), device.zeros(64, np.uint32)
    streams, slow = [device.stream(), device.stream()], slow_work(device, 0.02)
    expected = 0
    for k in range(6):
        with streams[k % 2]:
            slow()
            mix().dispatch(64, x, y, k=k)
        expected = 3 * expected + k
    np.testing.assert_array_equal(y.download(), expected)


def test_chunks_of_one_buffer_on_two_streams(device):
    data = np.arange(4 << 20, dtype=np.uint32).reshape(4, -1)
    whole, out = device.empty(data.shape, np.uint32), np.zeros_like(data)
    streams = [device.stream(), device.stream()]
    for row in range(4):
        with streams[row % 2]:
            whole[row].upload(data[row])
            add().dispatch(data.shape[1], whole[row], k=row)
    for row in range(4):
        with streams[(row + 1) % 2]:
            whole[row].download(out=out[row])
    assert np.array_equal(out, data + np.arange(4, dtype=np.uint32)[:, None])


def test_threads_on_their_own_streams_share_a_buffer(device):
    y = device.zeros(64, np.uint32)

    def work():
        with device.stream():
            for _ in range(50):
                add().dispatch(64, y, k=1)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(y.download(), 200)


def test_an_event_is_done_after_a_wait(device):
    with device.stream() as stream:
        add().dispatch(64, device.zeros(64, np.uint32), k=1)
    event = stream.event()
    assert event.wait(60) is True
    assert event.done()
    stream.synchronize()


def test_waits_time_out_and_can_be_repeated(device, busy_work):
    with device.stream() as stream:
        busy_work()
        event = device.event()
    assert not event.done()
    assert event.wait(0.001) is False
    for waiter in (device, stream):
        with pytest.raises(TimeoutError, match="still busy") as caught:
            waiter.synchronize(timeout=0.001)
        assert isinstance(caught.value, scry.DeviceError)
    device.synchronize(timeout=120)
    assert event.done()


@pytest.mark.parametrize("timeout", [-1, "1", float("nan")])
def test_a_bad_timeout_is_refused(device, timeout):
    with pytest.raises(scry.ArgumentError, match="timeout"):
        device.synchronize(timeout)


def test_download_async_gives_the_contents_at_the_call(device):
    async def main():
        y, out = device.zeros(64, np.uint32), np.empty(64, np.uint32)
        add().dispatch(64, y, k=1)
        first = y.download_async()
        add().dispatch(64, y, k=1)
        second = y.download_async(out=out)
        y.free()
        await device.event()
        results = await asyncio.gather(first, second)
        assert results[1] is out
        return results

    np.testing.assert_array_equal(asyncio.run(main()), [[1] * 64, [2] * 64])


def test_the_event_loop_runs_during_a_download(device, busy_work):
    async def main():
        y = device.zeros(64, np.uint32)
        busy_work()
        download, turns = asyncio.ensure_future(y.download_async()), 0
        while not download.done():
            turns += 1
            await asyncio.sleep(0.001)
        return turns

    assert asyncio.run(main()) > 5
