"""To index a value, naga copies it to a variable, and does so again before each access.

Such a *spill* is the only kind of local variable that naga leaves without an initializer. For a
long table, the copies come to more code than NVIDIA's compilers take.
"""

from __future__ import annotations

from collections import defaultdict

from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Op, StorageClass

_CONSTANTS = (Op.ConstantComposite, Op.ConstantNull)
_COMPUTED = (Op.Load, Op.FunctionCall, Op.CompositeConstruct, Op.CompositeExtract)
_READS = (Op.Load, Op.AccessChain, Op.Line, Op.Name, Op.EntryPoint)


def spill_once(module: Module) -> Module:
    """Give each spill its value once: as an initializer, or where the value is made."""
    defs = module.defs
    stored: dict[int, set[int]] = defaultdict(set)
    for inst in module.instructions:
        if inst.op == Op.Store and _is_spill(defs[inst.args[0]]):
            stored[inst.args[0]].add(inst.args[1])
    values = {spill: min(ids) for spill, ids in stored.items() if len(ids) == 1}
    if not values:
        return module
    changed = _perhaps_changed(module)
    initial: dict[int, int] = {}
    after: dict[int, list[int]] = defaultdict(list)
    for spill, value in values.items():
        made = defs[value]
        source = defs[made.args[0]] if made.op == Op.Load else made
        if source.op == Op.Variable and source.args[0] == StorageClass.Private:
            made = defs[source.args[1]] if source.args[1:] and source.id not in changed else made
        if made.op in _CONSTANTS:
            initial[spill] = made.id
        elif made.op in _COMPUTED:
            after[value].append(spill)

    moved, code = {*initial, *(spill for spills in after.values() for spill in spills)}, []
    for inst in module.instructions:
        if inst.id in initial:
            code.append(inst._replace(args=(*inst.args, initial[inst.id])))
        elif not (inst.op == Op.Store and inst.args[0] in moved):
            code.append(inst)
            code += (Instruction(Op.Store, args=(to, inst.id)) for to in after.get(inst.id, ()))
    return module.replace(code)


def _is_spill(pointer: Instruction) -> bool:
    return pointer.op == Op.Variable and pointer.args == (StorageClass.Function,)


def _perhaps_changed(module: Module) -> set[int]:
    """The pointers that are used for more than loading, and those that they are derived from."""
    found: set[int] = set()
    for inst in reversed(module.instructions):
        if inst.op not in _READS or (inst.op == Op.AccessChain and inst.id in found):
            found.update(inst.args)
    return found
