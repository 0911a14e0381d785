"""Generated PTX, on a machine without a GPU: NVIDIA's assembler is the judge."""

import json
import re
from pathlib import Path

import pytest
from ptx_tools import assemble

import scry
from scry._runtime.programs import ptx_text

pytest.importorskip("llvmlite")

EXTENSIONS = [
    "EXT_shader_explicit_arithmetic_types",
    "EXT_shader_atomic_int64",
    "EXT_shader_atomic_float",
    "EXT_shader_atomic_float2",
    "EXT_control_flow_attributes",
    "KHR_memory_scope_semantics",
    *(f"KHR_shader_subgroup_{part}" for part in ("vote", "ballot", "shuffle", "arithmetic")),
    "KHR_shader_subgroup_clustered",
    "EXT_shader_subgroup_extended_types_int64",
]
INTEGERS = ["int8_t", "uint16_t", "int", "uint64_t"]
FLOATS = ["float16_t", "float", "double"]


def kernel(body, kind="float", declarations="", size=64):
    header = "".join(f"#extension GL_{name} : require\n" for name in EXTENSIONS)
    return scry.Kernel(f"""#version 460
        {header}
        #define T {kind}
        layout(local_size_x = {size}) in;
        layout(binding = 0) buffer X {{ T x[]; }};
        layout(binding = 1) buffer Y {{ T y[]; }};
        layout(push_constant) uniform P {{ uint n; uint table[8]; }};
        {declarations}
        void main() {{ uint i = gl_GlobalInvocationID.x, lane = gl_LocalInvocationIndex; {body} }}
        """)


def atomics(*names):
    calls = (f"y[i] += atomic{name}({at}, y[i]);" for name in names for at in ("x[n]", "s"))
    return "".join(calls)


SHARED = "shared T s;"
SCANS = "y[i] = subgroupMax(x[i]) + subgroupExclusiveAdd(x[i]) + subgroupClusteredMul(x[i], 4);"
KERNELS = {
    **{f"integers of {t}": ("y[i] = x[i] / x[n] % y[i] << x[1];", t) for t in INTEGERS},
    **{
        f"math of {t}": ("y[i] = min(sqrt(x[i]) / inversesqrt(x[n]), round(y[i]));", t)
        for t in FLOATS
    },
    "functions": ("y[i] = pow(sin(x[i]), exp(x[n])) + atan(log(x[1]), cos(x[2]));",),
    **{f"vectors of {t}": ("y[i] = x[i].zxy;", t) for t in ("u8vec3", "f16vec3", "vec3", "dvec3")},
    **{
        f"atomics of {t}": (atomics("Add", "Min", "Max", "Exchange"), t, SHARED)
        for t in ("int", "uint64_t", *FLOATS)
    },
    "bitwise atomics": (atomics("And", "Or", "Xor") + "atomicCompSwap(s, n, i);", "uint", SHARED),
    "fences": (
        "memoryBarrierBuffer(); y[i] = atomicLoad(x[n], gl_ScopeDevice, gl_StorageSemanticsBuffer,"
        "gl_SemanticsAcquire); barrier(); subgroupBarrier();",
        "uint",
    ),
    **{f"scans of {t}": (f"if (i < n) {{ {SCANS} }}", t) for t in ("uint", "int64_t", "double")},
    "lanes that leave": (
        "for (uint k = 0; k < n; k++) { if (x[k] > 1) { if (x[i] > 2) return; continue; }"
        "if (subgroupAny(x[i] > 3)) break; y[i] += subgroupBroadcastFirst(x[i]); }",
        "float",
        "",
        50,
    ),
    "tables": (
        "float own[9]; own[n] = c[i] + table[i]; y[i] = own[i];",
        "float",
        "const float c[3] = float[](1, 2, 3);",
    ),
    "large workgroup memory": (
        "s[i] = x[i]; t[n] = 1; barrier(); y[i] = s[n] + t[i];",
        "float",
        "shared float s[20000], t[3];",
    ),
}


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
@pytest.mark.parametrize("name", KERNELS)
def test_ptxas_assembles_it(name, arch, tmp_path, capfd):
    text = kernel(*KERNELS[name]).ptx(arch=arch)
    assert f".target {arch}" in text and ".extern .func" not in text
    assemble(text, arch, tmp_path)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("name", ["guard_counts", "merge_changes"])
def test_the_built_in_wgsl_assembles_for_a_later_architecture(name, tmp_path):
    path = Path(scry.__file__).parent / "shaders" / "core" / f"{name}.wgsl"
    assemble(scry.Kernel.from_file(path).ptx(arch="sm_120"), "sm_120", tmp_path)


def test_plain_samples_use_the_texture_unit_and_the_rest_is_emulated(tmp_path):
    images = """layout(binding = 2) uniform sampler2D plane;
        layout(binding = 3) uniform samplerCubeShadow cube;
        layout(binding = 4, r11f_g11f_b10f) uniform image3D volume;
        layout(binding = 5, r32ui) uniform uimage2D counts;"""
    body = """y[i] = texture(plane, x[i].xy) + textureGather(plane, x[n].xy) + texture(cube, x[i]);
        imageStore(volume, ivec3(i), imageLoad(volume, ivec3(n)));
        imageAtomicAdd(counts, ivec2(i), 1);"""
    text = kernel(body, "vec4", images).ptx()
    assert text.count("tex.2d") == 1
    assemble(text, "sm_90", tmp_path)


def test_vectors_move_whole_and_inputs_use_the_read_only_cache():
    text = kernel("y[i] += x[i];", "vec4").ptx()
    accesses = sorted(re.findall(r"\b(?:ld|st)\.global\S*", text))
    assert accesses == ["ld.global.nc.v4.f32", "ld.global.v4.f32", "st.global.v4.f32"]
    assert "bra" not in text


def test_products_are_fused_unless_precise():
    assert "fma.rn.f32" in kernel("y[i] += x[i] * x[n];").ptx()
    text = kernel("precise float sum = y[i] + x[i] * x[n]; y[i] = sum;").ptx()
    assert "fma" not in text and "mul.rn.f32" in text and "add.rn.f32" in text


def test_a_counted_loop_has_a_copy_without_checks():
    text = kernel("float sum = 0; for (uint k = 0; k < n; k++) sum += x[k + i]; y[i] = sum;").ptx()
    assert len(re.findall(r"(?m)^\s*ld\.global\.nc", text)) >= 4
    assert len(re.findall(r"@%p\d+ ld\.global\.nc", text)) == 1


def test_an_array_indexed_by_counters_stays_in_registers(tmp_path):
    each = "for (int a = 0; a < 8; a++) for (int b = 0; b < 8; b++)"
    body = f"""float sum[8][8]; {each} sum[a][b] = 0;
        for (uint k = 0; k < n; k++) {each} sum[a][b] += x[k + a] * x[k + i + b];
        {each} y[i * 64 + a * 8 + b] = sum[a][b];"""
    assert " 0 bytes stack frame" in assemble(kernel(body).ptx("sm_90"), "sm_90", tmp_path)


def test_an_architecture_is_checked():
    with pytest.raises(scry.ArgumentError, match="like 'sm_80'"):
        kernel("").ptx(arch="80")
    with pytest.raises(scry.UnsupportedError, match="sm_70 and later"):
        kernel("").ptx(arch="sm_61")


SOURCE = """
@group(0) @binding(0) var<storage, read_write> x: u32;
@compute @workgroup_size(1) fn main() { x++; }
"""
WITHOUT_LLVM = f"""
import json, sys
sys.modules["llvmlite"] = None
import scry
from scry._compiler.codegen import ptx
ptx.preload(json.loads(PRELOADED))
try:
    print(scry.Kernel({SOURCE!r}).ptx(arch="sm_86"), end="")
except scry.UnsupportedError as error:
    print(error)
"""


def test_cached_and_preloaded_ptx_need_no_llvm(run_python, tmp_path):
    def run(preloaded, **environment):
        script = WITHOUT_LLVM.replace("PRELOADED", repr(json.dumps(preloaded)))
        return run_python(script, **environment)

    made, cold = scry.Kernel(SOURCE), {"SCRY_CACHE_DIR": str(tmp_path / "cold")}
    assert made.ptx(arch="sm_86") == run({})
    assert "pip install llvmlite" in run({}, **cold)
    assert run(ptx_text.precompile(made.__scry__.programs, "sm_80"), **cold) == made.ptx(
        arch="sm_80"
    )


@pytest.mark.parametrize(
    ("missing", "remedy"),
    [
        ('sys.modules["cuda.bindings"] = None', "pip install cuda-bindings"),
        ("driver.cuInit = fail", "Install NVIDIA's driver"),
    ],
)
def test_a_missing_driver_or_extra_says_what_to_install(run_python, missing, remedy):
    pytest.importorskip("cuda.bindings")
    script = f"""
        import sys, scry
        if "driver" in {missing!r}:
            from cuda.bindings import driver
        def fail(flags):
            raise RuntimeError("Failed to dlopen libcuda.so.1")
        {missing}
        try:
            scry.device("cuda")
        except scry.DeviceError as error:
            print(error)
        """
    assert remedy in run_python(script)
