"""Signed remainders, spelled with a division.

Vulkan leaves OpSRem and OpSMod undefined for a negative operand, and NVIDIA's driver then gives
the remainder of the unsigned numbers. OpSDiv has no such exception.
"""

from __future__ import annotations

from collections.abc import Set

from scry._compiler.spirv.analysis.ranges import INT_MAX, REMAINDERS, UNBOUNDED, Ranges
from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.scalars import Scalar, constant_bits


def define_remainders(module: Module) -> Module:
    """Spell out each remainder of a frozen, pruned module that may have a negative operand."""
    risky: set[int] = set()
    for function in module.functions.values():
        if found := [inst.id for inst in function if inst.op in REMAINDERS]:
            bounds = Ranges(module).of_operands(function)
            risky.update(each for each in found if max(bounds.get(each, [UNBOUNDED])) > INT_MAX)
    return spell_out(module, risky)


def spell_out(module: Module, remainders: Set[int]) -> Module:
    """Replace the OpSRem and OpSMod instructions that have these ids."""
    if not remainders:
        return module
    editor = Editor(module)
    code: list[Instruction] = []
    for inst in module.instructions[len(module.preamble) :]:
        code.append(_remainder(editor, code, inst) if inst.id in remainders else inst)
    return editor.finish(module.preamble, code)


def _remainder(editor: Editor, code: list[Instruction], inst: Instruction) -> Instruction:
    """Append all the steps but the last, and give that."""
    ints, (a, b) = inst.type, inst.args
    divisor = editor.defs[b]
    if inst.op == Op.SMod and divisor.op == Op.Constant:
        value = int(Scalar("int", editor.defs[ints].args[0]).decode(constant_bits(divisor)))
        if value > 0 and value.bit_count() == 1:
            return inst._replace(op=Op.BitwiseAnd, args=(a, editor.integer(ints, value - 1)))
    whole = editor.emit(code, Op.IMul, ints, editor.emit(code, Op.SDiv, ints, a, b), b)
    if inst.op == Op.SRem:
        return inst._replace(op=Op.ISub, args=(a, whole))
    # OpSMod has the sign of the divisor.
    rest, zero = editor.emit(code, Op.ISub, ints, a, whole), editor.splat(ints, 0)
    flags = editor.shaped(editor.declare(Op.TypeBool, 0), ints)
    signs = editor.emit(code, Op.BitwiseXor, ints, rest, b)
    opposed = editor.emit(code, Op.SLessThan, flags, signs, zero)
    exact = editor.emit(code, Op.IEqual, flags, rest, zero)
    moved = editor.emit(code, Op.IAdd, ints, rest, b)
    moved = editor.emit(code, Op.Select, ints, exact, rest, moved)
    return inst._replace(op=Op.Select, args=(opposed, moved, rest))
