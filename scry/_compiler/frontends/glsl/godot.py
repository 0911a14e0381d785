"""Godot's shader files: GLSL after `#[compute]`, with named sets of macros under `#[versions]`."""

from __future__ import annotations

import re
from typing import NamedTuple, NoReturn

from scry._compiler.frontends import detect, diagnostics
from scry._compiler.frontends.comments import blank_comments
from scry._compiler.frontends.options import Options

_SECTION = re.compile(r"(?m)^[ \t]*#\[[ \t]*(\w+)[ \t]*\]")
_VERSION = re.compile(r'\s*([A-Za-z_]\w*)\s*=\s*"((?:[^"\\]|\\.)*)"\s*;?\s*')
_PLACE = re.compile(r"[ \t]*#?[ \t]*VERSION_DEFINES\b")
_MACRO = re.compile(r"#\s*define\s+(\w+)")
_ESCAPES = {"n": "\n", "t": "\t"}
_STAGES = ("vertex", "fragment", "tesselation_control", "tesselation_evaluation")


class Source(NamedTuple):
    text: str
    """Plain GLSL, whose lines have the file's numbers."""
    version: str | None = None
    versions: tuple[str, ...] = ()
    """Each is an entry point. There are none if `defines` has taken their place."""


def read(text: str, file: str, options: Options) -> Source:
    """The version that `entry` names. Otherwise the first, unless `defines` has one's macro."""
    if "#[" not in text or not _SECTION.search(code := blank_comments(text, nested=False)):
        return Source(text)

    def refuse(message: str, number: int) -> NoReturn:
        raise diagnostics.error([diagnostics.Fault(message, file, number)], {file: text})

    # Godot's own comments may be left out, as lines keep their numbers and columns.
    lines, section = code.split("\n"), ""
    versions: dict[str, tuple[int, str]] = {}
    for number, line in enumerate(lines, 1):
        if found := _SECTION.match(line):
            if found[1] in _STAGES:
                refuse(detect.wrong_stage(found[1].replace("_", " ")), number)
            if (section, found[1]) not in (
                ("", "versions"),
                ("", "compute"),
                ("versions", "compute"),
            ):
                refuse("expected #[versions], if any, and then one #[compute]", number)
            section, lines[number - 1] = found[1], line[found.end() :]
        elif section == "versions" and line.strip():
            if not (found := _VERSION.fullmatch(line)):
                refuse('expected a version, such as fast = "#define FAST";, or #[compute]', number)
            macros = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), found[2])
            versions[found[1]], lines[number - 1] = (number, macros), ""
    if section != "compute":
        refuse("the file has no #[compute] section", 1)

    own = {name for _, macros in versions.values() for name in _MACRO.findall(macros)}
    if options.entry not in versions and not own.isdisjoint(dict(options.defines)):
        versions = {}
    version = options.entry if options.entry in versions else next(iter(versions), None)
    origin, macros = versions[version] if version else (0, "")
    inserted = "".join(f"#line {origin}\n{line}\n" for line in macros.splitlines())
    for number, line in enumerate(lines, 1):
        if found := _PLACE.match(line):
            lines[number - 1] = f"{inserted}#line {number}\n" * bool(inserted) + line[found.end() :]
    return Source("\n".join(lines), version, tuple(versions))
