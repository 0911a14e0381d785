"""What an entry point really does with its resources, whatever they are declared as."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Op, StorageClass
from scry._compiler.spirv.operands import used_ids

RESOURCE_CLASSES = (StorageClass.StorageBuffer, StorageClass.Uniform, StorageClass.PushConstant)

_CHAINS = (Op.AccessChain, Op.InBoundsAccessChain)
_FORWARDS = (Op.PtrAccessChain, Op.InBoundsPtrAccessChain, Op.CopyObject, Op.Select, Op.Phi)
_READS = (
    Op.Load,
    Op.AtomicLoad,
    Op.ArrayLength,
    Op.CooperativeMatrixLoadKHR,
    Op.PtrEqual,
    Op.PtrNotEqual,
    Op.PtrDiff,
)
_PATH_DEPTH = 2  # A block's member, under the wrapper that naga adds.

Place = tuple[int, tuple[int, ...]]  # A variable, and constant indices into it.


class Access(NamedTuple):
    stored: frozenset[int]
    """The variables that may be stored to."""
    places: frozenset[Place]
    loaded: frozenset[int]
    """Those that may be loaded from."""

    def touches(self, variable: int, path: tuple[int, ...]) -> bool:
        """Whether anything in or around this part of the variable is used."""
        return any(
            root == variable and used[: len(path)] == path[: len(used)]
            for root, used in self.places
        )


def find_access(module: Module) -> Access:
    """Follow each resource's pointers through a pruned module.

    A pointer that goes where it can't be followed, such as into a variable, counts as stored to.
    """
    pointer_types = {i.id for i in module.find(Op.TypePointer) if i.args[0] in RESOURCE_CLASSES}
    pointers = {i.id for i in module.instructions if i.type in pointer_types}
    structs = {inst.id for inst in module.find(Op.TypeStruct)}
    loaded = {i.id for i in module.instructions if i.type in structs and i.op == Op.Load}
    followed = pointers | loaded
    users: dict[int, list[Instruction]] = defaultdict(list)
    for inst in module.instructions[len(module.preamble) :]:
        if not followed.isdisjoint(inst.args):
            for operand in followed.intersection(_ids(inst, module)):
                users[operand].append(inst)

    stored, read, places = set(), set(), set()
    roots = [inst.id for inst in module.find(Op.Variable) if inst.id in pointers]
    # Each state is a pointer, its variable, its path, and whether that path is all of its indices.
    pending: list[tuple[int, int, tuple[int, ...], bool]] = [(v, v, (), True) for v in roots]
    seen = set(pending)
    while pending:
        pointer, root, path, exact = pending.pop()
        for inst in users[pointer]:
            if inst.op in _CHAINS:
                following = [(inst.id, root, *_extend(module, path, exact, inst.args[1:]))]
            elif inst.op in _FORWARDS:
                following = [(inst.id, root, path, False)]
            elif inst.op == Op.FunctionCall:
                following = [(p, root, path, exact) for p in _parameters(module, inst, pointer)]
            elif exact and inst.id in loaded:  # Of a whole struct, only some members may be taken.
                read.add(root)
                for use in users[inst.id]:
                    taken = use.args[1:] if use.op == Op.CompositeExtract else ()
                    places.add((root, (*path, *taken)[:_PATH_DEPTH]))
                continue
            else:
                places.add((root, path))
                copied_from = inst.op == Op.CopyMemory and inst.args[0] != pointer
                if inst.op not in _READS and not copied_from:
                    stored.add(root)
                if inst.op not in (Op.Store, Op.ArrayLength) or pointer != inst.args[0]:
                    read.add(root)
                continue
            pending += (state for state in following if state not in seen)
            seen.update(following)
    return Access(frozenset(stored), frozenset(places), frozenset(read))


def _ids(inst: Instruction, module: Module) -> Sequence[int]:
    if inst.op == Op.ExtInst and module.defs[inst.type].op == Op.TypeVoid:
        return []  # Debug information.
    return used_ids(inst, module)


def _extend(
    module: Module, path: tuple[int, ...], exact: bool, indices: tuple[int, ...]
) -> tuple[tuple[int, ...], bool]:
    for index in indices:
        constant = module.defs[index]
        if not exact or len(path) == _PATH_DEPTH or constant.op != Op.Constant:
            return path, False
        path += (constant.args[0],)
    return path, exact


def _parameters(module: Module, call: Instruction, pointer: int) -> Iterator[int]:
    parameters = (i.id for i in module.functions[call.args[0]] if i.op == Op.FunctionParameter)
    for argument, parameter in zip(call.args[1:], parameters, strict=False):
        if argument == pointer:
            yield parameter
