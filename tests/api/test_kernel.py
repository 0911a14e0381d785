"""A kernel as a value: immutable, picklable, and of no device."""

import copy
import pickle

import numpy as np
import pytest

import scry

GLSL = """#version 450
layout(local_size_x_id = 0, local_size_y = 2) in;
layout(constant_id = 1) const uint COUNT = 2;
layout(constant_id = 2) const float SCALE = 1.5;
layout(constant_id = 3) const bool FLAG = false;
layout(binding = 0) buffer Out { float result[]; };
layout(push_constant) uniform P { uint at; };
void main() { if (FLAG) result[at] = COUNT * SCALE; }
"""
WGSL = """
@id(0) override size = 1u;
@id(1) override COUNT = 2u;
override SCALE = 1.5;
override FLAG = false;
@group(0) @binding(0) var<storage, read_write> result: array<f32>;
@compute @workgroup_size(size, 2) fn main() { if FLAG { result[0] = f32(COUNT) * SCALE; } }
"""
both = pytest.mark.parametrize("source", [GLSL, WGSL], ids=["glsl", "wgsl"])


def facts(kernel):
    names = ["name", "bindings", "push_constants", "workgroup_size", "requires", "spirv"]
    return [getattr(kernel, name) for name in names], dict(kernel.constants)


@both
def test_it_is_immutable(source):
    given = {"COUNT": 3}
    kernel = scry.Kernel(source, constants=given)
    given["COUNT"] = 4
    for name in ("name", "bindings", "workgroup_size", "constants", "spirv", "other"):
        with pytest.raises(AttributeError):
            setattr(kernel, name, None)
    with pytest.raises(TypeError):
        kernel.constants["COUNT"] = 5
    assert kernel.specialize(COUNT=6).constants["COUNT"] == 6
    assert kernel.constants["COUNT"] == 3


@both
def test_pickles_and_copies_need_no_file(source, tmp_path):
    path = tmp_path / ("blur.comp" if source is GLSL else "blur.wgsl")
    path.write_text(source)
    kernel = scry.Kernel.from_file(path, constants={0: 8})
    path.unlink()
    assert (kernel.name, kernel.workgroup_size) == ("blur", (8, 2, 1))
    for twin in (pickle.loads(pickle.dumps(kernel)), copy.copy(kernel), copy.deepcopy(kernel)):
        assert facts(twin) == facts(kernel)
        assert facts(twin.specialize(SCALE=2)) == facts(kernel.specialize(SCALE=2))


@both
def test_constants_take_their_declared_types(source):
    kernel = scry.Kernel(source).specialize({np.int64(1): np.int8(7)}, SCALE=2, FLAG=1)
    values = [kernel.constants[name] for name in ("COUNT", "SCALE", "FLAG")]
    assert [(value, type(value)) for value in values] == [(7, int), (2.0, float), (True, bool)]


@both
@pytest.mark.parametrize(
    ("constants", "message"),
    [
        ({"count": 1}, r"no constant 'count'. It has: .*COUNT \(id 1\)"),
        ({9: 1}, "no constant 9"),
        ({True: 1}, "no constant True"),
        ({"COUNT": -1}, "doesn't fit uint32"),
        ({"COUNT": 1.5}, "doesn't fit uint32"),
        ({"COUNT": "1"}, "must be of type uint32"),
        ({"COUNT": None}, "must be of type uint32"),
        ({"COUNT": [1]}, "is one number"),
        ({"SCALE": 1e39}, "doesn't fit float32"),
        ({"FLAG": 2}, "doesn't fit bool"),
        ({"COUNT": 1, 1: 2}, "given twice"),
        ({0: 0}, "(?i)workgroup"),
        ([("COUNT", 1)], "is a mapping"),
    ],
)
def test_bad_constants(source, constants, message):
    with pytest.raises(scry.ArgumentError, match=message):
        scry.Kernel(source, constants=constants)
    with pytest.raises(scry.ArgumentError, match=message):
        scry.Kernel(source).specialize(constants)


def test_a_cached_kernel_imports_no_compiler_and_no_device(run_python):
    scry.Kernel(GLSL)
    modules = run_python(f"import sys, scry; scry.Kernel({GLSL!r}).bindings; print(*sys.modules)")
    heavy = {
        "scry._native",
        "scry._api.device",
        "scry._runtime.calls.launch",
        "scry._runtime.data.convert",
        "scry._backends",
    }
    assert not {*heavy, "vulkan", "wgpu", "llvmlite", "click", "rich"} & set(modules.split())
