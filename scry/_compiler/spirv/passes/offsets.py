"""Lay a block out again when a specialization constant makes one of its arrays outgrow its place.

SPIR-V fixes every offset and stride, and glslang works them out from the constants' defaults. As
in Vulkan they stay for as long as everything fits. Otherwise the block gets the layout that it
would have with its lengths written as numbers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from scry._compiler.spirv.constants import constant_value
from scry._compiler.spirv.editor import flatten_groups
from scry._compiler.spirv.folding import SPEC_CONSTANTS
from scry._compiler.spirv.module import Decorations, Instruction, Module, read_string
from scry._compiler.spirv.names import Capability, Decoration, Op
from scry._compiler.spirv.notes import notes_on, with_notes
from scry._compiler.spirv.types import Array, Struct, Type, TypeReader, extent, round_up
from scry.errors import UnsupportedError

RULES = ("std430", "std140", "scalar")
_SCALAR_EXTENSION = "GL_EXT_scalar_block_layout"
_MAX_OFFSET = 0xFFFFFFFF

Offsets = dict[tuple[int, ...], int]
"""The offset of each `(struct, member)`, and the stride of each `(array,)`."""


class Declared(NamedTuple):
    """What a block's source says, and its offsets don't show."""

    rule: str
    placed: frozenset[str] = frozenset()
    """The members that it gives an offset or an alignment. They never move."""


def variable_blocks(module: Module) -> list[int]:
    """The blocks that hold an array whose length is a specialization constant."""
    found = {inst.id for inst in module.find(*SPEC_CONSTANTS)}
    blocks = []
    for inst in module.find(Op.TypeArray, Op.TypeRuntimeArray, Op.TypeStruct) if found else ():
        if not found.isdisjoint(inst.args):
            found.add(inst.id)
            if module.decorations(inst.id).keys() & {Decoration.Block, Decoration.BufferBlock}:
                blocks.append(inst.id)
    return blocks


def with_layouts(module: Module, blocks: Mapping[str, Declared]) -> Module:
    """Record how the blocks of these names were declared."""
    notes = ((name, rule, *sorted(placed)) for name, (rule, placed) in blocks.items())
    return with_notes(module, "layout", notes)


def new_offsets(original: Module, frozen: Module) -> Offsets:
    """What must change, now that `original` is `frozen` with its final constants."""
    blocks = variable_blocks(original)
    if not blocks or Capability.PhysicalStorageBufferAddresses in original.capabilities:
        return {}
    before, offsets = TypeReader(frozen), Offsets()
    for block in blocks:
        if _overlap(before.struct(block)):
            offsets.update(_only_layout(original, frozen, block))
    after = TypeReader(with_offsets(frozen, offsets))
    for block in blocks:
        if (overlap := _overlap(after.struct(block))) and _is_used(frozen, block):
            raise UnsupportedError(
                f"With these constants, {overlap} in the block {after.struct(block)}. scry can't "
                "move members that are placed by hand, past 4 GiB, or by a rule that the module "
                "doesn't show. Give the array its largest length as a number."
            )
    return offsets


def with_offsets(module: Module, offsets: Offsets) -> Module:
    def moved(inst: Instruction) -> Instruction:
        kind = Decoration.Offset if inst.op == Op.MemberDecorate else Decoration.ArrayStride
        place = inst.args[:-2]
        if inst.op in (Op.Decorate, Op.MemberDecorate) and inst.args[-2] == kind:
            return inst._replace(args=(*place, kind, offsets.get(place, inst.args[-1])))
        return inst

    return module.replace(map(moved, flatten_groups(module).instructions)) if offsets else module


def _overlap(type_: Type, name: str = "") -> str | None:
    if isinstance(type_, Array):
        if type_.length != 1 and extent(type_.element) > type_.stride:
            return _overlap(type_.element, name) or f"the elements of {name!r} would overlap"
        return _overlap(type_.element, name)
    if not isinstance(type_, Struct):
        return None
    for first, second in pairwise(sorted(type_.members, key=lambda member: member.offset)):
        if first.offset + extent(first.type) > second.offset:
            return f"{first.name!r} would overlap {second.name!r}"
    return next(filter(None, (_overlap(each.type, each.name) for each in type_.members)), None)


def _only_layout(original: Module, frozen: Module, block: int) -> Offsets:
    """The block's new layout, or nothing unless all the rules that it may follow agree."""
    first, *others = [
        _Layout(frozen, declared, lambda length: int(constant_value(frozen, length))).of(block)
        for declared in _noted(original, block) or _inferred(original, block)
    ] or [{}]
    agreed = all(other == first for other in others)
    return first if agreed and max(first.values(), default=0) <= _MAX_OFFSET else {}


def _noted(module: Module, block: int) -> list[Declared]:
    notes = notes_on(module, "layout", module.names.get(block))
    return [Declared(each[0], frozenset(each[1:])) for each in notes if each and each[0] in RULES]


def _inferred(module: Module, block: int) -> list[Declared]:
    """The rules that give the offsets that the block has."""

    def assumed(length: int) -> int:  # glslang takes a length that it must compute as 1.
        computed = module.defs[length].op == Op.SpecConstantOp
        return 1 if computed else int(constant_value(module, length))

    def stated(place: tuple[int, ...]) -> tuple[int, ...] | None:
        kind = Decoration.Offset if place[1:] else Decoration.ArrayStride
        return module.decorations(*place).get(kind)

    fitting = [
        Declared(rule)
        for rule in RULES
        if all(
            stated(place) == (offset,)
            for place, offset in _Layout(module, Declared(rule), assumed).of(block).items()
        )
    ]
    # Where the module still describes its source, that shows whether it could ask for scalar.
    if any(module.find(Op.Source)) and _SCALAR_EXTENSION not in _strings(
        module, Op.SourceExtension
    ):
        return [each for each in fitting if each.rule != "scalar"] or fitting
    return fitting


def _strings(module: Module, op: int) -> Iterable[str]:
    return (read_string(inst.args)[0] for inst in module.find(op))


def _is_used(module: Module, block: int) -> bool:
    variables = {i.id for i in module.find(Op.Variable) if module.defs[i.type].args[1] == block}
    return any(
        not variables.isdisjoint(i.args) for i in module.instructions[len(module.preamble) :]
    )


class _Layout:
    """Applies one of `RULES`. `length` gives the value of an array's length from its id."""

    def __init__(self, module: Module, declared: Declared, length: Callable[[int], int]) -> None:
        self._module = module
        self._declared = declared
        self._length = length
        self._packed = declared.rule == "scalar"
        self._least = 16 if declared.rule == "std140" else 1  # Alignment of arrays and structs.
        self._offsets = Offsets()

    def of(self, block: int) -> Offsets:
        self._struct(self._module.defs[block], self._declared.placed)
        return self._offsets

    def _measure(self, type_id: int, member: Decorations) -> tuple[int, int]:
        """A type's size and alignment. `member` decorates the struct member that holds it."""
        inst = self._module.defs[type_id]
        match inst.op:
            case Op.TypeStruct:
                return self._struct(inst, frozenset())
            case Op.TypeArray | Op.TypeRuntimeArray:
                size, align = self._measure(inst.args[0], member)
                count = self._length(inst.args[1]) if inst.args[1:] else 1
                self._offsets[type_id,] = round_up(size, max(align, self._least))
                return self._repeated(size, align, count)
            case Op.TypeMatrix:
                scalar, rows = self._module.defs[inst.args[0]].args
                shape = (rows, inst.args[1])
                inner, outer = reversed(shape) if Decoration.RowMajor in member else shape
                return self._repeated(*self._vector(scalar, inner), outer)
            case Op.TypeVector:
                return self._vector(*inst.args)
        return self._vector(type_id, 1)

    def _vector(self, scalar: int, count: int) -> tuple[int, int]:
        size = (self._module.defs[scalar].args or (32,))[0] // 8
        return size * count, size if self._packed else size * min(count + (count == 3), 4)

    def _repeated(self, size: int, align: int, count: int) -> tuple[int, int]:
        align = max(align, self._least)
        stride = round_up(size, align)
        return stride * (count - 1) + (size if self._packed else stride), align

    def _struct(self, inst: Instruction, placed: frozenset[str]) -> tuple[int, int]:
        end, most = 0, self._least
        for index, type_id in enumerate(inst.args):
            decorations = self._module.decorations(inst.id, index)
            size, align = self._measure(type_id, decorations)
            offset = round_up(end, align)
            if self._module.member_names.get((inst.id, index)) in placed:
                (offset,) = decorations[Decoration.Offset]
            self._offsets[inst.id, index] = offset
            end, most = offset + size, max(most, align)
        return end if self._packed else round_up(end, most), most
