"""DLPack on every backend, with NumPy as the other library."""

import gc
import weakref

import numpy as np
import pytest

import scry

pytestmark = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.2.5", reason="DLPack 1")

DOUBLE = """
@group(0) @binding(0) var<storage, read_write> data: array<f32>;
@compute @workgroup_size(4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&data) { data[id.x] *= 2.0; }
}
"""


class Foreign:
    """An array of some other library, from before DLPack 1."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return 1, 0


@pytest.fixture(params=["cpu", "interpreter", "sanitizer"])
def host(request):
    device = scry.device(request.param, limits={})
    with device:
        yield device
    device.close()


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint64, np.float16, np.complex64])
@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (2, 3, 5)])
def test_any_buffer_goes_to_the_host_and_back(device, dtype, shape):
    data = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    exported = np.from_dlpack(device.upload(data), device="cpu")
    np.testing.assert_array_equal(exported, data, strict=True)
    imported = scry.from_dlpack(exported, device=device)
    assert imported.device is device
    np.testing.assert_array_equal(imported.download(), data, strict=True)


def test_an_export_follows_the_work_before_it(device):
    buffer, kernel = device.upload(np.arange(100, dtype=np.float32)), scry.Kernel(DOUBLE)
    with device.stream():
        kernel.dispatch(100, buffer)
    np.testing.assert_array_equal(np.from_dlpack(buffer[3:9], device="cpu"), np.arange(6, 18, 2))


def test_copy_false_shares_or_raises(device):
    buffer, array = device.zeros(4, np.float32), np.zeros(4, np.float32)
    if device.info.kind != "cpu":
        with pytest.raises(BufferError, match="copy=False"):
            np.from_dlpack(buffer, device="cpu", copy=False)
        with pytest.raises(BufferError, match="copy=False"):
            scry.from_dlpack(array, device=device, copy=False)
        return
    np.from_dlpack(buffer, copy=False)[1] = 5
    scry.from_dlpack(array, device=device, copy=False).copy_from(buffer)
    assert array.tolist() == [0, 5, 0, 0]


def test_copy_true_never_shares(device):
    buffer, array = device.zeros(4, np.float32), np.zeros(4, np.float32)
    np.from_dlpack(buffer, device="cpu", copy=True)[:] = 1
    scry.from_dlpack(array, copy=True).fill(1)
    scry.from_dlpack(buffer, copy=True).fill(1)
    assert not buffer.download().any() and not array.any()
    scry.from_dlpack(buffer).fill(2)
    assert buffer.download().tolist() == [2] * 4


def test_a_host_tensor_is_an_argument_on_any_device(device):
    class Modern(Foreign):
        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

    array = np.arange(6, dtype=np.float32)
    scry.Kernel(DOUBLE).dispatch(3, Modern(array[::2]))
    assert array.tolist() == [0, 1, 4, 3, 8, 5]


def test_refusals(device):
    with pytest.raises(BufferError, match=r"\.view\(dtype\)"):
        device.zeros(2, [("a", "f4")]).__dlpack__()
    with pytest.raises(BufferError, match="DLPack device"):
        device.zeros(2, np.float32).__dlpack__(dl_device=(8, 0))
    with pytest.raises(scry.ArgumentError, match="no streams"):
        device.zeros(2, np.float32).__dlpack__(dl_device=(1, 0), stream=7)
    with pytest.raises(scry.ArgumentError, match="__dlpack__, not list"):
        scry.from_dlpack([1, 2])
    freed = device.zeros(2, np.float32)
    freed.free()
    with pytest.raises(scry.ArgumentError, match="after free"):
        freed.__dlpack__()


@pytest.mark.parametrize("start", [0, 1, 4])
def test_a_kernel_works_in_an_imported_array(host, start):
    array = np.arange(16, dtype=np.float32)
    buffer = scry.from_dlpack(Foreign(array[start : start + 5]))
    assert buffer.device is host and not hasattr(buffer, "__cuda_array_interface__")
    scry.Kernel(DOUBLE).dispatch(16, buffer)
    expected = np.arange(16.0)
    expected[start : start + 5] *= 2
    np.testing.assert_array_equal(array, expected)


def test_strided_and_read_only_arrays_are_copied(host):
    array = np.arange(24, dtype=np.int16).reshape(4, 6)
    frozen = array.copy()
    frozen.flags.writeable = False
    for view in (array.T, array[::-1, ::2], array[:, 2], frozen):
        before, buffer = view.copy(), scry.from_dlpack(view)
        np.testing.assert_array_equal(buffer.download(), before, strict=True)
        buffer.fill(-1)
        np.testing.assert_array_equal(view, before)
        with pytest.raises(BufferError, match="strided|read-only"):
            scry.from_dlpack(view, copy=False)


def test_an_import_keeps_its_array_for_just_as_long_as_it_lives(host):
    array = np.ones(8, np.float32)
    alive, buffer = weakref.ref(array), scry.from_dlpack(array)
    del array
    scry.Kernel(DOUBLE).dispatch(8, buffer)
    host.synchronize()
    assert alive() is not None and buffer.download().sum() == 16
    assert host.memory.used == 0
    buffer.free()
    host.synchronize()
    assert alive() is None


def test_an_export_outlives_free_and_close(host):
    buffer = host.upload(np.arange(1 << 20, dtype=np.int32))
    array = np.from_dlpack(buffer)
    buffer.free()
    host.zeros(1 << 20, np.int32).fill(-1)
    host.close()
    del buffer
    gc.collect()
    np.testing.assert_array_equal(array, np.arange(1 << 20))


def test_memory_returns_when_a_capsule_is_dropped_unused(host):
    capsule = host.zeros(1000, np.uint8).__dlpack__()
    assert host.memory.used == 1000
    del capsule
    assert host.memory.used == 0
