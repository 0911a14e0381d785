"""The lengths of runtime arrays, where a driver would work them out wrongly."""

from __future__ import annotations

from collections.abc import Mapping

from scry._compiler.spirv.analysis.ranges import CHAINS
from scry._compiler.spirv.constants import constant_value
from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.folding import CONSTANTS
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Decoration, Op


def measure_elements(module: Module) -> Module:
    """In an array of buffers, measure each one, and pick the length by the index.

    Given the index itself, lavapipe gives all invocations the first one's length.
    """
    body = module.instructions[len(module.preamble) :]
    blocks = (module.defs[inst.args[0]] for inst in body if inst.op == Op.ArrayLength)
    chains = {block.id: block for block in blocks if _picks_element(module, block)}
    if not chains:
        return module
    editor = Editor(module)
    code: list[Instruction] = []
    for inst in body:
        if inst.op == Op.ArrayLength and (chain := chains.get(inst.args[0])):
            inst = inst._replace(op=Op.CopyObject, args=(_pick(editor, code, chain, inst),))
        code.append(inst)
    return editor.finish(module.preamble, code)


def _picks_element(module: Module, pointer: Instruction) -> bool:
    if pointer.op not in CHAINS or len(pointer.args) != 2:
        return False
    array, index = (module.defs[each] for each in pointer.args)
    is_array = module.defs[module.defs[array.type].args[1]].op == Op.TypeArray
    return is_array and array.op == Op.Variable and index.op not in CONSTANTS


def _pick(editor: Editor, code: list[Instruction], chain: Instruction, asked: Instruction) -> int:
    (array, index), flag = chain.args, editor.declare(Op.TypeBool, 0)
    count = constant_value(editor.module, editor.defs[editor.type_of(array).args[1]].args[1])
    picked = 0
    for element in range(int(count)):
        number = editor.integer(editor.defs[index].type, element)
        block = editor.emit(code, Op.AccessChain, chain.type, array, number)
        length = editor.emit(code, Op.ArrayLength, asked.type, block, asked.args[1])
        if picked:
            matches = editor.emit(code, Op.IEqual, flag, index, number)
            length = editor.emit(code, Op.Select, asked.type, matches, length, picked)
        picked = length
    return picked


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
