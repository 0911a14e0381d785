"""The text that wgpu is given for a program: the user's own WGSL, or WGSL written from the IR."""

from __future__ import annotations

import re

from scry.backends.base import Program
from scry.codegen.wgsl import Access, Binding, Shader
from scry.errors import UnsupportedError
from scry.spirv.editor import Editor
from scry.spirv.module import Instruction, Module
from scry.spirv.names import MemorySemantics, Op, Scope, StorageClass
from scry.spirv.reflect import Resource, reflect

_BUFFERS = (StorageClass.StorageBuffer, StorageClass.Uniform, StorageClass.PushConstant)
_CHAINS = (Op.AccessChain, Op.InBoundsAccessChain)
_DEEPEST = 100
_LONE_FENCE = "naga can't take a memory barrier that stands apart from any barrier()"
_FENCED = (
    MemorySemantics.AcquireRelease | MemorySemantics.UniformMemory | MemorySemantics.WorkgroupMemory
)


def as_written(program: Program) -> Shader | None:
    """A WGSL program's own text, unless wgpu would run that against one of scry's promises."""
    module = program.module
    # wgpu-native leaves workgroup memory as it finds it, while the module zeroes it.
    shares = any(inst.args[0] == StorageClass.Workgroup for inst in module.find(Op.Variable))
    if program.wgsl is None or shares or _is_deep(program.wgsl) or _may_leave_an_array(module):
        return None
    resources = {(each.set, each.binding): each for each in reflect(module, None).resources}
    bindings = (
        _binding(index, resources[slot.set, slot.binding])
        for index, slot in enumerate(program.slots)
    )
    return Shader(program.wgsl, tuple(bindings))


def with_fences(shader: Shader, entry: str) -> bytes:
    """A generated shader as SPIR-V, which can say what its stand-ins for fences mean."""
    from scry import _native
    from scry.spirv.portable import fit_for_naga

    if "atomicCompareExchange" in shader.text:  # naga reads one in a way that aborts wgpu.
        raise UnsupportedError(
            f"{_LONE_FENCE} together with a compare-and-swap, which is also what stores of 8 or "
            "16 bits and some atomics are made of."
        )
    try:
        lines = [(0, 1)] * (shader.text.count("\n") + 1)
        module = Module.parse(_native.parse_wgsl(shader.text).to_spirv(entry, {}, [""], lines)[0])
        module = fit_for_naga(module)
        editor = Editor(module)
        operands = tuple(editor.integer(editor.uint(), each) for each in (Scope.Device, _FENCED))
        fence = Instruction(Op.MemoryBarrier, args=operands)
        body = module.instructions[len(module.preamble) :]
        patched = (fence if _is_stand_in(inst, module) else inst for inst in body)
        code = editor.finish(module.preamble, patched).to_bytes()
        _native.translate_spirv(code, entry, "wgsl")  # wgpu aborts where this naga only raises.
    except (_native.Error, UnsupportedError) as error:
        raise UnsupportedError(f"{_LONE_FENCE} in this shader: {error.args[0]}") from None
    return code


def _is_deep(wgsl: str) -> bool:
    """wgpu's naga recurses on the caller's stack, for each operator or `else` in a row."""
    chains = (len(re.findall(r"[-+*/%&|^<>.(\[]", part)) for part in re.split(r"[;{}]", wgsl))
    return max(chains) > _DEEPEST or wgsl.count("else") > _DEEPEST


def _is_stand_in(inst: Instruction, module: Module) -> bool:
    if inst.op != Op.ControlBarrier:
        return False
    return bool(module.defs[inst.args[2]].args[0] & MemorySemantics.ImageMemory)


def _binding(slot: int, resource: Resource) -> Binding:
    access: Access = "read_write" if resource.writable else "read"
    # wgpu wants the struct with one element, and with the padding at its end.
    least = resource.fixed_size + sum(resource.strides)
    least += -least % (16 if resource.fixed_size else 4)
    place = (resource.set, resource.binding)
    measured = bool(resource.strides)
    return Binding(slot, *place, "uniform" if resource.uniform else access, 4, least, measured)


def _may_leave_an_array(module: Module) -> bool:
    """Where the driver bounds a buffer, wgpu checks no index into it, and the driver knows only
    where the view ends. That is enough for an array that is the whole view.
    """
    defs = module.defs
    for struct in module.find(Op.TypeStruct):
        if len(struct.args) > 1 and defs[struct.args[-1]].op == Op.TypeRuntimeArray:
            return True  # An index below zero would reach the members before it.
    for inst in module.instructions[len(module.preamble) :]:
        if inst.op not in _CHAINS or defs[inst.type].args[0] not in _BUFFERS:
            continue
        current = defs[defs[defs[inst.args[0]].type].args[1]]
        for index in (defs[each] for each in inst.args[1:]):
            if index.op != Op.Constant and current.op != Op.TypeRuntimeArray:
                return True
            current = defs[current.args[index.args[0] if current.op == Op.TypeStruct else 0]]
    return False
