"""Memory barriers that stand alone, which WGSL can't say, reach wgpu as SPIR-V."""

from __future__ import annotations

from scry._compiler.codegen.wgsl import ENTRY, Shader
from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import MemorySemantics, Op, Scope
from scry.errors import UnsupportedError

_LONE_FENCE = "naga can't take a memory barrier that stands apart from any barrier()"
_FENCED = (
    MemorySemantics.AcquireRelease | MemorySemantics.UniformMemory | MemorySemantics.WorkgroupMemory
)


def with_fences(shader: Shader) -> bytes:
    """A generated shader as SPIR-V, which can say what its stand-ins for fences mean."""
    from scry import _native
    from scry._compiler.spirv.passes.for_naga import fit_for_naga

    if "atomicCompareExchange" in shader.text:  # naga reads one in a way that aborts wgpu.
        raise UnsupportedError(
            f"{_LONE_FENCE} together with a compare-and-swap, which is also what stores of 8 or "
            "16 bits and some atomics are made of."
        )
    try:
        lines = [(0, 1)] * (shader.text.count("\n") + 1)
        parsed = _native.parse_wgsl(f"enable wgpu_f64; {shader.text}")
        module = fit_for_naga(Module.parse(parsed.to_spirv(ENTRY, {}, [""], lines)[0]))
        editor = Editor(module)
        operands = tuple(editor.integer(editor.uint(), each) for each in (Scope.Device, _FENCED))
        fence = Instruction(Op.MemoryBarrier, args=operands)
        body = module.instructions[len(module.preamble) :]
        patched = (fence if _is_stand_in(inst, module) else inst for inst in body)
        code = editor.finish(module.preamble, patched).to_bytes()
        _native.translate_spirv(code, ENTRY)  # wgpu aborts where this naga only raises.
    except (_native.Error, UnsupportedError) as error:
        raise UnsupportedError(f"{_LONE_FENCE} in this shader: {error.args[0]}") from None
    return code


def _is_stand_in(inst: Instruction, module: Module) -> bool:
    if inst.op != Op.ControlBarrier:
        return False
    return bool(module.defs[inst.args[2]].args[0] & MemorySemantics.ImageMemory)
