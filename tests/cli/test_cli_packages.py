"""Shipping shaders in a wheel, by the recipes in docs/build-tool.md."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from bundle_samples import SQUARE, cli, cli_json, start, write

PAGE = (Path(__file__).parents[2] / "docs/build-tool.md").read_text("utf-8")
HATCHLING, SETUPTOOLS, SETUP = re.findall(
    r"```.*\n([^`]*)```", PAGE.split("### Shipping shaders in a package")[1].split("\n### ")[0]
)
PROJECT = """
[project]
name = "app"
version = "1"

[tool.scry]
sources = ["shaders"]
output = "app/kernels.scry"
python = "app/kernels.py"
"""
FILES = {"app/__init__.py": "", "shaders/square.comp": SQUARE, ".gitignore": "/app/kernels.*"}
RECIPES = {
    "hatchling.build": {"pyproject.toml": HATCHLING + PROJECT},
    "setuptools.build_meta": {
        "pyproject.toml": PROJECT + '[tool.setuptools]\npackages = ["app"]\n' + SETUPTOOLS,
        "MANIFEST.in": "graft shaders",
        "setup.py": SETUP,
    },
}
USER = """
import sys
sys.modules["scry._native"] = None  # No compiler.
import numpy as np, scry
from app import kernels
values = np.arange(8, dtype=np.uint32)
with scry.device("interpreter"):
    kernels.square(8, values)
print(values.tolist())
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build(backend, kind):
    pytest.importorskip(backend)
    process = start("-c", f"import {backend} as backend; backend.build_{kind}('dist')")
    return process.communicate(timeout=120)[0], process.returncode


@pytest.mark.parametrize("backend", RECIPES)
def test_a_wheel_made_from_the_sdist_runs_elsewhere(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(write("project", {**FILES, **RECIPES[backend]}))
    said, code = build(backend, "sdist")
    assert code == 0, said
    subprocess.run([sys.executable, "-m", "tarfile", "-e", "dist/app-1.tar.gz", ".."], check=True)
    monkeypatch.chdir("../app-1")
    for built in Path("app").glob("kernels.*"):
        built.unlink()
    said, code = build(backend, "wheel")
    assert code == 0, said
    (wheel,) = Path("dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "elsewhere")
    monkeypatch.chdir(tmp_path / "elsewhere")
    said, _ = start("-c", USER, SCRY_CACHE_DIR=str(tmp_path / "cache")).communicate(timeout=120)
    assert said.strip() == str([n * n for n in range(8)])


def test_a_shader_that_fails_stops_the_wheel():
    write(".", {**FILES, **RECIPES["hatchling.build"], "shaders/bad.comp": "void main() { x; }"})
    said, code = build("hatchling.build", "wheel")
    assert code and "bad.comp:1:15: 'x': undeclared" in said


def test_check_fails_when_an_output_is_stale():
    write(".", {**FILES, "pyproject.toml": PROJECT})
    assert "app/kernels.scry" in cli("build", "--check", code=1).stderr.replace("\\", "/")
    assert not Path("app/kernels.scry").exists()
    cli("build")
    assert "Up to date" in cli("build", "--check").stdout
    before = Path("app/kernels.scry").read_bytes()
    write(".", {"shaders/square.comp": SQUARE.replace("*=", "+=")})
    (stale,) = cli_json("build", "--check", code=1)["stale"]
    assert Path(stale).name == "kernels.scry" and Path(stale).read_bytes() == before
