"""Tensors take the fast path, at any address, and it refuses all that the general path refuses."""

import gc
import threading
import weakref

import numpy as np
import pytest
from cuda_kernels import LONG, SLOW, cuda  # noqa: F401

import scry
from scry._runtime.calls.launch import Launcher

pytestmark = pytest.mark.usefixtures("cuda")

SOURCE = """
    struct Params { a: f32 }
    var<immediate> params: Params;
    @group(0) @binding(0) var<storage> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @compute @workgroup_size(1) fn main() {
        for (var i = 0u; i < arrayLength(&y); i++) { y[i] += params.a * x[i]; }
    }"""


@pytest.fixture
def misses(monkeypatch):
    seen, run = [], Launcher.check_and_run
    monkeypatch.setattr(Launcher, "check_and_run", lambda *args: seen.append(None) or run(*args))
    return seen


@pytest.fixture(params=["torch", "cupy"])
def make(request):
    library = pytest.importorskip(request.param)
    on_gpu = {"device": "cuda"} if request.param == "torch" else {}
    return lambda values, dtype=np.float32: library.asarray(np.array(values, dtype), **on_gpu)


@pytest.mark.parametrize("block", ["var<immediate>", "@group(0) @binding(2) var<uniform>"])
def test_new_tensors_and_buffers_do_not_miss(make, misses, block):
    kernel = scry.Kernel(SOURCE.replace("var<immediate>", block))
    pairs = [(make([i, 1]), make([0, 10])) for i in range(20)]
    for a, (x, y) in enumerate(pairs):
        kernel.dispatch(1, x, y, a=a)
        kernel.dispatch(1, scry.upload(np.float32([1, 2])), y, a=1)
    assert [y.tolist() for _, y in pairs] == [[i * i + 1, 12 + i] for i in range(20)]
    assert len(misses) == 2


def test_what_changes_between_calls_is_noticed(make):
    kernel, x, y = scry.Kernel(SOURCE), make([1] * 16), make([0] * 16)
    for _ in range(2):
        kernel.dispatch(1, x[:8], y[:8], a=1)
        kernel.dispatch(1, x[:4], y[:4], a=1)  # Shorter.
        kernel.dispatch(1, x[1:5], y[9:13], a=1)  # Misaligned.
    assert y.tolist() == [4] * 4 + [2] * 4 + [0] + [2] * 4 + [0] * 3
    for _ in range(2):
        z = make([1] * 12)
        kernel.dispatch(1, z[:8], z[4:], a=1)  # Each store is read four steps later.
        assert z.tolist() == [1] * 4 + [2] * 4 + [3] * 4
    for bad, message in ((x[::2], "contiguous"), (make([1] * 8, np.int32), "holds int32")):
        with pytest.raises(scry.ArgumentError, match=message):
            kernel.dispatch(1, bad, y[:8], a=1)
    with scry.device().record(), pytest.raises(scry.ArgumentError, match="can't be recorded"):
        kernel.dispatch(1, x[:8], y[:8], a=1)
    kernel.dispatch(1, buffer := scry.zeros(8, np.float32), y[:8], a=1)
    buffer.free()
    with pytest.raises(scry.ArgumentError, match="freed"):
        kernel.dispatch(1, buffer, y[:8], a=1)
    with pytest.raises(scry.ArgumentError, match="different devices"):
        kernel.dispatch(1, scry.device("cpu").zeros(8, np.float32), y[:8], a=1)


def test_other_kinds_of_pytorch_tensor_miss():
    torch = pytest.importorskip("torch")
    kernel, x, y = scry.Kernel(SOURCE), torch.ones(4).cuda(), torch.zeros(4).cuda()
    kernel.dispatch(1, x, y, a=1)
    kernel.dispatch(1, torch.ones(4), y, a=1)  # On the host.
    for bad in (x.clone().requires_grad_(), x.to_sparse()):
        with pytest.raises(scry.ArgumentError, match="can't be shared"):
            kernel.dispatch(1, bad, y, a=1)
    assert y.tolist() == [2] * 4


def test_the_default_stream_is_ordered_both_ways(make):
    tensor = make([0, 0])
    for _ in range(3):
        SLOW.dispatch(1, tensor, steps=LONG // 4)
        tensor *= 2
    assert tensor.tolist() == [14, 0]


def test_a_with_block_decides_the_device_and_is_not_kept(make):
    kernel, x, y = scry.Kernel(SOURCE), make([1]), make([0])
    kernel.dispatch(1, x, y, a=1)
    device = scry.device("cuda", limits={"workgroup_count": (1, 1, 1)})
    with device:
        kernel.dispatch(1, x, y, a=1)
        device.close()
        with pytest.raises(scry.DeviceError, match="closed"):
            kernel.dispatch(1, x, y, a=1)
    kernel.dispatch(1, x, y, a=1)
    runtime = weakref.ref(device.__scry__)
    del device
    gc.collect()
    assert runtime() is None and y.tolist() == [3]


def test_threads_keep_their_own_addresses(make):
    kernel, x, sums = scry.Kernel(SOURCE), make([1]), [make([0]) for _ in range(4)]

    def add(a, y):
        for _ in range(3000):
            kernel.dispatch(1, x, y, a=a)

    threads = [threading.Thread(target=add, args=pair) for pair in enumerate(sums)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert [y.tolist() for y in sums] == [[0], [3000], [6000], [9000]]
