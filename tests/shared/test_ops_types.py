"""The built-ins on every dtype, and those that index, join, normalize and generate."""

import math

import numpy as np
import pytest

import scry
from scry import ops

bfloat16 = pytest.importorskip("ml_dtypes").bfloat16

FLOATS = [np.float16, bfloat16, np.float64]
OTHERS = [np.bool_, np.int8, np.uint8, np.int16, np.uint16, np.int64, np.uint64]
PRECISION = {np.float16: 2e-3, bfloat16: 1e-2, np.float32: 2e-5, np.float64: 1e-13}


@pytest.fixture
def device(backend):
    with scry.device(backend) as device:
        yield device


@pytest.fixture(params=FLOATS + OTHERS, ids=lambda dtype: dtype.__name__)
def dtype(request, device):
    needs = {1: {"storage8"}, 2: {"storage16"}, 8: {"i64", "f64"}}
    if not needs[np.dtype(request.param).itemsize] <= device.info.features:
        pytest.skip("the device lacks the type")
    return request.param


def sample(shape, dtype, seed=0):
    """Small whole floats, or integers of the whole range."""
    rng = np.random.default_rng(seed)
    if dtype in PRECISION or dtype is np.bool_:
        return rng.integers(-2, 3, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def exact(array):
    return array.astype(np.float64) if array.dtype.type in PRECISION else array


def same(buffer, expected, dtype):
    expected = np.atleast_1d(expected).astype(dtype)
    assert (buffer.dtype, buffer.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(exact(buffer.download()), exact(expected))


def close(buffer, expected, dtype, scale=1):
    assert (buffer.dtype, buffer.shape) == (dtype, np.atleast_1d(expected).shape)
    bound = scale * PRECISION[dtype]
    np.testing.assert_allclose(exact(buffer.download()), expected, bound, bound)


def total_type(dtype):
    if dtype in PRECISION or np.dtype(dtype).itemsize == 8:
        return dtype
    return np.int32 if np.dtype(dtype).kind == "i" else np.uint32


def test_sums_and_extremes(dtype):
    x = sample((3, 4100), dtype)
    if dtype in PRECISION:
        x[1, 7], x[2, 9] = -np.inf, 100
    total = total_type(dtype)
    wide = exact(x).astype(np.float64 if dtype in PRECISION else total)
    same(ops.sum(x, 1), wide.sum(1), total)
    same(ops.cumsum(x, 1), wide.cumsum(1), total)
    same(ops.max(x, 1), exact(x).max(1), dtype)
    same(ops.argmin(x), exact(x).argmin(), np.uint32)
    real = dtype if dtype in PRECISION else np.float64 if x.itemsize == 8 else np.float32
    scale = float(abs(x.astype(np.float64)[0]).max())
    close(ops.mean(x[0] if x.itemsize < 8 else x[:1]), x[0].astype(np.float64).mean(), real, scale)


def test_small_floats_add_up_in_32_bits(device):
    x = np.ones(5000, bfloat16)
    same(ops.sum(x, out=scry.empty(1, np.float32)), 5000, np.float32)
    same(ops.matmul(x, x), 5000, bfloat16)


def test_sorting_and_moving(dtype):
    x = sample((2, 300), dtype)
    if dtype in PRECISION:
        x[0, :5] = np.nan, -0.0, np.inf, -np.inf, 0.5
    order = np.argsort(exact(x), kind="stable")
    same(ops.argsort(x), order, np.uint32)
    same(ops.sort(x, descending=True), np.take_along_axis(x, order, 1)[:, ::-1], dtype)
    same(ops.transpose(x), x.T, dtype)
    same(ops.take(x, scry.upload(np.array([299, -300, 7])), 1), x[:, [299, 0, 7]], dtype)
    kept, count = ops.compact(x[1], x[0])
    same(kept[: count.item()], x[1][exact(x[0]) != 0], dtype)
    values = x[1].astype({bfloat16: np.float32, np.bool_: np.uint8}.get(dtype, dtype))
    same(ops.histogram(x[1], 7), np.histogram(values, 7)[0], np.uint32)


def test_products_and_stencils(dtype):
    a, b = sample((20, 36), dtype), sample((36, 24), dtype, 1)
    same(ops.matmul(a, b), exact(a) @ exact(b), dtype)
    same(ops.matmul(a, b[:, 0].copy()), exact(a) @ exact(b[:, 0]), dtype)
    grid = exact(a).view(np.uint8) if dtype is np.bool_ else exact(a)
    expected = np.roll(grid, 1, 0) + np.roll(grid, -1, 1)
    stored = np.uint8 if dtype is np.bool_ else dtype
    same(ops.stencil(a, "x[-1, 0] + x[0, 1]", edge="wrap"), expected, stored)


def test_expressions(dtype):
    x, y = sample(103, dtype), sample(103, dtype, 1)
    if dtype is np.bool_:
        same(ops.elementwise("x & ~y", x=x, y=y), x & ~y, dtype)
        return
    buffers = {"x": scry.upload(x), "y": scry.upload(y)}
    x, y = exact(x), exact(y)
    for a in (2, 3, 5):  # The last is a planned call.
        with np.errstate(all="ignore"):
            expected = np.maximum(x * a + y, x // 3) - abs(y) % 7
        found = ops.elementwise("maximum(x * a + y, x // 3) - abs(y) % 7", a=a, **buffers)
        same(found, expected, dtype)
    less, wide = ops.elementwise("x < y, float32(x) / 4", **buffers)
    same(less, x < y, np.uint32)
    same(wide, x.astype(np.float32) / 4, np.float32)


def test_astype(dtype):
    x = sample(67, dtype)
    same(scry.upload(x)[1:].astype(np.float32), x[1:], np.float32)
    values = np.float32([0, -0.0, 0.3, 1, 2.5, 100.9, 127])
    same(scry.upload(values).astype(dtype), values, dtype)
    same(scry.upload(np.int32([-1, 0, 300, 256])).astype(dtype), np.int32([-1, 0, 300, 256]), dtype)


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        (np.float16, 0.5, np.float16),
        (np.float16, bfloat16, np.float32),
        (np.float32, np.float64, np.float64),
        (np.int64, 0.5, np.float64),
        (np.int64, 1 << 40, np.int64),
        (np.int8, np.uint8, np.int16),
        (np.uint32, np.int64, np.int64),
        (np.int32, np.float16, np.float16),
        (np.bool_, np.int8, np.int8),
    ],
)
def test_the_type_of_a_result(left, right, result):
    other = np.full(3, 3, right) if isinstance(right, type) else right
    with scry.device("interpreter"):
        found = ops.elementwise("x + y", x=np.ones(3, left), y=other)
    same(found, np.full(3, 1 + float(np.max(other))), result)


EDGES = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 1e-310, 1e300, -1e22, 709.5, math.pi, 2.0]
DOUBLES = {
    name: getattr(np, name)
    for name in [
        "sqrt",
        "exp",
        "exp2",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "sin",
        "cos",
        "tan",
        "arcsin",
        "arccos",
        "arctan",
        "sinh",
        "cosh",
        "tanh",
        "arcsinh",
        "arccosh",
        "arctanh",
        "sign",
        "rint",
    ]
} | {"erf": np.vectorize(math.erf)}


def test_functions_of_doubles_have_full_precision(device):
    if "f64" not in device.info.features:
        pytest.skip("it has no f64")
    rng = np.random.default_rng(0)
    x = np.concatenate([EDGES, *(rng.normal(size=41) * scale for scale in (1e-6, 0.5, 5))])
    if device.info.kind == "software":  # lavapipe takes a denormal double for zero.
        x[x == 1e-310] = 1e-300
    y = rng.permutation(x)
    pairs = {"arctan2": np.arctan2, "power": np.power, "fmod": np.fmod}
    calls = [f"{name}(x)" for name in DOUBLES] + [f"{name}(x, y)" for name in pairs]
    with np.errstate(all="ignore"):
        expected = [f(x) for f in DOUBLES.values()] + [f(x, y) for f in pairs.values()]
    for first in range(0, len(calls), 6):
        operands = {"x": x[:, None], "y": y[:, None], "none": np.zeros((1, 1))}
        text = ", ".join(calls[first : first + 6]) + ", y + none"
        for call, found, wanted in zip(
            calls[first:], ops.elementwise(text, **operands)[:-1], expected[first:], strict=False
        ):
            rtol = 1e-12 if "power" in call else 1e-14
            np.testing.assert_allclose(found.download()[:, 0], wanted, rtol, 1e-300, err_msg=call)
    for factor in (0.1, 0.2, 0.3, 0.7):
        same(ops.elementwise("x * a", x=scry.upload(x), a=factor)[20:], x[20:] * factor, np.float64)


SHAPES = [(1, 70, 600), (3, 64, 128), (16, 40, 44), (50, 1, 33), (70, 2, 2100), (72, 200, 136)]


@pytest.mark.parametrize(("m", "n", "k"), SHAPES)
@pytest.mark.parametrize("turned", [(False, False), (True, True)])
def test_transposed_and_accumulated_products(device, m, n, k, turned):
    a, b, c = (
        sample((2, m, k), np.float32),
        sample((2, k, n), np.float32, 1),
        sample((2, m, n), np.float32, 2),
    )
    left, right = (
        x.swapaxes(1, 2).copy() if turn else x for x, turn in zip((a, b), turned, strict=True)
    )
    options = {"transpose_a": turned[0], "transpose_b": turned[1], "accumulate": True}
    same(ops.matmul(left, right, out=scry.upload(c), **options), a @ b + c, np.float32)


@pytest.mark.parametrize("small", [np.float16, bfloat16])
@pytest.mark.parametrize("turned", [(False, False), (True, False), (False, True)])
def test_products_on_matrix_units(small, turned, monkeypatch, backend):
    from scry.ops import _products, _tuning

    device = scry.device(backend)
    if _tuning.tuning_for(device) is not _tuning.NVIDIA:
        if backend != "interpreter":
            pytest.skip("only the interpreter stands in for such a GPU")
        device = scry.device("sanitizer")
        monkeypatch.setattr(_products, "tuning_for", lambda device: _tuning.NVIDIA)
    for m, n, k in [(72, 40, 72), (2056, 2304, 136)][: 1 + device.info.is_gpu]:
        a, b = sample((m, k), small), sample((k, n), small, 1)
        left, right = (x.T.copy() if turn else x for x, turn in zip((a, b), turned, strict=True))
        with device:
            found = ops.matmul(left, right, transpose_a=turned[0], transpose_b=turned[1])
        same(found, exact(a) @ exact(b), small)


@pytest.mark.parametrize("shape", [(5, 7), (3, 1001), (2, 9000), (3, 600, 2)])
def test_normalizing_and_scanning_along_an_axis(device, shape):
    rng = np.random.default_rng(0)
    x = (3 + rng.normal(size=shape)).astype(np.float32)
    weight, bias = rng.normal(size=(2, shape[1])).astype(np.float32)
    v, w, b = (exact(each) for each in (x, weight, bias))
    w, b = (each.reshape(-1, *[1] * (len(shape) - 2)) for each in (w, b))
    e = np.exp(v - v.max(1, keepdims=True))
    found = ops.softmax(x + 1000, 1).download()
    np.testing.assert_allclose(found, e / e.sum(1, keepdims=True), 1e-3)
    centred = (v - v.mean(1, keepdims=True)) / np.sqrt(v.var(1, keepdims=True) + 1e-5)
    close(ops.layer_norm(x, weight, bias, axis=1), centred * w + b, np.float32)
    size = np.sqrt((v * v).mean(1, keepdims=True) + 0.5)
    close(ops.rms_norm(x, weight, axis=1, eps=0.5), v / size * w, np.float32)
    close(ops.cumsum(x, 1), v.cumsum(1), np.float32)


@pytest.mark.parametrize("real", FLOATS)
def test_softmax_of_other_floats(device, real):
    if not {"f64", "storage16"} <= device.info.features:
        pytest.skip("it lacks the type")
    x = np.random.default_rng(0).normal(size=(2, 64)).astype(real)
    x[0, 3] = -np.inf
    e = np.exp(exact(x))
    close(ops.softmax(x), e / e.sum(1, keepdims=True), real)


def test_descending_sorts_and_topk(device):
    x = sample((1500, 2), np.float32) * np.float32([1, 0.5])
    x[7, 0], x[8, 0] = np.nan, -np.inf
    order = np.argsort(-np.nan_to_num(x, nan=9, neginf=-9), 0, kind="stable")
    same(ops.argsort(x, 0, descending=True), order, np.uint32)
    values, indices = ops.topk(x, 3, 0)
    same(indices, order[:3], np.uint32)
    same(values, np.take_along_axis(x, order[:3], 0), np.float32)
    same(ops.topk(np.int32([4, -2, 9, 0]), 2, largest=False)[0], [-2, 0], np.int32)


@pytest.mark.parametrize("kind", [np.float32, np.int32, np.float16, np.float64, np.int64])
def test_scatter_add(device, kind):
    if not {"atomic64", "f64", "storage16"} <= device.info.features:
        pytest.skip("it lacks the type")
    x, values, rng = sample((3, 5), kind), sample((3, 40), kind, 1), np.random.default_rng(2)
    slices, own = rng.integers(-5, 5, 40), rng.integers(0, 5, (3, 40))
    for indices, place in ((slices, np.s_[:, slices]), (own, (np.arange(3)[:, None], own))):
        expected, target = x.copy(), scry.upload(x)
        np.add.at(expected, place, values)
        same(ops.scatter_add(x, scry.upload(indices), values, 1), expected, kind)
        assert ops.scatter_add(target, indices, values, 1, out=target) is target
        same(target, expected, kind)
    same(ops.scatter_add(np.zeros(3, kind), [2, 2, 0], 1), [1, 0, 2], kind)


def test_an_index_out_of_range_is_an_error(device):
    x = scry.upload(np.arange(5, dtype=np.float32))
    with pytest.raises(scry.ArgumentError, match="index -6 is out of range for an axis of 5"):
        ops.take(x, [0, -6])
    for index in (np.int32(-6), np.uint32(5), np.int64(1 << 32)):
        indices = scry.upload(np.array([1, index], index.dtype))
        with device.record() as graph:
            taken = ops.take(x, indices)
        for run in (graph.replay, lambda: ops.scatter_add(x, indices, 1.0)):  # noqa: B023
            run()
            with pytest.raises(scry.ArgumentError, match=f"index {index} is out of range"):
                device.synchronize()
        same(taken, [1, 0], np.float32)


def test_concatenate(device):
    parts = [sample((2, length, 3), np.int16, length) for length in (1, 0, 4)]
    same(ops.concatenate(parts, 1), np.concatenate(parts, 1), np.int16)
    same(ops.concatenate(parts, None), np.concatenate(parts, None), np.int16)
    with pytest.raises(scry.ArgumentError, match="in shape but for axis 0"):
        ops.concatenate(parts)


def test_ranges_and_random_numbers(device):
    same(ops.arange(5), np.arange(5), np.int32)
    same(ops.arange(7, -9, -3, np.int8), np.arange(7, -9, -3), np.int8)
    same(ops.arange(1, 2, 0.125), np.arange(1, 2, 0.125), np.float32)
    with pytest.raises(scry.ArgumentError, match="uint8 can't hold"):
        ops.arange(300, dtype=np.uint8)
    # The first answer of Philox4x32-10 in its authors' table is 0x6627e8d5.
    assert ops.random(1, 0).item() == 0x6627E8 / 2**24
    uniform = ops.random((100, 200), 7, dtype=bfloat16).download().astype(float)
    assert uniform.min() == 0 and uniform.max() == 255 / 256 and abs(uniform.mean() - 0.498) < 0.01
    normal = ops.random(20000, 1 << 40, "normal").download()
    assert abs(normal.mean()) < 0.03 and abs(normal.std() - 1) < 0.03 and abs(normal).max() > 3.3
    assert not np.array_equal(ops.random(8, 1), ops.random(8, 2))


INDEXES = [
    np.s_[:, 1],
    np.s_[::-1, ..., ::2],
    np.s_[1, 2, 3],
    np.s_[None, 1:, None, -1],
    np.s_[:, 3:1],
    np.s_[..., 1:4],
]


@pytest.mark.parametrize("kind", [np.uint8, np.float16, np.float32, np.complex128])
def test_setting_and_copying_by_index(own_device, kind):
    x = np.arange(120).reshape(4, 5, 6).astype(kind)
    buffer = scry.upload(x)
    for index in INDEXES:
        np.testing.assert_array_equal(buffer.copy(index=index), x[index], strict=True)
        row = (7 + np.arange(x[index].shape[-1] if x[index].ndim else 1)).astype(kind)
        x[index] = row if x[index].ndim else row[0]
        buffer[index] = row
    x[1:], buffer[1:] = x[:-1].copy(), buffer[:-1]
    x[:, 0], buffer[:, 0] = 3, 3
    np.testing.assert_array_equal(buffer, x)
    np.testing.assert_array_equal(buffer[2, 1:3], x[2, 1:3])


def test_fields_and_large_buffers(backend):
    device = scry.device(backend, limits={"storage_binding_size": 1024})
    records = np.zeros(700, [("flag", "u1"), ("point", "f4", 3)])
    records["point"] = np.arange(2100).reshape(700, 3)
    buffer = device.upload(records)
    buffer["flag"] = 9
    points = buffer.copy("point")
    assert (buffer.download()["flag"] == 9).all()
    np.testing.assert_array_equal(points.astype(np.int32), records["point"])
    zeros = scry.zeros_like(buffer)
    assert zeros.device is device and not any(zeros.download().tobytes())
    assert scry.empty_like(points, np.int8).shape == (700, 3)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda b: b[:, 1], r"buffer\.copy\(index="),
        (lambda b: b.copy([0, 1]), "ops.take"),
        (lambda b: b.copy((0, 0, 0)), "too many"),
        (lambda b: b.copy("x"), "its fields are: none"),
        (lambda b: b.__setitem__(0, [1, 2]), "doesn't broadcast"),
        (lambda b: b.__setitem__(0, 0.5), "doesn't fit int32"),
        (lambda b: b.__setitem__(0, b[1].astype(np.float32)), "astype"),
        (lambda b: b.astype(np.complex64), "real numbers"),
    ],
)
def test_a_bad_index_or_value_changes_nothing(action, message):
    buffer = scry.device("interpreter").upload(np.ones((2, 3), np.int32))
    with pytest.raises(scry.ArgumentError, match=message):
        action(buffer)
    assert (buffer.download() == 1).all()


def test_bfloat16_from_python_and_to_other_libraries(device):
    buffer = scry.upload([1.5, -2], bfloat16)
    buffer[1] = 3.25
    same(buffer, [1.5, 3.25], bfloat16)
    imported = scry.from_dlpack(buffer.to("cpu"))
    assert imported.download().view(bfloat16).tolist() == [1.5, 3.25]
