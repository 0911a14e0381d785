"""Give resources slots of their own, where a language lets them have none, or share one.

OpenGL and Direct3D count each kind of resource apart, so an image and a buffer may both be at 0.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence

from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import Decoration, Op, StorageClass
from scry._compiler.spirv.passes.prune import prune

_SLOT = (Decoration.DescriptorSet, Decoration.Binding)


def in_declaration_order(
    module: Module,
    variables: Sequence[int],
    unbound: Collection[int] = (),
    counters: Collection[int] = (),
) -> Module:
    """Number `variables` from 0, if any is `unbound` or the entry uses two kinds at one slot.

    Those of one kind at one slot go on sharing it. `counters` are buffers of a kind of their own.
    """
    keys = {each: (_slot(module, each), _kind(module, each)) for each in variables}
    taken = {keys[each][0] for each in variables if each not in counters}
    if not (
        unbound
        or any(keys[each][0] in taken for each in counters)
        or (_clash(keys.values()) and _clash([keys[each] for each in _used(module) & keys.keys()]))
    ):
        return module
    numbers: dict[Hashable, int] = {}
    moved = {}
    for each in variables:
        key = each if each in unbound else (keys[each], each in counters)
        moved[each] = dict(zip(_SLOT, (0, numbers.setdefault(key, len(numbers))), strict=True))
    return module.replace(
        inst._replace(args=(*inst.args[:2], moved[inst.args[0]][inst.args[1]]))
        if inst.op == Op.Decorate and inst.args[0] in moved and inst.args[1] in _SLOT
        else inst
        for inst in module.instructions
    )


def next_slot(module: Module) -> tuple[int, int]:
    """The set and binding that come after every resource's."""
    variables = (inst.id for inst in module.find(Op.Variable))
    slots = (_slot(module, v) for v in variables if Decoration.Binding in module.decorations(v))
    set_, binding = max(slots, default=(0, -1))
    return set_, binding + 1


def _slot(module: Module, variable: int) -> tuple[int, int]:
    set_, binding = (module.decorations(variable).get(each, (0,))[0] for each in _SLOT)
    return set_, binding


def _kind(module: Module, variable: int) -> Hashable:
    storage, pointee = module.defs[module.defs[variable].type].args
    type_ = module.defs[pointee]
    if in_array := type_.op in (Op.TypeArray, Op.TypeRuntimeArray):
        type_ = module.defs[type_.args[0]]
    if Decoration.BufferBlock in module.decorations(type_.id):
        storage = StorageClass.StorageBuffer
    sampled = type_.args[5] if type_.op == Op.TypeImage else None
    return in_array, storage, type_.op, sampled


def _clash(keys: Collection[tuple[tuple[int, int], Hashable]]) -> bool:
    return len(set(keys)) > len({slot for slot, _ in keys})


def _used(module: Module) -> set[int]:
    return {inst.id for inst in prune(module, module.entry_points[0]).find(Op.Variable)}
