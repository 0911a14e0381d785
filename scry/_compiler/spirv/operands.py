"""What the words of an instruction are, from the grammar."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from scry._compiler.spirv.grammar import MASKS, OPERANDS, PARAMETERS
from scry._compiler.spirv.module import Instruction, Module, malformed, name_of, read_string
from scry._compiler.spirv.names import Op
from scry.errors import CompileError

ID_KINDS = frozenset({"IdRef", "IdScope", "IdMemorySemantics"})
EXT_INSTS = frozenset({Op.ExtInst, Op.ExtInstWithForwardRefsKHR})
GLSL_SET = "GLSL.std.450"
_DEBUG_SETS = ("NonSemantic.", "OpenCL.DebugInfo.100", "DebugInfo")
_PAIRS = {
    "PairLiteralIntegerIdRef": ("CaseLiteral", "IdRef"),
    "PairIdRefLiteralInteger": ("IdRef", "LiteralInteger"),
    "PairIdRefIdRef": ("IdRef", "IdRef"),
}


class Operand(NamedTuple):
    """`args[start:end]` of an instruction is one operand of this kind of the grammar."""

    kind: str
    start: int
    end: int


def operands(inst: Instruction, module: Module) -> list[Operand]:
    """Split `inst.args` into operands. Raises CompileError if they don't fit the grammar."""
    args, at, found = inst.args, 0, []
    pending = list(_kinds(OPERANDS[inst.op]))
    while pending:
        kind = pending.pop()
        if kind[-1] in "?*":
            if at < len(args):
                pending += (kind, kind[:-1]) if kind[-1] == "*" else (kind[:-1],)
            continue
        if kind in _PAIRS:
            pending += reversed(_PAIRS[kind])
            continue
        end = at + 1
        if kind == "LiteralString" and at < len(args):
            end = read_string(args, at)[1]
        elif kind == "LiteralContextDependentNumber":
            end = at + _literal_words(inst.type, module)
        elif kind == "CaseLiteral":
            selector = module.defs.get(args[0])
            end = at + _literal_words(selector.type if selector else 0, module)
        if end > len(args):
            raise fault(inst, f"lacks an operand ({kind})")
        if kind in PARAMETERS:
            for value in reversed(enumerants(kind, args[at])):
                pending += _kinds(PARAMETERS[kind].get(value, ""))
        elif kind == "LiteralSpecConstantOpInteger":
            if args[at] not in OPERANDS or args[at] == Op.SpecConstantOp:
                raise fault(inst, f"has {args[at]} for an operation, which isn't one")
            pending += _kinds(OPERANDS[args[at]])
        found.append(Operand(kind, at, end))
        at = end
    if at < len(args):
        raise fault(inst, f"has {len(args) - at} words too many")
    return found


def id_operands(inst: Instruction, module: Module) -> Sequence[int]:
    """The indexes into `inst.args` of the words that are ids."""
    if only_ids(inst.op):
        return range(len(inst.args))
    if inst.op in (Op.Load, Op.Store) and len(inst.args) == inst.op - Op.Load + 1:
        return range(len(inst.args))  # The usual case: no memory operands.
    return [start for kind, start, _ in operands(inst, module) if kind in ID_KINDS]


def used_ids(inst: Instruction, module: Module) -> Sequence[int]:
    """The ids among `inst.args`."""
    indexes = id_operands(inst, module)
    return inst.args if len(indexes) == len(inst.args) else [inst.args[at] for at in indexes]


def replace_ids(inst: Instruction, module: Module, new_ids: Mapping[int, int]) -> Instruction:
    """`inst` with the ids among its `args` that are keys of `new_ids` replaced."""
    if new_ids.keys().isdisjoint(inst.args):
        return inst
    args = list(inst.args)
    for at in id_operands(inst, module):
        args[at] = new_ids.get(args[at], args[at])
    return inst._replace(args=tuple(args))


@cache
def only_ids(op: int) -> bool:
    """Whether every word of this opcode's `args` is an id."""
    kinds = {kind.rstrip("?*") for kind in _kinds(OPERANDS[op])}
    return kinds <= ID_KINDS | {"PairIdRefIdRef"}


def enumerants(kind: str, word: int) -> list[int]:
    """The values of an enumeration that a word stands for: itself, or each bit of a mask."""
    if kind in MASKS:
        return [1 << bit for bit in range(word.bit_length()) if word >> bit & 1]
    return [word]


def imports(module: Module) -> dict[int, str]:
    """The name of each imported instruction set, by id."""
    return {inst.id: read_string(inst.args)[0] for inst in module.find(Op.ExtInstImport)}


def non_semantic_sets(module: Module) -> set[int]:
    """The ids of the imported sets whose instructions can go without changing a result."""
    return {set_id for set_id, name in imports(module).items() if name.startswith(_DEBUG_SETS)}


def fault(inst: Instruction, reason: str) -> CompileError:
    """The error for a malformed instruction. `reason` follows the instruction's name."""
    result = f" %{inst.id}" if inst.id else "".join(f" {word}" for word in inst.args[:3])
    return malformed(f"`{name_of(Op, inst.op)}{result}` {reason}")


@cache
def _kinds(signature: str) -> tuple[str, ...]:
    """The kinds that make up `args`, last first."""
    return tuple(kind for kind in reversed(signature.split()) if not kind.startswith("IdResult"))


def _literal_words(type_id: int, module: Module) -> int:
    number = module.defs.get(type_id)
    wide = number and number.op in (Op.TypeInt, Op.TypeFloat) and number.args[:1] > (32,)
    return 2 if wide else 1
