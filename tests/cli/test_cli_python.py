"""The typed module that `scry build --python` writes."""

import ast
import importlib.util
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from bundle_samples import SQUARE, cli, start, write, write_shaders

import scry
from scry._cli.signatures import describe

AWKWARD = """
#version 450
layout(local_size_x = 1) in;
struct Particle { float mass; };
struct Cell { Particle inside[2]; vec3 centre; };
layout(binding = 0) buffer A { float lambda[]; };
layout(binding = 1) buffer B { Cell library[]; };
layout(binding = 2) uniform U { float scale; float spare; } u;
layout(binding = 3) buffer C { int never[]; };
layout(push_constant) uniform P { float scale; vec2 from; } p;
void main() { lambda[0] = u.scale - p.scale + p.from.y + library[1].inside[1].mass; }
"""
USER = """
import numpy as np
import scry
from app import kernels

x, wide = scry.zeros(8, np.float32), scry.zeros(8, np.float64)
counts = np.zeros(8, np.int32)
kernels.saxpy(8, x, np.zeros(8, np.float32), a=np.float32(2), n=8)
kernels.advance((4, 1), scry.zeros(4, kernels.advance_Particle), dt=1)
kernels.saxpy(8, wide, x, a=2, n=8)  # arg-type
kernels.saxpy(8, x, counts, a=2, n=8)  # arg-type
kernels.saxpy(8, x, scry.zeros(8, np.int32), a=2, n=8)  # arg-type
kernels.saxpy(8, x, scry.upload(counts), a=2, n=8)  # arg-type
kernels.saxpy(8, x, x, a=2, n=8.5)  # arg-type
kernels.saxpy(8, x, x, a=2, n=8, nn=8)  # call-arg
kernels.saxpy(8, x, x, a=2)  # call-arg
kernels.advance(4, x, dt=1)  # arg-type
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(write_shaders("shaders"), {"class.comp": AWKWARD})
    with scry.device("interpreter"):
        yield


def build():
    cli("build", "shaders", "-o", "app/data/k.scry", "--python", "app/kernels.py")
    return runpy.run_path(str(Path("app/kernels.py").absolute()))


def test_the_functions_and_dtypes_are_the_kernels():
    module = build()
    x, y = np.arange(8, dtype=np.float32), np.ones(8, np.float32)
    module["saxpy"](8, x, y=y, a=3, n=8)
    np.testing.assert_array_equal(y, 3 * x + 1)
    assert module["advance_Particle"] == module["library"]["advance"].dtype("particles")
    assert module["class_Particle"].names == ("mass",)

    cells = np.zeros(2, module["Cell"])
    cells["inside"]["mass"][1, 1] = 1000
    module["class_"](1, y, cells, scale=10, scale_=1, from_=(0, 100))
    assert y[0] == 1109


def test_mypy_catches_misuse(tmp_path):
    pytest.importorskip("mypy")
    build()
    write(".", {"user.py": USER, "app/__init__.py": "", "mypy.ini": "[mypy]\nstrict = True"})
    process = start(
        "-m", "mypy", "--follow-imports=silent", "user.py", "app/kernels.py",
        MYPYPATH=str(Path(scry.__file__).parent.parent),
    )  # fmt: skip
    output, _ = process.communicate(timeout=300)
    found = re.findall(r"(?m)^(.*?):(\d+): error: .*\[([\w-]+)\]$", output)
    lines = enumerate(USER.split("\n"), 1)
    assert found == [("user.py", str(n), s.partition("# ")[2]) for n, s in lines if "#" in s], (
        output
    )


def test_names_stay_text():
    hostile = 'x\'];print(1)#\n"""{}'
    spirv = scry.Kernel(SQUARE.replace("values", "v" * len(hostile))).spirv
    names = ["np", "2d-blur", "2d_blur", "__getattr__", "é ü", "a');print(1)#", "_", "-"]
    contents = {
        f"{name}.spv": spirv.replace(b"v" * len(hostile), hostile.encode()) for name in names
    }
    write("shaders", contents)
    module = build()
    tree = ast.parse(Path("app/kernels.py").read_text("ascii"))
    assert "print" not in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    functions = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    assert len(set(functions)) == len(module["library"]) and module["np"] is np
    for function in ("np_", "_2d_blur", "_2d_blur_", "_getattr__", "e_u", "a___print_1__"):
        values = np.full(8, 3, np.uint32)
        module[function](8, values)
        np.testing.assert_array_equal(values, 9)


@pytest.mark.parametrize(
    ("bundle", "module"),
    [
        ("kernels.scry", "app/kernels.py"),
        ("app/kernels.scry", "kernels.py"),
        ("app/kernels.scry", "app/sub/kernels.py"),
        ("app/../kernels.scry", "kernels.py"),
    ],
)
def test_paths_through_a_linked_folder(tmp_path, monkeypatch, bundle, module):
    monkeypatch.chdir(tmp_path)
    Path("far/away").mkdir(parents=True)
    Path("app").symlink_to("far/away")
    Path("far/one.wgsl").write_text("@compute @workgroup_size(1) fn main() {}")
    cli("build", "app/../one.wgsl", "-o", bundle, "--python", module, "--depfile", "rule.d")
    for path in (module, str(Path(module).resolve())):
        assert list(runpy.run_path(path)["library"]) == ["one"]
    named = Path("rule.d").read_text().replace(":", " ").replace("\\", " ").split()
    assert len(named) > 2 and all(Path(each).is_file() for each in named)
    refused = cli("build", "app/../one.wgsl", "-o", "far/one.wgsl", code=1)
    assert "one of the inputs" in refused.stderr


def test_a_warning_names_the_caller_of_a_typed_function(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("one.wgsl").write_text("""
        @group(0) @binding(0) var<storage, read_write> x: array<vec4f>;
        @compute @workgroup_size(1) fn main() { x[0].a = 1; }""")
    cli("build", "one.wgsl", "-o", "kernels.scry", "--python", "kernels.py")
    spec = importlib.util.spec_from_file_location("kernels", "kernels.py")
    spec.loader.exec_module(kernels := importlib.util.module_from_spec(spec))
    with scry.device("interpreter"), pytest.warns(UserWarning, match="line up") as caught:
        kernels.one(1, np.zeros((4, 3), np.float32))
    assert caught[0].filename == __file__


def test_a_block_that_ends_in_one_element_has_one_dtype():
    kernel = scry.Kernel("""#version 450
        layout(binding = 0) buffer Queue { uint n; uint items[1]; };
        void main() { items[n] = 1; }""")
    assert [name for name, _ in describe(kernel)["structs"]] == ["Queue"]
