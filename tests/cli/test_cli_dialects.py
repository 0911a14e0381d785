"""The command on OpenGL's GLSL, Godot's files and WGSL with imports."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from bundle_samples import cli, write

import scry
from scry._compiler.frontends import compile_file, files

X = "@group(0) @binding(0) var<storage, read_write> x: array<i32>;"
SHADERS = {
    "loose.comp": """#version 430
        buffer Out { int x[]; };
        uniform int a = 3, b;
        uniform atomic_uint calls;
        void main() { x[0] = a * b; atomicCounterIncrement(calls); }""",
    "godot.glsl": """#[versions]
        one = "#define N 1";
        two = "#define N 2";
        #[compute]
        #version 450
        #VERSION_DEFINES
        layout(binding = 0) buffer Out { int x[]; };
        void main() { x[0] = N; }""",
    "drawn.glsl": "#[vertex]\n#version 450\nvoid main() {}",
    "linked.wesl": f"{X} @compute @workgroup_size(1) fn main() {{ x[0] = package::part::K; }}",
    "part.wesl": "override K = 4;",
    "oil.wgsl": f"#import far::K\n{X} @compute @workgroup_size(1) fn main() {{ x[0] = K; }}",
    "named.wgsl": "#define_import_path far\nconst K = 5;",
    "bare.wgsl": "const K = 6;\n#import body",
    "body.wgsl": f"{X} @compute @workgroup_size(1) fn main() {{ x[0] = K; }}",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("shaders", SHADERS)
    with scry.device("interpreter"):
        yield


def result(call, *args, **named):
    x = np.zeros(1, np.int32)
    call(1, x, *args, **named)
    return x[0]


def test_a_bundle_its_typed_module_and_its_depfile():
    cli("build", "shaders", "-o", "k.scry", "--python", "k.py", "--depfile", "k.d")
    needed = Path("k.d").read_text()
    assert all(f"shaders/{name}" in needed for name in ("part.wesl", "named.wgsl", "body.wgsl"))
    Path("shaders").rename("gone")

    library, calls = scry.load("k.scry"), np.zeros(1, np.uint32)
    expected = {"bare": 6, "godot.one": 1, "godot.two": 2, "linked": 4, "oil": 5}
    assert {*library} == {*expected, "loose"}
    assert {name: result(library[name].dispatch) for name in expected} == expected
    assert result(library["linked"].specialize(K=7).dispatch) == 7
    loose = runpy.run_path(str(Path("k.py").absolute()))["loose"]
    assert [result(loose, calls, b=2), result(loose, calls, a=5, b=2), calls[0]] == [6, 10, 2]


def test_what_a_watch_looks_at_changes_when_a_missing_module_appears():
    Path("shaders/named.wgsl").unlink()
    probes = {}
    with pytest.raises(scry.CompileError, match="cannot find the module 'far'"):
        compile_file("shaders/oil.wgsl", probes=probes)
    assert all(files.fingerprint(path) == was for path, was in probes.items())
    write("shaders", {"any_name.wgsl": SHADERS["named.wgsl"]})
    assert any(files.fingerprint(path) != was for path, was in probes.items())


def test_the_workgroup_size():
    cli("build", "shaders/loose.comp", "-o", "flag.scry", "--workgroup-size", "4,2")
    assert scry.load("flag.scry")["loose"].workgroup_size == (4, 2, 1)
    config = "[tool.scry.kernels.wide]\nsource = 'shaders/loose.comp'\nworkgroup-size = 32"
    write(".", {"pyproject.toml": config})
    cli("build")
    assert scry.load("kernels.scry")["wide"].workgroup_size == (32, 1, 1)
