"""`scry build` and `scry check`."""

import codecs
import errno
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from bundle_samples import NAMES, SHADERS, SQUARE, cli, cli_json, start, unzip, write, write_shaders

import scry

SIZED = "#version 450\nlayout(local_size_x = SIZE) in;\nvoid main() {}\n"
CONFIG = """
[tool.scry]
sources = ["shaders"]
output = "out/all.scry"
defines = { SIZE = 2 }
constants = { DRAG = 0.25 }

[tool.scry.kernels.sized]
variants = [{ name = "small" }, { name = "large", defines = { SIZE = 128 } }]

[tool.scry.kernels.increment]
source = "shaders/steps.wgsl"
entry = "up"
constants = { STEP = 1 }
"""


@pytest.fixture(autouse=True)
def shaders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_shaders("shaders")


def test_a_bundle_is_the_same_wherever_and_however_it_is_built(tmp_path, monkeypatch):
    write(".", {"shaders/far.comp": SIZED.replace("\n", "\n#include <size.glsl>\n", 1)})
    write(".", {"headers/size.glsl": "#define SIZE 8"})
    cli("build", "shaders", "-I", "headers", "-j1")
    moved = tmp_path / "else where" / "é"
    shutil.copytree("shaders", moved)
    monkeypatch.setenv("SCRY_CACHE_DIR", str(tmp_path / "cold"))
    files = sorted(moved.glob("*.*"), reverse=True)
    cli("build", *files, "-I", tmp_path / "headers", "-j3", "-o", "other.scry")
    data = Path("kernels.scry").read_bytes()
    assert data == Path("other.scry").read_bytes()
    assert tmp_path.name.encode() not in data


def test_paths_that_another_compiler_left_are_dropped(tmp_path):
    write(".", {"square.comp": SQUARE})
    spirv = scry.Kernel.from_file(tmp_path / "square.comp").spirv
    assert tmp_path.name.encode() in spirv
    cli("build", write(".", {"square.spv": spirv}) / "square.spv")
    assert tmp_path.name.encode() not in Path("kernels.scry").read_bytes()
    assert b"square.comp" in scry.load("kernels.scry")["square"].spirv


def test_an_edit_rebuilds_just_its_users():
    assert cli_json("build", "shaders")["compiled"] == NAMES
    outcome = cli_json("build", "shaders")
    assert (outcome["kernels"], outcome["compiled"], outcome["written"]) == (NAMES, [], [])
    edited = SHADERS["common/params.wgsl"].replace("n: u32", "n: u32, more: f32")
    write("shaders", {"common/params.wgsl": edited})
    assert cli_json("build", "shaders")["compiled"] == ["saxpy"]
    assert "more" in scry.load("kernels.scry")["saxpy"].push_constants.names
    os.remove("shaders/square.spv")
    Path("kernels.scry").write_text("overwritten")
    assert cli_json("build", "shaders")["compiled"] == []
    assert "square" not in scry.load("kernels.scry")


def test_an_unchanged_build_loads_no_compiler_and_no_numpy():
    cli("build", "shaders", "--python", "k.py")
    output, _ = start(
        "-X", "importtime", "-m", "scry", "build", "shaders", "--python", "k.py"
    ).communicate(timeout=60)
    assert "Up to date" in output and "scry._cli" in output
    assert "numpy" not in output and "_native" not in output


def test_options():
    write(".", {"a.comp": SIZED})
    cli("build", "a.comp", "shaders", "-DSIZE=16", "--constant", "0=32", "--constant", "DRAG=-inf")
    library = scry.load("kernels.scry")
    assert library["a"].workgroup_size[0] == 16 and library["advance"].workgroup_size[0] == 32
    assert library["advance"].constants["DRAG"] == -np.inf
    assert (
        "shaders/saxpy.wgsl:"
        in cli("build", "shaders/saxpy.wgsl", "--constant=BIAS=inf", code=1).stderr
    )
    assert cli_json("build", "shaders/steps.wgsl", "--entry", "up")["kernels"] == ["steps.up"]
    assert "constant 'DARG'" in cli("build", "shaders", "--constant=DARG=1", code=1).stderr
    assert "negate" in cli("build", "shaders/steps.wgsl", "--entry", "down", code=1).stderr


def test_variants_in_pyproject(monkeypatch):
    write(".", {"pyproject.toml": CONFIG, "shaders/sized.comp": SIZED})
    monkeypatch.chdir("shaders")
    cli("build", "-DSIZE=4")
    library = scry.load("../out/all.scry")
    assert list(library) == ["advance", "increment", "large", "saxpy", "small", "square"]
    assert [library[name].workgroup_size[0] for name in ("small", "large")] == [4, 128]
    assert library["increment"].constants["STEP"] == 1
    assert library["advance"].constants["DRAG"] == 0.25


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("sources = [", "pyproject.toml:"),
        ("sauces = []", "unknown key 'sauces'"),
        ("sources = 3", "must be a list of strings"),
        ("emit = ['dxil']", "can't emit 'dxil'"),
        ("sources = 'shaders'\nptx = 'ampere'", "'sm_80', not 'ampere'"),
        ("defines = { N = [1] }", r"defines\['N'\]"),
        ("constants = { N = 'x' }", "is no number"),
        ("kernels.absent = {}", "has no `source`"),
        ("kernels.a.variants = [{}]", "needs a `name`"),
        ("kernels.'../a' = {}", "could not be a file's"),
        ("kernels.a = { source = 'shaders/saxpy.wgsl', constants = { B = 1 } }", "no constant 'B'"),
        ("", "no compute shader"),
    ],
)
def test_bad_configuration(config, message):
    write(".", {"pyproject.toml": f"[tool.scry]\n{config}"})
    assert re.search(message, cli("build", code=1).stderr)


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "shaders --emit dxil -o out",
        "shaders --emit spirv",
        "shaders --emit spirv -o out --python k.py",
        "shaders --ptx 80",
        "shaders --constant N",
        "shaders -D 1=2",
        "shaders -j 0",
        "shaders -o k --depfile k",
    ],
)
def test_bad_usage(arguments):
    write(".", {"pyproject.toml": ""})
    assert "Error:" in cli("build", *arguments.split(), code=2).stderr


def test_all_errors_are_reported_and_the_old_output_stays():
    cli("build", "shaders")
    old = Path("kernels.scry").read_bytes()
    image = "layout(binding = 0, r32f) uniform image2DMS picture;\n"
    image += "void main() { imageStore(picture, ivec2(0), 0, vec4(0)); }"
    shared = "layout(binding = 0) buffer B { int b; }; layout(binding = 0) uniform U { int u; };"
    apart = shared.replace("0) uniform", "77) uniform") + "void main() { b = u; }"

    def binding(number):
        return np.uint32([33, number]).tobytes()

    broken = {
        "two.comp": "void main() {\n  first;\n  second;\n}",
        "common/params.wgsl": "struct Params { a: f33 }",
        "empty.comp": "",
        "image.comp": image,
        "mixed.spv": scry.Kernel(apart).spirv.replace(*map(binding, (77, 0))),
        "fine.comp": shared + "void main() { b = 1; }",
        "pixel.glsl": "#version 450\nlayout(location = 0) out vec4 c;\nvoid main() {}",
        "cycle.comp": '#version 450\n#include "common/loop.glsl"\nvoid main() {}',
        "common/loop.glsl": '#include "loop.glsl"',
        "cut.spv": scry.Kernel(SQUARE).spirv[:100],
        "sub/square.comp": SQUARE,
    }
    write("shaders", broken)
    errors = cli("build", "shaders", code=1).stderr.replace(os.sep, "/")
    for pattern in (
        "two.comp:2:3: 'first'",
        "two.comp:3:3: 'second'",
        "common/params.wgsl:1:20: .*f33",
        "empty.comp:1:1: the shader is empty",
        "image.comp:1:1: 'picture' is a multisampled image",
        "mixed.spv:1:1: .*share a binding",
        r"pixel.glsl:2:\d+: this is a vertex or fragment shader",
        r"common/loop.glsl:1:\d+: include cycle",
        "cut.spv:1:1: .*SPIR-V",
        "sub/square.comp:1:1: .*'square' clashes with that of shaders/square.spv",
    ):
        assert re.search(f"(?m)^shaders/{pattern}", errors), pattern
    assert "fine.comp" not in errors
    assert Path("kernels.scry").read_bytes() == old
    listed = cli_json("check", "shaders/two.comp", code=1)["errors"]
    assert [(error["line"], error["column"]) for error in listed] == [(2, 3), (3, 3)]


def test_check_writes_nothing():
    assert "No errors in 5 kernels" in cli("check", "shaders").stdout
    assert os.listdir() == ["shaders"]
    assert "absent.comp" in cli("check", "absent.comp", code=1).stderr


def test_a_full_disk_leaves_the_old_outputs(monkeypatch):
    write(".", {"kernels.scry": "old", "k.py": "old"})
    room = [None]

    def fsync(descriptor):
        if not room:
            raise OSError(errno.ENOSPC, "No space left on device")
        room.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    assert "No space left" in cli("build", "shaders", "--python", "k.py", code=1).stderr
    assert sorted(os.listdir()) == ["k.py", "kernels.scry", "shaders"]
    assert Path("kernels.scry").read_text() == Path("k.py").read_text() == "old"


def test_a_killed_build_leaves_the_old_output():
    write(".", {"kernels.scry": "old"})
    script = "import os, scry._cli; os.fsync = lambda _: os._exit(9); scry._cli.main()"
    process = start("-c", script, "build", "shaders/square.spv")
    process.communicate(timeout=60)
    assert (process.returncode, Path("kernels.scry").read_text()) == (9, "old")


def test_an_output_never_replaces_an_input():
    errors = cli("build", "shaders/saxpy.wgsl", "--emit", "wgsl", "-o", "shaders", code=1).stderr
    assert "one of the inputs" in errors
    assert Path("shaders/saxpy.wgsl").read_text() == SHADERS["saxpy.wgsl"]
    assert "is a folder" in cli("build", "shaders", "-o", "shaders", code=1).stderr


def test_which_files_of_a_folder_are_kernels():
    body = "layout(local_size_x = SIZE) in;\nvoid main() {}"
    contents = {
        "body.comp": body,
        "wrapper.glsl": '#define SIZE 2\n#include "body.comp"',
        "blur.v2.COMP.glsl": SQUARE,
        "unused.glsl": "// void main() {}\nfloat helper() { return 1.0; }",
        "draw.wgsl": "@fragment fn main() {}",
        "draw.frag.glsl": "#version 450\nvoid main() {}",
        ".hidden/a.comp": "",
        "notes.txt": "",
    }
    assert cli_json("check", write("other", contents))["kernels"] == ["blur.v2", "wrapper"]


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("square.COMP", lambda text: codecs.BOM_UTF8 + text.encode()),
        ("square.glsl", lambda text: text.replace("\n", "\r\n").encode("utf-16")),
        ("square.comp.glsl", lambda text: f"/* é */ {text.rstrip()}".encode("latin-1")),
        ("square.SPV", lambda text: np.frombuffer(scry.Kernel(text).spirv, "u4").byteswap().data),
    ],
)
def test_files_as_people_save_them(name, saved):
    cli("build", write("mes fichiers é", {name: bytes(saved(SQUARE))}))
    values = np.arange(8, dtype=np.uint32)
    with scry.device("interpreter"):
        scry.load("kernels.scry")["square"].dispatch(8, values)
    np.testing.assert_array_equal(values, np.arange(8) ** 2)


def test_loose_files():
    arguments = ("shaders", "--emit", "spirv,wgsl", "--emit", "msl,hlsl", "-o", "shaders/out")
    assert "Set it with --constant" in cli("build", *arguments, code=1).stderr
    for _ in range(2):  # The second time, the outputs are in the source folder.
        cli("build", *arguments, "--constant", "STEP=5", "--constant", "DRAG=3")
    extensions = ("spv", "wgsl", "metal", "hlsl")
    assert {*os.listdir("shaders/out")} == {f"{n}.{e}" for n in NAMES for e in extensions}
    assert "kernel void" in Path("shaders/out/advance.metal").read_text()
    assert "[numthreads(4, 1, 1)]" in Path("shaders/out/advance.hlsl").read_text()
    assert scry.Kernel.from_file("shaders/out/advance.spv").constants["DRAG"] == 3
    values = np.arange(8, dtype=np.int32)
    with scry.device("interpreter"):
        scry.Kernel.from_file("shaders/out/steps.up.wgsl").dispatch(8, values)
        scry.Kernel.from_file("shaders/out/square.wgsl").dispatch(8, values.view(np.uint32))
    np.testing.assert_array_equal(values, (np.arange(8) + 5) ** 2)


def test_ptx():
    pytest.importorskip("llvmlite")
    cli("build", "shaders/square.spv", "--emit", "ptx", "--ptx", "sm_90,sm_75", "-o", "out")
    assert ".target sm_75" in Path("out/square.sm_75.ptx").read_text()
    # Several at once are made in other processes.
    arguments = ("build", "shaders/square.spv", "shaders/saxpy.wgsl", "--ptx", "sm_80", "-j2")
    output, _ = start("-m", "scry", *arguments).communicate(timeout=120)
    assert "Wrote" in output
    assert all(record["ptx"]["programs"] for record in unzip("kernels.scry")[0]["kernels"].values())


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_reads_the_depfile():
    shutil.move("shaders", "my #1 $haders")
    cli("build", "my #1 $haders", "--depfile", "k.d")
    write(".", {"Makefile": "kernels.scry:\n\t@true\ninclude k.d\n"})

    def is_stale():
        code = subprocess.run(["make", "-q", "kernels.scry"], check=False).returncode
        assert code in (0, 1)
        return bool(code)

    assert not is_stale()
    later = os.stat("kernels.scry").st_mtime + 5
    os.utime("my #1 $haders/common/particle.glsl", (later, later))
    assert is_stale()


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
def test_watch():
    def save(name, text):  # In one step, so that no build sees half of it.
        os.replace(write(".", {"saving": text}) / "saving", f"watched/{name}")

    write("watched", {"a.wgsl": '#include "size.h"\n@compute @workgroup_size(N) fn main() {}'})
    process = start("-m", "scry", "build", "watched", "--watch")
    guard = threading.Timer(120, process.kill)
    guard.start()

    def next_build():
        lines = []
        while "Watching" not in (line := process.stdout.readline()):
            assert line, "".join(lines)
            lines.append(line)
        return "".join(lines)

    try:
        assert "cannot find the include 'size.h'" in next_build()
        for size in (2, 3):
            save("size.h", f"const N = {size};")
            next_build()
            assert scry.load("kernels.scry")["a"].workgroup_size == (size, 1, 1)
        save("b.wgsl", "@compute @workgroup_size(1) fn main() {}")
        assert "2 kernels (1 compiled" in next_build()
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[0] and process.returncode == 0
    finally:
        guard.cancel()
        process.kill()
