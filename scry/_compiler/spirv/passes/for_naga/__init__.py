"""Rewrite a module into the part of SPIR-V that naga reads, and reads rightly.

Names, types and functions survive, so that what naga writes from it can be read by people.
"""

from __future__ import annotations

from scry._compiler.spirv.editor import flatten_groups
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.passes.for_naga.declarations import plain_declarations
from scry._compiler.spirv.passes.for_naga.instructions import plain_instructions
from scry._compiler.spirv.passes.for_naga.refusals import refuse_misread
from scry._compiler.spirv.passes.remainders import spell_out


def fit_for_naga(module: Module) -> Module:
    """A frozen, pruned module that means the same, in instructions that naga takes.

    Raises UnsupportedError for what naga would take and get wrong. What it doesn't know at all is
    left for it to name.
    """
    module = plain_declarations(flatten_groups(module))
    refuse_misread(module)
    # naga takes OpSMod through floats, which lose the low bits.
    module = spell_out(module, {inst.id for inst in module.instructions if inst.op == Op.SMod})
    return plain_instructions(module)
