"""Names that a compiler can't take as they are. They get a suffix, which the user never sees."""

from __future__ import annotations

from scry._compiler.spirv.module import Instruction, Module, read_string, string_words
from scry._compiler.spirv.names import Op

SUFFIX = "_scry_renamed"
_STARTS = {Op.Name: 1, Op.MemberName: 2, Op.EntryPoint: 2}  # Where the name is among the operands.


def restore_names(module: Module) -> Module:
    def restored(inst: Instruction) -> Instruction:
        if inst.op not in _STARTS:
            return inst
        start = _STARTS[inst.op]
        name, end = read_string(inst.args, start)
        words = string_words(name.replace(SUFFIX, ""))
        return inst._replace(args=(*inst.args[:start], *words, *inst.args[end:]))

    return module.replace(map(restored, module.instructions))
