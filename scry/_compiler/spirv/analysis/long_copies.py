"""Whether a module moves a long array as one value."""

from __future__ import annotations

from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import Op

_LONG = 1024  # Scalars.


def has_long_copies(module: Module) -> bool:
    """Drivers turn each into an instruction for every scalar, and then take minutes over them."""
    counts: dict[int, int] = {}
    for op, _, id, args in module.preamble:
        if op == Op.TypeStruct:
            counts[id] = sum(counts.get(member, 1) for member in args)
        elif op in (Op.TypeVector, Op.TypeMatrix):
            counts[id] = counts.get(args[0], 1) * args[1]
        elif op == Op.TypeArray:
            counts[id] = counts.get(args[0], 1) * module.defs[args[1]].args[0]
    long = {id for id, count in counts.items() if count > _LONG}
    return bool(long) and any(
        op == Op.Load and type in long for op, type, *_ in module.instructions
    )
