"""The `%%scry` magic in a real IPython shell, and how the public types show there."""

import subprocess
import sys

import numpy as np
import pytest

import scry

InteractiveShell = pytest.importorskip("IPython.core.interactiveshell").InteractiveShell

WGSL = """\
override FACTOR: T = 2;
@id(7) override NEGATE = false;
@group(0) @binding(0) var<storage, read_write> data: array<T>;
@compute @workgroup_size(4)
fn times(@builtin(global_invocation_id) id: vec3u) {
    data[id.x] *= select(FACTOR, -FACTOR, NEGATE);
}
@compute @workgroup_size(4)
fn clear(@builtin(global_invocation_id) id: vec3u) { data[id.x] = 0; }
"""
GLSL = """\
#version 450
layout(local_size_x = 4) in;
layout(binding = 0) buffer Data { int data[]; };
void main() { data[gl_GlobalInvocationID.x] = VALUE; }
"""


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # The shell replaces it.
    config = pytest.importorskip("traitlets.config").Config(HistoryManager={"enabled": False})
    shell = InteractiveShell.instance(config=config)
    shell.run_cell("%load_ext scry").raise_error()
    with scry.device("interpreter"):
        yield shell
    InteractiveShell.clear_instance()


def result_of(shell, cell):
    shell.run_cell(cell).raise_error()
    data = np.arange(4, dtype=np.int32)
    shell.user_ns["k"].dispatch(4, data)
    return data.tolist()


def shown(shell, value):
    return shell.display_formatter.format(value)[0]["text/plain"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--entry times -D T=i32", [0, 2, 4, 6]),
        ("--entry=clear --define T=i32 --language wgsl", [0, 0, 0, 0]),
        ("--entry times -DT=i32 -c FACTOR=3 --constant 7=true", [0, -3, -6, -9]),
    ],
)
def test_a_cell_defines_a_kernel(shell, options, expected):
    assert result_of(shell, f"%%scry k {options}\n{WGSL}") == expected
    assert shell.user_ns["k"].name == "k"


def test_defines_are_text(shell):
    shell.user_ns["n"] = 9
    assert result_of(shell, f"%%scry k -D VALUE\n{GLSL}") == [1] * 4
    cell = f"%%scry k -D 'VALUE=5; const int n = 6; int a[] = {{n}}; data[0] = a[0]'\n{GLSL}"
    assert result_of(shell, cell) == [6, 5, 5, 5]


def test_includes_come_from_the_named_folders_and_then_the_current_one(shell, tmp_path):
    (tmp_path / "my parts").mkdir()
    (tmp_path / "my parts/value.glsl").write_text("#define VALUE 3\n")
    (tmp_path / "value.glsl").write_text("#define VALUE 4\n")
    source = GLSL.replace("\n", '\n#include "value.glsl"\n', 1)
    assert result_of(shell, f"%%scry k -I 'my parts'\n{source}") == [3] * 4
    assert result_of(shell, f"%%scry k\n{source}") == [4] * 4


def test_a_compile_error_shows_the_cells_line_and_no_frames(shell, capsys):
    shell.user_ns["k"] = "earlier"
    error = shell.run_cell(f"%%scry k\n{GLSL}").error_in_exec
    output = "".join(capsys.readouterr())
    assert isinstance(error, scry.CompileError) and error.line == 5
    assert ":5:" in output and GLSL.splitlines()[3] in output
    assert "Traceback" not in output and ".py" not in output
    assert shell.user_ns["k"] == "earlier"


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("", "required: name"),
        ("my-kernel", "can't be a Python variable"),
        ("class", "can't be a Python variable"),
        ("k --fast", "--fast"),
        ("k -D 'T", "No closing quotation"),
        ("k -c FACTOR", "expected NAME=VALUE"),
        ("k -c FACTOR=two", "not a number"),
        ("k --entry times -D T=i32 -c OTHER=1", "OTHER"),
        ("k --entry times -D T=i32 --workgroup-size 8,8", "but the shader states"),
    ],
)
def test_a_bad_option_is_explained(shell, capsys, line, complaint):
    assert not shell.run_cell(f"%%scry {line}\n{WGSL}").success
    output = "".join(capsys.readouterr())
    assert complaint in output and "Traceback" not in output
    assert "k" not in shell.user_ns


def test_ipython_is_not_imported_otherwise():
    script = "import sys; from scry import *; sys.exit('IPython' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_reprs_say_what_a_thing_is(shell):
    device = scry.device("interpreter", limits={})
    kernel = scry.Kernel(WGSL, entry="times", defines={"T": "i32"}, constants={"FACTOR": 3})
    buffer = device.zeros((2, 4), np.int32)
    device.memory.limit = 1 << 30
    with device.record() as graph:
        kernel.dispatch(8, buffer)
    with device.timer() as timer, scry.profile() as profile:
        kernel.dispatch(8, buffer)
    assert repr(timer) == "<Timer on interpreter: not read yet>"

    for value, part in [
        (kernel, "<Kernel times(data: array<i32>), wgsl, workgroup (4, 1, 1), FACTOR=3"),
        (buffer, "<Buffer int32, shape (2, 4), on interpreter>"),
        (device, "<Device interpreter: scry interpreter>"),
        (device.info, "<DeviceInfo interpreter: scry interpreter, cpu"),
        (device.memory, "32 bytes used"),
        (device.memory, "limit 1,073,741,824"),
        (graph, "<Graph of 1 command on interpreter>"),
        (timer, f"{timer.seconds * 1e3:.3f} ms"),
    ]:
        assert part in repr(value) and len(repr(value)) <= 100
        assert shown(shell, value) == repr(value)
    assert repr(profile) == "<Profile of 1 entry>"
    assert shown(shell, profile) == profile.table()

    device.close()
    assert "closed" in repr(device) and "0 bytes used" in repr(device.memory)
