"""Validates SPIR-V with SPIRV-Tools, and puts what it finds into plain words."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from scry._compiler.frontends import diagnostics
from scry._compiler.frontends.native import workers
from scry._compiler.frontends.validation.limits import TooLargeError, check_sizes
from scry._compiler.frontends.validation.oversights import overlooked
from scry._compiler.spirv.analysis.capabilities import has_unbindable
from scry._compiler.spirv.editor import with_interface
from scry._compiler.spirv.module import (
    FIRST_EXTENDED,
    Instruction,
    Module,
    name_of,
    read_string,
    string_words,
)
from scry._compiler.spirv.names import Capability, Decoration, Op
from scry._compiler.spirv.passes.prune import STAGE_IO, prune, running_version
from scry._compiler.spirv.passes.subgroup_barriers import mend_subgroup_barriers
from scry.errors import UnsupportedError

_MAX_REASON = 600
_MAX_SHOWN = 160
# They change what a type, a pointer or a constant is, so scry could not even reflect the module.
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
_STAGE_IO = [(storage,) for storage in STAGE_IO]
_UNKNOWN = re.compile(r"Invalid ([\w ]+?)(?: operand)?: (\d+)")
_REWORDINGS = (
    (r"\[VUID-[\w-]+\] ?", ""),
    (r"(\d+\[%[^\]]*\]')s\b", r"\1's"),
    (r"(?:<id> |ID )?'\d+\[(%[^\]]*)\]'", r"\1"),
    ("callgraph", "call graph"),
    (r"\s+", " "),
    (r"[. ]+$", ""),
)


class Invalid(NamedTuple):
    reason: str
    place: int | None
    """An index into the module's instructions."""


def find_fault(module: Module, spirv: bytes | None = None) -> Invalid | None:
    """What Vulkan has against a module. One too large or too new to judge raises an error."""
    check_sizes(module)
    mended = _as_it_runs(mend_subgroup_barriers(module))
    spirv = spirv if spirv and mended is module else mended.to_bytes()
    try:
        workers.call("validate_spirv", spirv)
    except workers.CrashError:
        return Invalid("the validator crashed on it", None)
    except workers.RefusedError as refusal:
        message, number = refusal.args
        if unknown := _unknown(module, message):
            raise _unsupported(unknown) from None
        return _explain(message, number and number + len(module.preamble) - len(mended.preamble))
    for inst in module.find(*_UNSUPPORTED):
        raise _unsupported(name_of(Op, inst.op))
    for inst, reason in overlooked(module):
        name = name_of(Op, inst.op) + (f" %{inst.id}" if inst.id else "")
        return Invalid(f"`{name}`: {reason}", module.instructions.index(inst))
    return None


def output_fault(
    module: Module, spirv: bytes, file: str, sources: Mapping[str, str]
) -> diagnostics.Fault | None:
    """What is wrong with a compiler's output, at the line of the source that it came from."""
    try:
        if not find_fault(module, spirv):
            return None
    except TooLargeError:
        return None  # Such as a long chain of `else if`. Each device knows whether it can run it.
    except UnsupportedError:
        pass
    # What the entry never uses does no harm.
    module = prune(module, module.entry_points[0])
    if has_unbindable(module) or not (found := find_fault(module)):
        return None  # Reflection refuses such a resource, by its name.
    message = f"this compiles to SPIR-V that Vulkan doesn't allow: {found.reason}"
    if found.place is not None and found.place >= len(module.preamble):
        for inst in reversed(module.instructions[: found.place + 1]):
            if inst.op == Op.Line:
                file = read_string(module.defs[inst.args[0]].args)[0]
                return diagnostics.Fault(message, file, inst.args[1])
    # A declaration has no line, but it may have a name.
    for name in re.findall(r"%(\w+?)(?:_\d+)?\b", found.reason):
        for each, text in sources.items() if name in module.names.values() else ():
            if seen := diagnostics.token_pattern(name).search(text):
                return diagnostics.Fault(message, each, text.count("\n", 0, seen.start()) + 1, name)
    return diagnostics.Fault(message, file)


def _explain(message: str, number: int | None) -> Invalid:
    """The validator ends a message with the instruction at fault, if there is one."""
    reason, _, instruction = message.rstrip().rpartition("\n  ")
    text = f"`{instruction:.{_MAX_SHOWN}}`: {reason}" if reason else message
    for pattern, replacement in _REWORDINGS:
        text = re.sub(pattern, replacement, text)
    return Invalid(text[:_MAX_REASON], number - 1 if reason and number else None)


def _as_it_runs(module: Module) -> Module:
    """Without the common slips that do no harm, most of which pruning and freezing mend."""
    version = running_version(module)
    classes = {inst.id: inst.args[:1] for inst in module.find(Op.Variable)}
    entries, preamble = iter(module.entry_points), []
    for inst in module.preamble:
        if inst.op == Op.EntryPoint:
            listed = dict.fromkeys(next(entries).interface)
            if version < (1, 4):  # Until then only inputs and outputs are listed.
                listed = {k: None for k in listed if k not in classes or classes[k] in _STAGE_IO}
            elif module.version < (1, 4):
                listed |= dict.fromkeys(classes)
            preamble.append(with_interface(inst, module, listed))
        elif inst.op != Op.Decorate or not _is_harmless(module, inst.args):
            preamble.append(inst)
    if version < (1, 4) and any(
        i.args[:1] == (Op.UConvert,) for i in module.find(Op.SpecConstantOp)
    ):
        # glslang writes it early, as in bundles from release 0.1.0. This extension allows it.
        at = sum(inst.op == Op.Capability for inst in preamble)
        preamble.insert(
            at, Instruction(Op.Extension, args=string_words("SPV_AMD_gpu_shader_int16"))
        )
    if Capability.RuntimeDescriptorArray not in module.capabilities and _has_endless(module):
        # naga leaves these out. Each call gives such an array a length.
        at = sum(inst.op == Op.Capability for inst in preamble)
        preamble[at:at] = (
            Instruction(Op.Capability, args=(Capability.RuntimeDescriptorArray,)),
            Instruction(Op.Extension, args=string_words("SPV_EXT_descriptor_indexing")),
        )
    if version == module.version and tuple(preamble) == module.preamble:
        return module
    return Module(version, module.bound, (*preamble, *module.instructions[len(module.preamble) :]))


def _has_endless(module: Module) -> bool:
    """Whether a variable is an array of run-time length, in a module that may be malformed."""
    arrays = {(inst.id,) for inst in module.find(Op.TypeRuntimeArray)}
    pointers = {inst.id for inst in module.find(Op.TypePointer) if inst.args[1:] in arrays}
    return any(inst.type in pointers for inst in module.find(Op.Variable))


def _is_harmless(module: Module, decoration: tuple[int, ...]) -> bool:
    match decoration:
        case (target, Decoration.SpecId, _) if target in module.defs:
            return module.defs[target].op == Op.SpecConstantOp
        case (target, Decoration.FPRoundingMode, 0 | 1 | 2 | 3) if target in module.defs:
            return module.defs[target].op == Op.FConvert  # By the rules, only one that is stored.
    return False


def _unsupported(what: str) -> UnsupportedError:
    return UnsupportedError(f"The shader uses {what}, which scry doesn't support.")


def _unknown(module: Module, message: str) -> str | None:
    """What the validator may have refused only because it is from an extension that is too new."""
    if any(module.find(Op.TypeTensorARM)):  # It knows only their first revision.
        return "ARM's tensors"
    if found := re.match(r"Invalid extended instruction import ('.*')", message):
        return f"the instruction set {found[1][:80]}"
    if found := re.match(r"Capability (\w+) is not allowed by Vulkan", message):
        is_extension = getattr(Capability, found[1], FIRST_EXTENDED) >= FIRST_EXTENDED
        return f"the SPIR-V capability {found[1]}" if is_extension else None
    if not (found := _UNKNOWN.match(message)) or int(found[2]) < FIRST_EXTENDED:
        return None
    if found[1] == "capability":
        name = name_of(Capability, int(found[2])).removeprefix("Capability ")
        return f"the SPIR-V capability {name}"
    return f"{found[1]} {found[2]} of a SPIR-V extension" if module.extensions else None
