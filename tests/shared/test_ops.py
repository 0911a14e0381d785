"""Reductions, scans, sorting and matrices against NumPy."""

import numpy as np
import pytest
from ops_data import DTYPES, SPECIAL, close, same, sample, summable

import scry
from scry import ops

SIZES = [0, 1, 5, 2048, 4097, 40_000]


@pytest.mark.parametrize("dtype", DTYPES)
def test_sum_and_cumsum(device, dtype):
    for size in SIZES:
        data = summable(size, dtype)
        x = scry.upload(data)
        same(ops.sum(x), data.sum(dtype=dtype))
        same(ops.cumsum(x), data.cumsum(dtype=dtype))


def test_sums_keep_precision_and_spread_nan(device):
    data = np.full(100_000, 0.1, np.float32)
    close(ops.sum(data), data.sum(dtype=np.float64, keepdims=True), rtol=2e-6)
    close(ops.cumsum(data), data.cumsum(dtype=np.float64), rtol=2e-6)
    data = summable(20_000)
    data[[9_001, 17_000]] = np.inf, np.nan
    same(ops.sum(data), np.float32(np.nan))
    same(ops.cumsum(data), data.cumsum())


@pytest.mark.parametrize("shape", [(3, 5), (700, 9), (3, 20_000), (0, 4), (2, 300, 3)])
def test_reductions_along_an_axis(device, shape):
    data = summable(shape)
    x = scry.upload(data)
    for axis in range(-1, len(shape) - 1):
        same(ops.sum(x, axis), data.sum(axis))
        if shape[axis]:
            same(ops.max(x, axis=axis, keepdims=True), data.max(axis, keepdims=True))
            same(ops.argmax(x, axis), data.argmax(axis), np.uint32)


@pytest.mark.parametrize("dtype", DTYPES)
def test_extremes_pick_the_first(device, dtype):
    for size in (1, 20_001):
        data = np.resize(sample(7_000, dtype), size)
        x = scry.upload(data)
        same(ops.min(x), data.min())
        same(ops.max(x), data.max())
        same(ops.argmin(x), data.argmin(), np.uint32)
        same(ops.argmax(x), data.argmax(), np.uint32)


@pytest.mark.parametrize(
    "values", [[1, np.inf, -np.nan, np.nan, 2], [-np.inf] * 3, [-0.0, 0.0, -1], [0, 1e-42, -1e-42]]
)
def test_extremes_of_special_floats(device, values):
    data = np.array(values, np.float32)
    for name in ("min", "max", "argmin", "argmax"):
        np.testing.assert_array_equal(getattr(ops, name)(data), [getattr(np, name)(data)])


@pytest.mark.parametrize("dtype", DTYPES)
def test_sorting_is_stable(device, dtype):
    pool = sample(3_000, dtype)
    limits = SPECIAL if dtype == np.float32 else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    pool[: len(limits)] = limits
    for size in (0, 1, 50, 7_001):
        data = np.random.default_rng(1).permutation(np.resize(pool, size))
        order = np.argsort(data, kind="stable")
        same(ops.sort(data).view(np.uint32), data[order].view(np.uint32))
        if dtype == np.float32 or size < 100:  # The long ones take a while to compile.
            same(ops.argsort(data), order, np.uint32)


@pytest.mark.parametrize(("shape", "axis"), [((3, 1101), -1), ((1101, 2), 0), ((9, 4, 5), 1)])
def test_sorting_along_an_axis(device, shape, axis):
    data = summable(shape)
    same(ops.sort(data, axis), np.sort(data, axis))
    same(ops.argsort(data, axis), np.argsort(data, axis, kind="stable"), np.uint32)


@pytest.mark.parametrize("mask_dtype", [np.uint32, np.bool_, np.float32])
def test_compact(device, mask_dtype):
    for size, share in ((0, 1), (1, 1), (7, 0), (10_001, 0.3)):
        data = sample(size)
        mask = (-256 * (np.random.default_rng(1).random(size) < share)).astype(mask_dtype)
        if mask_dtype == np.float32:
            mask[mask == 0] = -0.0
        out = scry.upload(np.full(size, 7, np.float32))
        kept, count = ops.compact(data, mask, out=out)
        wanted = data[mask != 0]
        assert kept is out
        same(count, len(wanted), np.uint32)
        same(kept, np.append(wanted, [7] * (size - len(wanted))), np.float32)


@pytest.mark.parametrize(
    ("dtype", "bins", "range_"),
    [
        (np.float32, 30, (-1.5, 1.5)),
        (np.float32, 7, None),
        (np.float32, 5000, (-3, 3)),
        (np.float32, [-np.inf, -0.7, 0, 0.1, 0.1, 2.3], None),
        (np.int32, 30, (-20, 15.5)),
        (np.int32, 10, None),
        (np.int32, 4, (-1e10, 1e10)),
        (np.uint32, 6, (-10, 20)),
        (np.uint32, 3, (-9, -1)),
    ],
)
def test_histogram(device, dtype, bins, range_):
    data = np.rint(sample(20_000) * 10).astype(np.int32)
    data = (data / 10).astype(dtype) if dtype == np.float32 else data.view(dtype)
    if dtype == np.float32 and (range_ or not isinstance(bins, int)):
        data[:6] = SPECIAL[:6]
    for part in (data, data[:0]):
        same(
            ops.histogram(part, bins, range=range_), np.histogram(part, bins, range_)[0], np.uint32
        )


def test_transpose(device):
    for shape in [(0, 3), (5,), (1, 7), (33, 130), (3, 4, 5)]:
        data = sample(shape, np.int32)
        same(ops.transpose(data), data.T)
    data = sample((2, 3, 4, 5))
    same(ops.transpose(data, (2, 0, -1, 1)), data.transpose(2, 0, 3, 1))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((132, 48), (48, 200)),
        ((65, 37), (37, 67)),
        ((3, 2101), (2101, 2)),
        ((5,), (5,)),
        ((2, 3, 5), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 1, 3, 1101), (3, 1101, 2)),
        ((4, 0), (0, 3)),
        ((0, 4), (4, 3)),
    ],
)
def test_matmul(device, a, b):
    a, b = summable(a), summable(b, seed=1)
    same(ops.matmul(a, b), a @ b)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_integer_products_wrap(device, dtype):
    a, b = sample((9, 21), dtype), sample((21, 6), dtype, 1)
    same(ops.matmul(a, b), a @ b)


def test_pairwise_distance(device):
    x, y = sample((70, 3)) + 1000, sample((41, 3), seed=1) + 1000
    gaps = x[:, None].astype(np.float64) - y
    close(ops.pairwise_distance(x, y), np.linalg.norm(gaps, axis=2))
    close(ops.pairwise_distance(x, y, "cityblock"), abs(gaps).sum(2))
    x = sample((3, 1501))
    squares = ((x[:, None].astype(np.float64) - x) ** 2).sum(2)
    close(ops.pairwise_distance(x, metric="sqeuclidean"), squares)
    close(ops.pairwise_distance(x), np.sqrt(squares))


CALLS = {
    "cumsum": (ops.cumsum, np.cumsum),
    "sort": (lambda x, out: ops.sort(x, None, out=out), lambda x: np.sort(x, None)),
    "transpose": (ops.transpose, np.transpose),
    "matmul": (lambda x, out: ops.matmul(x, x, out=out), lambda x: x @ x),
    "compact": (lambda x, out: ops.compact(x, ops.scale(x, 1), out=out)[0], np.ravel),
    "elementwise": (lambda x, out: ops.bias(x, x[0], out=out), lambda x: x + x[0]),
    "stencil": (
        lambda x, out: ops.stencil(x, "x[1, 0]", out=out),
        lambda x: x[[*range(1, 67), 66]],
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_out_may_overlap_a_slice_in_a_graph(device, name):
    op, reference = CALLS[name]
    size = 67 * 67
    memory = scry.empty(size + 70, np.float32)
    x = memory[1 : size + 1].reshape(67, 67)
    for start, out in ((1, x), (64, memory[64 : size + 64].reshape(67, 67))):
        with device.record() as graph:
            assert op(x, out=out) is out
        for seed in (0, 1):
            data = summable(size + 70, seed=seed) + 9
            memory.upload(data)
            graph.replay()
            data[start : start + size] = reference(data[1 : size + 1].reshape(67, 67)).ravel()
            same(memory, data)


def test_counts_start_afresh_at_each_replay(device):
    x = scry.empty(9_001, np.int32)
    with device.record() as graph:
        results = ops.sum(x), ops.argmax(x), ops.histogram(x, 5, (-8, 8)), ops.compact(x, x)[1]
    for seed in (0, 1):
        data = summable(9_001, seed=seed).astype(np.int32)
        x.upload(data)
        graph.replay(2)
        wanted = (
            data.sum(),
            data.argmax(),
            np.histogram(data, 5, (-8, 8))[0],
            np.count_nonzero(data),
        )
        for result, expected in zip(results, wanted, strict=True):
            same(result, expected, result.dtype)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.sum([1.0]), "must be a Buffer or a NumPy array, not list"),
        (lambda x: ops.sum(np.zeros(3, np.complex64)), "x holds complex64"),
        (lambda x: ops.sum(x, 2), "has no axis 2"),
        (lambda x: ops.sum(x, out=x), r"has shape \(1,\), but out has \(2, 3\)"),
        (lambda x: ops.argmax(x, out=x[0][:1]), "result is uint32, but out holds float32"),
        (lambda x: ops.min(x[:0]), "no element to pick"),
        (lambda x: ops.sort(x, out=np.zeros((2, 3), np.float32)), "out must be a Buffer"),
        (lambda x: ops.transpose(x, out=x), r"has shape \(3, 2\)"),
        (lambda x: ops.transpose(x, (0, 0)), "each of 2 axes once"),
        (lambda x: ops.matmul(x, x), r"\(2, 3\) and \(2, 3\) don't fit"),
        (lambda x: ops.matmul(x, x[0].view(np.int32)), "must agree"),
        (lambda x: ops.compact(x, x[0]), r"the mask has \(3,\)"),
        (lambda x: ops.histogram(x, 0, (0, 1)), "must be positive"),
        (lambda x: ops.histogram(x, 3, (1, 0)), "max must be larger"),
        (lambda x: ops.pairwise_distance(x, metric="taxi"), "not 'taxi'"),
        (
            lambda x: ops.matmul(x, x[0].to(scry.device("sanitizer", limits={}))),
            "different devices",
        ),
    ],
)
def test_bad_arguments_change_nothing(device, call, message):
    data = sample((2, 3))
    x = scry.upload(data)
    with pytest.raises(scry.ArgumentError, match=message):
        call(x)
    same(x, data)


def test_past_the_binding_limit(backend):
    device = scry.device(backend, limits={"storage_binding_size": 1 << 14})
    data = summable((3, 5_001))
    x = device.upload(data)
    same(ops.sum(x[0][:4096]), data[0, :4096].sum())
    with pytest.raises(scry.UnsupportedError, match="15,003 elements.* is 4,096"):
        ops.sum(x)
    same(ops.elementwise("2 * x + y", x=x, y=x[0][:1]), 2 * data + data[0, 0])
    same(ops.bias(x, data[1], out=x), data + data[1])
    device.close()


def test_scratch_memory(own_device):
    x = scry.upload(sample(1 << 17, np.uint32))
    out, memory = x.copy(), own_device.memory
    before = memory.used
    for call, allowed in (
        (lambda: ops.sum(x, out=out[:1]), 0.01),
        (lambda: ops.cumsum(x, out=out), 0.01),
        (lambda: ops.sort(x, out=out), 1.2),
        (lambda: ops.argsort(x, out=out), 2.5),
    ):
        with own_device.record():  # A graph holds all of it at once.
            call()
        assert memory.peak - before <= allowed * x.nbytes
