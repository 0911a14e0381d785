"""Memory that reaches scry more than once."""

import numpy as np
import pytest
from everyday import mix

import scry
from scry import ops
from scry._runtime import copies

TWO = """
@group(0) @binding(0) var<storage, read_write> a: array<u32>;
@group(0) @binding(1) var<storage, read_write> b: array<u32>;
@compute @workgroup_size(1) fn main() { a[0] = 7; b[1] = 8; }
"""


@pytest.fixture
def whole(device):
    if device.__scry__.backend.home is None:
        pytest.skip("the device imports no memory")
    return device.upload(np.arange(4096, dtype=np.uint32))


def imported(buffer):
    """By way of a library that scry knows nothing of."""

    class Foreign:
        __dlpack__, __dlpack_device__ = buffer.__dlpack__, buffer.__dlpack_device__

    return scry.from_dlpack(Foreign(), device=buffer.device, copy=False)


def test_imports_overlap_where_their_bytes_do(whole):
    left, middle, right = imported(whole[:100]), imported(whole[99:200]), imported(whole[100:])
    assert left.overlaps(middle) and middle.overlaps(left) and middle.overlaps(right)
    assert not left.overlaps(right) and not right.overlaps(left)
    assert whole.overlaps(right) and right.overlaps(whole[100:101])
    assert not whole[:100].overlaps(right) and not whole.copy().overlaps(right)


def test_built_ins_and_copies_read_an_import_before_they_overwrite_it(whole):
    model = whole.download()
    ops.transpose(whole.reshape(64, 64), out=imported(whole))
    model = model.reshape(64, 64).T.flatten()
    ops.elementwise("x * 2", x=imported(whole[:-64]), out=imported(whole[64:]))
    model[64:] = model[:-64] * 2
    imported(whole[1:]).copy_from(whole[:-1])
    model[1:] = model[:-1].copy()
    np.testing.assert_array_equal(whole.download(), model)


def test_writes_through_two_misaligned_imports_are_both_kept(whole):
    scry.Kernel(TWO).dispatch(1, imported(whole[1:9]), imported(whole[2:9]))
    assert whole[:5].download().tolist() == [0, 7, 2, 8, 4]


def test_streams_keep_program_order_across_imports(device, whole):
    first, second, model = imported(whole), imported(whole), whole.download()
    ones, streams = device.upload(np.ones(4096, np.uint32)), [device.stream(), device.stream()]
    for k in range(20):
        with streams[k % 2]:
            mix().dispatch(4096, ones, (first, second, whole)[k % 3], k=k)
        model = 3 * model + 1 + k
    np.testing.assert_array_equal(whole.download(), model)


def test_a_copy_between_devices_that_have_the_same_memory(monkeypatch):
    monkeypatch.setattr(copies, "_RELAY_CHUNK", 64)
    for target, source in ((np.s_[3:], np.s_[:-3]), (np.s_[:-3], np.s_[3:])):
        array, model = np.arange(100), np.arange(100)
        with scry.device("interpreter"):
            to = scry.from_dlpack(array[target])
        with scry.device("sanitizer"):
            to.copy_from(scry.from_dlpack(array[source]))
        model[target] = model[source].copy()
        np.testing.assert_array_equal(array, model)


def test_an_array_and_an_import_of_it_in_one_call():
    array, kernel = np.zeros(64, np.uint32), scry.Kernel(TWO)
    with scry.device("interpreter"):
        kernel.dispatch(1, array[1:], scry.from_dlpack(array[2:]))
        assert array[:5].tolist() == [0, 7, 0, 8, 0]
        with pytest.raises(scry.ArgumentError, match="both are written"):
            kernel.dispatch(1, array[::2], scry.from_dlpack(array[1:]))
