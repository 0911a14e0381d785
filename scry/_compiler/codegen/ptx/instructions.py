"""Where NVIDIA's own instructions beat the generic arithmetic, within Vulkan's precision."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from scry._compiler.codegen.arithmetic import Native
from scry._compiler.codegen.builder import Builder, Operand
from scry._compiler.ir.operations import Op, Type

PURE = "nounwind willreturn memory(none)"


def _special(instruction: str, b: Builder, *args: Operand) -> Operand:
    """As assembly, since LLVM's names for these change between its releases."""
    places = ", ".join(f"${index}" for index in range(len(args) + 1))
    assembly = f'asm "{instruction}.f32 {places};", "=f{",f" * len(args)}"'
    arguments = ", ".join(map(str, args))
    return b.emit(Type.F32, 1, f"call float {assembly}({arguments}) {PURE}")


_exp2 = partial(_special, "ex2.approx.ftz")
_log2 = partial(_special, "lg2.approx.ftz")
_divide = partial(_special, "div.full")
_sqrt = partial(_special, "sqrt.approx.ftz")
_rsqrt = partial(_special, "rsqrt.approx.ftz")


def scale_group(b: Builder, group: Operand, size: Operand) -> Operand:
    """A workgroup's id times its size. If LLVM saw the low zeros, it would add the local id with an
    `or`, which NVIDIA's assembler can't fuse with the product."""
    call = f'call i32 asm "mul.lo.u32 $0, $1, $2;", "=r,r,n"({group}, {size})'
    return b.emit(Type.I32, 1, f"{call} {PURE}")


def _in_f32(operation: Callable[..., Operand], b: Builder, *args: Operand) -> Operand:
    wide = operation(b, *(b.cast("fpext", arg, Type.F32) for arg in args))
    return b.cast("fptrunc", wide, Type.F16)


def _intrinsic(name: str, b: Builder, *args: Operand) -> Operand:
    return b.intrinsic(name, *args)


EXACT: Native = {
    **{
        (op, type): partial(_intrinsic, name)
        for op, name in ((Op.FMIN, "minnum"), (Op.FMAX, "maxnum"))
        for type in (Type.F16, Type.F32, Type.F64)
    },
    (Op.RSQRT, Type.F32): _rsqrt,
    (Op.RSQRT, Type.F16): partial(_in_f32, _rsqrt),
    (Op.EXP2, Type.F32): _exp2,
    (Op.LOG2, Type.F32): _log2,
    (Op.EXP, Type.F32): lambda b, x: _exp2(b, b.binary("fmul", x, 1 / math.log(2))),
    (Op.LOG, Type.F32): lambda b, x: b.binary("fmul", _log2(b, x), math.log(2)),
    (Op.SIN, Type.F32): partial(_special, "sin.approx.ftz"),
    (Op.COS, Type.F32): partial(_special, "cos.approx.ftz"),
}
"""For `precise` operations: division and square roots stay correctly rounded."""

FAST: Native = {
    **EXACT,
    (Op.FDIV, Type.F32): _divide,
    (Op.FDIV, Type.F16): partial(_in_f32, _divide),
    (Op.SQRT, Type.F32): _sqrt,
    (Op.SQRT, Type.F16): partial(_in_f32, _sqrt),
}
