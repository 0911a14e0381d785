"""Keep lavapipe from looking for a uniform buffer at a null address.

It works a buffer's address out at its first use, and has it only in the lanes that got there. If
that was in an inner loop, it may use it after that loop while no lane is active, and crash. So the
entry point starts with a read of each such buffer, which the driver can't tell to be needless.
"""

from __future__ import annotations

from functools import reduce

from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Decoration, Op, StorageClass


def read_uniforms_early(module: Module) -> Module:
    """The module has one entry point, which uses each of its variables."""
    paths = {
        inst.id: path
        for inst in module.find(Op.Variable)
        if inst.args[0] == StorageClass.Uniform
        and (path := _to_a_word(module, module.defs[inst.type].args[1]))
    }
    if not paths or not any(inst.op == Op.LoopMerge for inst in module.instructions):
        return module
    editor, entry = Editor(module), module.entry_points[0].function
    function, uint = module.functions[entry], editor.uint()
    label = next(inst for inst in function if inst.op == Op.Label)
    start = 1 + max(
        at for at, inst in enumerate(function) if inst is label or inst.op == Op.Variable
    )
    code = [editor.make(Op.Label, 0) if inst is label else inst for inst in function[:start]]

    def emit(op: int, *args: int) -> int:
        return editor.emit(code, op, uint, *args)

    words = []
    for variable, (scalar, *indexes) in paths.items():
        pointer = editor.declare(Op.TypePointer, 0, StorageClass.Uniform, scalar)
        steps = (editor.integer(uint, index) for index in indexes)
        place = editor.emit(code, Op.AccessChain, pointer, variable, *steps)
        value = editor.emit(code, Op.Load, scalar, place)
        words.append(value if scalar == uint else emit(Op.Bitcast, value))
    zero = editor.unknown_zero(code, reduce(lambda x, y: emit(Op.IAdd, x, y), words))
    never = editor.emit(
        code, Op.IEqual, editor.declare(Op.TypeBool, 0), zero, editor.splat(uint, 1)
    )
    leave = editor.make(Op.Label, 0)
    code += (
        Instruction(Op.SelectionMerge, args=(label.id, 0)),
        Instruction(Op.BranchConditional, args=(never, leave.id, label.id)),
        leave,
        Instruction(Op.Return),
        label,
        *function[start:],
    )
    functions = module.functions | {entry: tuple(code)}
    return editor.finish(module.preamble, (inst for each in functions.values() for inst in each))


def _to_a_word(module: Module, type_id: int) -> tuple[int, ...]:
    """The type of a uniform block's first 32-bit scalar, and the indexes that lead to it."""
    op, _, _, args = module.defs[type_id]
    if op in (Op.TypeInt, Op.TypeFloat):
        return (type_id,) * (args[0] == 32)
    if Decoration.BufferBlock in module.decorations(type_id):
        return ()
    parts = args[:1] if op in (Op.TypeArray, Op.TypeVector, Op.TypeMatrix) else ()
    for at, part in enumerate(args if op == Op.TypeStruct else parts):
        if found := _to_a_word(module, part):
            return found[0], at, *found[1:]
    return ()
