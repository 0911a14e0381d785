"""`device.host_array`: ordinary NumPy arrays to the user, whatever the device does with them."""

import gc
import weakref

import numpy as np
import pytest

import scry

COUNT = 700_001  # Past the sizes that go through staging memory, and not a whole page.


def test_whole_arrays_and_slices_go_both_ways(device):
    going, coming = device.host_array(COUNT, np.uint32), device.host_array(COUNT, np.uint32)
    going[:], coming[:] = np.arange(COUNT), 7
    buffer = device.upload(going)
    going[:] = 0  # The call has returned, so this must not show.
    assert buffer[3:-2].download(out=coming[1:-4]).base is not None
    assert coming.tolist() == [7, *range(3, COUNT - 2), 7, 7, 7, 7]
    buffer[: COUNT - 5].view(np.uint8)[1:].upload(coming.view(np.uint8)[2:-19])
    np.testing.assert_array_equal(
        buffer.download().view(np.uint8)[1:-20], coming.view(np.uint8)[2:-19]
    )


def test_transfers_keep_their_place_among_kernels(device):
    double = scry.Kernel("""
        layout(local_size_x = 256) in;
        layout(binding = 0) buffer X { uint x[]; };
        void main() { if (gl_GlobalInvocationID.x < x.length()) x[gl_GlobalInvocationID.x] *= 2; }
    """)
    array, buffer = device.host_array(COUNT, np.uint32), device.zeros(COUNT, np.uint32)
    array[:] = np.arange(COUNT)
    double.dispatch(COUNT, buffer)
    buffer.upload(array)
    double.dispatch(COUNT, buffer)
    buffer.download(out=array)
    double.dispatch(COUNT, array)
    np.testing.assert_array_equal(array, 4 * np.arange(COUNT))


@pytest.mark.parametrize("shape", [0, 5, (300, 400)])
def test_it_has_the_shape_and_dtype_of_a_buffer(device, shape):
    for dtype in (np.float16, (np.float32, 4), [("a", np.uint8), ("b", np.int32)]):
        array, buffer = device.host_array(shape, dtype), device.empty(shape, dtype)
        assert (type(array), array.shape, array.dtype) == (np.ndarray, buffer.shape, buffer.dtype)
        assert array.flags.c_contiguous and array.flags.writeable and array.flags.aligned


def test_a_view_outlives_the_array_and_the_device(own_device):
    view = own_device.host_array(COUNT, np.int32)[5:]
    own_device.upload(np.arange(COUNT - 5, dtype=np.int32)).download(out=view)
    own_device.close()
    gc.collect()
    np.testing.assert_array_equal(view, np.arange(COUNT - 5))
    with pytest.raises(scry.DeviceError, match="closed"):
        own_device.host_array(1, np.int32)


def test_the_memory_is_given_back(device, monkeypatch):
    backend, seen = device.__scry__.backend, []
    pin = backend.pin
    monkeypatch.setattr(backend, "pin", lambda p: seen.append(weakref.ref(p.base)) or pin(p))
    array = device.host_array(COUNT, np.int32)
    device.synchronize()
    assert seen[0]() is not None
    del array
    device.synchronize()
    device.synchronize()
    assert seen[0]() is None


def test_no_staging_memory_is_used(device, monkeypatch):
    if device.info.backend not in ("vulkan", "cuda"):
        pytest.skip("It can't pin memory.")
    array, buffer = device.host_array(COUNT, np.int32), device.empty(COUNT, np.int32)
    monkeypatch.delattr("scry._backends.staging.Ring.upload")
    monkeypatch.delattr("scry._backends.staging.Ring.download")
    array[:] = 3
    buffer.upload(array)
    array[:] = 0
    assert buffer.download(out=array).sum() == 3 * COUNT


def test_bad_requests(device):
    with pytest.raises(scry.ArgumentError, match="negative"):
        device.host_array(-1, np.float32)
    with pytest.raises(scry.ArgumentError, match="object"):
        device.host_array(1, object)
    with pytest.raises(scry.OutOfMemoryError, match="host can't allocate"):
        device.host_array(1 << 62, np.float64)
