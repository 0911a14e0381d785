"""One file of a program with imports: what it imports, and what it declares."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator
from typing import NamedTuple

from scry._compiler.frontends.diagnostics import Fault
from scry._compiler.frontends.native.extension import native
from scry._compiler.frontends.tokens import Tokens, UnbalancedError
from scry._compiler.frontends.wgsl.imports.conditionals import TokenError, apply_conditionals
from scry._compiler.frontends.wgsl.imports.packages import Place
from scry._compiler.frontends.wgsl.macros import MAX_NESTING
from scry._compiler.frontends.wgsl.names import Names
from scry._compiler.frontends.wgsl.preprocessor import Line, Preprocessor

JOINER = "\u2237"  # It stands for "::", and makes one token of a whole path.
_SEPARATOR = re.compile(r"(?:(?<![ \t])[ \t]++)?::[ \t]*")
_SEGMENT = re.compile(r'[^\W\d]\w*|"[^"]+"')
# The arguments of these are keywords, whatever the module declares.
_WITHOUT_NAMES = ("builtin", "interpolate", "diagnostic")

Path = tuple[str, ...]


class LinkError(Exception):
    """`args[0]` is a `Fault`."""


class Import(NamedTuple):
    path: Path
    line: Line


class Module:
    """Its `items` are the statements at module scope, each with its attributes."""

    def __init__(self, place: Place, preprocessor: Preprocessor) -> None:
        self.place = place
        self.lines = preprocessor.output
        self.imports: dict[str, list[Import]] = {}
        """By the name that they bring into scope, or under "*"."""
        try:
            self.tokens = Tokens("\n".join(_SEPARATOR.sub(JOINER, e.text) for e in self.lines))
            apply_conditionals(self.tokens, preprocessor.holds)
            self._take_imports()
            self.tokens = Tokens(self.tokens.text())
        except UnbalancedError as failure:
            line = self.lines[failure.args[0]]
            raise LinkError(
                Fault("a bracket here has no partner", line.file, line.number)
            ) from None
        except TokenError as failure:
            raise LinkError(self.fault(*failure.args)) from None
        try:
            native.check_depth(text := self.tokens.text())
        except native.Error as failure:
            message, offset = failure.args
            line = self.lines[text.encode().count(b"\n", 0, offset)]
            raise LinkError(Fault(message, line.file, line.number)) from None
        self.names = Names(self.tokens)
        self.items = list(self._split())
        self.declared: dict[str, list[range]] = {}
        """The items that declare each name. There is one, unless the module is at fault."""
        starts = [item.start for item in self.items]
        for each in self.names.declarations:
            if not each.local:
                item = self.items[bisect.bisect(starts, each.span.start) - 1]
                self.declared.setdefault(self.tokens.words[each.name], []).append(item)

    def fault(self, message: str, at: int) -> Fault:
        line = self.lines[self.tokens.line_of(at)]
        return Fault(message, line.file, line.number, self.tokens.words[at].partition(JOINER)[0])

    def has_attribute(self, item: range, *names: str) -> bool:
        words = self.tokens.words
        head = range(item.start, self.tokens.next(item.start, "{", ";"))
        return any(words[at] == "@" and words[at + 1] in names for at in head)

    def global_names(self, item: range) -> Iterator[int]:
        """The tokens of an item that name something that isn't local."""
        words, skipped = self.tokens.words, 0
        for at in item:
            if words[at] in _WITHOUT_NAMES and words[at + 1] == "(":
                if words[at - 1] == "@" or at == item.start:
                    skipped = self.tokens.partner[at + 1]
            elif words[at] in ("enable", "requires") and at == item.start:
                return
            if at >= skipped and at in self.names.outer:
                yield at

    def _split(self) -> Iterator[range]:
        tokens, words, start = self.tokens, self.tokens.words, 0
        while words[start]:
            end = tokens.next(start, "{", ";")
            stop = min(max(end, tokens.partner.get(end, end)) + 1, len(words) - 1)
            yield range(start, stop)
            start = stop

    def _take_imports(self) -> None:
        """Note and remove the `import` statements, and naga_oil's words before `fn`."""
        tokens, words = self.tokens, self.tokens.words
        for at in tokens.find("virtual", "override"):
            if words[at + 1] == "fn":
                tokens.output[at] = ""
        for at in tokens.find("import"):
            end = tokens.next(at, ";")
            if words[end] != ";":
                raise TokenError("this import has no ';' at its end", at)
            self._read_list(range(at + 1, end), "", 0)
            is_published = words[at - 2 : at] == ["@", "publish"]
            tokens.replace(range(at - 2 * is_published, end + 1), "")

    def _read_list(self, span: range, prefix: str, depth: int) -> None:
        tokens, words, start = self.tokens, self.tokens.words, span.start
        if depth > MAX_NESTING:
            raise TokenError(f"imports are nested deeper than the limit of {MAX_NESTING}", start)
        while True:
            end = min(tokens.next(start, ",", ";"), span.stop)
            stop = min(tokens.next(start, "{", "as", ",", ";"), end)
            joined = prefix + " ".join(words[start:stop])
            joined = re.sub(f" ?{JOINER} ?", JOINER, joined)
            if words[stop] == "{" and tokens.partner[stop] == end - 1:
                self._read_list(range(stop + 1, end - 1), joined, depth + 1)
            else:
                self._add(tuple(joined.split(JOINER)), range(stop, end), start)
            start = end + 1
            if start >= span.stop:
                return

    def _add(self, path: Path, rest: range, at: int) -> None:
        words = self.tokens.words
        *parents, name = path
        is_path = all(map(_SEGMENT.fullmatch, parents if name == "*" else path))
        if len(rest) == 2 and words[rest[0]] == "as" and words[rest[1]].isidentifier():
            name = words[rest[1]]
        elif rest:
            is_path = False
        if not is_path:
            raise TokenError("expected an import such as a::b::{c, d as e}", at)
        self.imports.setdefault(name, []).append(Import(path, self.lines[self.tokens.line_of(at)]))
