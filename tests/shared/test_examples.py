"""Every file in examples/ runs. Each checks its own result, and fails if that is wrong."""

import importlib.util
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = sorted({path.stem for path in EXAMPLES.glob("*.py")} - {"language_model"})
LIBRARIES = {
    "dask_stencil": ("dask", "distributed", "PIL"),
    "fit_gaussians": ("torch",),
    "heat_diffusion": ("PIL",),
    "image_filter": ("PIL",),
    "language_model": ("ml_dtypes", "safetensors", "tokenizers"),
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


@pytest.fixture
def llama(monkeypatch):
    pytest.importorskip("ml_dtypes")
    monkeypatch.syspath_prepend(EXAMPLES.parent / "tools")
    return importlib.import_module("benchmarks.llama")


@pytest.mark.parametrize("checked", [False, True])
def test_the_language_model_agrees_with_numpy(llama, backend, open_device, checked):
    if checked and backend != "interpreter":
        pytest.skip("The sanitizer takes the interpreter's turn.")
    weights, prompt = llama.random_weights(llama.TINY), [5, 299, 0]
    with open_device("sanitizer" if checked else backend):
        build = runpy.run_path(str(EXAMPLES / "language_model.py"))["Model"]
        model = build(llama.TINY, weights, context=12)
    tokens = prompt + list(model.generate(prompt, 100, batch=4))
    expected = llama.logits(llama.TINY, weights, tokens[:-1])
    assert len(tokens) == 13 and tokens[3:] == expected[2:].argmax(1).tolist()
    np.testing.assert_allclose(model.logits.download(), expected[-1], atol=2e-4)


def test_the_language_model_takes_a_folder(llama, tmp_path):
    tokenizers = pytest.importorskip("tokenizers", "1")
    weights = llama.random_weights(llama.TINY)
    pytest.importorskip("safetensors.numpy").save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(llama.TINY | {"eos_token_id": -1}))
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(300)}, unk_token="w7")
    tokenizers.Tokenizer(words).save(str(tmp_path / "tokenizer.json"))
    said = run("language_model", tmp_path, "--model", ".", "--tokens", "5")
    tokens = [7, *(int(word[1:]) for word in said.split())]
    assert tokens[1:] == llama.logits(llama.TINY, weights, tokens[:5]).argmax(1).tolist()
