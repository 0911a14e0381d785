"""`Kernel(subgroup_size=)` runs at that size or raises, however the kernel travels."""

import pickle

import numpy as np
import pytest
from bundle_samples import cli, cli_json, write

import scry

SUMS = """
enable subgroups;
override STEP = 1u;
@group(0) @binding(0) var<storage, read_write> sums: array<u32>;
@compute @workgroup_size(128)
fn main(@builtin(local_invocation_index) i: u32) { sums[i] = subgroupAdd(i * STEP); }
"""


def check(kernel, device, size, step=1):
    sums = device.zeros(128, np.uint32)
    kernel.dispatch(128, sums)
    wanted = np.arange(128).reshape(-1, size).sum(1).repeat(size) * step
    np.testing.assert_array_equal(sums.download(), wanted)


@pytest.mark.parametrize("size", [4, 8, 32, 64])
def test_a_kernel_runs_at_its_size_or_is_refused(device, size):
    kernel = scry.Kernel(SUMS, subgroup_size=size)
    if size in device.info.subgroup_sizes and "subgroups" in device.info.features:
        check(kernel, device, size)
    else:
        with pytest.raises(scry.UnsupportedError, match="subgroups"):
            kernel.prepare(device)


def test_the_size_outlasts_constants_pickles_and_bundles(tmp_path, monkeypatch):
    device = scry.device("sanitizer")
    kernel = scry.Kernel(SUMS, subgroup_size=np.int64(4)).specialize(STEP=3)
    check(pickle.loads(pickle.dumps(kernel)), device, 4, step=3)
    monkeypatch.chdir(tmp_path)
    write(".", {"sums.wgsl": SUMS, "idle.comp": "#version 450\nvoid main() {}"})
    cli("build", "sums.wgsl", "idle.comp", "--subgroup-size", "16", "-j1", "-o", "k.scry")
    library = scry.load("k.scry")
    assert library["idle"].subgroup_size == 16
    check(library["sums"].specialize(STEP=2), device, 16, step=2)
    assert "'subgroup_size': 16" in str(cli_json("inspect", "k.scry"))


@pytest.mark.parametrize("size", [0, 3, 256, True, 8.0, "8"])
def test_a_size_is_a_power_of_two(size):
    with pytest.raises(scry.ArgumentError, match="power of two"):
        scry.Kernel(SUMS, subgroup_size=size)


def test_hlsl_states_its_own():
    pytest.importorskip("slangpy")
    source = "static const int N = 16; [WaveSize(N)] [numthreads(64, 1, 1)] void main() {}"
    assert scry.Kernel(source).subgroup_size == 16
    with pytest.raises(scry.ArgumentError, match="states 16"):
        scry.Kernel(source, subgroup_size=32)
