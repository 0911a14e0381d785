"""`findMSB` of signed numbers, spelled with that of unsigned ones.

Lavapipe is off by one for a negative power of two that was converted from a float.
"""

from __future__ import annotations

from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import GLSL, Op
from scry._compiler.spirv.operands import GLSL_SET, imports


def without_signed_msb(module: Module) -> Module:
    signed = {(key, GLSL.FindSMsb) for key, name in imports(module).items() if name == GLSL_SET}
    body = module.instructions[len(module.preamble) :]
    calls = {inst.id for inst in body if inst.op == Op.ExtInst and inst.args[:2] in signed}
    if not calls:
        return module
    editor = Editor(module)
    code: list[Instruction] = []
    for inst in body:
        if inst.id in calls:
            glsl, _, value = inst.args
            last = editor.splat(inst.type, editor.scalar(inst.type).args[0] - 1)
            sign = editor.emit(code, Op.ShiftRightArithmetic, inst.type, value, last)
            flipped = editor.emit(code, Op.BitwiseXor, inst.type, value, sign)
            inst = inst._replace(args=(glsl, GLSL.FindUMsb, flipped))
        code.append(inst)
    return editor.finish(module.preamble, code)
