"""Which files in a folder are kernels, and what they are called."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from scry._compiler.frontends import files, languages
from scry._compiler.frontends.comments import blank_comments
from scry.errors import ArgumentError, CompileError

_EXTENSION = "|".join(map(re.escape, languages.SHADER_EXTENSIONS))
_SUFFIXES = re.compile(rf"(?i)(?<=.)(\.comp)?({_EXTENSION})\Z")
_HEADER = re.compile(
    r"(?i)\.(hlsli|cginc|slangh)\Z"
)  # Never a kernel, but it may hold one's entry.
_YIELDING = (languages.HLSL, languages.SLANG)
_OTHER_STAGE = re.compile(r"(?i)\.(vert|frag|geom|tesc|tese)\.\w+\Z")
_INCLUDE = re.compile(r'#[ \t]*include[ \t]*["<]([^">\n]+)')
_BARE_IMPORT = re.compile(r"(?m)^[ \t]*#[ \t]*import[ \t]+(\w+)[ \t;]*$")
_GODOT_STAGE = re.compile(r"#\[[ \t]*(vertex|fragment)\b")
_ENTRY = re.compile("|".join(filter(None, (e.entry_mark for e in languages.SHADER_LANGUAGES))))
_VERSION = re.compile(r"#[ \t]*version\b")


class _Text(NamedTuple):
    includes: list[str]
    has_entry: bool
    has_version: bool
    empty: bool


def stem(path: str) -> str:
    """A file's name without the extensions that give its language."""
    name = files.printable(os.path.basename(path))
    short = _SUFFIXES.sub("", name)
    return short if short != name else os.path.splitext(name)[0]


def find_kernels(folder: str, skip: Collection[str] = ()) -> list[str]:
    """The shaders in a folder and below it, less those that only serve as includes.

    `skip` holds the real paths of folders to leave out.
    """
    paths = sorted(_walk(folder, skip))
    texts = {os.path.normpath(path): _scan(path) for path in paths}
    by_name: dict[str, list[str]] = {}
    for path in texts:
        by_name.setdefault(os.path.basename(path), []).append(path)

    def resolve(path: str, name: str) -> list[str]:
        beside = os.path.normpath(os.path.join(os.path.dirname(path), name))
        found = [beside] if beside in texts else by_name.get(os.path.basename(name), [])
        return [other for other in found if other != path]

    uses = {
        path: [found for name in text.includes for found in resolve(path, name)]
        for path, text in texts.items()
    }
    included = {path for found in uses.values() for path in found}

    def reaches_entry(path: str) -> bool:
        seen, pending = {path}, [path]
        while pending:
            new = set(uses[pending.pop()]) - seen
            seen |= new
            pending += new
        return any(texts[each].has_entry for each in seen)

    def is_kernel(path: str) -> bool:
        text = texts[path]
        if _HEADER.search(path):
            return False
        if path in included:
            return text.has_entry and (text.has_version or languages.of_path(path) in _YIELDING)
        # A file that was meant as a kernel is kept, so that its fault is reported.
        meant = text.has_version or text.empty or ".comp" in os.path.basename(path).lower()
        return meant or reaches_entry(path)

    return _without_translations([path for path in paths if is_kernel(os.path.normpath(path))])


def _without_translations(paths: list[str]) -> list[str]:
    """`--emit` writes `stem.hlsl`, or `stem.entry.hlsl`, which would clash with its source."""
    for language in _YIELDING:
        others = {stem(path) for path in paths if languages.of_path(path) is not language}
        paths = [
            path
            for path in paths
            if languages.of_path(path) is not language
            or others.isdisjoint((stem(path), stem(path).rpartition(".")[0]))
        ]
    return paths


def _walk(folder: str, skip: Collection[str]) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise ArgumentError(f"Cannot read the folder '{error.filename}': {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and os.path.realpath(os.path.join(parent, name)) not in skip
        ]
        for name in names:
            path = os.path.join(parent, name)
            wanted = (_SUFFIXES.search(name) or _HEADER.search(name)) and not _OTHER_STAGE.search(
                name
            )
            if wanted and not name.startswith(".") and os.path.isfile(path):
                yield path


def _scan(path: str) -> _Text:
    compiler_decides = _Text([], has_entry=True, has_version=False, empty=False)
    language = languages.HLSL if _HEADER.search(path) else languages.of_path(path)
    if language is None or language.binary:
        return compiler_decides
    try:
        text = files.decode(files.read(path), path)
    except (OSError, CompileError):
        return compiler_decides
    code = blank_comments(text, nested=language.nested_comments)
    if _GODOT_STAGE.search(code):
        return _Text([], has_entry=False, has_version=False, empty=False)
    includes = [name.replace("\\", "/") for name in _INCLUDE.findall(code)]
    includes += [f"{n}.wgsl" for n in _BARE_IMPORT.findall(code) if f"{n}::" not in code]
    return _Text(includes, bool(_ENTRY.search(code)), bool(_VERSION.search(code)), not text.strip())
