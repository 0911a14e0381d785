"""Gives a compiler's SPIR-V the names of the source, and a slot for each resource."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from scry._compiler.frontends.slang.hlsl import COUNTER
from scry._compiler.spirv.module import Module, read_string, string_words
from scry._compiler.spirv.names import Decoration, Op, StorageClass
from scry._compiler.spirv.passes.prune import prune
from scry._compiler.spirv.types import RAW_BYTES, WRAPPER

LOOSE = "globalParams"
_ENTRY = "entryPointParams."
_LAYOUT = re.compile(r"^SLANG_[pP]arameterGroup_|_(default|natural|std140|std430|c|logical)$")
_WRAPPERS = re.compile(r"_Array_|_MatrixStorage_")
_SLOT = (Decoration.DescriptorSet, Decoration.Binding)
_NAME = r"\b(\w+)\s*(?:\[[^][]*\]\s*)*"
_PLACED = re.compile(
    rf"{_NAME}:\s*register\s*\("
    rf"|(?:\bvk\s*(?:::|_)\s*|\blayout\s*\([^()]*\b)binding\b[^;{{]*?{_NAME}(?:[;{{]|:(?!:))"
)


def from_slang(
    module: Module, reflection: Mapping[str, Any], code: str, name_of: Callable[[str], str]
) -> Module:
    """`code` is all the source, and `name_of` gives scry's name for a file."""
    own = reflection["entryPoints"][0].get("parameters", [])
    types = dict(_paths(reflection["parameters"], "")) | dict(_paths(own, _ENTRY))
    names = {}
    for struct in module.find(Op.TypeStruct):
        name = module.names.get(struct.id, "")
        if module.member_names.get((struct.id, 0)) == "__member0":
            names[struct.id] = ""  # Such as "RWStructuredBuffer".
        else:
            names[struct.id] = WRAPPER if _WRAPPERS.match(name) else _LAYOUT.sub("", name)
    rank = {path: at for at, path in enumerate(types)}
    ranks = {}
    for variable in module.find(Op.Variable):
        name = module.names.get(variable.id, "")
        type_ = types.get(name, {})
        while type_.get("kind") == "array":
            type_ = type_["elementType"]
        raw = type_.get("baseShape") == "byteAddressBuffer"
        ranks[variable.id] = rank.get(name, len(rank)), 0
        if type_.get("access") in ("append", "consume"):
            name, _, part = name.rpartition(".")
            name, raw = (name + COUNTER, True) if part == "counter" else (name, False)
        elif f"crement({name})" in code:  # From `hlsl.Repairs`.
            ranks[variable.id], raw = (rank.get(name.removesuffix(COUNTER), len(rank)), 1), True
        if variable.args[0] != StorageClass.PushConstant:
            name = name.removeprefix(_ENTRY)
        names[variable.id] = name + RAW_BYTES * raw
    order = sorted(ranks, key=ranks.__getitem__)
    return as_written(module, names, order, _files(module, name_of), code)


def as_written(
    module: Module,
    names: Mapping[int, str],
    order: Sequence[int],
    files: Mapping[int, str],
    code: str,
) -> Module:
    """Apply `names` and `files`. `order` has the variables as the source declares them."""
    slots = _slots(module, {variable: names[variable] for variable in order}, code)
    output = []
    for inst in module.preamble:
        op, _, result, args = inst
        if op == Op.Name and args[0] in names:
            inst = inst._replace(args=(args[0], *string_words(names[args[0]])))
        elif op == Op.MemberName and names.get(args[0]) == "":
            continue
        elif op == Op.String and result in files:
            inst = inst._replace(args=string_words(files[result]))
        elif op == Op.Decorate and args[0] in slots and args[1] in _SLOT:
            inst = inst._replace(args=(*args[:2], slots[args[0]][_SLOT.index(args[1])]))
        elif op in (Op.Source, Op.SourceContinued):
            continue
        output.append(inst)
    return module.replace((*output, *module.instructions[len(module.preamble) :]))


def _paths(parameters: list[Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Each parameter and each of its members, in order, with its type."""
    for parameter in parameters:
        path, type_ = prefix + parameter.get("name", ""), parameter.get("type", {})
        yield path, type_
        while "elementType" in type_:
            type_ = type_["elementType"]
        yield from _paths(type_.get("fields", []), f"{path}.")
        if type_.get("access") in ("append", "consume"):
            yield f"{path}.elements", type_
            yield f"{path}.counter", type_


def _slots(module: Module, variables: Mapping[int, str], code: str) -> dict[int, tuple[int, int]]:
    """The source's own slots if it gives them all and they differ, or else declaration order."""
    used = {inst.id for inst in prune(module, module.entry_points[0]).find(Op.Variable)}
    placed = {first or second for first, second in _PLACED.findall(code)}
    # A byte-address buffer is a variable for each type that it is read as, all of one name.
    groups: dict[str, list[int]] = {}
    given = {}
    for variable, name in variables.items():
        if Decoration.Binding in (decorations := module.decorations(variable)):
            name = name.removesuffix(RAW_BYTES) or str(variable)
            groups.setdefault(name, []).append(variable)
            given[name] = decorations.get(_SLOT[0], (0,))[0], decorations[_SLOT[1]][0]
    loose = groups.pop(LOOSE, [])  # They go by keyword, so they come last.
    live = [name for name in groups if not used.isdisjoint(groups[name])]
    distinct = len({given[name] for name in live}) == len(live)
    slots: dict[str, tuple[int, int]] = {}
    if distinct and all(name.partition(".")[0] in placed for name in groups):
        for name in dict.fromkeys((*live, *groups)):  # What isn't used gives way.
            taken = given[name] in slots.values()
            slots[name] = _after([*given.values(), *slots.values()]) if taken else given[name]
    else:
        slots = {name: (0, at) for at, name in enumerate(groups)}
    found = {variable: slots[name] for name, group in groups.items() for variable in group}
    return found | dict.fromkeys(loose, _after(list(slots.values())))


def _after(slots: list[tuple[int, int]]) -> tuple[int, int]:
    set_, binding = max(slots, default=(0, -1))
    return set_, binding + 1


def _files(module: Module, name_of: Callable[[str], str]) -> dict[int, str]:
    """An imported file is named by its identity, `name:hash`, which first follows its path."""
    identities: dict[str, str] = {}
    found, last = {}, ""
    for inst in module.find(Op.String):
        text = read_string(inst.args)[0]
        base = re.fullmatch(r"(.*):[0-9A-F]{1,16}", text)
        if base and base[1] == os.path.basename(last).lower():
            identities.setdefault(text, last)
        found[inst.id], last = name_of(identities.get(text, text)), text
    return found
