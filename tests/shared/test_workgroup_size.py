"""`Kernel(workgroup_size=)` for shaders."""

import pickle

import numpy as np
import pytest

import scry

GLSL = """#version 450
%s
layout(binding = 0) buffer Out { uint x[]; };
void main() { x[gl_LocalInvocationIndex] = gl_LocalInvocationID.y; }"""
WGSL = """override W: u32 = 1; @id(7) override H: u32;
@group(0) @binding(0) var<storage, read_write> x: array<u32>;
%s @compute
fn main(@builtin(local_invocation_index) i: u32, @builtin(local_invocation_id) id: vec3u) {
    x[i] = id.y;
}"""
BY_CONSTANTS = GLSL % "layout(local_size_x_id = 233, local_size_y_id = 234) in;"
SOURCES = {
    "none": GLSL % "",
    "none, but read": GLSL % "shared uint tile[gl_WorkGroupSize.x * gl_WorkGroupSize.y];",
    "constants": BY_CONSTANTS,
    "variable": GLSL
    % """#extension GL_ARB_compute_variable_group_size : require
    layout(local_size_variable) in; uint width() { return gl_LocalGroupSizeARB.x; }""",
    "the same literal": GLSL % "layout(local_size_x = 3, local_size_y = 2) in;",
    "wgsl, none": WGSL % "",
    "wgsl, overrides": WGSL % "@workgroup_size(W, H)",
    "wgsl, one override": WGSL % "@workgroup_size(3, H)",
}


def rows(kernel):
    x = np.full(7, 9, np.uint32)
    kernel.dispatch_groups(1, x)
    return x.tolist()


@pytest.mark.parametrize("name", SOURCES)
def test_the_host_sets_the_size(name):
    kernel = pickle.loads(pickle.dumps(scry.Kernel(SOURCES[name], workgroup_size=(3, 2))))
    assert kernel.workgroup_size == (3, 2, 1)
    assert rows(kernel) == [0, 0, 0, 1, 1, 1, 9]


@pytest.mark.parametrize("name", ["none", "constants"])
def test_the_host_sets_the_size_of_spirv(device, name):
    plain = scry.Kernel(SOURCES[name])
    assert plain.workgroup_size == (1, 1, 1)
    assert rows(scry.Kernel(plain.spirv, workgroup_size=np.array([2, 3]))) == [0, 0, 1, 1, 2, 2, 9]


@pytest.mark.parametrize(
    "source",
    [
        GLSL % "layout(local_size_x = 1) in;",
        GLSL % "layout(local_size_x_id = 0) in;",
        WGSL % "@workgroup_size(1)",
        WGSL % "@workgroup_size(2 * W, H)",
    ],
)
def test_a_literal_is_not_contradicted(source):
    with pytest.raises(scry.ArgumentError, match=r"is \(3, 2, 1\), but the shader states"):
        scry.Kernel(source, workgroup_size=(3, 2))


def test_a_constant_is_not_contradicted():
    with pytest.raises(scry.ArgumentError, match="233 to be 8, but it is also set to 4"):
        scry.Kernel(BY_CONSTANTS, workgroup_size=8, constants={233: 4})


def test_a_variable_size_must_be_given():
    with pytest.raises(scry.ArgumentError, match="Pass workgroup_size="):
        scry.Kernel(SOURCES["variable"])


@pytest.mark.parametrize("size", [0, -1, 1.5, True, "8", (), (1, 1, 1, 1), (4, None), 1 << 31])
def test_a_size_that_is_none(size):
    with pytest.raises(scry.ArgumentError, match="must be an int or"):
        scry.Kernel(SOURCES["none"], workgroup_size=size)
