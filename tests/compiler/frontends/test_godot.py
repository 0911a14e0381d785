"""Godot's shader files."""

import pickle

import numpy as np
import pytest

import scry

BODY = """#[compute]
#version 450
#VERSION_DEFINES
layout(set = 0, binding = 1, std430) restrict buffer Data { int x[]; } data;
void main() {
#ifdef DOUBLE
    data.x[0] *= FACTOR;
#else
    data.x[0] += 1;
#endif
}
"""
VERSIONS = """// A comment.
#[versions]

plain = "";
twice = "#define DOUBLE\\n#define FACTOR 2";

"""


def result(kernel):
    x = np.int32([5])
    kernel.dispatch(1, x)
    return x[0]


def test_a_file_without_versions():
    assert result(scry.Kernel(BODY)) == 6


def test_versions_are_entry_points_and_the_first_is_the_default():
    assert result(scry.Kernel(VERSIONS + BODY)) == 6
    twice = pickle.loads(pickle.dumps(scry.Kernel(VERSIONS + BODY, entry="twice")))
    assert (twice.entry, result(twice)) == ("twice", 10)
    with pytest.raises(scry.ArgumentError, match=r"no version 'thrice'.*plain, twice"):
        scry.Kernel(VERSIONS + BODY, entry="thrice")


def test_defines_that_a_version_has_take_the_place_of_versions():
    first = VERSIONS.replace('plain = "";', "")
    assert result(scry.Kernel(first + BODY, defines={"DOUBLE": 1, "FACTOR": 3})) == 15
    assert result(scry.Kernel(first + BODY, defines={"OTHER": 1})) == 10


def test_push_constants_that_are_declared_readonly():
    push = "layout(push_constant) restrict readonly uniform Push { int FACTOR; };\nvoid main"
    x = np.int32([5])
    scry.Kernel(BODY.replace("void main", push), defines={"DOUBLE": 1}).dispatch(1, x, FACTOR=3)
    assert x[0] == 15


def test_res_is_the_folder_of_the_project(tmp_path):
    (tmp_path / "project.godot").touch()
    (tmp_path / "factor.glslinc").write_text("#define DOUBLE\n#define FACTOR 4")
    (tmp_path / "effects").mkdir()
    path = tmp_path / "effects" / "scale.glsl"
    path.write_text(BODY.replace("#VERSION_DEFINES", '#include "res://factor.glslinc"'))
    assert result(scry.Kernel.from_file(path)) == 20


@pytest.mark.parametrize(
    ("old", "new", "message", "line"),
    [
        ("*= FACTOR", "*= missing", "undeclared", 13),
        ("FACTOR 2", "FACTOR 2\\n#error stop", "stop", 5),
        ('plain = "";', "plain", "expected a version", 4),
        ("#[compute]", "#[fragment]", "a fragment shader", 7),
        ("#version 450", "#[compute]", "one #.compute.", 8),
    ],
)
def test_errors_are_at_the_line_of_the_file(old, new, message, line):
    with pytest.raises(scry.CompileError, match=message) as caught:
        scry.Kernel((VERSIONS + BODY).replace(old, new), entry="twice")
    assert caught.value.line == line
