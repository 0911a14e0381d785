"""Keep NVIDIA's driver 580 from dropping the sign in `max(max(a, -b), c)`, and the like with `min`.

For Hopper it makes one instruction of the two, which can't negate. A compiler finds such a `max` in
comparisons and branches too. So each negation gets a zero added that the driver can't tell for one.
"""

from __future__ import annotations

from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Op


def hide_negations(module: Module) -> Module:
    negations = {inst.id: x for inst in module.instructions if (x := _negated(module, inst))}
    if not negations:
        return module
    editor, code = Editor(module), list[Instruction]()
    for inst in module.instructions[len(module.preamble) :]:
        if x := negations.get(inst.id, 0):
            negation = editor.emit(code, inst.op, inst.type, *inst.args)
            inst = inst._replace(op=Op.IAdd, args=(negation, editor.unknown_zero(code, x)))
        code.append(inst)
    return editor.finish(module.preamble, code)


def _negated(module: Module, inst: Instruction) -> int:
    """The 32-bit operand that it negates, or 0."""
    if inst.op not in (Op.SNegate, Op.ISub, Op.IMul):
        return 0
    type = module.defs[inst.type]
    if (module.defs[type.args[0]] if type.op == Op.TypeVector else type).args[0] != 32:
        return 0
    first, last = inst.args[0], inst.args[-1]
    if inst.op == Op.IMul:
        pairs = (first, last), (last, first)
        return next((x for x, factor in pairs if _has(module, factor, 0xFFFFFFFF)), 0)
    return last * (inst.op == Op.SNegate or _has(module, first, 0))


def _has(module: Module, value: int, bits: int) -> bool:
    """Whether it is a constant with this as a component."""
    op, _, _, args = module.defs[value]
    if op == Op.ConstantComposite:
        return any(_has(module, part, bits) for part in args)
    return (op == Op.Constant and args == (bits,)) or (op == Op.ConstantNull and bits == 0)
