"""Each cache's stamp covers the code that makes its entries, and notices a change to it."""

import ast
import os
import re
import sys
from pathlib import Path

import pytest

import scry
from scry._support import stamps

ROOT = Path(scry.__file__).parent
# They hold and report, and decide nothing of what an entry is.
NEUTRAL = ("_support/", "errors.py", "__init__.py")
# Each module that writes to the cache, its stamp, and the code that makes its entries.
WRITERS = {
    "_compiler/frontends/shader_cache.py": ("FRONT_ENDS", "_compiler/frontends/**/*.py"),
    "_compiler/frontends/validation/cached.py": ("FRONT_ENDS", "_compiler/frontends/**/*.py"),
    "_compiler/frontends/cuda/nvrtc.py": ("FRONT_ENDS", "_compiler/frontends/cuda/nvrtc.py"),
    "_compiler/codegen/ptx/__init__.py": ("GENERATORS", "_compiler/codegen/ptx/*.py"),
    "_compiler/codegen/host/__init__.py": ("GENERATORS", "_compiler/codegen/host/*.py"),
    "_api/autotune.py": ("DEVICES", "_backends/**/*.py"),
    "_cli/products.py": ("EVERYTHING", "_cli/*.py"),
}
KEYED_BY_CONTENT = {"_backends/vulkan/pipeline.py", "_backends/opencl/pipeline.py"}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            names = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for name in names:
            if name.startswith("scry."):
                stem = ROOT.joinpath(*name.split(".")[1:])
                forms = (stem.with_suffix(".py"), stem.with_suffix(".pyi"), stem / "__init__.py")
                yield from filter(Path.is_file, forms)


def uncovered(starts, pattern):
    reached = list(ROOT.glob(pattern))
    assert reached, pattern
    for path in reached:
        if not path.relative_to(ROOT).as_posix().startswith(NEUTRAL):
            reached += set(imported(path)).difference(reached)
    names = (path.relative_to(ROOT).as_posix() for path in reached)
    return sorted(name for name in names if not name.startswith((*starts, *NEUTRAL)))


@pytest.mark.parametrize("writer", WRITERS)
def test_a_stamp_covers_all_that_its_makers_import(writer):
    name, makers = WRITERS[writer]
    text = (ROOT / writer).read_text(encoding="utf-8")
    assert set(re.findall(r"stamps\.stamp\(stamps\.(\w+)\)", text)) == {name}
    assert not uncovered(getattr(stamps, name), makers)
    assert stamps.stamp(getattr(stamps, name))


def test_the_check_can_fail():
    missed = uncovered(("_compiler/codegen", "_compiler/ir"), "_compiler/codegen/ptx/*.py")
    assert "_compiler/spirv/module.py" in missed


def test_every_cache_is_listed():
    writers = (path for path in ROOT.rglob("*.py") if "cache.store(" in path.read_text("utf-8"))
    assert {path.relative_to(ROOT).as_posix() for path in writers} == {*WRITERS, *KEYED_BY_CONTENT}


@pytest.fixture
def stamp(tmp_path, monkeypatch):
    (tmp_path / "ir" / "passes" / "__pycache__").mkdir(parents=True)
    (tmp_path / "ir" / "passes" / "fold.py").write_text("1")
    monkeypatch.setattr(stamps, "_PACKAGE", str(tmp_path))
    return stamps.stamp.__wrapped__


def test_a_stamp_follows_its_files_and_no_others(stamp, tmp_path):
    first = stamp(("ir",))
    (tmp_path / "ir" / "passes" / "__pycache__" / "fold.pyc").touch()
    (tmp_path / "other.py").touch()
    assert stamp(("ir",)) == first
    os.utime(tmp_path / "ir" / "passes" / "fold.py", ns=(1, 1))
    second = stamp(("ir",))
    (tmp_path / "ir" / "new.py").touch()
    assert len({first, second, stamp(("ir",))}) == 3


@pytest.mark.parametrize("start", ["codegen", "ir/analysis", "gone/ptx"])
def test_a_stamp_that_matches_no_file_fails(stamp, start):
    with pytest.raises(scry.UnsupportedError, match=f"{start}.* missing"):
        stamp(("ir", start))


def test_a_frozen_application_is_stamped_by_its_executable(stamp, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "app"))
    (tmp_path / "app").write_text("1")
    first = stamp(("codegen",))
    (tmp_path / "app").write_text("22")
    assert stamp(("codegen",)) != first
