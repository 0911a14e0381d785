"""How large the parts of a SPIR-V module may be. Most are the specification's universal limits.

They are checked in one pass before the validator, some of whose work grows far faster than the
module. So nothing here may assume that the module is valid.
"""

from __future__ import annotations

from collections import Counter

from scry._compiler.spirv.editor import DECORATIONS
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.types import check_nesting
from scry.errors import CompileError

MAX_MEMBERS = 16_383
MAX_PARAMETERS = 255
MAX_INDEXES = 255
MAX_CASES = 16_383
MAX_NESTING = 1023
MAX_ENTRY_POINTS = 1024
MAX_GROUPED_DECORATIONS = 1 << 20

_INDEXES = "indexes in one instruction"
# Opcode: its limit, what that counts, and how many of its operands are something else.
_OPERAND_LIMITS = {
    Op.TypeStruct: (MAX_MEMBERS, "members in one struct", 0),
    Op.TypeFunction: (MAX_PARAMETERS, "parameters in one function", 1),
    Op.AccessChain: (MAX_INDEXES, _INDEXES, 1),
    Op.InBoundsAccessChain: (MAX_INDEXES, _INDEXES, 1),
    Op.PtrAccessChain: (MAX_INDEXES, _INDEXES, 2),
    Op.CompositeExtract: (MAX_INDEXES, _INDEXES, 1),
    Op.CompositeInsert: (MAX_INDEXES, _INDEXES, 2),
}


class TooLargeError(CompileError):
    """A module is past one of these limits, so the validator can't judge it."""


def check_sizes(module: Module) -> None:
    check_nesting(module)
    counts = Counter(inst.op for inst in module.preamble)
    _check(counts[Op.EntryPoint], MAX_ENTRY_POINTS, "entry points")
    targets = sum(len(i.args) for i in module.find(Op.GroupDecorate, Op.GroupMemberDecorate))
    most = targets * sum(counts[op] for op in DECORATIONS)
    _check(most, MAX_GROUPED_DECORATIONS, "possible grouped decorations")

    merges: set[int] = set()  # One for each construct that has begun and not ended.
    for op, _, result, args in module.instructions:
        if op in _OPERAND_LIMITS:
            limit, what, others = _OPERAND_LIMITS[op]
            _check(len(args) - others, limit, what)
        elif op == Op.Label:
            merges.discard(result)
        elif op in (Op.SelectionMerge, Op.LoopMerge):
            merges.update(args[:1])
            _check(len(merges), MAX_NESTING, "levels of nested control flow")
        elif op == Op.Switch and len(args) > 2 * MAX_CASES:
            selector = module.defs.get(args[0])
            number = module.defs.get(selector.type) if selector else None
            words = 3 if number and number.args[:1] == (64,) else 2
            _check((len(args) - 2) // words, MAX_CASES, "cases in one switch")


def _check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLargeError(f"The SPIR-V module has {count} {what}; the limit is {limit}.")
