"""A C preprocessor for WGSL, which keeps each line's origin.

glslang's own rejects WGSL's literals, and those for C know neither its nested comments nor its
Unicode names.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scry._compiler.frontends import diagnostics
from scry._compiler.frontends.comments import blank_comments
from scry._compiler.frontends.diagnostics import DEFINES, Fault
from scry._compiler.frontends.files import IncludeError, Includer
from scry._compiler.frontends.wgsl.conditions import evaluate
from scry._compiler.frontends.wgsl.macros import MacroError, Macros, UnfinishedCall

_DIRECTIVE = re.compile(r"\s*#\s*(\w*)(.*)")
_HEADER = re.compile(r'"([^"]+)"|<([^>]+)>')
_DEFINED = re.compile(r"\bdefined\b\s*(?:\(\s*(\w+)\s*\)|(\w+))")
_MAX_CALL_LINES = 256


class Line(NamedTuple):
    """A line of output, and where it came from."""

    text: str
    file: str
    number: int


@dataclass
class _Conditional:
    line: int
    active: bool
    decided: bool  # a branch has been taken, or the whole group is skipped
    in_else: bool = False


def preprocess(includer: Includer, defines: Sequence[tuple[str, str]]) -> list[Line]:
    """The main file's lines of code, with directives obeyed and comments gone."""
    state = _Preprocessor(includer, diagnostics.defines_text(defines))
    state.run(DEFINES, state.defines, 0)
    state.run(includer.file, includer.sources[includer.file], 0)
    return state.output


class _Preprocessor:
    def __init__(self, includer: Includer, defines: str) -> None:
        self.output: list[Line] = []
        self.defines = defines
        self._includer = includer
        self._macros = Macros()

    def run(self, file: str, text: str, depth: int) -> None:
        groups: list[_Conditional] = []
        lines = _logical_lines(text)
        number = 1
        try:
            for number, line in lines:
                directive = _DIRECTIVE.match(line)
                active = not groups or groups[-1].active
                if directive is None:
                    if active:
                        self.output.append(Line(self._expand(line, number, lines), file, number))
                elif directive[1] in ("if", "ifdef", "ifndef"):
                    taken = active and self._test(directive[1], directive[2])
                    groups.append(_Conditional(number, taken, taken or not active))
                elif directive[1] in ("elif", "else", "endif"):
                    self._branch(groups, directive[1], directive[2])
                elif active:
                    self._obey(directive[1], directive[2].strip(), file, depth)
            if groups:
                number = groups[-1].line
                raise MacroError("this #if has no #endif")
        except (MacroError, IncludeError) as failure:
            sources = {**self._includer.sources, DEFINES: self.defines}
            raise diagnostics.error([Fault(str(failure), file, number)], sources) from None

    def _expand(self, line: str, number: int, rest: Iterator[tuple[int, str]]) -> str:
        if "/*" in line:
            raise MacroError("this comment is never closed")
        # A macro's arguments may continue on later lines.
        for _ in range(_MAX_CALL_LINES):
            try:
                return self._macros.expand(line, number)
            except UnfinishedCall:
                _, more = next(rest, (0, "#"))
                if _DIRECTIVE.match(more):
                    raise
                line += " " + more
        raise MacroError(f"a macro call is longer than the limit of {_MAX_CALL_LINES} lines")

    def _test(self, kind: str, text: str) -> bool:
        if kind in ("if", "elif"):
            text = _DEFINED.sub(lambda m: str(int((m[1] or m[2]) in self._macros)), text)
            return evaluate(self._macros.expand(text)) != 0
        return (_name(kind, text) in self._macros) == (kind == "ifdef")

    def _branch(self, groups: list[_Conditional], kind: str, text: str) -> None:
        if not groups:
            raise MacroError(f"#{kind} has no #if")
        group = groups[-1]
        if kind == "endif":
            groups.pop()
            return
        if group.in_else:
            raise MacroError(f"#{kind} follows #else")
        group.in_else = kind == "else"
        group.active = not group.decided and (group.in_else or self._test(kind, text))
        group.decided |= group.active

    def _obey(self, kind: str, text: str, file: str, depth: int) -> None:
        if kind == "define":
            self._macros.define(text, given=file == DEFINES)
        elif kind == "undef":
            self._macros.undefine(_name(kind, text))
        elif kind == "include":
            header = _HEADER.fullmatch(text) or _HEADER.fullmatch(self._macros.expand(text))
            if header is None:
                raise MacroError('#include expects "file" or <file>')
            found = self._includer.include(header[1] or header[2], not header[1], depth + 1)
            self.run(*found, depth + 1)
        elif kind == "error":
            raise MacroError(f"#error {text}")
        elif kind in ("version", "extension"):
            raise MacroError(f"#{kind} belongs to GLSL, but this source is compiled as WGSL")
        elif kind not in ("pragma", "line", "warning") and (kind or text):
            raise MacroError(f"unknown directive #{kind}")


def _name(kind: str, text: str) -> str:
    if not text.strip().isidentifier():
        raise MacroError(f"#{kind} expects one name")
    return text.strip()


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines that aren't blank, joined where they end in a backslash, by their first's number."""
    pieces: list[str] = []
    for number, line in enumerate([*blank_comments(text, nested=True).split("\n"), ""], 1):
        line = line.rstrip()
        if line.endswith("\\"):
            pieces.append(line[:-1])
        elif line or pieces:
            yield number - len(pieces), "".join(pieces) + line
            pieces.clear()
