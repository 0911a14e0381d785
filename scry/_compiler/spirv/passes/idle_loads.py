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
    for capability in sorted({Capability.GroupNonUniform, Capability.Int64} - module.capabilities):
        editor.annotate(Op.Capability, capability)
    return editor.finish(module.preamble, code)


def _varying(editor: Editor, code: list[Instruction], pointer: int) -> int:
    wide, flag = editor.uint(64), editor.declare(Op.TypeBool, 0)
    one, scope = editor.integer(wide, 1), editor.integer(editor.uint(), Scope.Subgroup)

    def emit(op: int, *args: int) -> int:
        return editor.emit(code, op, wide, *args)

    address = emit(Op.ConvertPtrToU, pointer)
    x = emit(Op.Select, editor.emit(code, Op.GroupNonUniformElect, flag, scope), address, one)
    zero = editor.unknown_zero(code, x)
    return editor.emit(
        code, Op.ConvertUToPtr, editor.defs[pointer].type, emit(Op.IAdd, address, zero)
    )
