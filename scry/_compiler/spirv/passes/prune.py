"""Cut a module down to one entry point."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from scry._compiler.spirv.analysis.capabilities import without_needless
from scry._compiler.spirv.editor import SECTION_OF, with_interface, without
from scry._compiler.spirv.module import EntryPoint, Instruction, Module
from scry._compiler.spirv.names import Decoration, Op, StorageClass
from scry._compiler.spirv.operands import EXT_INSTS, non_semantic_sets, used_ids

# Every device takes it, and older modules often use its features without naming the extensions.
LOWEST_VERSION = (1, 3)
STAGE_IO = (StorageClass.Input, StorageClass.Output)
_MODES = (Op.ExecutionMode, Op.ExecutionModeId)


def prune(module: Module, entry: EntryPoint) -> Module:
    """Keep `entry`, and only the functions, variables, types, constants and capabilities it uses.

    Constants with a SpecId, and the WorkgroupSize built-in, stay too. The version and the
    interface, which hand-written modules often get wrong, are set to fit what is left.
    """
    reached = set(module.reachable(entry.function))
    body = [inst for key, code in module.functions.items() if key in reached for inst in code]
    declared = {i.id: i for i in module.preamble if i.id and i.op not in SECTION_OF}
    modes = [inst for inst in module.find(*_MODES) if inst.args[0] == entry.function]

    sets = non_semantic_sets(module)
    notes = [
        i for i in (*module.find(*EXT_INSTS), *body) if i.op in EXT_INSTS and i.args[0] in sets
    ]
    note_ids = {inst.id for inst in notes}
    live: set[int] = set()
    _mark(module, declared, live, (inst for inst in (*body, *modes) if inst.id not in note_ids))
    initialized = [v for v in module.find(Op.Variable) if _zeroes_aliases(module, entry, v)]
    live.update(variable.id for variable in initialized)
    _mark(module, declared, live, initialized)

    # Debug information keeps no variable or function alive: it goes with them.
    dead = {inst.id for inst in module.find(Op.Variable) if inst.id not in live}
    dead |= module.defs.keys() - {inst.id for inst in (*module.preamble, *body)}
    _spread(notes, dead)
    roots = [inst for inst in notes if inst.id not in dead]
    roots += (inst for inst in declared.values() if _is_set_from_outside(module, inst))
    live.update(inst.id for inst in roots)
    roots += (i for i in module.find(Op.DecorateId) if i.args[1] != Decoration.CounterBuffer)
    _mark(module, declared, live, roots)
    dead |= declared.keys() - live

    version = running_version(module)
    preamble = without_needless([*_preamble(module, entry, dead, lists_all=version >= (1, 4))])
    kept = (*preamble, *(inst for inst in body if inst.id not in dead))
    if kept == module.instructions and version == module.version:
        return module
    return Module(version, module.bound, kept)


def running_version(module: Module) -> tuple[int, int]:
    """The version of SPIR-V that a module is run as."""
    explicit_layout = "SPV_KHR_workgroup_memory_explicit_layout" in module.extensions
    return max(module.version, (1, 4) if explicit_layout else LOWEST_VERSION)


def _zeroes_aliases(module: Module, entry: EntryPoint, variable: Instruction) -> bool:
    """Workgroup blocks share their memory, so even an unused one's initializer matters."""
    if variable.args[0] != StorageClass.Workgroup or not variable.args[1:]:
        return False
    block = module.defs[variable.type].args[1]
    return variable.id in entry.interface and Decoration.Block in module.decorations(block)


def _preamble(
    module: Module, entry: EntryPoint, dead: set[int], *, lists_all: bool
) -> Iterator[Instruction]:
    variables = {i.id: i.args[0] for i in module.find(Op.Variable) if i.id not in dead}
    interface = [
        each
        for each in dict.fromkeys((*entry.interface, *variables))
        if each in variables and (lists_all or variables[each] in STAGE_IO)
    ]
    entries = iter(module.entry_points)
    for inst in without(module.preamble, dead, module):
        if inst.op == Op.EntryPoint:
            if next(entries) == entry:
                yield with_interface(inst, module, interface)
        elif inst.op not in _MODES or inst.args[0] == entry.function:
            yield inst


def _is_set_from_outside(module: Module, inst: Instruction) -> bool:
    decorations = module.decorations(inst.id)
    built_in = Decoration.BuiltIn in decorations and inst.op != Op.Variable
    return built_in or Decoration.SpecId in decorations


def _mark(
    module: Module, declared: dict[int, Instruction], live: set[int], roots: Iterable[Instruction]
) -> None:
    """Add to `live` the declarations that `roots` use, directly or not."""
    pending = list(roots)
    while pending:
        used = {inst.type for inst in pending}
        for inst in pending:
            used.update(used_ids(inst, module))
        fresh = [each for each in used if each in declared and each not in live]
        live.update(fresh)
        pending = [declared[each] for each in fresh]


def _spread(notes: Sequence[Instruction], dead: set[int]) -> None:
    """Add to `dead` the non-semantic instructions that refer to it, directly or not."""
    users: dict[int, list[int]] = {}
    for inst in notes:
        for used in inst.args[2:]:
            users.setdefault(used, []).append(inst.id)
    pending = [each for each in users if each in dead]
    while pending:
        for user in users.get(pending.pop(), ()):
            if user not in dead:
                dead.add(user)
                pending.append(user)
