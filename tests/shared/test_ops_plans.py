"""A built-in's plan is taken, does what the function does, and refuses all that it refuses."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ops_data import correlate, same, summable

import scry
from scry import ops
from scry.ops import _planned

SHAPE = (67, 67)
WEIGHTS = np.array([[0, 1, 0], [2, -4, 1], [0, 3, 0]], np.float32)
CALLS = {
    "elementwise": (lambda x: ops.elementwise("a * x + x", a=2.0, x=x), lambda x: 3 * x),
    "relu": (ops.relu, lambda x: np.maximum(x, 0)),
    "sum": (ops.sum, np.sum),
    "sum of rows": (lambda x: ops.sum(x, axis=1), lambda x: x.sum(1)),
    "argmax": (ops.argmax, np.argmax),
    "cumsum": (ops.cumsum, np.cumsum),
    "sort": (lambda x: ops.sort(x, None), lambda x: np.sort(x, None)),
    "compact": (lambda x: ops.compact(x, x)[1], np.count_nonzero),
    "histogram": (lambda x: ops.histogram(x, 4, (-8, 8)), lambda x: np.histogram(x, 4, (-8, 8))[0]),
    "transpose": (lambda x: ops.transpose(x, (1, 0)), np.transpose),
    "matmul": (lambda x: ops.matmul(x, x), lambda x: x @ x),
    "stencil": (lambda x: ops.stencil(x, WEIGHTS), lambda x: correlate(x, WEIGHTS, "clamp")),
}
# For what no backend has a part in.
on_one_device = pytest.mark.parametrize("device", ["interpreter"], indirect=True)


@pytest.fixture
def unplanned(monkeypatch):
    """The kernels that built-ins have dispatched by the public API, as no plan does."""
    seen = []
    for name in ("dispatch", "dispatch_groups"):

        def spy(kernel, *args, method=getattr(scry.Kernel, name), **named):  # noqa: B008
            seen.append(kernel.name)
            method(kernel, *args, **named)

        monkeypatch.setattr(scry.Kernel, name, spy)
    return seen


@pytest.mark.parametrize("name", CALLS)
def test_only_the_first_two_calls_miss(device, unplanned, name):
    op, reference = CALLS[name]
    data = [summable(SHAPE, seed=seed) for seed in range(3)]
    first, *others = map(scry.upload, data)
    op(first)
    results = [op(first)]
    unplanned.clear()
    results += map(op, others)
    assert not unplanned
    for result, each in zip(results, data, strict=True):
        same(result, reference(each), result.dtype)


@on_one_device
def test_numbers_change_without_a_miss(device, unplanned):
    data = summable(SHAPE)
    x = scry.upload(data)
    for a, n in ((2.0, 1), (-0.5, 7), (4.0, 0)):
        unplanned.clear()
        same(ops.elementwise("a * x + n + row", a=a, x=x, n=n, row=x[0]), a * data + n + data[0])
        same(ops.stencil(x, "x[0, 0] * a - n", n=n, a=a), data * a - n)
        same(ops.stencil(x, WEIGHTS * a), correlate(data, WEIGHTS * a, "clamp"))
    assert not unplanned


@on_one_device
def test_the_signature_tells_calls_apart(device):
    data = summable(SHAPE)
    x = scry.upload(data)
    for _ in range(3):
        for axis in (0, 1, None):
            same(ops.sum(x, axis), data.sum(axis))
        same(ops.sum(x, keepdims=True), data.sum(keepdims=True))
        same(ops.sum(x.reshape(-1), 0), data.sum())
        same(ops.sum(x.view(np.int32)), data.view(np.int32).sum(dtype=np.int32))
        for value in (0.0, -0.0, 3):
            edge = ops.stencil(x, "x[-1, 0]", edge="constant", value=value).download()[0, 0]
            assert repr(edge) == repr(np.float32(value))


@on_one_device
def test_a_histogram_that_reads_back_is_not_planned(device):
    for scale in (1, 1, 1, 3):
        data = summable(500) * scale + scale
        same(ops.histogram(scry.upload(data), 5), np.histogram(data, 5)[0], np.uint32)


@on_one_device
def test_work_on_memory_that_is_no_argument_is_not_planned(device):
    total = device.zeros(8, np.float32)

    @_planned.planned()
    def accumulate(x):
        return ops.relu(ops.bias(total, x, out=total))

    x = device.upload(np.ones(8, np.float32))
    assert [accumulate(x).download()[0] for _ in range(4)] == [1, 2, 3, 4]


def test_overlap_and_alignment_are_part_of_the_signature(device):
    data = summable(1024)
    for source, target in [(0, 512), (256, 768), (0, 64), (64, 0), (0, 0), (1, 513), (65, 64)] * 3:
        memory = scry.upload(data)
        x, out = memory[source : source + 256], memory[target : target + 256]
        ops.elementwise("x + 1", x=x, out=scry.empty(256, np.float32))
        assert ops.elementwise("x + 1", x=x, out=out) is out
        wanted = data.copy()
        wanted[target : target + 256] = data[source : source + 256] + 1
        same(memory, wanted)


def test_graphs_streams_and_profiles_take_plans(device, unplanned):
    data = summable(40_000)
    x = scry.upload(data)

    def work(a):
        return ops.sum(ops.cumsum(ops.scale(x, a))[-1:]), ops.sum(x)

    work(1.0)
    work(1.0)
    unplanned.clear()
    with device.record() as graph:
        recorded = work(2.0)
    with device.stream():
        streamed = work(3.0)
    with scry.profile() as profile:
        profiled = work(4.0)
    assert not unplanned
    assert {"ops.elementwise", "ops.scan", "ops.reduce"} <= {e.name for e in profile.entries}
    x.upload(-data)
    graph.replay(2)
    for (scaled, plain), a in ((recorded, -2), (streamed, 3), (profiled, 4)):
        same(scaled, a * data.sum(), np.float32)
        same(plain, np.sign(a) * data.sum(), np.float32)


@on_one_device
def test_a_graph_has_tables_of_its_own(device):
    x = scry.upload(summable(500))
    for high in (8, 8, 0, 0):
        ops.histogram(x, 4, (-8, high))
    with device.record() as graph:
        counts = [ops.histogram(x, 4, (-8, high)) for high in (8, 0, 8)]
    graph.replay(2)
    for result, high in zip(counts, (8, 0, 8), strict=True):
        same(result, np.histogram(summable(500), 4, (-8, high))[0], np.uint32)


def test_threads_share_plans(device):
    def work(seed):
        data = summable(9_000, seed=seed)
        x = device.upload(data)
        for a, total in [(a, ops.sum(ops.scale(x, float(a)))) for a in range(10)]:
            same(total, a * data.sum(), np.float32)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def freed(device):
    buffer = device.zeros(8, np.int32)
    buffer.free()
    return buffer


def elsewhere(device):
    return scry.device("interpreter", limits={}).zeros(8, np.int32)


# What a call may give in place of what it gave before.
CHANGES = {
    "x": [
        freed, elsewhere, None, "x", 3, [1] * 8, np.ones(8, np.int32), np.ones(8),
        lambda d: d.zeros(7, np.int32), lambda d: d.zeros(4, np.int64),
        lambda d: d.zeros(8, np.int32).untyped(),
    ],
    "n": [
        -1, 2**31, 2**32, -(2**31) - 1, 10**400, True, np.True_, np.int64(-5), np.int32(4), 0.5,
        1e60, np.float64(-1e60), np.float32(3), np.float16(3), np.uint32(1), 1j, "1", None, (1,),
    ],
    "out": [freed, elsewhere, None, 1, lambda d: d.zeros(9, np.int32), lambda d: d.zeros(8, "u4")],
}  # fmt: skip


def outcome(function, device, **changes):
    x = device.upload(np.arange(8, dtype=np.int32))
    given = {"x": x, "n": 2, "out": device.zeros(8, np.float32), **changes}
    try:
        result = function("x * n", **given)
    except scry.ScryError as error:
        return type(error), str(error)
    return repr(result.download())


@pytest.mark.parametrize("name", CHANGES)
@on_one_device
def test_both_paths_do_the_same_with_any_argument(device, name):
    for usual in (2, 2, 2.0, 2.0):
        outcome(ops.elementwise, device, n=usual)
    outcomes = []
    for change in CHANGES[name]:
        changes = {name: change(device) if callable(change) else change}
        outcomes.append(outcome(ops.elementwise.__wrapped__, device, **changes))
        for _ in range(3):
            assert outcome(ops.elementwise, device, **changes) == outcomes[-1], changes
    assert any(isinstance(each, tuple) for each in outcomes)


@on_one_device
def test_a_fault_in_a_plan_is_not_swallowed(device, monkeypatch):
    for _ in range(2):
        ops.sum(device.zeros(8, np.float32))
    monkeypatch.setattr(_planned, "allocate_as", lambda *args: args[99])
    with pytest.raises(IndexError):
        ops.sum(device.zeros(8, np.float32))


def test_plans_hold_no_memory_and_no_device(backend):
    device = scry.device(backend, limits={})
    x = device.upload(summable(40_000))
    for _ in range(3):
        ops.sum(ops.cumsum(x))
    assert device.memory.used == x.nbytes
    device.memory.limit = x.nbytes + 100
    with pytest.raises(scry.OutOfMemoryError):
        ops.cumsum(x)
    device.memory.limit = None
    del x
    device.memory.trim()
    assert device.memory.reserved == 0
    for _ in range(3):
        ops.sum(device.zeros(40_000, np.float32))
    runtime = weakref.ref(device.__scry__)
    del device
    gc.collect()
    assert runtime() is None


def test_a_closed_device_is_refused(backend):
    device = scry.device(backend, limits={})
    x = device.zeros(8, np.float32)
    for _ in range(3):
        ops.relu(x, out=x)
    device.close()
    with pytest.raises(scry.DeviceError, match="closed"):
        ops.relu(x, out=x)
