"""Kernels from a library run on every backend, wherever the library came from."""

import pickle
import shutil

import numpy as np
import pytest
from bundle_samples import NAMES, VERSION_1, cli, write, write_shaders

import scry


@pytest.fixture(scope="module", params=["version 1", "built now"])
def library(request, tmp_path_factory):
    if request.param == "version 1":
        return scry.load(VERSION_1)
    folder = tmp_path_factory.mktemp("library")
    shaders = write_shaders(folder / "shaders")
    cli("build", shaders, "--constant=BIAS=1", "--constant=DRAG=0.5", "-o", folder / "k.scry")
    shutil.rmtree(shaders)
    return scry.load(folder / "k.scry")


def test_every_kernel_runs(library, device):
    assert list(library.prepare(device)) == NAMES
    x, y = np.arange(100, dtype=np.float32), np.ones(100, np.float32)
    library["saxpy"].dispatch(100, x, y, a=2, n=100)
    np.testing.assert_array_equal(y, 2 * x + 2)

    values = np.arange(8, dtype=np.uint32)
    library["square"].dispatch(8, values)
    np.testing.assert_array_equal(values, np.arange(8) ** 2)

    values = np.arange(8, dtype=np.int32)
    library["steps.negate"].dispatch(8, values)
    np.testing.assert_array_equal(values, -np.arange(8))

    particles = np.zeros(4, library["advance"].dtype("particles"))
    particles["velocity"] = velocity = np.arange(12).reshape(4, 3)
    library["advance"].dispatch(4, particles, dt=0.25)
    np.testing.assert_array_equal(particles["position"], velocity / 4)
    np.testing.assert_array_equal(particles["velocity"], velocity / 2)


def test_kernels_pickle_and_specialize(library, device):
    saxpy, up, advance = pickle.loads(
        pickle.dumps([library[name] for name in ("saxpy", "steps.up", "advance")])
    )
    x, y = np.zeros(64, np.float32), np.zeros(64, np.float32)
    saxpy.dispatch(64, x, y, a=0, n=64)
    saxpy.specialize(BIAS=10).dispatch(64, x, y, a=0, n=64)
    saxpy.specialize(BIAS=10).specialize(BIAS=1).dispatch(64, x, y, a=0, n=64)
    np.testing.assert_array_equal(y, 12)

    values = np.zeros(8, np.int32)
    with pytest.raises(scry.ArgumentError, match="'STEP' has no default"):
        up.dispatch(8, values)
    up.specialize({3: -7}).dispatch(8, values)
    np.testing.assert_array_equal(values, -7)

    particles = np.ones(8, advance.dtype("particles"))
    advance.specialize({0: 8}).dispatch_groups(1, particles, dt=1)
    np.testing.assert_array_equal(particles["velocity"], 0.5)


def test_the_sanitizer_shows_the_source_line(library):
    with scry.device("sanitizer"), pytest.raises(scry.SanitizerError) as caught:
        library["advance"].dispatch(4, np.zeros(3, library["advance"].dtype("particles")), dt=1)
    assert (caught.value.file, caught.value.line) == ("advance.comp", 10)
    assert "moved(particles[i], dt)" in str(caught.value)

    with scry.device("sanitizer"), pytest.raises(scry.SanitizerError) as caught:
        library["steps.up"].specialize(STEP=1).dispatch(8, np.zeros(7, np.int32))
    assert (caught.value.file, caught.value.line) == ("steps.wgsl", 5)
    assert "values[id.x] += STEP" in str(caught.value)


def test_prepare_builds_each_pipeline_once(own_device, monkeypatch):
    built, build = [], own_device.__scry__.backend.build
    monkeypatch.setattr(
        type(own_device.__scry__.backend), "build", lambda _, p: built.append(p.name) or build(p)
    )
    library = scry.load(VERSION_1).prepare()
    library["square"].dispatch(8, np.zeros(8, np.uint32))
    assert sorted(built) == [name for name in NAMES if name != "steps.up"]


def test_prepare_names_what_failed(device, tmp_path):
    huge = "@compute @workgroup_size(1024, 1024) fn main() {}"
    library = scry.load(write(write_shaders(tmp_path), {"huge.wgsl": huge}))
    with pytest.raises(scry.UnsupportedError, match="huge has") as caught:
        library.prepare()
    assert caught.value.__notes__ == [f"Not prepared on {device.info.id}: huge."]
