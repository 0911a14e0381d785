"""A module's declarations without its code, which is most of it and costly to read in Python."""

from __future__ import annotations

import struct

from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Op

_HEADER_BYTES = 20
_FIRST_WORD = struct.Struct("<HH")  # An instruction's opcode and its length in words.


def split(spirv: bytes) -> tuple[Module, bytes]:
    """Everything up to and including the first OpFunction, and the bytes after that."""
    at = _HEADER_BYTES
    while at + 4 <= len(spirv):
        op, words = _FIRST_WORD.unpack_from(spirv, at)
        at = at + 4 * words if words else len(spirv)  # The reader explains a length of zero.
        if op == Op.Function:
            break
    return Module.parse(spirv[:at]), spirv[at:]


def outline(spirv: bytes) -> Module:
    """glslang's module, with a `main` that only mentions each variable.

    Whatever reflection would refuse in the whole module, it refuses in this too.
    """
    head, _ = split(spirv)  # glslang writes `main` first.
    mentions = [
        Instruction(Op.CopyObject, variable.type, head.bound + 1 + at, (variable.id,))
        for at, variable in enumerate(head.find(Op.Variable))
    ]
    label, end = Instruction(Op.Label, 0, head.bound), map(Instruction, (Op.Return, Op.FunctionEnd))
    body = [label, *mentions, *end]
    return head.replace([*head.instructions, *body], head.bound + len(body))
