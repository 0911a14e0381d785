"""Gather OpenGL's loose uniforms, each compiled as a std140 block of its own, into one block.

It becomes the push constants where it can, since those cost a call least.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from scry._compiler.spirv.editor import Editor, with_interface, without
from scry._compiler.spirv.module import Instruction, Module, string_words
from scry._compiler.spirv.names import Capability, Decoration, Op, StorageClass
from scry._compiler.spirv.notes import with_defaults
from scry._compiler.spirv.passes.slots import next_slot
from scry._compiler.spirv.scalars import constant_bits
from scry._compiler.spirv.types import (
    LOOSE_UNIFORMS,
    Array,
    Matrix,
    Member,
    Scalar,
    Struct,
    Type,
    TypeReader,
    Vector,
    alignment,
    extent,
    round_up,
)

_MAX_PUSH_BYTES = 128  # What every device has.
MAX_DEFAULT_BYTES = 1 << 16
_NARROW = {
    Capability.UniformAndStorageBuffer16BitAccess,
    Capability.UniformAndStorageBuffer8BitAccess,
}
_FIXED = (Op.Constant, Op.ConstantTrue, Op.ConstantFalse, Op.ConstantNull, Op.ConstantComposite)


class InitializerError(Exception):
    """`args` are the name of a uniform, and why its initializer can't be its default."""


def gather_uniforms(module: Module, blocks: Sequence[int], initial: Mapping[int, int]) -> Module:
    """`initial` maps some of the variables in `blocks` to a private one, set to its default."""
    structs = [module.defs[module.defs[each].type].args[1] for each in blocks]
    members = _laid_out(list(map(TypeReader(module).struct, structs)))
    pushed = _can_be_pushed(module, members)
    storage = StorageClass.PushConstant if pushed else StorageClass.Uniform

    editor = Editor(module)
    struct = _declare_block(editor, structs, members)
    variable = editor.add(Op.Variable, editor.declare(Op.TypePointer, 0, storage, struct), storage)
    dead = {*blocks, *initial.values()}
    preamble = [
        _with_variable(inst, module, dead, variable) if inst.op == Op.EntryPoint else inst
        for inst in without(module.preamble, dead, module)
    ]
    if not pushed:
        set_, binding = next_slot(module.replace(preamble))
        editor.annotate(Op.Decorate, variable, Decoration.DescriptorSet, set_)
        editor.annotate(Op.Decorate, variable, Decoration.Binding, binding)

    indexes = {block: at for at, block in enumerate(blocks)}
    values: dict[int, int] = {}
    code, pointers = [], set()
    for inst in module.instructions[len(module.preamble) :]:
        if inst.op == Op.Store and inst.args[0] in dead:
            values[inst.args[0]] = inst.args[1]
            continue
        if inst.op == Op.AccessChain and (inst.args[0] in indexes or inst.args[0] in pointers):
            pointers.add(inst.id)
            args = inst.args
            if args[0] in indexes:
                args = (variable, editor.integer(editor.uint(), indexes[args[0]]), *args[2:])
            pointer = editor.declare(Op.TypePointer, 0, storage, module.defs[inst.type].args[1])
            inst = inst._replace(type=pointer, args=args)
        code.append(inst)
    defaults = {
        member.name: _default(module, member, values[initial[block]])
        for block, member in zip(blocks, members, strict=True)
        if block in initial
    }
    return with_defaults(editor.finish(preamble, code), LOOSE_UNIFORMS, defaults)


def _laid_out(structs: Sequence[Struct]) -> list[Member]:
    """The only member of each, placed one after another by std140."""
    members, end = [], 0
    for (member,) in (struct.members for struct in structs):
        is_plain = isinstance(member.type, Scalar | Vector)
        step = max(alignment(member.type), 1 if is_plain else 16)
        members.append(member._replace(offset=round_up(end, step)))
        end = members[-1].offset + round_up(extent(member.type), 1 if is_plain else step)
    return members


def _can_be_pushed(module: Module, members: Sequence[Member]) -> bool:
    block = Struct("", tuple(members))
    return not (
        extent(block) > _MAX_PUSH_BYTES
        or _has_array(block)  # In push constants, all invocations would have to use one index.
        or _NARROW & module.capabilities
        or any(inst.args[0] == StorageClass.PushConstant for inst in module.find(Op.Variable))
    )


def _has_array(type_: Type) -> bool:
    if isinstance(type_, Struct):
        return any(_has_array(member.type) for member in type_.members)
    return isinstance(type_, Array)


def _declare_block(editor: Editor, structs: Sequence[int], members: Sequence[Member]) -> int:
    module = editor.module
    block = editor.add(Op.TypeStruct, 0, *(module.defs[each].args[0] for each in structs))
    editor.annotate(Op.Name, block, *string_words(LOOSE_UNIFORMS))
    editor.annotate(Op.Decorate, block, Decoration.Block)
    for at, (struct, member) in enumerate(zip(structs, members, strict=True)):
        editor.annotate(Op.MemberName, block, at, *string_words(member.name))
        decorations = {**module.decorations(struct, 0), Decoration.Offset: (member.offset,)}
        for decoration, operands in decorations.items():
            editor.annotate(Op.MemberDecorate, block, at, decoration, *operands)
    return block


def _with_variable(entry: Instruction, module: Module, dead: set[int], new: int) -> Instruction:
    kept = [each for each in module.entry_points[0].interface if each not in dead]
    return with_interface(entry, module, kept + [new] * (module.version >= (1, 4)))


def _default(module: Module, member: Member, constant: int) -> bytes:
    if extent(member.type) > MAX_DEFAULT_BYTES:
        raise InitializerError(
            member.name, f"is larger than the limit of {MAX_DEFAULT_BYTES} bytes"
        )
    data = bytearray(extent(member.type))
    pending = [(member.type, 0, constant)]
    while pending:
        type_, offset, constant = pending.pop()
        inst = module.defs[constant]
        if inst.op not in _FIXED:
            raise InitializerError(member.name, "depends on a specialization constant")
        if isinstance(type_, Scalar):
            bits = constant_bits(inst) % (1 << 8 * type_.size)
            data[offset : offset + type_.size] = bits.to_bytes(type_.size, "little")
        else:
            parts = zip(_parts(type_), inst.args, strict=False)  # A null has none.
            pending += ((part, offset + start, value) for (part, start), value in parts)
    return bytes(data)


def _parts(type_: Vector | Matrix | Array | Struct) -> Iterator[tuple[Type, int]]:
    """The type and offset of each."""
    if isinstance(type_, Struct):
        return ((member.type, member.offset) for member in type_.members)
    if isinstance(type_, Vector):
        return ((type_.scalar, at * type_.scalar.size) for at in range(type_.count))
    array = type_.in_memory if isinstance(type_, Matrix) else type_
    return ((array.element, at * array.stride) for at in range(array.length or 0))
