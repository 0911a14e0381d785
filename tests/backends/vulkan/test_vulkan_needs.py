"""Needs that no SPIR-V capability declares are refused where the driver can't meet them."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import scry

SCALAR, STANDARD = "scalarBlockLayout", "uniformBufferStandardLayout"
EXTENSIONS = (
    "EXT_scalar_block_layout",
    "EXT_shader_atomic_float",
    "EXT_shader_atomic_int64",
    "EXT_shader_explicit_arithmetic_types",
    "EXT_shader_subgroup_extended_types_int64",
    "KHR_shader_subgroup_arithmetic",
    "KHR_shader_subgroup_vote",
)


def shader(declarations, body):
    extensions = "".join(f"#extension GL_{name} : enable\n" for name in EXTENSIONS)
    return scry.Kernel(f"""#version 450
        {extensions}
        layout(local_size_x = 1) in;
        layout(binding = 0) buffer Y {{ uint y[]; }};
        {declarations}
        void main() {{ uint v = y[0]; {body} }}
    """)


@pytest.fixture
def lacking(open_device):
    """Opens a device that believes its driver to lack these Vulkan features."""
    device = open_device("vulkan", limits={})
    gpu = device.__scry__.backend._gpu

    def without(*flags):
        gpu.adapter = replace(gpu.adapter, flags=gpu.adapter.flags - set(flags))
        return device

    yield without
    device.close()


STRUCTS = "struct Pair { float a; vec2 b; }; struct Wide { double a; float b; };"
LAYOUTS = [
    ("std430, binding = 1) buffer", "float a; vec3 b; mat3 m; Pair p[3]; float x;", None),
    ("std140, binding = 1) uniform", "float a[2]; mat2 m; Pair p; float x;", None),
    ("std430, push_constant) uniform", "float a[2]; mat2 m; float x;", None),
    ("scalar, binding = 1) buffer", "float x; vec3 b; vec4 c[];", None),
    ("scalar, binding = 1) buffer", "float x; vec4 b;", SCALAR),
    ("scalar, binding = 1) buffer", "vec3 a; float x; vec3 b[];", SCALAR),
    ("scalar, binding = 1) buffer", "mat3 m; float x;", SCALAR),
    ("scalar, binding = 1) buffer", "Wide w; float x;", SCALAR),
    ("scalar, binding = 1) buffer", "float x, z; Pair p;", SCALAR),
    ("scalar, push_constant) uniform", "float x; vec2 a[2];", SCALAR),
    ("std430, binding = 1) uniform", "float a[2]; float x;", STANDARD),
    ("std430, binding = 1) uniform", "mat2 m; float x;", STANDARD),
]


@pytest.mark.parametrize(("kind", "members", "feature"), LAYOUTS)
def test_a_layout_needs_its_feature(lacking, tmp_path, kind, members, feature):
    kernel = shader(f"{STRUCTS} layout({kind} B {{ {members} }};", "y[1] = uint(x);")
    if shutil.which("spirv-val"):
        (tmp_path / "m.spv").write_bytes(kernel.spirv)
        command = ["spirv-val", "--target-env", "vulkan1.3", tmp_path / "m.spv"]
        assert bool(subprocess.run(command, capture_output=True).returncode) == bool(feature)
    device = lacking(SCALAR, STANDARD)
    if feature:
        with pytest.raises(scry.UnsupportedError, match=f"needs {feature}, which vulkan"):
            kernel.prepare(device)
    else:
        kernel.prepare(device)


def test_a_struct_is_padded_to_the_alignment_of_its_vectors(lacking):
    """The specification says so, though spirv-val pads it only to that of their components."""
    block = f"{STRUCTS} layout(scalar, binding = 1) buffer B {{ Pair p; float x; }};"
    with pytest.raises(scry.UnsupportedError, match=f"needs {SCALAR}"):
        shader(block, "y[1] = uint(x);").prepare(lacking(SCALAR))


def test_wgsl_uniforms_and_split_grids_need_no_layout_feature(lacking):
    device = lacking(SCALAR, STANDARD)
    count = min(device.info.limits.workgroup_count[1], 65535) + 2
    y = device.zeros(count, np.float32)
    scry.Kernel("""
        struct U { a: f32, m: mat2x2f }
        @group(0) @binding(0) var<storage, read_write> y: array<f32>;
        @group(0) @binding(1) var<uniform> u: U;
        @compute @workgroup_size(1)
        fn main(@builtin(workgroup_id) id: vec3u) { y[id.y] = u.a + u.m[1].y; }
    """).dispatch((1, count), y, a=1, m=[[2, 0], [0, 2]])
    assert (y.download() == 3).all()


@pytest.mark.parametrize(
    ("type_", "call", "feature"),
    [
        ("float", "atomicAdd", "shaderSharedFloat32AtomicAdd"),
        ("float", "atomicExchange", "shaderSharedFloat32Atomics"),
        ("uint64_t", "atomicMax", "shaderSharedInt64Atomics"),
    ],
)
def test_atomics_in_workgroup_memory_need_their_own_feature(lacking, type_, call, feature):
    device, body = lacking(feature), f"y[1] = uint({call}(s, {type_}(v)));"
    shader(f"layout(binding = 1) buffer S {{ {type_} s; }};", body).prepare(device)
    with pytest.raises(scry.UnsupportedError, match=f"needs {feature}, which"):
        shader(f"shared {type_} s;", body).prepare(device)


@pytest.mark.parametrize("call", ["subgroupAdd", "subgroupAllEqual"])
def test_subgroup_operations_on_other_widths_need_extended_types(lacking, call):
    device = lacking("shaderSubgroupExtendedTypes")
    shader("", f"y[1] = uint({call}(uvec2(v)));").prepare(device)
    with pytest.raises(scry.UnsupportedError, match="needs shaderSubgroupExtendedTypes"):
        shader("", f"y[1] = uint({call}(u64vec2(v)));").prepare(device)


def cases(count, leave, joint=""):
    return "".join(f"if (v == {i * i}u) {{ y[{i + 2}] = 7; {leave} }}{joint}" for i in range(count))


def in_loop(body):
    return f"for (uint i = 0; i < y[99]; i++) {{ {body} y[1] = 1; }}"


NESTS = {
    "else if": lambda n: shader("", cases(n, "", " else ") + "y[1] = 1;"),
    "return": lambda n: shader("", cases(n, "return;") + "y[1] = 1;"),
    "continue": lambda n: shader("", in_loop(cases(n, "continue;"))),
    "call": lambda n: shader(
        f"void f(uint v) {{ {cases(n - 40, 'return;')} y[1] = 1; }}",
        cases(40, "", " else ") + "f(v + 1);",
    ),
}


def falls_through(device, kernel):
    y = device.upload([100_003, *[0] * 98, 1], np.uint32)
    kernel.dispatch(1, y)
    return y.download()[1:99].tolist() == [1] + [0] * 97


@pytest.mark.parametrize("nest", NESTS)
@pytest.mark.parametrize(("name", "most"), [("vulkan", 79), ("wgpu", 75)])
def test_lavapipe_runs_deep_control_flow_or_refuses_it(open_device, nest, name, most):
    device = open_device(name)
    if "llvmpipe" not in device.info.name:
        pytest.skip("needs lavapipe")
    assert falls_through(device, NESTS[nest](most))
    with pytest.raises(scry.UnsupportedError, match=f"{most + 1} deep.* is {most}"):
        NESTS[nest](most + 1).prepare(device)


def test_long_flat_control_flow_is_not_deep(open_device):
    skipping = "for (uint j = 0; j < v; j += 60000) { if (j == y[99]) continue; y[1] = 0; }"
    body = cases(90, "") + skipping + in_loop(cases(45, "break;") + cases(90, "return;"))
    assert falls_through(open_device("vulkan"), shader("", body))


def test_a_vendor_s_instructions_never_reach_the_driver(lacking):
    extension = "#extension GL_AMD_shader_trinary_minmax : require"
    with pytest.raises(scry.UnsupportedError, match="needs SPV_AMD_shader_trinary_minmax"):
        shader(extension, "y[1] = min3(v, y[2], y[3]);").prepare(lacking())


def test_the_bindings_have_every_name_that_the_backend_uses(lacking):
    """They are untyped, and some are read only on devices that no test has."""
    import vulkan

    folder = Path(scry.__file__).parent / "_backends" / "vulkan"
    source = "".join(path.read_text(encoding="utf-8") for path in folder.glob("*.py"))
    names = set(re.findall(r"\bvk\.(VK_\w+)", source))
    assert names and [name for name in names if getattr(vulkan, name, None) is None] == []
