"""Each input that aborts wgpu, or that it gets wrong, has a right result or an exception.

Those that abort run in a process of their own.
"""

import signal
from pathlib import Path

import numpy as np
import pytest

import scry

PRELUDE = '''
    import numpy as np
    import scry

    device = scry.device("wgpu", limits={})
    device.__enter__()
    add = scry.Kernel("""
        @group(0) @binding(0) var<storage, read> x: array<u32>;
        @group(0) @binding(1) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(64)
        fn main(@builtin(global_invocation_id) id: vec3u) {
            if id.x < arrayLength(&y) { y[id.x] += arrayLength(&x) + 1u; }
        }
    """)
    x, y = scry.zeros(3, np.uint32), scry.zeros(4, np.uint32)

    def raises(kind, action):
        try:
            action()
        except kind as error:
            return str(error)
        raise AssertionError(f"no {kind.__name__}")
'''
ABORTS = {
    "a binding of size 0": """
    add.dispatch(4, x[:0], y)
    add.dispatch(4, x, scry.zeros(0, np.uint32))
    assert y.download().tolist() == [1] * 4
    """,
    "a buffer destroyed under recorded work": """
    add.dispatch(4, x, y)
    x.free()
    device.memory.trim()
    raises(scry.ArgumentError, lambda: add.dispatch(4, x, y))
    assert y.download().tolist() == [4] * 4
    """,
    "a buffer that the pool takes back from a collected cycle": """
    import gc

    cycle = [scry.zeros(5000, np.uint32)]
    cycle.append(cycle)
    device.synchronize()
    del cycle
    gc.collect()
    add.dispatch(4, x, y)
    assert not scry.zeros(5000, np.uint32).download().any()
    """,
    "a staging buffer still mapped after an interrupted transfer": """
    from scry._backends.wgpu import transfers

    data = np.arange(3 << 20, dtype=np.uint32)
    big, array = scry.upload(data), transfers._Staging.array

    def interrupted(staging):
        raise KeyboardInterrupt

    big.download(), y.download()
    transfers._Staging.array = interrupted
    for action in (big.download, y.download, lambda: big.upload(data)):
        raises(KeyboardInterrupt, action)
    transfers._Staging.array = array
    assert np.array_equal(big.download(), data) and not y.download().any()
    """,
    "commands submitted twice, or to another device": """
    with device.record() as graph:
        add.dispatch(4, x, y)
    other = scry.device("wgpu", limits={})
    graph.replay()
    with other:
        graph.replay(2)
    raises(scry.ArgumentError, lambda: add.dispatch(4, other.zeros(3, np.uint32), y))
    assert y.download().tolist() == [12] * 4
    """,
    "work for a lost device": """
    from scry._backends.wgpu.api import lib

    with device.__scry__.backend._gpu.lock:
        add.dispatch(4, x, y)
        lib.wgpuDeviceDestroy(device.__scry__.backend._gpu.raw)
    for action in (y.download, device.synchronize, lambda: add.dispatch(4, x, y)):
        assert "was lost" in raises(scry.DeviceError, action)
    device.close()
    assert scry.device("wgpu").upload([7]).download().tolist() == [7]
    """,
    "a new buffer on a lost device that hasn't said so": """
    from scry._backends.wgpu.api import lib

    with device.__scry__.backend._gpu.lock:
        lib.wgpuDeviceDestroy(device.__scry__.backend._gpu.raw)
        assert "was lost" in raises(scry.DeviceError, lambda: scry.empty(5000, np.uint32))
    device.close()
    """,
    "memory that runs out": """
    gpu = device.__scry__.backend._gpu
    add.dispatch(4, x, y)
    raises(scry.OutOfMemoryError, lambda: scry.empty(gpu.adapter.limits.maxBufferSize + 1, "u1"))
    if device.info.kind == "discrete":  # Elsewhere this would be the host's memory.
        size = min(device.info.limits.buffer_size, 1 << 36)
        raises(scry.OutOfMemoryError, lambda: [scry.empty(size, "u1") for _ in range(1024)])
    add.dispatch(4, x, y)
    assert y.download().tolist() == [8] * 4
    """,
    "an atomic on a vector's component": """
    kernel = scry.Kernel('''#version 450
        layout(local_size_x = 64) in;
        layout(binding = 0) buffer B { uvec4 v; };
        void main() { atomicAdd(v.y, 2u); atomicAdd(v[gl_LocalInvocationIndex % 4u], 1u); }''')
    kernel.dispatch(64, y)
    assert y.download().tolist() == [16, 144, 16, 16]
    """,
    "an expression that overflows a small stack": """
    import threading

    kernel = scry.Kernel('''
        @group(0) @binding(0) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(1)
        fn main() { let a = y[1] + 1u; y[0] = a%s; }''' % (" + a" * 3000))
    threading.stack_size(1 << 20)
    thread = threading.Thread(target=kernel.dispatch, args=(1, y))
    thread.start()
    thread.join()
    assert y.download()[0] == 3001
    """,
}


@pytest.fixture
def device(open_device):
    with open_device("wgpu") as device:
        yield device


@pytest.mark.parametrize("case", ABORTS)
def test_what_aborts_wgpu_does_not(device, run_python, case):
    if "small stack" in case and "OpenGL" in device.info.driver:
        pytest.skip("an OpenGL driver's own compiler recurses on the caller's stack")
    run_python(PRELUDE + ABORTS[case])


def test_a_forked_child_cannot_open_a_device(device, run_python):
    script = """
    import os

    if hasattr(os, "fork"):
        if not (child := os.fork()):
            message = raises(scry.DeviceError, lambda: scry.device("wgpu", limits={}))
            os._exit("spawn" not in message)
        assert os.waitpid(child, 0)[1] == 0
    """
    run_python(PRELUDE + script)


def test_another_release_of_the_package_is_refused(device, run_python):
    script = """
        import scry, wgpu
        wgpu.version_info, wgpu.__version__ = (0, 99, 0), "0.99.0"
        try:
            scry.device("wgpu")
        except scry.DeviceError as error:
            print(error)
    """
    assert "0.99.0, not 0.33" in run_python(script)


def test_workgroup_memory_starts_at_zero(device):
    kernel = scry.Kernel("""
        var<workgroup> count: atomic<u32>;
        @group(0) @binding(0) var<storage, read_write> seen: array<u32>;
        @compute @workgroup_size(32) fn main(@builtin(workgroup_id) group: vec3u) {
            atomicAdd(&count, 1u);
            workgroupBarrier();
            seen[group.x] = atomicLoad(&count);
        }""")
    seen = device.zeros(500, np.uint32)
    kernel.dispatch_groups(500, seen)
    assert (seen.download() == 32).all()


def test_one_buffer_is_a_uniform_an_input_and_an_output(device):
    kernel = scry.Kernel("""
        @group(0) @binding(0) var<uniform> scale: vec4u;
        @group(2) @binding(5) var<storage, read> x: array<u32>;
        @group(3) @binding(1) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            y[id.x] = scale.z * x[id.x];
        }""")
    data = np.arange(192, dtype=np.uint32)
    whole, apart = device.upload(data), device.zeros(64, np.uint32)
    kernel.dispatch(64, whole[:4], whole[64:128], apart)
    kernel.dispatch(64, whole[:4], whole[64:128], whole[128:])
    data[128:] = 2 * data[64:128]
    np.testing.assert_array_equal(whole.download(), data)
    np.testing.assert_array_equal(apart.download(), data[128:])


def test_bindings_past_wgpus_own_numbers(device):
    kernel = scry.Kernel("""
        @group(40) @binding(2000000) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(1) fn main() { y[0] = 5u; }""")
    y = device.zeros(1, np.uint32)
    kernel.dispatch(1, y)
    assert y.download()[0] == 5


def test_an_upload_waits_for_the_recorded_work_that_reads_the_buffer(device):
    source, copies = device.zeros(4, np.uint32), device.zeros((20, 4), np.uint32)
    for index in range(20):
        source.upload(np.full(4, index, np.uint32))
        copies[index : index + 1].reshape(4).copy_from(source)
    np.testing.assert_array_equal(copies.download()[:, 0], np.arange(20))


@pytest.mark.parametrize("size", [41, (9 << 20) + 7])
def test_transfers_at_any_byte(device, size):
    rng = np.random.default_rng(size)
    model = rng.integers(0, 256, 2 * size + 16, np.uint8)
    buffer = device.upload(model)
    for step in range(60 if size < 100 else 4):
        length = int(rng.integers(1, size + 1)) if size < 100 else size - step
        a, b = (int(start) for start in rng.integers(0, size + 16, 2))
        data = rng.integers(0, 256, length, np.uint8)
        buffer[a : a + length].upload(data)
        model[a : a + length] = data
        buffer[b : b + length].copy_from(buffer[a : a + length])
        model[b : b + length] = data
        buffer[a : a + length // 2].fill(step)
        model[a : a + length // 2] = step
        np.testing.assert_array_equal(buffer[b : b + length].download(), model[b : b + length])
    np.testing.assert_array_equal(buffer.download(), model)


def test_ctrl_c_at_any_point_loses_no_work(device, run_python):
    script = """
    import random, signal, sys, time

    sys.unraisablehook = lambda unraisable: None  # Python swallows one that lands in a finalizer.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    rng, done, odd = random.Random(0), 0, scry.zeros(9, np.uint8)[1:4]
    others = (y.download, device.synchronize, lambda: odd.upload([1, 2, 3]), *[int] * 6)
    for action in (*others, lambda: add.dispatch(4, x, y), lambda: y.fill(0)):
        action()
    for _ in range(300):
        deadline = time.monotonic() + 0.1
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 1e-3))
            while time.monotonic() < deadline:
                add.dispatch(4, x, y)
                done += 4
                rng.choice(others)()
        except KeyboardInterrupt:
            pass
        before, done = done, int(y.download()[0])
        assert done in (before, before + 4)
    device.close()
    """
    if not hasattr(signal, "setitimer"):
        pytest.skip("needs an interval timer")
    run_python(PRELUDE + script)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_ctrl_c_and_timeouts_end_every_wait_behind_submitted_work(device, run_python):
    script = f"""
    import signal, sys

    sys.path.insert(0, {str(Path(__file__).parents[2] / "shared")!r})
    from everyday import is_synchronous, slow_work

    if is_synchronous(device):
        sys.exit()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    data = np.arange(1 << 20, dtype=np.uint32)
    big, work = scry.upload(data), slow_work(device, 2.0)
    add.dispatch(4, x, y)
    work()
    finished = device.event()

    for wait in (y.download, big.download, device.synchronize, lambda: big.upload(data)):
        add.dispatch(4, x, y)
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        raises(KeyboardInterrupt, lambda: (wait(), device.synchronize()))
    add.dispatch(4, x, y)
    raises(TimeoutError, lambda: device.synchronize(timeout=0.01))
    assert not finished.done()
    assert y.download().tolist() == [24] * 4 and np.array_equal(big.download(), data)
    """
    run_python(PRELUDE + script)
