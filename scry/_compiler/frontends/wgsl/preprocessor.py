"""A C preprocessor for WGSL, which keeps each line's origin.

glslang's own rejects WGSL's literals, and those for C know neither its nested comments nor its
Unicode names. It also takes naga_oil's directives, and writes their imports as WESL's.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scry._compiler.frontends import diagnostics
from scry._compiler.frontends.comments import blank_comments
from scry._compiler.frontends.diagnostics import DEFINES, Fault
from scry._compiler.frontends.files import IncludeError, Includer
from scry._compiler.frontends.languages import WGSL
from scry._compiler.frontends.wgsl.conditions import evaluate
from scry._compiler.frontends.wgsl.macros import MacroError, Macros, UnfinishedCall
from scry.errors import CompileError

_DIRECTIVE = re.compile(r"\s*#\s*(\w*)(.*)")
_HEADER = re.compile(r'"([^"]+)"|<([^>]+)>')
_DEFINED = re.compile(r"\bdefined\b\s*(?:\(\s*(\w+)\s*\)|(\w+))")
_MAX_CALL_LINES = 256

MODULE_SYNTAX = re.compile(r"::|@\s*(?:if|elif|else)\b|\bimport\b|\b(?:virtual|override)\s+fn\b")
_OIL_SYNTAX = re.compile(r"#\s*(?:\{|define_import_path\b)|=\s*#\w")
_ELSE_IF = re.compile(r"\s+(if|ifdef|ifndef)\b(.*)")
_VALUE = re.compile(r'"[^"]*"|#\s*(?:\{\s*(\w+)\s*\}|([^\W\d]\w*))')
_BARE_IMPORT = re.compile(r'([\w./-]+)|"([^"]+)"')
_OLD_IMPORT = re.compile(r'([\w:]+|"[^"]+")\s+(?!as\b)(\w[\w\s,]*)')  # `#import a::b c, d`
_QUALIFIER = re.compile(r'(?<![\w:])(\w++|"[^"\n]*+")\s*+::')
_DECLARING = r"\b(?:const|let|var|override|fn|struct|alias)\b"
_OWN_NAMES = re.compile(
    rf"{_DECLARING}\s*+(?:<[^<>;]*+>\s*+)?(\w+)|\bcase\b[^{{}};]*|::\s*+(\w+)|\b(\w++)(?=\s*+:)"
    rf"|\bimport\b((?:(?!{_DECLARING})[\w\s:,{{}}])*+)"
)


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


def preprocess(includer: Includer, defines: Sequence[tuple[str, str]]) -> Preprocessor:
    """Read the main file."""
    state = Preprocessor(includer, diagnostics.defines_text(defines), Macros())
    state.run(DEFINES, state.defines, 0)
    state.run(includer.file, includer.sources[includer.file], 0)
    return state


class Preprocessor:
    def __init__(self, includer: Includer, defines: str, macros: Macros) -> None:
        self.output: list[Line] = []
        """The lines of code, with directives obeyed and comments gone."""
        self.defines = defines
        self._includer = includer
        self._macros = macros
        self._imported: set[str] = set()

    def fork(self) -> Preprocessor:
        """For another module, which starts with the macros that this one has ended with."""
        return Preprocessor(self._includer, self.defines, self._macros.fork())

    def holds(self, condition: str) -> bool:
        return self._test("if", condition)

    def value(self, name: str) -> str | None:
        """What a macro expands to."""
        return self._macros.expand(name) if name in self._macros else None

    def error(self, faults: Sequence[Fault]) -> CompileError:
        return diagnostics.error(faults, {**self._includer.sources, DEFINES: self.defines})

    def run(self, file: str, text: str, depth: int) -> None:
        groups: list[_Conditional] = []
        text = blank_comments(text, nested=True)
        spared = _own_names(text)
        qualifiers = set(_QUALIFIER.findall(text) if "import" in text else ())
        lines = _logical_lines(text)
        number = 1
        try:
            for number, line in lines:
                directive = _DIRECTIVE.match(line)
                active = not groups or groups[-1].active
                if directive is None or self._is_value(directive):
                    if active:
                        expanded = self._expand(line, number, lines, spared)
                        self.output.append(Line(expanded, file, number))
                elif directive[1] in ("if", "ifdef", "ifndef"):
                    taken = active and self._test(directive[1], directive[2])
                    groups.append(_Conditional(number, taken, taken or not active))
                elif directive[1] in ("elif", "else", "endif"):
                    self._branch(groups, directive[1], directive[2])
                elif active and directive[1] == "import":
                    self._import(Line(directive[2], file, number), lines, qualifiers, depth)
                elif active:
                    self._obey(directive[1], directive[2].strip(), file, depth)
            if groups:
                number = groups[-1].line
                raise MacroError("this #if has no #endif")
        except (MacroError, IncludeError) as failure:
            raise self.error([Fault(str(failure), file, number)]) from None

    def _is_value(self, directive: re.Match[str]) -> bool:
        """Whether a line starts with naga_oil's `#NAME` or `#{NAME}`."""
        name, rest = directive.groups()
        return name in self._macros and not name.islower() if name else rest.startswith("{")

    def _insert_value(self, found: re.Match[str]) -> str:
        if not (name := found[1] or found[2]):
            return found[0]  # A string.
        if (value := self.value(name)) is None:
            raise MacroError(f"{found[0]} has no value. Pass {name} in defines.")
        return value or "true"

    def _import(
        self, first: Line, rest: Iterator[tuple[int, str]], qualifiers: set[str], depth: int
    ) -> None:
        """A bare name that the file never puts before `::` is included, once."""
        text = first.text.strip().removesuffix(";").rstrip()
        bare = _BARE_IMPORT.fullmatch(text)
        if bare and text not in qualifiers:
            self._include_once(bare[1] or bare[2], depth + 1)
            return
        if old := _OLD_IMPORT.fullmatch(text):
            text = f"{old[1]}::{{{old[2]}}}"
        lines = [first._replace(text=f"import {text}")]
        unclosed = text.count("{") - text.count("}")
        while unclosed > 0:
            number, text = next(rest, (0, "#"))
            if _DIRECTIVE.match(text):
                raise MacroError("this #import lacks a '}'")
            unclosed += text.count("{") - text.count("}")
            lines.append(Line(text, first.file, number))
        lines[-1] = lines[-1]._replace(text=lines[-1].text.removesuffix(";") + ";")
        self.output += lines

    def _include_once(self, name: str, depth: int) -> None:
        endings = ("",) if name.endswith(WGSL.extensions) else WGSL.extensions
        for each in (name + ending for ending in endings):
            if path := self._includer.holds(each, depth):
                if path not in self._imported:
                    self._imported.add(path)
                    self.run(*self._includer.include(each, False, depth), depth)
                return
        raise MacroError(
            f"cannot find the import '{name}{endings[0]}'. Add its folder to include_dirs."
        )

    def _expand(
        self, line: str, number: int, rest: Iterator[tuple[int, str]], spared: Container[str]
    ) -> str:
        if "/*" in line:
            raise MacroError("this comment is never closed")
        # A macro's arguments may continue on later lines.
        for _ in range(_MAX_CALL_LINES):
            try:
                return self._macros.expand(_VALUE.sub(self._insert_value, line), number, spared)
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
        if kind == "else" and (chained := _ELSE_IF.match(text)):
            kind, text = chained.groups()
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
        elif kind not in ("pragma", "line", "warning", "define_import_path") and (kind or text):
            raise MacroError(f"unknown directive #{kind}")


def _name(kind: str, text: str) -> str:
    if not text.strip().isidentifier():
        raise MacroError(f"#{kind} expects one name")
    return text.strip()


def _own_names(code: str) -> set[str]:
    """What a WESL or naga_oil file declares or imports, which no macro replaces.

    There, `defines` are flags and values of their own kind, as in `const N = #{N};`.
    """
    if not (MODULE_SYNTAX.search(code) or _OIL_SYNTAX.search(code)):
        return set()
    return set(re.findall(r"\w+", " ".join(map(" ".join, _OWN_NAMES.findall(code)))))


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines that aren't blank, joined where they end in a backslash, by their first's number."""
    pieces: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = line.rstrip()
        if line.endswith("\\"):
            pieces.append(line[:-1])
        elif line or pieces:
            yield number - len(pieces), "".join(pieces) + line
            pieces.clear()
