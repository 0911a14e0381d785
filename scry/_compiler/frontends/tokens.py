"""WGSL or GLSL as a list of tokens that can be edited without moving any line."""

from __future__ import annotations

import bisect
import copy
import itertools
import re
from collections.abc import Iterator
from functools import cached_property

# A number, a word, a string, or any one sign. So `>>=` is three tokens with no space between.
_TOKEN = re.compile(
    r"(0[xX][0-9a-fA-F.]*(?:[pP][+-]?[0-9]+)?\w*|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\w*"
    r'|[^\s\x00-/:-@\[-^`{-\x7f\u200e\u200f]+|"[^"\n]*"|[^\s\u200e\u200f])'
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_TEMPLATED = re.compile(r"array|vec[234]|mat[234]x[234]|atomic|bitcast|ptr|var")


class UnbalancedError(Exception):
    """The brackets don't pair up, which the compiler is left to explain.

    `args[0]` is the index of the line that has the first such bracket.
    """


class Tokens:
    """`words` are the tokens as written, and `output` what each has become."""

    def __init__(self, text: str) -> None:
        pieces = _TOKEN.split(text)
        # The empty word at the end is the neighbour of both the first and the last token.
        self.words = [*pieces[1::2], ""]
        self._spaces = pieces[::2]
        self.output = self.words.copy()
        self.partner: dict[int, int] = {}
        """For each bracket, where its other half is."""
        opened: list[int] = []
        for at, word in enumerate(self.words):
            if word in _CLOSERS:
                opened.append(at)
            elif word in (")", "]", "}"):
                if not opened or _CLOSERS[self.words[opened[-1]]] != word:
                    raise UnbalancedError(self.line_of(at))
                self.partner[at] = opened.pop()
                self.partner[self.partner[at]] = at
        if opened:
            raise UnbalancedError(self.line_of(opened[-1]))

    def line_of(self, at: int) -> int:
        """The index of the line that a token is on."""
        return self._lines[at]

    def on_line(self, line: int | None) -> range:
        """The tokens on the line with this index."""
        if line is None:
            return range(0)
        return range(bisect.bisect_left(self._lines, line), bisect.bisect(self._lines, line))

    @cached_property
    def _lines(self) -> list[int]:
        return list(itertools.accumulate(space.count("\n") for space in self._spaces))

    def fork(self) -> Tokens:
        """A copy, whose edits leave this one alone."""
        other = copy.copy(self)
        other.output = self.output.copy()
        return other

    def text(self) -> str:
        return "".join(map(str.__add__, self._spaces, self.output))

    def token_at(self, offset: int) -> int:
        """The token that a byte of `text()` came from."""
        sizes = (len((a + b).encode()) for a, b in zip(self._spaces, self.output, strict=True))
        return bisect.bisect(list(itertools.accumulate(sizes)), offset)

    def piece(self, at: int, text: str | None = None) -> str:
        """A token's output, or `text` in its place, after a space if it had any."""
        return " " * bool(self._spaces[at]) + (self.output[at] if text is None else text)

    def flat(self, span: range) -> str:
        """The output of some tokens, on one line."""
        return "".join(map(self.piece, span))

    def replace(self, span: range, text: str) -> None:
        self.output[span.start : span.stop] = [text] + [""] * (len(span) - 1)

    def wrap(self, span: range, before: str, after: str) -> None:
        self.output[span.start] = before + self.output[span.start]
        self.output[span.stop - 1] += after

    def declare(self, text: str) -> None:
        """Add to the end of the module."""
        self.output[-1] += f" {text}"

    def find(self, *wanted: str) -> list[int]:
        """Where these words stand, and have not been replaced."""
        return [at for at, word in enumerate(self.words) if word in wanted and self.output[at]]

    def next(self, at: int, *wanted: str) -> int:
        """The first of these words from `at` on, outside any brackets; else the enclosing end."""
        words = self.words
        while words[at] not in wanted and words[at] not in ("", ")", "]", "}"):
            at = self.partner.get(at, at) + 1
        return at

    def after_template(self, at: int) -> int:
        """The end of the word at `at`, with its `<...>` if it has one."""
        depth = 0
        while self.words[at]:
            if self.words[at + 1] == "<" and _TEMPLATED.fullmatch(self.words[at]):
                depth += 1
            depth -= self.words[at] == ">"
            at = max(at, self.partner.get(at, at)) + 1
            if depth <= 0:
                break
        return at

    def items(self, opener: int) -> Iterator[range]:
        """What the commas part, in the brackets that open here."""
        start = at = opener + 1
        end = self.partner[opener]
        while at < end:
            if self.words[at] == ",":
                yield range(start, at)
                start = at = at + 1
            else:
                at = self.after_template(at)
        if start < end:
            yield range(start, end)

    def attribute(self, span: range, name: str) -> range | None:
        """The whole of `@name(...)`, if it is in `span`."""
        for at in span:
            if self.words[at : at + 3] == ["@", name, "("]:
                return range(at, self.partner[at + 2] + 1)
        return None
