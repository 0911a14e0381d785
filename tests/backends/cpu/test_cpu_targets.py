"""Code for other CPUs is generated, and what this one can run of it is right."""

import platform
import re
import struct

import numpy as np
import pytest

import scry
from scry._backends.cpu import device as cpu_device
from scry._backends.cpu import scheduler
from scry._compiler.codegen import host, llvm
from scry._compiler.codegen.host.kernel import emit
from scry._compiler.codegen.host.target import Target, this_cpu
from scry._compiler.ir import lower

pytest.importorskip("llvmlite")

EVERYTHING = """#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 64) in;
layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) buffer Y { uint count; float y[]; };
shared float tile[64];
void main() {
    uint i = gl_GlobalInvocationID.x, l = gl_LocalInvocationID.x;
    tile[l * 5 % 64] = exp(x[i]) + floor(x[i]);
    barrier();
    float sum = subgroupMax(1.0);
    for (uint k = 0; k < l % 5; k++) sum += tile[k * l % 64];
    if (i % 3 != 0) { y[i] = sum; atomicAdd(count, 1); }
}"""
SAXPY = """#version 450
layout(local_size_x = 256) in;
layout(binding = 0) buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
void main() { uint i = gl_GlobalInvocationID.x; if (i < y.length()) y[i] += 2.0 * x[i]; }"""

AARCH64 = Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon")
# How each one's object files begin, or for ELF, its machine.
OTHERS = {
    AARCH64: 183,
    Target("arm64-apple-darwin23.0.0", "apple-m1"): b"\xcf\xfa\xed\xfe\x0c\x00\x00\x01",
    Target("x86_64-unknown-linux-gnu", "znver4", "+avx,+avx2,+avx512f"): 62,
    Target("x86_64-pc-windows-msvc", "haswell", "+avx,+avx2"): 62,
}


def program(source):
    return scry.Kernel(source).__scry__.programs.plain


@pytest.mark.parametrize("target", OTHERS, ids=lambda target: target.cpu)
def test_an_object_file_is_generated(target):
    kernel = host.generate(program(EVERYTHING), target, target.lanes).image
    for image in (kernel, host.assemble(scheduler.source(target), target)):
        if isinstance(OTHERS[target], bytes):
            assert image.startswith(OTHERS[target])
        else:
            assert struct.unpack_from("<4s14xH", image) == (b"\x7fELF", OTHERS[target])


def test_consecutive_lanes_become_vector_instructions():
    saxpy = program(SAXPY)
    text, _ = emit(lower(saxpy.module, saxpy.slots, whole_blocks=True), AARCH64, AARCH64.lanes)
    assert "masked.gather" not in text
    machine = AARCH64.machine()
    module = llvm.parse(text, machine)
    llvm.optimize(module, machine)
    assembly = machine.emit_assembly(module)
    assert re.search(r"(fmla|fadd)\tv\d+\.4s", assembly)
    assert re.search(r"ldp\tq\d+, q\d+", assembly)


@pytest.mark.parametrize("baseline", [False, True])
def test_this_cpu_and_its_oldest_relative_agree_with_numpy(baseline, monkeypatch):
    if baseline:
        oldest = "x86-64" if platform.machine() in ("x86_64", "AMD64") else "generic"
        monkeypatch.setattr(cpu_device, "this_cpu", lambda: Target(this_cpu().triple, oldest))
    monkeypatch.setenv("SCRY_CPU_FALLBACK", "0")
    x = np.random.default_rng(1).normal(size=(4, 64)).astype(np.float32)
    device = scry.device("cpu", subgroup_size=8)
    y = device.zeros(1 + x.size, np.float32)
    scry.Kernel(EVERYTHING).dispatch(x.size, x, y.untyped())
    lane, tile = np.arange(64), np.empty_like(x)
    tile[:, lane * 5 % 64] = np.exp(x) + np.floor(x)
    sums = 1 + sum(np.where(k < lane % 5, tile[:, k * lane % 64], 0) for k in range(4))
    active = np.arange(x.size) % 3 != 0
    np.testing.assert_allclose(y.download()[1:], sums.ravel() * active, atol=1e-4)
    assert y.download().view(np.uint32)[0] == active.sum()


@pytest.mark.parametrize(("features", "width"), [(None, 16), (None, 8), ("+avx2", 16)])
def test_nearby_texels_are_picked_from_a_window(features, width, monkeypatch):
    """The steps make windows that hold all lanes, just miss one, and end with the image."""
    if features:
        if features not in this_cpu().features.split(","):
            pytest.skip(f"this CPU lacks {features}")
        target = Target(this_cpu().triple, "haswell", f"+avx,{features}")
        monkeypatch.setattr(cpu_device, "this_cpu", lambda: target)
    monkeypatch.setenv("SCRY_CPU_FALLBACK", "0")
    kernel = scry.Kernel(f"""#version 450
        layout(local_size_x = {width}) in;
        layout(binding = 0) uniform usampler2D t;
        layout(binding = 1) buffer Found {{ uvec4 found[]; }};
        layout(push_constant) uniform P {{ float step; }};
        void main() {{
            uint i = gl_GlobalInvocationID.x;
            found[i] = texelFetch(t, ivec2(i * step, 1), 0);
        }}""")
    device, found = scry.device("cpu", threads=1), np.zeros((128, 4), np.uint32)
    for dtype, channels in [("u1", 1), ("u1", 2), ("u2", 4), ("u4", 4)]:
        texels = np.random.default_rng(0).integers(1, 256, (2, 100, channels)).astype(dtype)
        image = device.image(texels, f"{'rgba'[:channels]}{8 * texels.itemsize}uint")
        for step in (0.25, 1, 2.125, 2.25, 2.375, 5):
            with device:
                kernel.dispatch(128, image, found, step=step)
            row = np.pad(texels[1], [(0, 600), (0, 0)])
            np.testing.assert_array_equal(found[:, :channels], row[np.intp(np.arange(128) * step)])
