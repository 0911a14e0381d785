"""The declarations of uniforms and buffers in preprocessed GLSL, as tokens that can be edited."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from scry._compiler.frontends.tokens import Tokens

QUALIFIERS = frozenset({
    "uniform", "buffer", "const", "in", "out", "inout", "highp", "mediump", "lowp", "precise",
    "readonly", "writeonly", "restrict", "volatile", "nonprivate", "nontemporal", "coherent",
    "devicecoherent", "queuefamilycoherent", "workgroupcoherent", "subgroupcoherent",
})  # fmt: skip
_MARK = re.compile(r"(?m)^[ \t]*#.*|[{};]")
_DIRECTIVES = re.compile(r"(?:\s*+#.*+)*+\s*+")
_RESOURCE = re.compile(r"\b(?:uniform|buffer)\b")


class Declarator(NamedTuple):
    """One of the names in `float a, b[2] = ...;`."""

    name: int
    sizes: range
    initializer: range
    end: int
    """Its `,` or `;`."""


def first_statement(text: str, start: int = 0) -> int:
    """Where the directives and spaces from `start` on end."""
    found = _DIRECTIVES.match(text, start)
    return found.end() if found else start


def resource_statements(text: str) -> Iterator[slice]:
    """The statements outside functions that hold the word `uniform` or `buffer`."""
    start = depth = opened = 0
    for mark in _MARK.finditer(text):
        sign = mark[0]
        if sign == "{":
            opened = opened if depth else mark.start()
            depth += 1
        elif sign == "}":
            depth -= 1
            if not depth and _MARK.sub("", text[start:opened]).rstrip().endswith((")", "]")):
                start = mark.end()  # It was a function's body.
        elif sign == ";" and not depth:
            start = first_statement(text, start)
            if _RESOURCE.search(text, start, mark.start()):
                yield slice(start, mark.end())
            start = mark.end()


class Declaration:
    """One statement: its qualifiers, a type or a block, and then names."""

    def __init__(self, text: str) -> None:
        self.tokens = tokens = Tokens(text)
        words, at = tokens.words, 0
        self.qualifiers: list[str] = []
        self.layout: dict[str, range] = {}
        """The tokens of each item in `layout(...)`, by its name in lower case."""
        self._layouts: list[range] = []
        while words[at] in QUALIFIERS or words[at : at + 2] == ["layout", "("]:
            if words[at] == "layout":
                self._layouts.append(range(at, tokens.partner[at + 1] + 1))
                self.layout |= {words[item.start].lower(): item for item in tokens.items(at + 1)}
                at = self._layouts[-1].stop
            else:
                self.qualifiers.append(words[at])
                at += 1
        self.type = at
        """The first token after the qualifiers: a type, a block's name, `struct` or `;`."""
        brace = tokens.next(at, "{", "=")
        self.body = range(brace, tokens.partner[brace] + 1) if words[brace] == "{" else None
        self.type_sizes = self._sizes(self.body.stop if self.body else at + 1)

    def declarators(self) -> list[Declarator]:
        """None at all if they are malformed, which the compiler is left to explain."""
        tokens, words, found = self.tokens, self.tokens.words, []
        at = self.type_sizes.stop
        while at < len(words) - 1:
            sizes, end = self._sizes(at + 1), tokens.next(at, ",", ";")
            if not words[at].isidentifier() or words[sizes.stop] not in ("=", ",", ";"):
                return []
            found.append(Declarator(at, sizes, range(sizes.stop + 1, end), end))
            at = end + 1
        return found

    def value(self, name: str) -> str | None:
        """The expression in `layout(name = ...)`."""
        return self.tokens.flat(self.layout[name][2:]) if name in self.layout else None

    def drop_layout(self, *names: str) -> None:
        """Remove these items from `layout(...)`."""
        tokens = self.tokens
        for layout in self._layouts if self.layout.keys() & names else ():
            items = tokens.items(layout.start + 1)
            kept = [tokens.flat(i) for i in items if tokens.words[i.start].lower() not in names]
            tokens.replace(layout, f"layout({','.join(kept)})" if kept else "")

    def _sizes(self, start: int) -> range:
        at = start
        while self.tokens.words[at : at + 1] == ["["]:
            at = self.tokens.partner[at] + 1
        return range(start, at)
