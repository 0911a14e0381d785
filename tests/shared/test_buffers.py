"""Buffers: round trips, conversions, views and lifetimes."""

import copy
import gc
import pickle

import numpy as np
import pytest

import scry

PADDED = np.dtype({"names": ["a", "b"], "formats": ["u1", "f8"], "offsets": [0, 8], "itemsize": 24})
DTYPES = [*"?bhiqBHIQefdFD", "M8[s]", "u1,f4", PADDED, [("in", PADDED, 2), ("v", "f2", (2, 3))]]
INCREMENT = """
@group(0) @binding(0) var<storage, read_write> a: array<u32>;
@compute @workgroup_size(1) fn main() { a[0] += 1; }
"""


def sample(dtype, shape):
    """Small bytes, which make no NaN."""
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    top = 2 if dtype == "?" else 100
    return np.random.default_rng(0).integers(0, top, size, np.uint8).view(dtype).reshape(shape)


def same(buffer, expected):
    np.testing.assert_array_equal(buffer.download(), expected, strict=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=range(len(DTYPES)))
def test_every_dtype_and_shape_round_trips(device, dtype):
    for shape in [(), (0,), (1,), (7,), (3, 0), (0, 3), (5, 3)]:
        data = sample(dtype, shape)
        buffer = scry.upload(data)
        assert (buffer.shape, buffer.dtype, buffer.device) == (shape, data.dtype, device)
        assert (buffer.size, buffer.nbytes) == (data.size, data.nbytes)
        same(buffer, data)
        same(buffer.copy(), data)
        same(scry.zeros(shape, dtype), np.zeros(shape, dtype))
        assert buffer.untyped().download().tobytes() == bytes(data.reshape(-1).view(np.uint8))


@pytest.mark.parametrize("dtype", ["i2", "f8", "F", PADDED], ids=range(4))
def test_any_array_is_uploaded_by_value(device, dtype):
    data = sample(dtype, (6, 4))
    frozen = data.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + data.tobytes(), dtype, offset=1)
    swapped = data.astype(data.dtype.newbyteorder(">"))
    repeated = np.broadcast_to(data[0], (3, 4))
    for array in (data.T, data[::-1, ::2], frozen, unaligned, swapped, swapped.T, repeated):
        expected = array.astype(dtype)
        buffer = scry.upload(array)
        same(buffer, expected)
        buffer.fill(0)
        buffer.upload(array)
        same(buffer, expected)


def test_host_data_may_change_at_once(device):
    data = np.arange(100_000, dtype=np.int32)
    made, written = scry.upload(data), scry.empty(data.shape, np.int32)
    written.upload(data)
    data[:] = 0
    made.download()[:] = 0
    for buffer in (made, written):
        same(buffer, np.arange(100_000, dtype=np.int32))


def test_download_into_an_array(device):
    data = np.arange(12, dtype=np.float32).reshape(3, 4)
    buffer = scry.upload(data)
    outs = [np.zeros((4, 3), "f4").T, np.zeros((3, 4), ">f4"), np.zeros(24, "f4")[::-2], 0 * data]
    for out in outs:
        assert buffer.download(out=out) is out
        assert out.ravel().tolist() == list(range(12))
    read_only = np.broadcast_to(np.float32(0), (3, 4))
    for out in (np.zeros((3, 4)), np.zeros((4, 3), "f4"), np.zeros(13, "f4"), read_only, [0] * 12):
        with pytest.raises(scry.ArgumentError):
            buffer.download(out=out)
        assert not np.any(out)
    np.testing.assert_array_equal(np.asarray(buffer), data, strict=True)
    assert np.asarray(buffer, np.int8).dtype == np.int8


def test_arrays_are_cast_only_where_a_dtype_is_named(device):
    buffer = scry.upload(np.array([1.5, 2.5]), np.float32)
    same(buffer, np.float32([1.5, 2.5]))
    with pytest.raises(scry.ArgumentError, match="holds float64, but float32 is expected"):
        buffer.upload(np.ones(2))
    with pytest.raises(scry.ArgumentError, match="Can't copy int32 into a buffer of float32"):
        buffer.copy_from(scry.zeros(2, np.int32))
    same(buffer, np.float32([1.5, 2.5]))
    buffer.upload([3, 0.1])
    same(buffer, np.float32([3, 0.1]))


def test_python_numbers_must_fit(device):
    same(scry.upload([0, 2**64 - 1], np.uint64), np.array([0, 2**64 - 1], np.uint64))
    same(scry.upload(range(3), np.int8), np.int8([0, 1, 2]))
    same(scry.upload([np.inf, True], np.float16), np.float16([np.inf, 1]))
    cases = [("u1", 256), ("u4", -1), ("i4", 0.5), ("i4", np.nan), ("i8", 2**63), ("u8", 2**64)]
    cases += [("f2", 1e5), ("f4", 1j), ("f4", None), ("f4", "1"), ("?", 2), ("f8", 10**400)]
    for dtype, value in cases:
        buffer = scry.zeros(2, dtype)
        with pytest.raises(scry.ArgumentError):
            scry.upload([0, value], dtype)
        with pytest.raises(scry.ArgumentError):
            buffer.upload([1, value])
        with pytest.raises(scry.ArgumentError):
            buffer.fill(value)
        same(buffer, np.zeros(2, dtype))


def test_bytes_are_taken_as_they_are(device):
    data = np.float32([1.5, -2])
    same(scry.upload(b"abc"), np.uint8([97, 98, 99]))
    same(scry.upload(data.tobytes(), np.float32), data)
    with pytest.raises(scry.ArgumentError, match="3 bytes"):
        scry.upload(b"abc", np.float32)
    buffer = scry.zeros(2, np.float32)
    buffer.untyped().upload(data)
    same(buffer, data)


def test_fields_go_by_name_and_only_padding_may_be_missing(device):
    dtype = np.dtype([("a", "f4"), ("_pad", "u4"), ("paddle", "i4"), ("pad0", "u4")])
    source = np.array([(7, 0.5)], [("paddle", "i8"), ("a", "f8")])
    assert scry.upload(source, dtype).download().tolist() == [(0.5, 0, 7, 0)]
    assert scry.upload([{"a": 0.5, "paddle": 7}], dtype).download().tolist() == [(0.5, 0, 7, 0)]
    extra = np.zeros(1, [("a", "f4"), ("paddle", "i4"), ("b", "f4")])
    for wrong in (source[["a"]], extra, np.zeros((1, 4)), [{"a": 1}], [[(1, 2, 3, 4)], []], [1]):
        with pytest.raises(scry.ArgumentError):
            scry.upload(wrong, dtype)


@pytest.mark.parametrize(
    "make",
    [
        lambda: scry.upload(None),
        lambda: scry.upload("text"),
        lambda: scry.upload({"a": 1}),
        lambda: scry.upload([[1], [1, 2]]),
        lambda: scry.upload([[1], [1, 2]], np.float32),
        lambda: scry.upload(iter([1])),
        lambda: scry.upload(np.ones(2, complex), np.float32),
        lambda: scry.upload(np.zeros(0, "u1,f4"), np.float32),
        lambda: scry.upload(np.zeros((0, 3), complex), (np.float32, 4)),
        lambda: scry.upload(np.ma.array([1, 2], mask=[0, 1])),
        lambda: scry.upload([1], "no such type"),
        lambda: scry.upload([1], "M8[s]"),
        lambda: scry.zeros(1, None),
        lambda: scry.zeros(1, object),
        lambda: scry.zeros(1, [("a", object)]),
        lambda: scry.zeros(-1, np.float32),
        lambda: scry.zeros((2, -1), np.float32),
        lambda: scry.zeros(2.0, np.float32),
        lambda: scry.zeros(None, np.float32),
        lambda: scry.zeros((1,) * 100, np.float32),
        lambda: scry.zeros((0, 2**70), np.float32),
        lambda: scry.zeros(4, np.float32).upload([1, 2, 3]),
        lambda: scry.zeros(4, np.float32).upload(1),
        lambda: scry.zeros((2, 3), np.float32).upload(np.zeros((3, 2), np.float32)),
        lambda: scry.zeros(4, np.float32).fill([1, 2]),
        lambda: scry.zeros(4, np.float32).copy_from(np.zeros(4, np.float32)),
        lambda: scry.zeros(4, np.float32).copy_from(scry.zeros(5, np.float32)),
        lambda: scry.zeros(4, np.float32).untyped().copy_from(scry.zeros(5, np.float32)),
        lambda: scry.zeros(3, np.float32).view(np.float64),
        lambda: scry.zeros(4, np.float32).view(">f4"),
        lambda: scry.zeros(4, np.float32).view(("f4", 0)),
        lambda: scry.zeros(4, np.float32).reshape(3),
        lambda: scry.zeros(4, np.float32).reshape(-1, -1),
        lambda: scry.zeros(4, np.float32).reshape(-2, -2),
        lambda: scry.zeros(4, np.float32).to(3),
        lambda: scry.zeros((), np.float32)[:],
        lambda: len(scry.zeros((), np.float32)),
        lambda: pickle.dumps(scry.zeros(4, np.float32)),
    ],
)
def test_bad_arguments(open_device, make):
    with open_device("interpreter"), pytest.raises(scry.ArgumentError):
        make()


def test_too_large_a_buffer_is_out_of_memory(device):
    with pytest.raises(scry.OutOfMemoryError):
        scry.empty((2**40, 2**40), np.float32)


def test_fill_with_rows_and_records(device):
    rows = scry.empty((50_001, 3), np.float32)
    rows.fill([1, 2, 3])
    same(rows, np.tile(np.float32([1, 2, 3]), (50_001, 1)))
    rows.fill(np.float64(-0.0))
    assert np.signbit(rows.download()).all()
    records = scry.empty(5, PADDED)
    for value, expected in [((1, 2.5), (1, 2.5)), ({"b": 4, "a": 3}, (3, 4)), (0, (0, 0))]:
        records.fill(value)
        assert records.download().tolist() == [expected] * 5


def test_views_share_memory_and_copies_do_not(device):
    data = np.arange(8, dtype=np.float32)
    buffer = scry.upload(data)
    copies = [buffer.copy(), copy.copy(buffer), buffer.to(device), buffer.to("interpreter")]
    buffer.reshape(2, -1)[1].view(np.uint16)[2:4].untyped().fill(0)
    same(buffer, np.float32([0, 1, 2, 3, 4, 0, 6, 7]))
    for each in copies:
        same(each, data)
    buffer.copy_from(copies[-1])
    same(buffer.reshape((2, 4)).view(np.uint64), data.reshape(2, 4).view(np.uint64))
    assert buffer.view(("f4", 4)).shape == buffer.reshape(2, 4).view(("f4", 4)).shape == (2, 4)
    assert buffer[:5].overlaps(buffer[4:])
    assert not buffer[:4].overlaps(buffer[4:])
    assert not buffer.overlaps(buffer[4:4])


def test_use_after_free(device):
    kernel, other = scry.Kernel(INCREMENT), scry.zeros(4, np.uint32)
    with scry.zeros(4, np.uint32) as buffer:
        view = buffer[:]
        with pytest.raises(scry.ArgumentError, match="view"):
            view.free()
        kernel.dispatch(1, buffer)
        kernel.dispatch(1, view)
        kept = buffer.copy()
    buffer.free()
    successor = scry.zeros(4, np.uint32)  # It may well get the same memory.
    kernel.dispatch(1, successor)
    uses = [
        lambda b: kernel.dispatch(1, b),
        lambda b: kernel.dispatch_indirect(b, other),
        lambda b: b.download(),
        lambda b: b.upload([1, 2, 3, 4]),
        lambda b: b.fill(1),
        lambda b: b.copy(),
        lambda b: b.copy_from(other),
        lambda b: b[1:],
        lambda b: b.view(np.int32),
        lambda b: b.reshape(2, 2),
        lambda b: b.untyped(),
        other.copy_from,
        np.asarray,
        scry.upload,
    ]
    for use in uses:
        for gone in (buffer, view):
            with pytest.raises(scry.ArgumentError, match="free"):
                use(gone)
    assert (kept.download()[0], successor.download()[0], other.download()[0]) == (2, 1, 0)


def test_a_view_keeps_its_memory_and_a_cached_call_does_not(own_device):
    kernel, view = scry.Kernel(INCREMENT), scry.upload(np.arange(1000, dtype=np.uint32))[64:66]
    gc.collect()
    scry.zeros(1000, np.uint32)
    kernel.dispatch(1, view)
    assert view.download().tolist() == [65, 65]
    assert own_device.memory.used == 4000
    del view
    assert own_device.memory.used == 0


def test_one_element_comes_back_as_a_python_number(device):
    values = device.upload([2.5, -7.0], np.float32)
    assert (values[:1].item(), float(values[:1]), int(values[1:])) == (2.5, 2.5, -7)
    with pytest.raises(scry.ArgumentError, match="2 elements, not one"):
        values.item()
