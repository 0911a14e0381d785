"""Two uses of vectors that NVIDIA's Vulkan driver 580 may get wrong, each spelled another way."""

from __future__ import annotations

from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Op, StorageClass

_CHAINS = (Op.AccessChain, Op.InBoundsAccessChain)
_OWN = (StorageClass.Function, StorageClass.Private)


def store_whole_vectors(module: Module) -> Module:
    """It takes a constant stored to one component of a constant array for the initial value."""
    editor, code, changed = Editor(module), list[Instruction](), False
    for inst in module.instructions[len(module.preamble) :]:
        if inst.op == Op.Store and (vector := _vector_around(module, inst.args[0])):
            *path, index = module.defs[inst.args[0]].args
            kind = editor.declare(Op.TypePointer, 0, editor.type_of(path[0]).args[0], vector)
            place = editor.emit(code, Op.AccessChain, kind, *path)
            old = editor.emit(code, Op.Load, vector, place)
            new = editor.emit(code, Op.VectorInsertDynamic, vector, old, inst.args[1], index)
            inst, changed = inst._replace(args=(place, new)), True
        code.append(inst)
    return editor.finish(module.preamble, code) if changed else module


def _vector_around(module: Module, pointer: int) -> int:
    """The type of the vector, if it points to a component of one in some local variable. Or 0."""
    defs = module.defs
    if defs[pointer].op not in _CHAINS or len(defs[pointer].args) < 2:
        return 0
    base, *steps, _ = defs[pointer].args
    storage, held = defs[defs[base].type].args
    if storage not in _OWN or (not steps and defs[base].op == Op.Variable):
        return 0
    for step in steps:
        held = defs[held].args[defs[step].args[0] if defs[held].op == Op.TypeStruct else 0]
    return held if defs[held].op == Op.TypeVector else 0


def divide_by_components(module: Module) -> Module:
    """What follows a signed division of a vector of equal components may come out as 0."""
    if not any(inst.op == Op.SDiv for inst in module.instructions):
        return module
    editor, code = Editor(module), list[Instruction]()
    for inst in module.instructions[len(module.preamble) :]:
        if inst.op == Op.SDiv and editor.defs[inst.type].op == Op.TypeVector:
            (scalar, count), parts = editor.defs[inst.type].args, []
            for at in range(count):
                pair = [
                    editor.emit(code, Op.CompositeExtract, editor.type_of(each).args[0], each, at)
                    for each in inst.args
                ]
                parts.append(editor.emit(code, Op.SDiv, scalar, *pair))
            inst = inst._replace(op=Op.CompositeConstruct, args=tuple(parts))
        code.append(inst)
    return editor.finish(module.preamble, code)
