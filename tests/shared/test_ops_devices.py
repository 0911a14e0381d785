"""Every shader of scry.ops under the sanitizer, at other subgroup sizes and at the least limits."""

from dataclasses import replace

import numpy as np
import pytest
from ops_data import correlate, same, sample, summable

import scry
from scry import ops
from scry.ops import _tuning

LEAST = {
    "workgroup_size": (128, 128, 64),
    "workgroup_invocations": 128,
    "workgroup_count": (3, 3, 3),
    "workgroup_memory": 16 << 10,
    "storage_bindings": 4,
    "push_constant_size": 128,
    "storage_alignment": 256,
}


def check_all(size):
    data, matrix = summable(size), summable((131, 132))
    x, keys = scry.upload(data), sample(7_001)
    same(ops.sum(x), data.sum())
    same(ops.sum(matrix, 0), matrix.sum(0))
    same(ops.argmax(x), data.argmax(), np.uint32)
    same(ops.cumsum(x), data.cumsum())
    same(ops.sort(keys), np.sort(keys))
    same(ops.argsort(keys), keys.argsort(kind="stable"), np.uint32)
    same(ops.sort(keys[:9]), np.sort(keys[:9]))
    kept, count = ops.compact(x[:9_001], data[:9_001] > 0)
    same(kept[: count.download()[0]], data[:9_001][data[:9_001] > 0])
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


def test_the_defaults_for_nvidia_under_the_sanitizer(open_device, monkeypatch):
    monkeypatch.setattr(_tuning, "PORTABLE", replace(_tuning.NVIDIA, busy_groups=1))
    with open_device("sanitizer", subgroup_size=32):
        check_all(40_000)


def test_many_levels_and_a_long_look_back(own_device, monkeypatch):
    tuning = _tuning.tuning_for(own_device)
    small = (_tuning.Tile(8 * tuning.lanes, 1),)
    for name in ("PORTABLE", "NVIDIA"):
        monkeypatch.setattr(_tuning, name, replace(tuning, scan=small, reduce=small))
    data = sample(40_001 * tuning.lanes**2, np.uint32)
    same(ops.cumsum(data), data.cumsum(dtype=np.uint32))
    same(ops.sum(data), data.sum(dtype=np.uint32))
    same(ops.argmin(data), data.argmin(), np.uint32)


@pytest.mark.parametrize("name", ["interpreter", "cuda", "vulkan", "wgpu"])
def test_each_dispatch_leaves_the_board_fit_for_the_next(open_device, monkeypatch, name):
    device = open_device(name, limits={})
    if name == "interpreter":
        monkeypatch.setattr(_tuning, "PORTABLE", _tuning.NVIDIA)
    elif not _tuning.tuning_for(device).look_back:
        pytest.skip("its workgroups don't wait for each other")
    for seed, size in enumerate([30_000, 9_001, 30_000, 30_000, 5_000, 9_001]):
        data = summable(size, seed=seed)
        x = device.upload(data)
        same(ops.cumsum(x), data.cumsum())
        same(ops.sum(x), data.sum())
        same(ops.argmin(x), data.argmin(), np.uint32)
    device.close()
