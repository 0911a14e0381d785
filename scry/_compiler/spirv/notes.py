"""What a source says and SPIR-V has no word for, kept in the module as `OpModuleProcessed`.

So it travels wherever the module does: into the cache, a pickle, a bundle or `kernel.spirv`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.module import Instruction, Module, read_string, string_words
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.types import Struct, extent

PROBE = "scry_probe_"
"""What starts the names that `frontends/probes.py` adds to a source."""
ASSERTION = "scry: assertion"
"""The format by which `SCRY_ASSERT` prints."""

_PREFIX = "scry."


def with_notes(module: Module, kind: str, notes: Iterable[Sequence[str]]) -> Module:
    """Each note is some words, which hold no space."""
    editor = Editor(module)
    for words in notes:
        editor.annotate(Op.ModuleProcessed, *string_words(" ".join((_PREFIX + kind, *words))))
    return editor.finish(module.preamble, module.instructions[len(module.preamble) :])


def notes_on(module: Module, kind: str, subject: str | None) -> list[list[str]]:
    """The other words of each note that begins with `subject`. They may come from anyone."""
    found = (read_string(inst.args)[0].split() for inst in module.find(Op.ModuleProcessed))
    return [words[2:] for words in found if words[:2] == [_PREFIX + kind, subject]]


def is_note(inst: Instruction) -> bool:
    return inst.op == Op.ModuleProcessed and read_string(inst.args)[0].startswith(_PREFIX)


def with_defaults(module: Module, block: str, defaults: Mapping[str, bytes]) -> Module:
    """Let a call leave these members of a block out. Each has its bytes, up to its extent."""
    return with_notes(module, "default", ((block, n, data.hex()) for n, data in defaults.items()))


def defaults_of(module: Module, block: Struct) -> tuple[tuple[str, bytes], ...]:
    """The name and bytes of each member that has a default."""
    types = {member.name: member.type for member in block.members}
    found = {}
    for words in notes_on(module, "default", block.name):
        with suppress(ValueError, KeyError):
            name, digits = words
            if len(data := bytes.fromhex(digits)) == extent(types[name]):
                found[name] = data
    return tuple(found.items())
