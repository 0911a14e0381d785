"""Take `T v[1]` at the end of a storage block as the runtime array that it once stood for.

Such a block gets an alias that ends in a true runtime array, and its members are reached through
that. The declared type stays for what needs it: its dtype, and copies of the whole array or block.
"""

from __future__ import annotations

from scry._compiler.spirv.editor import Editor, flatten_groups
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Decoration, Op, StorageClass
from scry._compiler.spirv.scalars import constant_bits

_CHAINS = (Op.AccessChain, Op.InBoundsAccessChain)
_ANNOTATIONS = (Op.Name, Op.MemberName, Op.Decorate, Op.MemberDecorate)


def open_tails(original: Module, frozen: Module) -> Module:
    """`original` is the module before it was `frozen`: a 1 that a constant gave is only a 1."""
    blocks = {
        inst.id: block for inst in original.find(Op.Variable) if (block := _block(original, inst))
    }
    if not blocks:
        return frozen
    module = flatten_groups(frozen)
    body = module.instructions[len(module.preamble) :]
    paths: dict[int, tuple[int, ...]] = {variable: (variable,) for variable in blocks}
    for inst in body:
        if (inst.op in _CHAINS or inst.op == Op.CopyObject) and inst.args[0] in paths:
            paths[inst.id] = paths[inst.args[0]] + inst.args[1:]

    def in_tail(path: tuple[int, ...]) -> bool:
        last = len(blocks[path[0]].args) - 1
        return len(path) < 2 or constant_bits(module.defs[path[1]]) == last

    opened = {
        path[0]
        for path in paths.values()
        if len(path) > 2 and in_tail(path) and not _is_literal(module, path[2], 0)
    }
    if not opened:
        return frozen
    editor = Editor(module)
    aliases = {each: _alias(editor, module.defs[each], blocks[each]) for each in sorted(opened)}

    def redirected(inst: Instruction) -> Instruction:
        path = paths.get(inst.id, (0,))
        if path[0] not in aliases or (len(path) < 3 and in_tail(path)):
            return inst
        return inst._replace(op=Op.AccessChain, args=(aliases[path[0]], *path[1:]))

    code = [redirected(inst) for inst in body]
    shared = opened.intersection(word for inst in code for word in inst.args)
    for variable in sorted(shared):
        if Decoration.Aliased not in module.decorations(variable):
            editor.annotate(Op.Decorate, variable, Decoration.Aliased)
            editor.annotate(Op.Decorate, aliases[variable], Decoration.Aliased)
    result = editor.finish(module.preamble, code)
    # With two ways to the same memory, no promise that there is only one may stay.
    return result.replace(i for i in result.instructions if not (shared and _restricts(i)))


def _block(module: Module, variable: Instruction) -> Instruction | None:
    """The variable's type, if that is a storage block that ends in an array of one element."""
    block = module.defs[module.defs[variable.type].args[1]]
    old_style = Decoration.BufferBlock in module.decorations(block.id)
    if not (old_style or variable.args[0] == StorageClass.StorageBuffer):
        return None
    if block.op != Op.TypeStruct or not block.args:
        return None
    offsets = [
        module.decorations(block.id, at).get(Decoration.Offset, ()) for at in range(len(block.args))
    ]
    last = module.defs[block.args[-1]]
    ends = last.op == Op.TypeArray and offsets[-1] == max(offsets)
    return block if ends and _is_literal(module, last.args[1], 1) else None


def _is_literal(module: Module, constant: int, value: int) -> bool:
    inst = module.defs[constant]
    return inst.op == Op.Constant and constant_bits(inst) == value


def _alias(editor: Editor, variable: Instruction, block: Instruction) -> int:
    storage, tail = variable.args[0], editor.defs[block.args[-1]]
    array = editor.add(Op.TypeRuntimeArray, 0, tail.args[0])
    struct = editor.add(Op.TypeStruct, 0, *block.args[:-1], array)
    alias = editor.add(Op.Variable, editor.add(Op.TypePointer, 0, storage, struct), storage)
    twins = {tail.id: array, block.id: struct, variable.id: alias}
    for inst in editor.module.find(*_ANNOTATIONS):
        if inst.args[0] in twins:
            editor.annotate(inst.op, twins[inst.args[0]], *inst.args[1:])
    return alias


def _restricts(inst: Instruction) -> bool:
    at = {Op.Decorate: 1, Op.MemberDecorate: 2}.get(inst.op)
    return at is not None and inst.args[at] == Decoration.Restrict
