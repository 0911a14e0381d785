"""Keep a software driver from loading through a reference when no invocation is active.

After the last lane has left a loop, lavapipe still runs the rest of its body, and does the loads
whose address all lanes share. At the end of a linked list that address is null. So each address
gets a zero added that seems to differ between lanes, as only then is the load masked.
"""

from __future__ import annotations

from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Capability, Op, Scope, StorageClass


def mask_reference_loads(module: Module) -> Module:
    editor = Editor(module)
    code: list[Instruction] = []
    for inst in module.instructions[len(module.preamble) :]:
        is_load = inst.op in (Op.Load, Op.AtomicLoad)
        if is_load and editor.type_of(inst.args[0]).args[0] == StorageClass.PhysicalStorageBuffer:
            inst = inst._replace(args=(_varying(editor, code, inst.args[0]), *inst.args[1:]))
        code.append(inst)
    if Capability.GroupNonUniform not in module.capabilities:
        editor.annotate(Op.Capability, Capability.GroupNonUniform)
    return editor.finish(module.preamble, code)


def _varying(editor: Editor, code: list[Instruction], pointer: int) -> int:
    word, flag = editor.uint(), editor.declare(Op.TypeBool, 0)
    pair, one = editor.declare(Op.TypeVector, 0, word, 2), editor.integer(word, 1)

    def emit(op: int, *args: int) -> int:
        return editor.emit(code, op, word, *args)

    words = editor.emit(code, Op.Bitcast, pair, pointer)
    low = emit(Op.CompositeExtract, words, 0)
    first = editor.emit(code, Op.GroupNonUniformElect, flag, editor.integer(word, Scope.Subgroup))
    x = emit(Op.Select, first, low, one)
    zero = emit(Op.BitwiseAnd, emit(Op.IMul, x, emit(Op.IAdd, x, one)), one)  # x (x + 1) is even.
    moved = editor.emit(code, Op.CompositeInsert, pair, emit(Op.IAdd, low, zero), words, 0)
    return editor.emit(code, Op.Bitcast, editor.defs[pointer].type, moved)
