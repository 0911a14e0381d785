"""Remove what doesn't change a module's results."""

from __future__ import annotations

from scry._compiler.spirv.editor import DECORATIONS, NAMES, without
from scry._compiler.spirv.module import Instruction, Module, read_string
from scry._compiler.spirv.names import Decoration, Op
from scry._compiler.spirv.operands import EXT_INSTS, non_semantic_sets

_DEBUG = NAMES | {
    Op.Line,
    Op.NoLine,
    Op.Nop,
    Op.String,
    Op.Source,
    Op.SourceContinued,
    Op.SourceExtension,
    Op.ModuleProcessed,
}
_EXTENSIONS = {
    "SPV_KHR_non_semantic_info",
    "SPV_KHR_relaxed_extended_instruction",
    "SPV_GOOGLE_decorate_string",
    "SPV_GOOGLE_hlsl_functionality1",
    "SPV_GOOGLE_user_type",
}
_REFLECTION = {Decoration.CounterBuffer, Decoration.UserSemantic, Decoration.UserTypeGOOGLE}


def strip_debug(module: Module) -> Module:
    """Remove names, lines, sources, non-semantic instructions and HLSL's reflection."""
    sets = non_semantic_sets(module)
    dead = sets | {inst.id for inst in module.find(Op.String)}
    if sets:
        dead |= {i.id for i in module.instructions if i.op in EXT_INSTS and i.args[0] in sets}
    preamble = (inst for inst in module.preamble if not _is_debug(inst))
    body = module.instructions[len(module.preamble) :]
    kept = (
        *without(preamble, dead, module),
        *(inst for inst in body if inst.op not in _DEBUG and inst.id not in dead),
    )
    return module if kept == module.instructions else module.replace(kept)


def _is_debug(inst: Instruction) -> bool:
    if inst.op == Op.Extension:
        return read_string(inst.args)[0] in _EXTENSIONS
    if inst.op in DECORATIONS:
        on_member = inst.op in (Op.MemberDecorate, Op.MemberDecorateString)
        return inst.args[2 if on_member else 1] in _REFLECTION
    return inst.op in _DEBUG
