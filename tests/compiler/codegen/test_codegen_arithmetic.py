"""The arithmetic that all targets share, compiled for this CPU and compared with NumPy."""

import ctypes

import numpy as np
import pytest

from scry._compiler.codegen import llvm
from scry._compiler.codegen.arithmetic import compute
from scry._compiler.codegen.builder import Builder, type_name
from scry._compiler.ir.operations import Op, Type

pytest.importorskip("llvmlite")

TYPES = {np.int32: Type.I32, np.float16: Type.F16, np.float32: Type.F32, np.float64: Type.F64}
SPECIAL = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 200] * 2, np.float32)


def run(op, *arrays, lanes=8, result=None):
    out = np.empty(len(arrays[0]), result or arrays[0].dtype)
    b = Builder()
    pointers = ", ".join(f"ptr %p{i}" for i in range(len(arrays) + 1))
    b.begin_function(f"void @apply({pointers})")
    b.jump("loop")
    b.begin("loop")
    b.do("%i = phi i64 [0, %entry], [%next, %loop]")

    def element(position, array):
        scalar = type_name(TYPES[array.dtype.type])
        return b.assign(f"getelementptr {scalar}, ptr %p{position}, i64 %i")

    args = []
    for position, array in enumerate(arrays, 1):
        type = TYPES[array.dtype.type]
        load = f"load {type_name(type, lanes)}, ptr {element(position, array)}, align 1"
        args.append(b.emit(type, lanes, load))
    value = compute(b, op, TYPES[out.dtype.type], args)
    b.do(f"store {value}, ptr {element(0, out)}, align 1")
    b.do(f"%next = add i64 %i, {lanes}\n%more = icmp ult i64 %next, {len(out)}")
    b.do("br i1 %more, label %loop, label %end\nend:\nret void")
    b.end_function()

    binding = llvm.binding()
    features = binding.get_host_cpu_features().flatten()
    machine = llvm.target_machine(binding.get_process_triple(), "", features, jit=True)
    module = llvm.parse(b.text(), machine)
    llvm.optimize(module, machine)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * (len(arrays) + 1))
    signature(engine.get_function_address("apply"))(*(a.ctypes.data for a in (out, *arrays)))
    return out


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize(
    ("op", "reference", "x"),
    [
        (Op.EXP, np.exp, np.linspace(-87, 88.7, 1 << 16)),
        (Op.EXP2, np.exp2, np.linspace(-126, 127.99, 1 << 16)),
        (Op.LOG, np.log, np.geomspace(1e-44, 3e38, 1 << 16)),
        (Op.LOG, np.log, np.linspace(0.5, 2, 1 << 16)),
        (Op.LOG2, np.log2, np.geomspace(1e-44, 3e38, 1 << 16)),
        (Op.RSQRT, lambda x: 1 / np.sqrt(x), np.geomspace(1e-37, 3e38, 1 << 16)),
    ],
)
def test_functions_are_within_three_ulp(op, reference, x, lanes):
    x = x.astype(np.float32)
    expected = reference(x.astype(np.float64))
    ulp = np.spacing(np.abs(expected).astype(np.float32))
    assert np.max(np.abs(run(op, x, lanes=lanes) - expected) / ulp) < 3
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(run(op, SPECIAL, lanes=lanes), reference(SPECIAL), rtol=3e-7)


@pytest.mark.parametrize(("op", "reference"), [(Op.SIN, np.sin), (Op.COS, np.cos)])
def test_sine_and_cosine_hold_far_beyond_pi(op, reference):
    x = np.linspace(-5000, 5000, 1 << 16).astype(np.float32)
    np.testing.assert_allclose(run(op, x), reference(x.astype(np.float64)), atol=3e-7, rtol=0)
    assert np.all(np.abs(run(op, np.geomspace(1, 3e38, 1024).astype(np.float32))) <= 1)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(run(op, SPECIAL), reference(SPECIAL), rtol=1e-6)


@pytest.mark.parametrize("op", [Op.UDIV, Op.UREM, Op.SDIV, Op.SREM])
def test_division_never_traps(op):
    x = np.array([7, -(2**31), 17, 100], np.int32)
    y = np.array([0, -1, 5, 7], np.int32)
    expected = [3, 14] if op in (Op.UDIV, Op.SDIV) else [2, 2]
    assert run(op, x, y, lanes=1)[2:].tolist() == expected


def test_a_double_is_rounded_to_half_once():
    ties = 1 + (np.arange(512) + 0.5) * 2.0**-10
    x = np.concatenate([ties + 2.0**-40, ties - 2.0**-40, ties, -ties, SPECIAL])
    np.testing.assert_array_equal(run(Op.FCONVERT, x, result=np.float16), x.astype(np.float16))
