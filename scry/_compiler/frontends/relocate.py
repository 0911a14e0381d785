"""Shorten a shader's file names, so that it is the same wherever and however it was built."""

from __future__ import annotations

import dataclasses
import ntpath
import os
import re
from collections.abc import Callable, Sequence

from scry._compiler.frontends.shader import Shader
from scry._compiler.spirv.module import Instruction, read_string, string_words
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.notes import is_note
from scry._compiler.spirv.outline import split

# What another compiler leaves in a module. A format of debugPrintf is a string too, but has a %.
_ABSOLUTE = re.compile(r"(/|\\\\|[A-Za-z]:[\\/])[^%\n]*\.\w+")


def relocate(shader: Shader, include_dirs: Sequence[str]) -> Shader:
    """Name each file relative to the main file's folder, or to the include folder that has it."""
    roots = [os.path.dirname(shader.file), *include_dirs]
    names: dict[str, str] = {}
    for file in (shader.file, *shader.sources):
        if file not in names:
            names[file] = _unique(file if file.startswith("<") else _relative(file, roots), names)

    def rename(text: str) -> str:
        if shader.traits.binary and _ABSOLUTE.fullmatch(text):
            return ntpath.basename(text)
        return names.get(text, text)

    return dataclasses.replace(
        shader,
        file=names[shader.file],
        spirv=_rewrite(shader.spirv, rename),
        sources={names[file]: text for file, text in shader.sources.items()},
    )


def _relative(file: str, roots: Sequence[str]) -> str:
    candidates = []
    for root in roots:
        try:
            candidates.append(os.path.relpath(file, root or os.curdir).replace(os.sep, "/"))
        except ValueError:  # On another drive.
            continue
    nearest = min(candidates, key=lambda name: name.count("../"), default="../../")
    # Climbing far and coming down again would spell out an absolute path.
    return os.path.basename(file) if nearest.startswith("../../") else nearest


def _unique(name: str, names: dict[str, str]) -> str:
    candidate, count = name, 1
    while candidate in names.values():
        count += 1
        candidate = f"{name} ({count})"
    return candidate


def _rewrite(spirv: bytes, rename: Callable[[str], str]) -> bytes:
    def rewritten(inst: Instruction) -> Instruction:
        if inst.op != Op.String:
            return inst
        old = read_string(inst.args)[0]
        return inst if rename(old) == old else inst._replace(args=string_words(rename(old)))

    module, code = split(spirv)
    # OpModuleProcessed records another compiler's command line.
    kept = (inst for inst in module.instructions if inst.op != Op.ModuleProcessed or is_note(inst))
    result = module.replace(map(rewritten, kept))
    return spirv if result.instructions == module.instructions else result.to_bytes() + code
