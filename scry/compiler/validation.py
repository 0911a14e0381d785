"""Validates SPIR-V with SPIRV-Tools, and puts what it finds into plain words."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from scry.compiler import diagnostics, workers
from scry.compiler.oversights import overlooked
from scry.compiler.sizes import check_sizes
from scry.errors import UnsupportedError
from scry.spirv.editor import with_interface
from scry.spirv.module import FIRST_EXTENDED, Module, name_of, read_string
from scry.spirv.names import Capability, Op
from scry.spirv.prune import prune, running_version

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
_UNKNOWN = re.compile(r"Invalid ([\w ]+?)(?: operand)?: (\d+)")
_REWORDINGS = (
    (r"\[VUID-[\w-]+\] ?", ""),
    (r"(?:<id> |ID )?'\d+\[(%[^\]]*)\]'", r"\1"),
    (r"(%\w+)s callgraph", r"\1's call graph"),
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
    if module.version != running_version(module):
        spirv = _as_it_runs(module).to_bytes()
    try:
        workers.call("validate_spirv", spirv or module.to_bytes())
    except workers.CrashError:
        return Invalid("the validator crashed on it", None)
    except workers.RefusedError as refusal:
        message, number = refusal.args
        if unknown := _unknown(module, message):
            raise UnsupportedError(
                f"The shader uses {unknown}, which scry doesn't support."
            ) from None
        return _explain(message, number)
    for inst in module.find(*_UNSUPPORTED):
        raise UnsupportedError(
            f"The shader uses {name_of(Op, inst.op)}, which scry doesn't support."
        )
    for inst, reason in overlooked(module):
        name = name_of(Op, inst.op) + (f" %{inst.id}" if inst.id else "")
        return Invalid(f"`{name}`: {reason}", module.instructions.index(inst))
    return None


def output_fault(spirv: bytes, file: str, sources: Mapping[str, str]) -> diagnostics.Fault | None:
    """What is wrong with a compiler's output, at the line of the source that it came from."""
    module = Module.parse(spirv)
    try:
        if not find_fault(module, spirv):
            return None
    except UnsupportedError:
        pass
    # What the entry never uses does no harm.
    module = prune(module, module.entry_points[0])
    if not (found := find_fault(module)):
        return None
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
    version, instructions = running_version(module), module.instructions
    if version >= (1, 4):  # From here on, an entry point lists every variable that it uses.
        variables = [inst.id for inst in module.find(Op.Variable)]
        instructions = tuple(
            with_interface(inst, module, variables) if inst.op == Op.EntryPoint else inst
            for inst in instructions
        )
    return Module(version, module.bound, instructions)


def _unknown(module: Module, message: str) -> str | None:
    """What the validator refused only because it is from an extension that it doesn't know."""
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
