"""Give arrays of resources of run-time length the lengths that a call has."""

from __future__ import annotations

from collections.abc import Mapping

from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Capability, Decoration, Op

_CAPABILITY = Instruction(Op.Capability, args=(Capability.RuntimeDescriptorArray,))


def size_arrays(module: Module, lengths: Mapping[tuple[int, int], int]) -> Module:
    """`lengths` is by set and binding, and has every such array of a pruned module."""
    editor, moved = Editor(module), {}
    for variable in module.find(Op.Variable):
        storage, pointee = module.defs[variable.type].args
        if module.defs[pointee].op == Op.TypeRuntimeArray:
            marks = module.decorations(variable.id)
            (set_,) = marks.get(Decoration.DescriptorSet, (0,))
            (binding,) = marks.get(Decoration.Binding, (0,))
            length = editor.integer(editor.uint(), lengths[set_, binding])
            array = editor.add(Op.TypeArray, 0, module.defs[pointee].args[0], length)
            moved[variable] = variable._replace(type=editor.add(Op.TypePointer, 0, storage, array))
    if not moved:
        return module
    # The variables go after their new types, and debug information, which names them, after that.
    notes = list(module.find(Op.ExtInst))
    late = {*moved, *notes, _CAPABILITY}
    preamble = (inst for inst in module.preamble if inst not in late)
    body = module.instructions[len(module.preamble) :]
    return editor.finish(preamble, (*moved.values(), *notes, *body))
