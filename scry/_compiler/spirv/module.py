"""A SPIR-V module as a list of instructions, with the indexes that every pass needs."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from scry._compiler.spirv.grammar import OPERANDS
from scry._compiler.spirv.names import Op
from scry._support import collector
from scry.errors import CompileError, UnsupportedError

MAGIC = 0x07230203
MAX_BYTES = 64 << 20
MAX_BOUND = 4_194_303  # The universal limit of the SPIR-V specification.
FIRST_EXTENDED = 4096  # Opcodes and enumerants from here up belong to extensions.
_HEADER_WORDS = 5

Decorations = dict[int, tuple[int, ...]]


class Instruction(NamedTuple):
    """One instruction. `type` and `id` are 0 where it has none; `args` are its other words."""

    op: int
    type: int = 0
    id: int = 0
    args: tuple[int, ...] = ()


class EntryPoint(NamedTuple):
    name: str
    model: int
    function: int
    interface: tuple[int, ...]


class Module:
    """An immutable module. A pass builds a new one with `replace`."""

    def __init__(
        self, version: tuple[int, int], bound: int, instructions: Iterable[Instruction]
    ) -> None:
        self.version = version
        self.bound = bound
        self.instructions = tuple(instructions)

    @classmethod
    def parse(cls, code: bytes) -> Module:
        """Split little-endian `code` into instructions. This checks the framing and no more."""
        words = _words(code)
        version = (words[1] >> 16 & 0xFF, words[1] >> 8 & 0xFF)
        if not (1, 0) <= version <= (1, 6):
            raise malformed(f"its version is {version[0]}.{version[1]}, not 1.0 to 1.6")
        if not 0 < words[3] <= MAX_BOUND:
            raise malformed(f"its id bound is {words[3]}, not 1 to {MAX_BOUND}")
        return cls(version, words[3], _instructions(words))

    def to_bytes(self) -> bytes:
        words = [MAGIC, self.version[0] << 16 | self.version[1] << 8, 0, self.bound, 0]
        for op, type_id, result, args in self.instructions:
            head = (type_id, result) if type_id else (result,) if result else ()
            words.append((1 + len(head) + len(args)) << 16 | op)
            words += head
            words += args
        return struct.pack(f"<{len(words)}I", *words)

    def replace(self, instructions: Iterable[Instruction], bound: int | None = None) -> Module:
        return Module(self.version, bound or self.bound, instructions)

    def with_entry_name(self, name: str) -> Module:
        """For a module of one entry point."""
        (old,), (point,) = self.find(Op.EntryPoint), self.entry_points
        new = old._replace(args=(*old.args[:2], *string_words(name), *point.interface))
        return self.replace(new if inst is old else inst for inst in self.instructions)

    def find(self, *ops: int) -> Iterator[Instruction]:
        """The instructions with one of these opcodes that stand before the first function."""
        return (inst for inst in self.preamble if inst.op in ops)

    @cached_property
    def preamble(self) -> tuple[Instruction, ...]:
        """Everything before the first function."""
        for index, inst in enumerate(self.instructions):
            if inst.op == Op.Function:
                return self.instructions[:index]
        return self.instructions

    @cached_property
    def functions(self) -> dict[int, tuple[Instruction, ...]]:
        """Each function by id, from its OpFunction to its OpFunctionEnd."""
        functions, start = {}, 0
        for index, inst in enumerate(self.instructions):
            if inst.op == Op.Function:
                start = index
            elif inst.op == Op.FunctionEnd:
                functions[self.instructions[start].id] = self.instructions[start : index + 1]
        return functions

    @cached_property
    def defs(self) -> dict[int, Instruction]:
        return {inst.id: inst for inst in self.instructions if inst.id}

    @cached_property
    def capabilities(self) -> frozenset[int]:
        return frozenset(word for inst in self.find(Op.Capability) for word in inst.args)

    @cached_property
    def extensions(self) -> frozenset[str]:
        return frozenset(read_string(inst.args)[0] for inst in self.find(Op.Extension))

    @cached_property
    def entry_points(self) -> tuple[EntryPoint, ...]:
        entries = []
        for inst in self.find(Op.EntryPoint):
            name, end = read_string(inst.args, 2)
            entries.append(EntryPoint(name, inst.args[0], inst.args[1], inst.args[end:]))
        return tuple(entries)

    @cached_property
    def names(self) -> dict[int, str]:
        """Of several names the first counts: after `const int B = A;`, glslang calls A both."""
        named = reversed(list(self.find(Op.Name)))
        return {inst.args[0]: read_string(inst.args, 1)[0] for inst in named}

    @cached_property
    def member_names(self) -> dict[tuple[int, int], str]:
        return {
            (inst.args[0], inst.args[1]): read_string(inst.args, 2)[0]
            for inst in self.find(Op.MemberName)
        }

    def decorations(self, target: int, member: int | None = None) -> Decorations:
        """The operands of each decoration on an id, or on a member of a struct type."""
        return self._decorations.get((target, member), {})

    def reachable(self, function: int) -> list[int]:
        """`function` and all that it calls, directly or not."""
        found = {function: None}
        pending = [function]
        while pending:
            for inst in self.functions[pending.pop()]:
                if inst.op == Op.FunctionCall and inst.args[0] not in found:
                    found[inst.args[0]] = None
                    pending.append(inst.args[0])
        return list(found)

    @cached_property
    def _decorations(self) -> dict[tuple[int, int | None], Decorations]:
        found: dict[tuple[int, int | None], Decorations] = {}
        for op, _, _, args in self.preamble:
            if op in (Op.Decorate, Op.DecorateId, Op.DecorateString):
                found.setdefault((args[0], None), {})[args[1]] = args[2:]
            elif op in (Op.MemberDecorate, Op.MemberDecorateString):
                found.setdefault((args[0], args[1]), {})[args[2]] = args[3:]
            elif op in (Op.GroupDecorate, Op.GroupMemberDecorate):
                targets: Iterable[tuple[int, int | None]] = (
                    ((target, None) for target in args[1:])
                    if op == Op.GroupDecorate
                    else zip(args[1::2], args[2::2], strict=False)
                )
                for target in targets:
                    found.setdefault(target, {}).update(found.get((args[0], None), {}))
        return found


def malformed(reason: str) -> CompileError:
    return CompileError(f"The SPIR-V module is malformed: {reason}.")


def read_string(words: Sequence[int], start: int = 0) -> tuple[str, int]:
    """The string at `words[start]`, and the index of the word after it."""
    rest = words[start:]
    raw = struct.pack(f"<{len(rest)}I", *rest)
    end = raw.find(0)
    if end < 0:
        raise malformed("a string has no end")
    return raw[:end].decode(errors="replace"), start + end // 4 + 1


def string_words(text: str) -> tuple[int, ...]:
    raw = text.encode()
    count = len(raw) // 4 + 1
    return struct.unpack(f"<{count}I", raw.ljust(4 * count, b"\0"))


def name_of(namespace: type, value: int) -> str:
    """The name of `value` in one of the classes of `scry._compiler.spirv.names`, for messages."""
    names = (name for name, number in vars(namespace).items() if name[0] != "_" and number == value)
    name = next(names, None)
    if name is None:
        return f"{namespace.__name__} {value}"
    return "Op" + name if namespace is Op else name


def _words(code: bytes) -> tuple[int, ...]:
    if len(code) > MAX_BYTES:
        raise CompileError(f"The SPIR-V module has {len(code)} bytes; the limit is {MAX_BYTES}.")
    if code[:4] != MAGIC.to_bytes(4, "little"):
        raise malformed("it doesn't start with the magic number")
    if len(code) % 4 or len(code) < 4 * _HEADER_WORDS:
        raise malformed(f"it is cut short at {len(code)} bytes")
    return struct.unpack(f"<{len(code) // 4}I", code)


def _unknown_opcode(op: int, at: int, before: list[Instruction]) -> Exception:
    extensions = [read_string(inst.args)[0] for inst in before if inst.op == Op.Extension]
    if op < FIRST_EXTENDED or not extensions:
        return malformed(f"opcode {op} at word {at} is not one of Vulkan's")
    return UnsupportedError(
        f"The shader uses opcode {op} of a SPIR-V extension, which scry doesn't support. "
        f"It declares {', '.join(extensions):.300}."
    )


# How many of the result type and the result id each opcode has.
_RESULT_WORDS = {op: kinds.count("IdResult") for op, kinds in OPERANDS.items()}

# Python's collector stops watching a plain tuple of ints, but not a named one. It would walk a long
# module's instructions again and again, though they can be part of no cycle.
_untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))


@collector.paused()
def _instructions(words: tuple[int, ...]) -> list[Instruction]:
    instructions: list[Instruction] = []
    make = tuple.__new__  # Skips the named tuple's slow constructor.
    at, total = _HEADER_WORDS, len(words)
    while at < total:
        op, end = words[at] & 0xFFFF, at + (words[at] >> 16)
        results = _RESULT_WORDS.get(op)
        if results is None:
            raise _unknown_opcode(op, at, instructions)
        if end > total or end <= at + results:
            raise malformed(f"{name_of(Op, op)} at word {at} is cut short")
        type_id = words[at + 1] if results == 2 else 0
        result = words[at + results] if results else 0
        if (results and not result) or (results == 2 and not type_id):
            raise malformed(f"{name_of(Op, op)} at word {at} uses id 0")
        instructions.append(make(Instruction, (op, type_id, result, words[at + 1 + results : end])))
        at = end
    any(map(_untrack, instructions))
    return instructions
