"""Put the lengths of runtime arrays into a module, for a driver that works them out wrongly."""

from __future__ import annotations

from collections.abc import Mapping

from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Decoration, Op


def fix_lengths(module: Module, sizes: Mapping[tuple[int, int], int]) -> Module:
    """Make OpArrayLength a constant for each `(set, binding)` whose size in bytes is given."""
    editor = Editor(module)

    def fixed(inst: Instruction) -> Instruction:
        if inst.op != Op.ArrayLength:
            return inst
        block, member = inst.args
        place = module.decorations(block)
        slot = (*place.get(Decoration.DescriptorSet, ()), *place.get(Decoration.Binding, ()))
        size = next((size for known, size in sizes.items() if known == slot), None)
        if size is None:
            return inst
        struct = module.defs[editor.type_of(block).args[1]]
        (offset,) = module.decorations(struct.id, member)[Decoration.Offset]
        (stride,) = module.decorations(struct.args[member])[Decoration.ArrayStride]
        length = editor.integer(inst.type, max(size - offset, 0) // stride)
        return inst._replace(op=Op.CopyObject, args=(length,))

    body = [fixed(inst) for inst in module.instructions[len(module.preamble) :]]
    return editor.finish(module.preamble, body)
