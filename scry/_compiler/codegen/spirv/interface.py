"""What a written module needs to know that the IR doesn't say."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from scry._compiler.codegen.source import Slot, Source
from scry._compiler.ir.operations import Type
from scry._compiler.spirv.kinds import COMBINED_IMAGE, UNIFORM
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Capability, Decoration, ExecutionMode, Op, StorageClass

ARITHMETIC = {
    Type.I8: Capability.Int8,
    Type.I16: Capability.Int16,
    Type.I64: Capability.Int64,
    Type.F16: Capability.Float16,
    Type.F64: Capability.Float64,
}
NARROW = frozenset({Type.I8, Type.I16, Type.F16})
# The execution modes that are passed on, each with its capability, if any, and its extension.
MODES = {
    ExecutionMode.DenormPreserve: (Capability.DenormPreserve, "SPV_KHR_float_controls"),
    ExecutionMode.DenormFlushToZero: (Capability.DenormFlushToZero, "SPV_KHR_float_controls"),
    ExecutionMode.RoundingModeRTE: (Capability.RoundingModeRTE, "SPV_KHR_float_controls"),
    ExecutionMode.SignedZeroInfNanPreserve: (
        Capability.SignedZeroInfNanPreserve,
        "SPV_KHR_float_controls",
    ),
    ExecutionMode.SubgroupUniformControlFlowKHR: (None, "SPV_KHR_subgroup_uniform_control_flow"),
    ExecutionMode.MaximallyReconvergesKHR: (None, "SPV_KHR_maximal_reconvergence"),
}
_IMAGE_CAPABILITIES = frozenset(
    {
        Capability.Image1D,
        Capability.Sampled1D,
        Capability.ImageCubeArray,
        Capability.SampledCubeArray,
        Capability.ImageGatherExtended,
        Capability.MinLod,
        Capability.StorageImageExtendedFormats,
        Capability.StorageImageReadWithoutFormat,
        Capability.StorageImageWriteWithoutFormat,
    }
)
_PROMISES = frozenset({Decoration.NonWritable, Decoration.NonReadable, Decoration.Restrict})
_BUFFERS = (StorageClass.StorageBuffer, StorageClass.Uniform)


@dataclass(frozen=True)
class Binding:
    uniform: bool = False
    decorations: frozenset[int] = frozenset()
    """Of NonWritable, NonReadable, Restrict and Aliased. The function must bear them out."""
    combined: bool = False
    """Whether it is an image together with its sampler."""


@dataclass(frozen=True)
class Interface:
    bindings: tuple[Binding, ...]
    """One for each `Region.slot`, which is also its binding, in set 0."""
    emulated: frozenset[Type] = NARROW
    """The narrow types that are held in 32 bits, so that the device needs no arithmetic on them."""
    modes: tuple[tuple[int, ...], ...] = ()
    """Execution modes of `MODES`, each with its operands."""
    robust: bool = False
    """Whether the device itself reads zeros and drops stores past the end of a view."""
    image_capabilities: frozenset[int] = frozenset()
    """What the kinds and formats of its images need, unless those are emulated."""
    ends: tuple[int, ...] = ()
    """For each slot, its view's size modulo 16. The binding is that rounded up to whole words."""
    triples: bool = False
    """Whether an array of vectors of three may have no padding."""


def interface_of(program: Source, *, robust: bool) -> Interface:
    """The interface of the program that a function was lowered from."""
    module = program.module
    aliases: dict[tuple[int, int], list[Instruction]] = defaultdict(list)
    for variable in module.find(Op.Variable):
        if variable.args[0] in _BUFFERS:
            marks = module.decorations(variable.id)
            (group,) = marks.get(Decoration.DescriptorSet, (0,))
            (binding,) = marks.get(Decoration.Binding, (0,))
            aliases[group, binding].append(variable)
    if program.derivation and program.derivation.reversal:  # It reads what was only written.
        aliases.clear()
    return Interface(
        tuple(_binding(module, slot, aliases[slot.set, slot.binding]) for slot in program.slots),
        frozenset(type for type in NARROW if ARITHMETIC[type] not in module.capabilities),
        tuple(inst.args[1:] for inst in module.find(Op.ExecutionMode) if inst.args[1] in MODES),
        robust,
        _IMAGE_CAPABILITIES & module.capabilities,
    )


def _binding(module: Module, slot: Slot, variables: Sequence[Instruction]) -> Binding:
    """A promise holds for a binding if it holds for each member of each of its variables."""
    promises, aliased = set(_PROMISES), set[int]()
    for variable in variables:
        block = module.defs[module.defs[variable.type].args[1]]
        if block.op != Op.TypeStruct:  # An array of buffers.
            block = module.defs[block.args[0]]
        for member in range(len(block.args)):
            marks = {*module.decorations(variable.id), *module.decorations(block.id, member)}
            promises &= marks
            aliased |= marks & {Decoration.Aliased}
    marks = promises | aliased if variables else set() if slot.stores else {Decoration.NonWritable}
    return Binding(slot.kind is UNIFORM, frozenset(marks), slot.kind is COMBINED_IMAGE)
