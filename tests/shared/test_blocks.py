"""`with` blocks that end out of order or elsewhere, and calls that race with one."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from everyday import add

import scry


def begun(block):
    """A generator that is paused inside `with block`. Closing it ends the block."""

    def inside():
        with block:
            yield

    generator = inside()
    next(generator)
    return generator


@pytest.fixture
def others():
    return [scry.device("interpreter", step_limit=limit) for limit in (8, 9)]


def test_each_generator_ends_its_own_device_block(device, others):
    a, b = others
    first, second, third = begun(a), begun(b), begun(a)
    first.close()
    assert scry.device() is a
    third.close()
    assert scry.device() is b
    second.close()
    assert scry.device() is device


def test_an_exit_stack_ends_the_innermost_block(device, others):
    a, b = others
    with ExitStack() as outer:
        outer.enter_context(a)
        with b:
            with ExitStack() as inner:
                inner.enter_context(a)
            assert scry.device() is b
    assert scry.device() is device


def test_a_block_that_another_thread_ends(device, others):
    a, b = others

    def end(generator):
        with b:
            generator.close()
            return scry.device()

    with ThreadPoolExecutor(1) as other:
        assert other.submit(end, begun(a)).result() is b
    assert scry.device() is device


def test_a_block_that_another_task_ends_and_a_task_that_outlives_one(device, others):
    a, b = others

    async def inside():
        with a:
            yield

    async def current():
        return scry.device()

    async def main():
        generator = inside()
        await anext(generator)
        await asyncio.ensure_future(generator.aclose())
        with b:
            later = asyncio.create_task(current())
        return scry.device(), await later

    assert asyncio.run(main()) == (device, b)


def test_a_stream_that_ends_inside_a_recording_leaves_it_recording(device):
    y, stream = device.zeros(64, np.uint32), begun(device.stream())
    with device.record() as graph:
        stream.close()
        add().dispatch(64, y, k=1)
    assert len(graph) == 1 and not y.download().any()


def test_a_recording_that_ends_inside_a_stream_leaves_the_stream(own_device):
    recording, stream = begun(own_device.record()), own_device.stream()
    with stream:
        expected = own_device.__scry__.router.current()[0]
        recording.close()
        assert own_device.__scry__.router.current() == (expected, None)


@pytest.mark.parametrize("method", ["dispatch", "fill", "copy", "write", "replay"])
def test_a_first_stream_follows_a_call_that_was_under_way(own_device, monkeypatch, method):
    device, main = own_device, own_device.__scry__.backend.queue
    x, y, z = device.upload(np.ones(64, np.uint32)), *(device.zeros(64, np.uint32) for _ in "yz")
    with device.record() as graph:
        y.fill(1)
    add().dispatch(64, y, k=0)
    call = {
        "dispatch": lambda: add().dispatch(64, y, k=1),
        "fill": lambda: y.fill(1),
        "copy": lambda: y.copy_from(x),
        "write": lambda: y.upload([1] * 64),
        "replay": graph.replay,
    }[method]
    stream, paused, resume = device.stream(), threading.Event(), threading.Event()
    if stream._queue is main:
        pytest.skip("the device has one queue")
    real, waits, wait_for = getattr(main, method), [], stream._queue.wait_for

    def late(*args):
        paused.set()
        resume.wait(30)
        real(*args)

    monkeypatch.setattr(main, method, late)
    monkeypatch.setattr(stream._queue, "wait_for", lambda m: (waits.append(m), wait_for(m)))
    with ThreadPoolExecutor(1) as other:
        done = other.submit(call)
        assert paused.wait(30)
        with stream:
            z.fill(0)
            resume.set()
            done.result()
            waits.clear()
            z.copy_from(y)
    assert waits and (z.download() == 1).all()
