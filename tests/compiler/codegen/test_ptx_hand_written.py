"""The signatures of kernels in PTX and CUDA C, and their refusal by other devices."""

import pickle

import numpy as np
import pytest
from ptx_tools import assemble

import scry

PTX = """
.version 7.0
.target sm_75
.address_size 64
// .entry commented_out()
.visible .entry shift(.param .u64 data, .param .u64 skip, .param .u64 .ptr .align 4 out,
                      .param .b32 scale, .param .s32 n, .param .align 8 .b8 pair[16])
{
    .reg .b64 %rd<5>;
    .reg .b32 %r<3>;
    ld.param.u64 %rd1, [data];
    ld.param.u64 %rd2, [skip];
    ld.param.u64 %rd4, [out];
    ld.param.b32 %r1, [scale];
    cvta.to.global.u64 %rd3, %rd1;
    add.s64 %rd3, %rd3, %rd2;
    ld.global.f32 %r2, [%rd3];
    mul.f32 %r2, %r2, %r1;
    st.global.f32 [%rd4], %r2;
    ret;
}
"""
CUDA = """
#include "types.h"
struct Pair { int a; float b; };
template <class T> __global__ void fill(T* out, T value) { *out = value; }
extern "C" __global__ void __launch_bounds__(64) mix(
    const real* __restrict__ x, REAL scale, float4 y[], /* a, b */ size_t n, Pair* pairs, int2 at
) { y[0].x = x[n] * scale + pairs[at.x].b; }
"""


@pytest.fixture
def cuda_file(tmp_path):
    try:
        scry.Kernel("__global__ void f() {}", language="cuda", workgroup_size=1)
    except scry.UnsupportedError as error:
        pytest.skip(str(error))
    (tmp_path / "types.h").write_text("typedef double real;")
    (tmp_path / "mix.cu").write_text(CUDA)
    return tmp_path / "mix.cu"


def fields(kernel):
    return {name: dtype for name, (dtype, _) in kernel.push_constants.fields.items()}


def test_ptx_pointers_are_told_from_integers(tmp_path):
    assemble(PTX, "sm_75", tmp_path)
    kernel = scry.Kernel(PTX, language="ptx", workgroup_size=(8, 4))
    assert [binding.name for binding in kernel.bindings] == ["data", "out"]
    assert fields(kernel) == {"skip": "u8", "scale": "f4", "n": "i4", "pair": np.dtype(("u1", 16))}
    assert (kernel.name, kernel.workgroup_size, kernel.ptx()) == ("shift", (8, 4, 1), PTX)
    assert repr(pickle.loads(pickle.dumps(kernel))) == repr(kernel)


def test_cuda_types_are_seen_through_typedefs_and_macros(cuda_file, tmp_path):
    kernel = scry.Kernel.from_file(
        cuda_file, entry="mix", defines={"REAL": "float"}, workgroup_size=64
    )
    described = [(b.name, b.writable, b.dtype) for b in kernel.bindings]
    assert described == [
        ("x", False, "f8"),
        ("y", True, np.dtype(("f4", 4))),
        ("pairs", True, "u1"),
    ]
    assert fields(kernel) == {"scale": "f4", "n": "u8", "at": np.dtype(("i4", 2))}
    (tmp_path / "types.h").unlink()
    assemble(pickle.loads(pickle.dumps(kernel)).ptx(arch="sm_80"), "sm_80", tmp_path)


def test_a_template_is_instantiated_by_its_entry(cuda_file):
    options = {"defines": {"REAL": "float"}, "workgroup_size": 1}
    kernel = scry.Kernel.from_file(cuda_file, entry="fill<short>", **options)
    assert kernel.dtype("out") == np.int16 and fields(kernel) == {"value": "i2"}
    with pytest.raises(scry.ArgumentError, match="one of: fill, mix"):
        scry.Kernel.from_file(cuda_file, **options)


def test_a_cuda_error_has_its_line(cuda_file):
    with pytest.raises(scry.CompileError, match="REAL scale") as caught:
        scry.Kernel.from_file(cuda_file, entry="mix", workgroup_size=1)
    assert (caught.value.file, caught.value.line) == (str(cuda_file), 6)
    with pytest.raises(scry.UnsupportedError, match="dynamic shared memory"):
        source = "__global__ void f(int* x) { extern __shared__ int s[]; *x = s[*x]; }"
        scry.Kernel(source, language="cuda", workgroup_size=1)


def test_the_workgroup_size_is_checked():
    for size, message in ((None, "Pass workgroup_size="), (0, "zero"), ("8", "workgroup_size")):
        with pytest.raises(scry.ArgumentError, match=message):
            scry.Kernel(PTX, language="ptx", workgroup_size=size)
    demanding = PTX.replace("[16])", "[16]) .reqntid 32, 2")
    assert scry.Kernel(demanding, language="ptx").workgroup_size == (32, 2, 1)
    with pytest.raises(scry.ArgumentError, match="reqntid"):
        scry.Kernel(demanding, language="ptx", workgroup_size=64)
    with pytest.raises(scry.ArgumentError, match="the shader states"):
        scry.Kernel("@compute @workgroup_size(1) fn main() {}", workgroup_size=4)
    with pytest.raises(scry.CompileError, match=r"no \.entry"):
        scry.Kernel("nonsense", language="ptx", workgroup_size=1)


def test_other_devices_refuse_it():
    kernel = scry.Kernel(PTX, language="ptx", workgroup_size=1)
    buffer = scry.device("interpreter").zeros(4, np.float32)
    with pytest.raises(scry.UnsupportedError, match="shift needs cuda, which interpreter"):
        kernel.dispatch(1, buffer, buffer, skip=0, scale=1.0, n=1, pair=[0] * 16)
    with pytest.raises(scry.UnsupportedError, match="no SPIR-V"):
        _ = kernel.spirv
