"""Closing, dropping, threads and processes."""

import gc
import itertools
import os
import signal
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from everyday import ADD, add, mix, slow_work

import scry

PRELUDE = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
import os, numpy as np, scry
from everyday import *
"""
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")


@pytest.fixture
def run(run_python, backend):
    from textwrap import dedent

    return lambda script, **more: run_python(PRELUDE + dedent(script), SCRY_DEVICE=backend, **more)


def test_a_closed_device_refuses_everything(own_device):
    y = scry.zeros(64, np.uint32)
    add().dispatch(64, y, k=1)
    with own_device.record() as graph:
        y.fill(1)
    stream = own_device.stream()
    own_device.close()
    own_device.close()
    calls = [
        y.download,
        y.copy,
        lambda: y.fill(0),
        lambda: add().dispatch(64, y, k=1),
        lambda: add().prepare(own_device),
        lambda: scry.zeros(1, np.uint8),
        own_device.synchronize,
        own_device.memory.trim,
        own_device.timer,
        graph.replay,
        stream.synchronize,
    ]
    for call in calls:
        with pytest.raises(scry.DeviceError, match="closed"):
            call()
    y.free()


def test_a_name_opens_a_new_device_after_close(run):
    run("""
        first = scry.device()
        assert scry.device(first.info.id) is first
        add().dispatch(64, scry.zeros(64, np.uint32), k=1)
        first.close()
        y = scry.zeros(64, np.uint32)
        add().dispatch(64, y, k=2)
        assert y.device is scry.device() is not first and (y.download() == 2).all()
    """)


def test_objects_can_be_dropped_in_any_order(backend):
    for order in list(itertools.permutations(range(4)))[::4]:
        device, kernel = scry.device(backend, limits={}), scry.Kernel(ADD)
        y = device.zeros(64, np.uint32)
        kernel.dispatch(64, y, k=1)
        with device.record() as graph:
            kernel.dispatch(64, y, k=1)
        graph.replay()
        objects, watched = [device, kernel, y, graph], weakref.ref(device)
        del device, kernel, y, graph
        for index in order:
            objects[index] = None
        gc.collect()
        assert watched() is None


def test_equal_kernels_share_a_pipeline_which_goes_with_them(own_device, monkeypatch):
    backend, built, released = own_device.__scry__.backend, [], []
    build, release = backend.build, backend.release
    monkeypatch.setattr(backend, "build", lambda p: built.append(build(p)) or built[-1])
    monkeypatch.setattr(backend, "release", lambda h: released.append(h) or release(h))
    y, kernels = scry.zeros(64, np.uint32), [scry.Kernel(ADD), scry.Kernel(ADD)]
    for k in range(4):
        kernels[k % 2].dispatch(64, y, k=k)
    assert len(built) == 1
    kernels.clear()
    gc.collect()
    np.testing.assert_array_equal(y.download(), 6)
    own_device.memory.trim()
    assert released == built


def test_eight_threads_share_a_device(device):
    total = device.zeros(64, np.uint32)

    def work(seed):
        count = 64 * (1 + seed * seed * seed * 30)
        expected = np.full(count, seed, np.uint32)
        y = device.upload(expected)
        for k in range(12):
            mix().dispatch(count, device.upload(np.full(count, k, np.uint32)), y, k=seed)
            expected = expected * 3 + k + seed
            add().dispatch(64, total, k=1)
            if k % 4 == 3:
                assert np.array_equal(y.download(), expected)
                device.memory.trim() if seed == 1 else device.synchronize()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_array_equal(total.download(), 96)


def test_another_thread_progresses_during_a_wait(device):
    work, turns, stop = slow_work(device, 0.2), [], threading.Event()

    def other():
        while not stop.wait(0.001):
            turns.append(None)

    thread = threading.Thread(target=other)
    thread.start()
    work()
    device.synchronize()
    stop.set()
    thread.join()
    assert len(turns) > 3


def test_closing_under_other_threads_gives_them_device_errors(own_device):
    def work(count):
        y = own_device.zeros(count, np.uint32)
        started.wait()
        with pytest.raises(scry.DeviceError):
            while True:
                add().dispatch(count, y, k=1)
                y.upload(y.download())
                own_device.empty(count + len(y.copy()), np.uint8)

    started = threading.Barrier(4)
    add().prepare(own_device)
    with ThreadPoolExecutor(3) as pool:
        results = [pool.submit(work, count) for count in (64, 64_000, 1 << 20)]
        started.wait()
        time.sleep(0.05)
        own_device.close()
        for result in results:
            result.result(60)


def test_the_process_exits_cleanly_with_work_in_flight(run):
    output = run("""
        import threading
        device = scry.device()
        work = slow_work(device, 0.1)
        y = scry.zeros(64, np.uint32)

        def forever():
            try:
                while True:
                    add().dispatch(64, y, k=1)
                    y.download()
            except scry.DeviceError:
                pass

        threading.Thread(target=forever, daemon=True).start()
        with device.stream():
            work()
        print("end")
    """)
    assert output == "end\n"


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there is no interval timer here")
def test_ctrl_c_ends_a_wait_and_loses_no_work(run):
    run("""
        import signal, time
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        device = scry.device()
        work, y = slow_work(device, 1.0), scry.zeros(64, np.uint32)
        add().dispatch(64, y, k=1)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            work()
            device.synchronize()
        except KeyboardInterrupt:
            assert is_synchronous(device) or not device.event().done()
        else:
            raise SystemExit("not interrupted")
        add().dispatch(64, y, k=1)
        assert (y.download() == 2).all()

        # Wherever it lands, the call that it interrupts either ran or didn't.
        calls = interruptions = 0

        def loop():  # Inside the `try` itself, Python 3.14 may raise outside it.
            global calls
            while True:
                add().dispatch(64, y, k=1)
                calls += 1
                if calls % 3 == 0:
                    device.synchronize()

        for round in range(150):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0003 + round * 7e-6)
                loop()
            except KeyboardInterrupt:
                interruptions += 1
        assert calls + 2 <= y.download()[0] <= calls + 2 + interruptions
    """)


@needs_fork
def test_fork_before_first_use_and_spawn_work(run):
    run("""
        import multiprocessing

        def child(kernel):
            y = np.zeros(64, np.uint32)
            kernel.dispatch(64, y, k=3)
            assert (y == 3).all()

        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                process = multiprocessing.get_context(method).Process(target=child, args=(add(),))
                process.start()
                process.join(100)
                assert process.exitcode == 0, method
                scry.device()
    """)


@needs_fork
def test_after_fork_a_gpu_device_raises_and_a_cpu_device_works(run):
    run(
        """
        import signal
        device = scry.device()
        y = scry.zeros(64, np.uint32)
        add().dispatch(64, y, k=1)
        if not (child := os.fork()):
            signal.alarm(20)
            calls = [
                lambda: add().dispatch(64, y, k=1),
                y.download,
                device.synchronize,
                lambda: scry.device(device.info.id).zeros(1, np.uint8),
            ]
            for call in calls:
                try:
                    call()
                except scry.DeviceError as error:
                    assert device.info.kind != "cpu" and "fork" in str(error), error
                else:
                    assert device.info.kind == "cpu"
            del y
            sys.exit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        assert (y.download() == 1).all()
    """
    )


def test_eight_processes_share_a_cold_cache(run, tmp_path):
    script = """
        y = np.zeros(64, np.uint32)
        mix().dispatch(64, np.ones(64, np.uint32), y, k=1)
        add().dispatch(64, y, k=1)
        print(y.sum())
    """
    cache = str(tmp_path / "cache")
    with ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(lambda _: run(script, SCRY_CACHE_DIR=cache), range(8)))
    assert outputs == ["192\n"] * 8
    assert not list(Path(cache).rglob("*.tmp"))
