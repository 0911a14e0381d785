"""The disk cache, and compiled shaders in it."""

import os
import subprocess
import sys

import pytest

from scry._compiler.frontends import compile_file, compile_shader, glsl, wgsl, with_overrides
from scry._support import cache

KEY = cache.key("a")
WGSL = "override n: u32 = 1; @compute @workgroup_size(n) fn main() {}"
GLSL = '#version 450\n#include "size.glsl"\nlayout(local_size_x = SIZE) in;\nvoid main() {}\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRY_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def project(tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
    (tmp_path / "main.comp").write_text(GLSL)
    (tmp_path / "second/size.glsl").write_text("#define SIZE 8")
    folders = [tmp_path / "first", tmp_path / "second"]
    return lambda **options: compile_file(tmp_path / "main.comp", include_dirs=folders, **options)


def test_keys_separate_their_parts():
    assert len({cache.key("ab", "c"), cache.key("a", "bc"), cache.key("abc")}) == 3


def test_round_trip():
    assert cache.load("kind", KEY) is None
    for data in (b"data", b""):
        cache.store("kind", KEY, data)
        assert cache.load("kind", KEY) == data
    assert cache.load("other", KEY) is None


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b"", lambda b: b[:-1] + b"?"])
def test_a_damaged_entry_is_rebuilt(folder, damage):
    expected = compile_shader(WGSL)
    (entry,) = folder.glob("*/*")
    intact = entry.read_bytes()
    entry.write_bytes(damage(intact))
    assert compile_shader(WGSL) == expected
    assert entry.read_bytes() == intact


def test_an_unusable_folder_only_costs_time(folder):
    folder.write_text("a file is in the way")
    assert compile_shader(WGSL).entry == "main"
    assert cache.usage() == {}


def test_clear_spares_other_files(folder):
    cache.store("kind", KEY, b"data")
    others = [folder / "notes.scry", folder / "kind/notes.scry", folder / "kind" / KEY]
    for path in others:
        path.write_text("mine")
    assert cache.usage()["kind"].entries == 1
    assert cache.clear().entries == 1
    assert cache.load("kind", KEY) is None
    assert all(path.exists() for path in others)


def test_a_hit_equals_the_compile_and_calls_no_front_end(project, monkeypatch):
    def everything():
        return project(), compile_shader(WGSL), with_overrides(compile_shader(WGSL), {"n": 4})

    expected = everything()
    monkeypatch.delattr(glsl, "compile_source")
    monkeypatch.delattr(wgsl, "compile_source")
    monkeypatch.delattr(wgsl, "specialize")
    assert everything() == expected


def test_a_hit_imports_no_compiler():
    code = (
        f"import sys, scry._compiler.frontends; scry._compiler.frontends.compile_shader({WGSL!r});"
        "print(any(n in sys.modules for n in ('scry._native', 'scry._compiler.frontends.wgsl')))"
    )
    runs = [subprocess.check_output([sys.executable, "-c", code], text=True) for _ in range(2)]
    assert [run.strip() for run in runs] == ["True", "False"]


def test_an_edited_include_is_noticed_even_with_the_same_size_and_time(project, tmp_path):
    header = tmp_path / "second/size.glsl"
    before, stat = project(), header.stat()
    header.write_text("#define SIZE 4")
    os.utime(header, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert project().spirv != before.spirv


@pytest.mark.parametrize("shadow", ["size.glsl", "first/size.glsl"])
def test_a_new_file_earlier_on_the_path_is_noticed(project, tmp_path, shadow):
    project()
    (tmp_path / shadow).write_text("#define SIZE 2")
    assert list(project().sources)[1:] == [str(tmp_path / shadow)]


def test_options_are_part_of_the_key():
    source = "@compute @workgroup_size(N) fn a() {} @compute @workgroup_size(N) fn b() {}"
    variants = [compile_shader(source, entry=e, defines={"N": n}) for e in "ab" for n in (1, 2)]
    assert len({shader.spirv for shader in variants}) == 4


def test_the_oldest_entries_go_past_the_limit(folder, monkeypatch):
    monkeypatch.setenv("SCRY_CACHE_MAX_MIB", "1")
    folder.mkdir()
    (folder / "mine.txt").write_bytes(bytes(2 << 20))
    keys = [cache.key(str(number)) for number in range(40)]
    for age, key in enumerate(keys):
        cache.store("kind", key, bytes(100_000))
        os.utime(folder / "kind" / f"{key}.scry", (age, age))
        assert cache.usage()["kind"].nbytes <= 1 << 20
    kept = [key for key in keys if cache.load("kind", key)]
    assert len(kept) >= 7 and kept == keys[-len(kept) :]
    assert (folder / "mine.txt").exists()
