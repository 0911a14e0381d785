"""The fast path is taken, misses when it must, and refuses all that the general path refuses."""

import numpy as np
import pytest

import scry
from scry._runtime.calls.launch import Launcher

SOURCE = """
    struct Push { a: f32, n: u32 }
    struct Shift { by: f32, unused: vec2f }
    var<immediate> push: Push;
    @group(0) @binding(0) var<storage> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @group(0) @binding(2) var<uniform> shift: Shift;
    @group(0) @binding(3) var<storage> spare: array<u32>;
    @compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < push.n { y[id.x] += push.a * x[id.x] + shift.by; }
    }"""


@pytest.fixture
def misses(monkeypatch):
    """The calls that have taken the general path."""
    seen, launch = [], Launcher.check_and_run
    monkeypatch.setattr(Launcher, "check_and_run", lambda *args: seen.append(None) or launch(*args))
    return seen


def arguments(device, **changes):
    x, y = device.upload(np.arange(128, dtype=np.float32)), device.zeros(128, np.float32)
    return {"x": x, "y": y, "shift": {"by": 1.0}, "spare": None, "a": 2.0, "n": 128, **changes}


def test_only_the_first_call_misses(device, misses):
    kernel, given = scry.Kernel(SOURCE), arguments(device)
    kernel.dispatch(128, **given)
    kernel.dispatch((128,), **given | {"a": np.float32(3), "shift": {"by": 5.0}})
    kernel.dispatch_groups(16, **given | {"n": 64})
    x = np.arange(128)
    assert given["y"].download().tolist() == (5 * x + 6 + (2 * x + 1) * (x < 64)).tolist()
    assert len(misses) == 1


def test_other_buffers_of_the_same_shapes_do_not_miss(device, misses):
    kernel, calls = scry.Kernel(SOURCE), [arguments(device, a=float(a)) for a in range(5)]
    for given in calls:
        kernel.dispatch(128, **given)
    assert [given["y"].download()[3] for given in calls] == [1, 4, 7, 10, 13]
    assert len(misses) == 1


def test_a_graph_records_through_the_fast_path(device, misses):
    kernel = scry.Kernel(SOURCE.replace("shift.by", "1"))
    given = arguments(device, shift=None)
    kernel.dispatch(128, **given)
    with device.record() as graph:
        kernel.dispatch(128, **given)
    graph.replay(2)
    assert (given["y"].download()[1], len(misses)) == (9, 1)


def test_an_indirect_dispatch_misses_once(device, misses):
    kernel = scry.Kernel(SOURCE.replace("shift.by", "1"))
    given = arguments(device, shift=None)
    for groups in (1, 0, 2):
        kernel.dispatch_indirect(device.upload([groups, 1, 1], np.uint32), **given)
    assert (given["y"].download()[3:9].tolist(), len(misses)) == ([14, 9, 11, 13, 15, 0], 1)
    with pytest.raises(scry.ArgumentError, match="different devices"):
        kernel.dispatch_indirect(elsewhere(device).view(np.uint32), **given)


def test_a_grid_may_change_in_place(device):
    kernel, given = scry.Kernel(SOURCE), arguments(device, a=0.0)
    count = np.array(4)
    for grid in ((count, 1), count):
        for count[...] in (4, 8):
            kernel.dispatch(grid, **given)
    assert given["y"].download()[3:9].tolist() == [4, 2, 2, 2, 2, 0]


def test_a_fault_in_the_fast_path_is_not_swallowed(device, monkeypatch):
    kernel, given = scry.Kernel(SOURCE), arguments(device)
    kernel.dispatch(128, **given)
    monkeypatch.setattr("scry._runtime.calls.fast_path._likeness", lambda views: views[99])
    with pytest.raises(IndexError):
        kernel.dispatch(128, **arguments(device))


def freed(device):
    buffer = device.zeros(128, np.float32)
    buffer.free()
    return buffer


def elsewhere(device):
    return scry.device("interpreter", limits={}).zeros(128, np.float32)


# What a call may give in place of what it gave before.
CHANGES = {
    "x": [
        freed, elsewhere, None, 1.5, "text", {"by": 1}, [1.0] * 128, np.ones(128, np.float32),
        np.ones(128), lambda d: d.zeros(128, np.int32), lambda d: d.zeros(64, np.float64),
        lambda d: d.upload(np.ones(129, np.float32))[1:],
        lambda d: d.upload(np.ones(128, np.float32)).untyped(),
    ],
    "y": [freed, None, [0.0] * 128, lambda d: d.zeros(128, np.uint32)],
    "shift": [
        None, {}, {"by": "1"}, {"by": 1e60}, {"by": 2, "other": 3}, b"123", bytes(16), 3.0, freed,
        np.array([4, 0, 0, 0], np.float32), lambda d: d.upload(np.full(4, 6, np.float32)).untyped(),
    ],
    "spare": [freed, elsewhere, 1, lambda d: d.zeros(1, np.uint32), lambda d: d.zeros(1, "f4")],
    "a": [None, "2", 1j, 1e60, 10**400, [1.0], True, 3, np.float64(1e60), np.float16(2), freed],
    "n": [-1, 2**32, 1.5, 64.0, None, True, np.int64(-1), np.float32(1.5), np.True_, np.uint8(9)],
}  # fmt: skip


def outcome(kernel, grid, given):
    y = given["y"]
    try:
        kernel.dispatch(grid, **given)
    except scry.ScryError as error:
        return type(error), str(error)
    return np.asarray(y).tolist()


@pytest.mark.parametrize("name", CHANGES)
def test_both_paths_do_the_same_with_any_argument(device, name):
    warm = scry.Kernel(SOURCE).prepare()
    outcomes = []
    for change in CHANGES[name]:
        value = change(device) if callable(change) else change
        warm.dispatch(128, **arguments(device))
        fast = outcome(warm, 128, arguments(device, **{name: value}))
        assert fast == outcome(scry.Kernel(SOURCE), 128, arguments(device, **{name: value})), value
        outcomes.append(fast)
    assert any(isinstance(each, tuple) for each in outcomes)


@pytest.mark.parametrize("grid", [0, -1, (1, 0, 1), 1.5, 2**33, (1, 1, 1, 1), None, True])
def test_both_paths_do_the_same_with_any_grid(device, grid):
    warm = scry.Kernel(SOURCE)
    warm.dispatch(128, **arguments(device))
    fast = outcome(warm, grid, arguments(device))
    assert fast == outcome(scry.Kernel(SOURCE), grid, arguments(device))
    assert isinstance(fast, tuple) or not any(fast)


def test_a_closed_device_is_refused(own_device):
    kernel, given = scry.Kernel(SOURCE), arguments(own_device)
    kernel.dispatch(128, **given)
    device = scry.device(own_device.info.id, limits={})
    given = arguments(device)
    kernel.dispatch(128, **given)
    device.close()
    with pytest.raises(scry.DeviceError, match="closed"):
        kernel.dispatch(128, **given)
