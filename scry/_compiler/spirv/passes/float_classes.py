"""`isnan` and `isinf` by a float's bits, which Metal's fast math can't take for always false."""

from __future__ import annotations

from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Op

_INFINITY = 0x7F800000
_TESTS = {Op.IsNan: Op.UGreaterThan, Op.IsInf: Op.IEqual}


def classify_by_bits(module: Module) -> Module:
    """Doubles stay as they are, since Metal has none."""
    body = module.instructions[len(module.preamble) :]
    if not any(inst.op in _TESTS for inst in body):
        return module
    editor = Editor(module)
    code: list[Instruction] = []
    for inst in body:
        if inst.op in _TESTS:
            (value,), words = inst.args, editor.shaped(editor.uint(), inst.type)
            width = editor.scalar(editor.defs[value].type).args[0]
            if width < 32:
                single = editor.declare(Op.TypeFloat, 0, 32)
                value = editor.emit(code, Op.FConvert, editor.shaped(single, inst.type), value)
            if width <= 32:
                bits = editor.emit(code, Op.Bitcast, words, value)
                size = editor.emit(code, Op.BitwiseAnd, words, bits, editor.splat(words, 2**31 - 1))
                inst = inst._replace(
                    op=_TESTS[inst.op], args=(size, editor.splat(words, _INFINITY))
                )
        code.append(inst)
    return editor.finish(module.preamble, code)
