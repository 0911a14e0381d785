"""Move resources to other descriptor slots."""

from __future__ import annotations

from collections.abc import Mapping

from scry._compiler.spirv.editor import flatten_groups
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import Decoration, Op

_SLOT = (Decoration.DescriptorSet, Decoration.Binding)


def rebind(module: Module, slots: Mapping[tuple[int, int], tuple[int, int]]) -> Module:
    """Move each variable at a `(set, binding)` of `slots` to the one that it maps to."""
    moved = {}
    for variable in module.find(Op.Variable):
        decorations = module.decorations(variable.id)
        if all(each in decorations for each in _SLOT):
            old = (decorations[_SLOT[0]][0], decorations[_SLOT[1]][0])
            if slots.get(old, old) != old:
                moved[variable.id] = dict(zip(_SLOT, slots[old], strict=True))
    if not moved:
        return module
    module = flatten_groups(module)
    return module.replace(
        inst._replace(args=(*inst.args[:2], moved[inst.args[0]][inst.args[1]]))
        if inst.op == Op.Decorate and inst.args[0] in moved and inst.args[1] in _SLOT
        else inst
        for inst in module.instructions
    )
