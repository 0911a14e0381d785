"""The grammar, the order of a module's parts, and its ids."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from scry.errors import UnsupportedError
from scry.spirv.cfg import TERMINATORS
from scry.spirv.editor import SECTION_OF, SECTIONS
from scry.spirv.grammar import ENUMS, REQUIREMENTS
from scry.spirv.module import Instruction, malformed, name_of
from scry.spirv.names import AddressingModel, BuiltIn, Capability, MemoryModel, Op
from scry.spirv.operands import (
    EXT_INSTS,
    GLSL_SET,
    ID_KINDS,
    enumerants,
    fault,
    imports,
    non_semantic_sets,
    operands,
)
from scry.spirv.prune import LOWEST_VERSION
from scry.spirv.validate.context import ANY_CONSTANT, TYPES, Context, InvalidError, require

MERGES = {
    Op.SelectionMerge: (Op.BranchConditional, Op.Switch),
    Op.LoopMerge: (Op.Branch, Op.BranchConditional),
}
_GLOBAL_ONLY = TYPES | ANY_CONSTANT | SECTION_OF.keys()
_LOOKS_AHEAD = (SECTION_OF.keys() - {Op.Source}) | {Op.Phi, Op.TypeForwardPointer}
_READ_EARLY = EXT_INSTS | {Op.Capability, Op.Extension, Op.ExtInstImport, Op.MemoryModel}
_NOT_VULKAN = (Capability.Kernel, Capability.Addresses, Capability.Linkage)
# These may be declared without their capability, as long as they aren't used.
_FREE_BUILT_INS = (BuiltIn.PointSize, BuiltIn.ClipDistance, BuiltIn.CullDistance)
# They change what a type, a pointer or a constant is, so no other check would hold.
_UNSUPPORTED = (
    Op.TypeUntypedPointerKHR,
    Op.TypeVectorIdEXT,
    Op.TypeBufferEXT,
    Op.ConstantDataKHR,
    Op.SpecConstantDataKHR,
    Op.ConstantSizeOfEXT,
    Op.MemberDecorateIdEXT,
    Op.PoisonKHR,
)


def check_structure(context: Context) -> None:
    module = context.module
    context.check_each(module.instructions, _check_words)
    _check_header(context)
    _check_sections(module.preamble)
    _check_bodies(context, module.instructions[len(module.preamble) :])
    _check_operands(context)


def _check_words(context: Context, inst: Instruction) -> None:
    if inst.op in _READ_EARLY:
        operands(inst, context.module)
    if inst.id:
        require(inst.id < context.module.bound, "has an id past the module's bound")
        require(context.defs[inst.id] is inst, "has the id of another instruction")


def _check_header(context: Context) -> None:
    module = context.module
    pending = list(module.capabilities)
    while pending:
        capability = pending.pop()
        context.capabilities.add(capability)
        pending += (getattr(Capability, n) for n in ENUMS["Capability"][capability][3].split())
    for capability in context.capabilities.intersection(_NOT_VULKAN):
        raise malformed(f"Vulkan doesn't allow the {name_of(Capability, capability)} capability")
    if not context.has(Capability.Shader):
        raise malformed("it lacks the Shader capability")

    models = list(module.find(Op.MemoryModel))
    if len(models) != 1:
        raise malformed(f"it has {len(models)} OpMemoryModel instructions, not one")
    addressing, memory = models[0].args
    if addressing not in (AddressingModel.Logical, AddressingModel.PhysicalStorageBuffer64):
        raise fault(models[0], "has an addressing model that Vulkan doesn't allow")
    if (memory == MemoryModel.Vulkan) != context.has(Capability.VulkanMemoryModel):
        raise fault(models[0], "disagrees with the VulkanMemoryModel capability")

    context.sets, context.notes = imports(module), non_semantic_sets(module)
    for key, name in context.sets.items():
        if name.startswith("SPV_"):
            raise UnsupportedError(f"scry doesn't support the instruction set {name!r}.")
        if name != GLSL_SET and key not in context.notes:
            raise fault(context.defs[key], f"imports the unknown instruction set {name!r}")
    for inst in module.find(*_UNSUPPORTED):
        _check_requirement(context, inst)
        raise UnsupportedError(f"scry doesn't support {name_of(Op, inst.op)}.")


def _check_sections(preamble: Sequence[Instruction]) -> None:
    section = 0
    for inst in preamble:
        place = SECTION_OF.get(inst.op, len(SECTIONS))
        if place < section:
            raise fault(inst, "is out of order")
        section = place


def _check_bodies(context: Context, body: Sequence[Instruction]) -> None:
    """Functions are made of blocks, and some instructions have their own place in a block."""
    allowed: tuple[int, ...] | None = (Op.Function,)  # None inside a block.
    leading: int | None = None  # What may come at the start of this block.
    for previous, inst in zip((Instruction(Op.Nop), *body), body, strict=False):
        op = inst.op
        if previous.op in MERGES and op not in MERGES[previous.op]:
            raise fault(previous, "isn't followed by its branch")
        if op in (Op.Line, Op.NoLine) or (op in EXT_INSTS and inst.args[0] in context.notes):
            continue
        if allowed is None:
            if op in _GLOBAL_ONLY or op in _FRAME:
                raise fault(inst, "stands inside a block")
            if op in (Op.Variable, Op.Phi) and op != leading:
                raise fault(inst, "isn't at the start of a block that may have it")
            leading = leading if op == leading else None
            allowed = (Op.Label, Op.FunctionEnd) if op in TERMINATORS else None
        elif op in allowed:
            leading = Op.Variable if Op.FunctionParameter in allowed else Op.Phi
            allowed = _FRAME[op]
        else:
            raise fault(inst, f"stands where {name_of(Op, allowed[0])} should")
    if allowed != (Op.Function,):
        raise malformed("it is cut short inside a function")


# What may follow each of the instructions that frame functions and blocks.
_FRAME: dict[int, tuple[int, ...] | None] = {
    Op.Function: (Op.Label, Op.FunctionParameter),
    Op.FunctionParameter: (Op.Label, Op.FunctionParameter),
    Op.Label: None,
    Op.FunctionEnd: (Op.Function,),
}


def _check_operands(context: Context) -> None:
    defined: set[int] = set()
    allowed_ops: set[int] = set()

    def check(context: Context, inst: Instruction) -> None:
        if inst.op not in allowed_ops:
            _check_requirement(context, inst)
            allowed_ops.add(inst.op)
        if inst.type and (inst.type not in defined or context.defs[inst.type].op not in TYPES):
            raise InvalidError(f"has %{inst.type} for its type, which isn't an earlier type")
        is_note = inst.op in EXT_INSTS and inst.args[0] in context.notes
        if is_note and not context.sets[inst.args[0]].startswith("NonSemantic."):
            return  # The older debug sets mix literals with their ids.
        for used in _ids(context, inst):
            if used in defined:
                continue
            require(used in context.defs, f"uses %{used}, which is never defined")
            if not (inst.op in _LOOKS_AHEAD or is_note):
                ahead = context.defs[used].op in (Op.Label, Op.Function)
                require(ahead, f"uses %{used} before its definition")
        defined.add(inst.args[0] if inst.op == Op.TypeForwardPointer else inst.id or -1)

    context.check_each(context.module.instructions, check)


def _ids(context: Context, inst: Instruction) -> Iterator[int]:
    """The ids among the operands. The others are checked on the way."""
    for kind, start, end in operands(inst, context.module):
        word = inst.args[start]
        if kind in ID_KINDS:
            yield word
        elif kind == "LiteralString":
            last = inst.args[end - 1].to_bytes(4, "little")
            require(0 not in last.rstrip(b"\0"), "has a string that isn't padded with zeros")
        elif kind in ENUMS and not (kind == "BuiltIn" and word in _FREE_BUILT_INS):
            for value in enumerants(kind, word):
                name, _, version, capabilities, extensions = ENUMS[kind][value]
                capabilities = "" if kind == "Capability" else capabilities
                _check_enabled(context, inst, name, version, capabilities, extensions)


def _check_requirement(context: Context, inst: Instruction) -> None:
    version, capabilities, extensions = REQUIREMENTS.get(inst.op, ("1.0", "", ""))
    if capabilities:  # The capability has its own version and extension.
        version, extensions = "1.0", ""
    _check_enabled(context, inst, "it", version, capabilities, extensions)


def _check_enabled(
    context: Context, inst: Instruction, what: str, version: str, capabilities: str, extensions: str
) -> None:
    names = capabilities.split()
    if names and not context.has(*(getattr(Capability, name, -1) for name in names)):
        raise fault(inst, f"is not allowed: {what} needs the capability {' or '.join(names)}")
    module = context.module
    if version and tuple(map(int, version.split("."))) <= max(module.version, LOWEST_VERSION):
        return
    options = [f"SPIR-V {version}"] * bool(version) + extensions.split()
    if options and module.extensions.isdisjoint(options):
        raise fault(inst, f"is not allowed: {what} needs {' or '.join(options)}")
