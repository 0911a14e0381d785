"""Memory shared with PyTorch, CuPy and JAX, where they are installed."""

import gc
import os
import weakref

import numpy as np
import pytest
from cuda_kernels import AXPY, LONG, SLOW, cuda  # noqa: F401

import scry

pytestmark = pytest.mark.usefixtures("cuda")

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def address(array):
    return array.__cuda_array_interface__["data"][0]


@pytest.mark.parametrize("library", ["torch", "cupy", "jax.numpy"])
def test_arrays_go_both_ways_without_a_copy(library):
    module = pytest.importorskip(library)
    buffer = scry.upload(np.arange(12, dtype=np.float32).reshape(3, 4))
    with scry.device().stream():
        SLOW.dispatch(1, buffer, steps=LONG)
    theirs = module.from_dlpack(buffer)
    assert float(theirs.sum()) == 67 and tuple(theirs.shape) == (3, 4)
    assert address(theirs) == address(buffer)
    doubled = theirs * 2
    ours = scry.from_dlpack(doubled, copy=False)
    assert ours.device is scry.device("cuda") and address(ours) == address(doubled)
    AXPY.dispatch(12, doubled, buffer, a=1.0)
    np.testing.assert_array_equal(buffer.download().ravel(), [3, *range(3, 36, 3)])


def test_a_tensor_argument_is_ordered_both_ways_with_its_stream(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.zeros(4, device="cuda")
        for _ in range(2):  # The first time, loading code waits for the device.
            torch.cuda._sleep(50_000_000)
            tensor.mul_(0).add_(3)
            SLOW.dispatch(1, tensor, steps=LONG)
            assert (tensor * 2).tolist() == [8, 6, 6, 6]


def test_a_cupy_argument_is_ordered_both_ways_with_its_stream(cupy):
    with cupy.cuda.Stream(non_blocking=True), scry.device().stream():
        array = cupy.zeros(4, cupy.float32)
        for round_ in (1, 2):
            SLOW.dispatch(1, array, steps=LONG)
            assert float((array * 2)[0]) == 2 * round_


def test_an_import_is_kept_until_its_work_is_done(cupy):
    out, array = scry.zeros(4, np.float32), cupy.ones(4, cupy.float32)
    AXPY.prepare()
    pool = cupy.get_default_memory_pool()
    held = pool.used_bytes()
    SLOW.dispatch(1, out, steps=LONG)
    AXPY.dispatch(4, scry.from_dlpack(array), out, a=1.0)
    del array
    assert pool.used_bytes() == held
    assert out.download().tolist() == [2, 1, 1, 1]
    assert pool.used_bytes() < held


def test_awkward_tensors(torch):
    scale = scry.Kernel("""
        @group(0) @binding(0) var<storage, read_write> data: array<vec4f>;
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) {
            data[i] *= 2.0;
        }""")
    tensor = torch.ones(12, device="cuda")
    scale.dispatch(4, tensor[1:9])
    assert tensor.tolist() == [1] + [2] * 8 + [1] * 3
    scale.dispatch(4, tensor[:0])
    for bad, message in (
        (tensor[::2], "isn't contiguous"),
        (tensor.double(), "holds float64"),
        (tensor.clone().requires_grad_(), "detach"),
    ):
        with pytest.raises(scry.ArgumentError, match=message):
            scale.dispatch(4, bad)
    matrix = torch.arange(6, device="cuda").reshape(2, 3)
    assert scry.from_dlpack(matrix.T).download().tolist() == matrix.T.tolist()
    assert scry.from_dlpack(tensor.bfloat16()).download()[0] == 0x3F80
    steps = torch.arange(100_000, device="cuda")
    scry.from_dlpack(steps[1:]).copy_from(scry.from_dlpack(steps[:-1]))
    assert steps.tolist() == [0, *range(99_999)]


def test_a_jax_array_is_never_written():
    array = pytest.importorskip("jax.numpy").ones(4)
    with pytest.raises(scry.ArgumentError, match="read-only"):
        SLOW.dispatch(1, array, steps=1)


def test_the_cuda_array_interface_both_ways(cupy):
    class Only:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

    buffer = scry.zeros(4, np.float32)
    with scry.device().stream():
        SLOW.dispatch(1, buffer, steps=LONG)
        array = cupy.asarray(Only(buffer))
    assert array.tolist() == [1, 0, 0, 0]
    buffer.free()
    scry.empty(4, np.float32).fill(9)
    SLOW.dispatch(1, Only(array), steps=LONG)
    assert array.tolist() == [2, 0, 0, 0]


@pytest.mark.parametrize("name", ["cuda", "vulkan"])
def test_an_export_is_shared_and_outlives_free_and_close(torch, open_device, name):
    device = open_device(name, limits={})
    if device.info.vendor_id != scry.device().info.vendor_id:
        pytest.skip(f"{device.info.id} isn't NVIDIA's")
    padding, buffer = device.zeros(100, np.uint8), device.zeros(1000, np.float32)
    SLOW.dispatch(1, buffer[4:], steps=LONG // 10)
    tensor = torch.from_dlpack(buffer[4:])
    assert tensor.is_cuda and tensor[0] == 1
    tensor += 2
    torch.cuda.synchronize()
    assert buffer.download()[2:6].tolist() == [0, 0, 3, 2] and not padding.download().any()
    lease = weakref.ref(buffer.__scry__.lease)
    buffer.free()
    device.empty(1000, np.float32).fill(9)
    device.close()
    gc.collect()
    assert tensor.sum() == 2 * 996 + 1
    del tensor
    gc.collect()
    assert lease() is None


def test_a_tensor_beside_buffers_of_another_device_is_refused(torch):
    x = scry.device("interpreter").zeros(4, np.float32)
    with pytest.raises(scry.ArgumentError, match="different devices"):
        AXPY.dispatch(4, x, torch.zeros(4, device="cuda"), a=1.0)
