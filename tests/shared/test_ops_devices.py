"""Every shader of scry.ops under the sanitizer, at other subgroup sizes and at the least limits."""

from dataclasses import replace
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from ops_data import correlate, same, sample, summable

import scry
from scry import ops
from scry.ops import _sort, _tuning

LEAST = {
    "workgroup_size": (128, 128, 64),
    "workgroup_invocations": 128,
    "workgroup_count": (3, 3, 3),
    "workgroup_memory": 16 << 10,
    "storage_bindings": 4,
    "push_constant_size": 128,
    "storage_alignment": 256,
}


def check_teams(size):
    """The kernels that use subgroups."""
    data, keys = summable(size), sample(min(size, 7_001))
    x = scry.upload(data)
    same(ops.sum(x), data.sum())
    same(ops.argmax(x), data.argmax(), np.uint32)
    same(ops.cumsum(x), data.cumsum())
    same(ops.sort(keys), np.sort(keys))
    same(ops.argsort(keys), keys.argsort(kind="stable"), np.uint32)
    kept, count = ops.compact(x[:9_001], data[:9_001] > 0)
    same(kept[: count.download()[0]], data[:9_001][data[:9_001] > 0])


def check_all(size):
    check_teams(size)
    data, matrix = summable(size), summable((131, 132))
    x = scry.upload(data)
    same(ops.sum(matrix, 0), matrix.sum(0))
    same(ops.sort(data[:9]), np.sort(data[:9]))
    same(ops.histogram(x, 9, (-8, 8)), np.histogram(data, 9, (-8, 8))[0], np.uint32)
    same(ops.transpose(matrix), matrix.T)
    same(ops.matmul(matrix[:, :20], matrix[:20]), matrix[:, :20] @ matrix[:20])
    same(ops.stencil(matrix, np.eye(3)), correlate(matrix, np.eye(3), "clamp"), np.float32)
    same(ops.relu(x, out=x), np.maximum(data, 0))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sanitizer", {"subgroup_size": 4}),
        ("interpreter", {"subgroup_size": 128}),
        ("vulkan", {"disable": ("subgroups",), "limits": LEAST}),
    ],
)
def test_any_subgroups_and_the_least_limits(open_device, name, options):
    with open_device(name, **options):
        check_all(20_001)


def test_a_size_that_varies_from_dispatch_to_dispatch(open_device, monkeypatch):
    device = open_device("interpreter", subgroup_size=32)
    queue, sizes = device.__scry__.backend.queue, cycle([4, 64, 8, 128, 16, 32, 64])
    run = queue.run

    def run_at_the_next_size(*args):
        queue.subgroup_size = next(sizes)
        run(*args)

    monkeypatch.setattr(queue, "run", run_at_the_next_size)
    with device:
        assert _tuning.tuning_for(device) is _tuning.SUBGROUPS
        check_teams(5_001)


@pytest.mark.parametrize("bits", [128, 1024])  # At 1024 it reports 32 lanes, and runs 16.
def test_other_sizes_on_a_real_driver(open_device, run_python, bits):
    if "llvmpipe" not in open_device("vulkan").info.name:
        pytest.skip("only lavapipe lets its subgroup size be set")
    script = f"""
        import sys
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        from test_ops_devices import _tuning, check_teams
        _tuning.EMULATED = _tuning.SUBGROUPS
        check_teams(5_001)
    """
    run_python(script, SCRY_DEVICE="vulkan", LP_NATIVE_VECTOR_WIDTH=str(bits))


@pytest.mark.parametrize(
    ("changes", "lanes"),
    [
        ({}, _tuning.ANY_SIZE),
        ({"subgroup_size": 2}, 1),
        ({"features": frozenset()}, 1),
        ({"properties": {"subgroupSupportedOperations": 0b1011}}, 1),
    ],
)
def test_subgroups_are_used_only_where_they_can_be(changes, lanes):
    info = replace(scry.device("interpreter").info, kind="integrated", **changes)
    assert _tuning.tuning_for(SimpleNamespace(info=info)).lanes == lanes


def test_the_defaults_for_nvidia_under_the_sanitizer(open_device, monkeypatch):
    monkeypatch.setattr(_tuning, "SUBGROUPS", replace(_tuning.NVIDIA, busy_groups=1))
    with open_device("sanitizer", subgroup_size=32):
        check_all(40_000)


@pytest.mark.parametrize("few_spans", [1, 3, 64])
def test_rows_of_one_tile_of_several_spans_and_of_a_scan(own_device, monkeypatch, few_spans):
    monkeypatch.setattr(_sort, "_FEW_SPANS", few_spans)
    tile = _tuning.tuning_for(own_device).sort.size
    data = sample((2, tile - 3 if few_spans == 64 else 10 * tile + 1))
    same(ops.sort(data), np.sort(data))


def test_many_levels_and_a_long_look_back(own_device, monkeypatch):
    tuning = _tuning.tuning_for(own_device)
    lanes = tuning.lanes or 1
    small = (_tuning.Tile(8 * lanes, 1),)
    for name in ("PORTABLE", "SUBGROUPS", "EMULATED", "NVIDIA"):
        monkeypatch.setattr(_tuning, name, replace(tuning, scan=small, reduce=small))
    data = sample(40_001 * lanes**2, np.uint32)
    same(ops.cumsum(data), data.cumsum(dtype=np.uint32))
    same(ops.sum(data), data.sum(dtype=np.uint32))
    same(ops.argmin(data), data.argmin(), np.uint32)


@pytest.mark.parametrize("name", ["interpreter", "cuda", "vulkan", "wgpu"])
def test_each_dispatch_leaves_the_board_fit_for_the_next(open_device, monkeypatch, name):
    device = open_device(name, limits={})
    if name == "interpreter":
        monkeypatch.setattr(_tuning, "SUBGROUPS", _tuning.NVIDIA)
    elif not _tuning.tuning_for(device).look_back:
        pytest.skip("its workgroups don't wait for each other")
    for seed, size in enumerate([30_000, 9_001, 30_000, 30_000, 5_000, 9_001]):
        data = summable(size, seed=seed)
        x = device.upload(data)
        same(ops.cumsum(x), data.cumsum())
        same(ops.sum(x), data.sum())
        same(ops.argmin(x), data.argmin(), np.uint32)
    device.close()
