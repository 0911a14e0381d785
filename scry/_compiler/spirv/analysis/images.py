"""What an entry point does with its images, and which samplers it reads each one with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import ImageOperands, Op, StorageClass
from scry._compiler.spirv.operands import operands

_HANDLES = (Op.TypeImage, Op.TypeSampler, Op.TypeSampledImage)
_NAMES = {op: name for name, op in vars(Op).items() if name.startswith("Image")}
_SAMPLING = {op for op, name in _NAMES.items() if "Sample" in name or "Gather" in name}
_SAMPLING.discard(Op.ImageQuerySamples)
_COMPARING = {op for op in _SAMPLING if "Dref" in _NAMES[op]}
_READS = {Op.ImageRead, Op.ImageFetch, Op.ImageTexelPointer, *_SAMPLING}
_WRITES = {Op.ImageWrite, Op.ImageTexelPointer}


class Sampling(NamedTuple):
    """An image is read with a sampler. Both are variables, and one if it is a combined image."""

    image: int
    sampler: int
    compares: bool


class ImageUse(NamedTuple):
    loaded: frozenset[int]
    stored: frozenset[int]
    atomic: frozenset[int]
    samplings: frozenset[Sampling]


def find_image_use(module: Module) -> ImageUse:
    """Follow each handle through a pruned module. One that may reach an operation counts."""
    held = {
        variable.id: element_type(module, variable).op
        for variable in module.find(Op.Variable)
        if variable.args[0] == StorageClass.UniformConstant
    }
    origins = _origins(module, list(held)) if held else {}
    loaded, stored, atomic, samplings = set[int](), set[int](), set[int](), set[Sampling]()
    for op, _, _, args in module.instructions if held else ():
        if op in _READS or op in _WRITES:
            found = origins.get(args[0], set())
            images = {each for each in found if held[each] != Op.TypeSampler}
            loaded |= images if op in _READS else set()
            stored |= images if op in _WRITES else set()
            atomic |= images if op == Op.ImageTexelPointer else set()
            for image in images if op in _SAMPLING else ():
                samplers = found - images or {image}
                samplings.update(Sampling(image, each, op in _COMPARING) for each in samplers)
    return ImageUse(frozenset(loaded), frozenset(stored), frozenset(atomic), frozenset(samplings))


def has_varying_offsets(module: Module) -> bool:
    """Whether anything but a gather has an offset that is no constant, as Vulkan once forbade."""
    return any(
        inst.args[start] & ImageOperands.Offset
        for inst in module.instructions
        if inst.op in _READS and "Gather" not in _NAMES[inst.op]
        for kind, start, _ in operands(inst, module)
        if kind == "ImageOperands"
    )


def element_type(module: Module, variable: Instruction) -> Instruction:
    """What a resource's variable holds, or holds an array of."""
    pointee = module.defs[module.defs[variable.type].args[1]]
    is_array = pointee.op in (Op.TypeArray, Op.TypeRuntimeArray)
    return module.defs[pointee.args[0]] if is_array else pointee


def _origins(module: Module, variables: list[int]) -> dict[int, set[int]]:
    """For each id that holds or points to a handle, the variables that it may come from."""
    types: set[int] = set()
    for inst in module.preamble:
        parts = inst.args[1:] if inst.op == Op.TypePointer else inst.args
        is_holder = inst.op in (Op.TypePointer, Op.TypeArray, Op.TypeRuntimeArray, Op.TypeStruct)
        if inst.op in _HANDLES or (is_holder and not types.isdisjoint(parts)):
            types.add(inst.id)
    handles = {inst.id for inst in module.instructions if inst.type in types}
    flows = defaultdict(list)
    for function, code in module.functions.items():
        for inst in code:
            if not handles.isdisjoint(inst.args):
                for source, target in _flows(module, function, inst):
                    if source in handles and target in handles:
                        flows[source].append(target)
    origins: dict[int, set[int]] = defaultdict(set)
    pending = [(variable, variable) for variable in variables]
    while pending:
        handle, variable = pending.pop()
        if variable not in origins[handle]:
            origins[handle].add(variable)
            pending += ((target, variable) for target in flows[handle])
    return origins


def _flows(module: Module, function: int, inst: Instruction) -> Iterator[tuple[int, int]]:
    """From where to where an instruction may pass a handle. A function's id is its result."""
    if inst.op == Op.FunctionCall:
        parameters = (i.id for i in module.functions[inst.args[0]] if i.op == Op.FunctionParameter)
        yield from zip(inst.args[1:], parameters, strict=False)
        yield inst.args[0], inst.id
    elif inst.op == Op.ReturnValue:
        yield inst.args[0], function
    elif inst.op in (Op.Store, Op.CopyMemory):
        target = inst.args[0]
        while module.defs[target].op in (Op.AccessChain, Op.InBoundsAccessChain):
            target = module.defs[target].args[0]
        yield inst.args[1], target
    elif inst.op in (Op.Load, Op.CompositeExtract):  # Their other operands are literals.
        yield inst.args[0], inst.id
    else:
        yield from ((source, inst.id) for source in inst.args)
