"""Leave out the hints and requests that naga stops at, and debug information other than names."""

from __future__ import annotations

from scry._compiler.spirv.editor import NAMES, Editor
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Capability, Decoration, ExecutionMode, Op
from scry._compiler.spirv.passes.strip import strip_debug

_NEWEST_VERSION = (1, 5)
_DECORATIONS = {
    Decoration.ArrayStride,
    Decoration.Binding,
    Decoration.Block,
    Decoration.BufferBlock,
    Decoration.BuiltIn,
    Decoration.Coherent,
    Decoration.ColMajor,
    Decoration.DescriptorSet,
    Decoration.MatrixStride,
    Decoration.NonWritable,
    Decoration.Offset,
    Decoration.RowMajor,
    Decoration.Volatile,
}
_HINTS = {ExecutionMode.SubgroupUniformControlFlowKHR, ExecutionMode.MaximallyReconvergesKHR}


def plain_declarations(module: Module) -> Module:
    stripped = strip_debug(module)
    stripped = Module(min(module.version, _NEWEST_VERSION), stripped.bound, stripped.instructions)
    kept = [inst for inst in stripped.preamble if _is_needed(inst, stripped)]
    names = [inst for inst in module.find(*NAMES) if inst.args[0] in stripped.defs]
    return Editor(stripped).finish(kept + names, stripped.instructions[len(stripped.preamble) :])


def _is_needed(inst: Instruction, module: Module) -> bool:
    op, args = inst.op, inst.args
    if op == Op.Capability:  # naga works the others out from the instructions.
        return args[0] == Capability.Shader
    if op == Op.ExecutionMode:
        return args[1] not in _HINTS
    if op == Op.MemberDecorate:
        return args[2] in _DECORATIONS
    if op == Op.Decorate:
        # The WorkgroupSize built-in is a constant, which LocalSize already agrees with.
        on_constant = args[1] == Decoration.BuiltIn and module.defs[args[0]].op != Op.Variable
        return args[1] in _DECORATIONS and not on_constant
    return op not in (Op.Extension, Op.DecorateId)
