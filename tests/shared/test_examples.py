"""Every file in examples/ runs. Each checks its own result, and fails if that is wrong."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = sorted(path.stem for path in EXAMPLES.glob("*.py"))
LIBRARIES = {
    "dask_stencil": ("dask", "distributed", "PIL"),
    "heat_diffusion": ("PIL",),
    "image_filter": ("PIL",),
    "nbody": ("PIL",),
    "path_tracer": ("PIL",),
    "pytorch_tensors": ("torch",),
}
PICTURES = {
    "dask_stencil": (720, 360),
    "heat_diffusion": (384, 96),
    "image_filter": (560, 180),
    "nbody": (720, 360),
    "path_tracer": (720, 300),
}
ON_EVERY_BACKEND = ["nbody", "heat_diffusion", "image_filter"]


def run(name, folder, *arguments, **environment):
    for library in LIBRARIES.get(name, ()):
        if importlib.util.find_spec(library) is None:
            pytest.skip(f"examples/{name}.py needs {library}")
    search = os.pathsep.join(filter(None, [str(EXAMPLES.parent), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, str(EXAMPLES / f"{name}.py"), *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": search, **environment},
        capture_output=True,
        text=True,
        timeout=180,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "VUID" not in done.stderr and "SYNC-HAZARD" not in done.stderr, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", NAMES)
def test_on_the_default_device(name, tmp_path):
    if name not in PICTURES:
        assert run(name, tmp_path)
        return
    assert "NumPy's" in run(name, tmp_path, "picture.png")
    with pytest.importorskip("PIL.Image").open(tmp_path / "picture.png") as picture:
        assert picture.size == PICTURES[name]
        assert len(np.unique(picture.convert("L"))) > 16


@pytest.mark.parametrize("name", ON_EVERY_BACKEND)
def test_on_each_backend(name, backend, tmp_path):
    assert run(name, tmp_path, SCRY_DEVICE=backend)
    assert list(tmp_path.iterdir()) == []  # No path, so no picture.


@pytest.mark.parametrize("name", ["nbody", "image_filter"])
def test_the_shaders_pass_the_sanitizer(name, tmp_path):
    assert "NumPy's" in run(name, tmp_path, SCRY_DEVICE="sanitizer")


def test_filtering_a_file_keeps_its_edge(tmp_path):
    images = pytest.importorskip("PIL.Image")
    halves = np.tile(np.repeat(np.uint8([0, 255]), [17, 20]), (5, 1))
    images.fromarray(halves).save(tmp_path / "grey.png")
    run("image_filter", tmp_path, "out.png", "--image", "grey.png")
    with images.open(tmp_path / "out.png") as picture:
        np.testing.assert_array_equal(picture.convert("L"), np.hstack([halves, halves]))
