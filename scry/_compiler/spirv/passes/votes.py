"""Vote on each component of a vector apart: SwiftShader's `subgroupAllEqual` gets vectors wrong."""

from __future__ import annotations

from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Capability, Op


def vote_by_components(module: Module) -> Module:
    if Capability.GroupNonUniformVote not in module.capabilities:
        return module
    editor, code = Editor(module), list[Instruction]()
    for inst in module.instructions[len(module.preamble) :]:
        vector = editor.type_of(inst.args[1]) if inst.op == Op.GroupNonUniformAllEqual else None
        if vector and vector.op == Op.TypeVector:
            (scope, value), (scalar, count), votes = inst.args, vector.args, []
            for at in range(count):
                part = editor.emit(code, Op.CompositeExtract, scalar, value, at)
                votes.append(editor.emit(code, inst.op, inst.type, scope, part))
            truths = editor.declare(Op.TypeVector, 0, inst.type, count)
            together = editor.emit(code, Op.CompositeConstruct, truths, *votes)
            inst = inst._replace(op=Op.All, args=(together,))
        code.append(inst)
    return editor.finish(module.preamble, code)
