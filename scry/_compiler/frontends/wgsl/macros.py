"""Macro definition and expansion, by C's rules."""

from __future__ import annotations

import copy
import re
from collections.abc import Container
from dataclasses import dataclass

MAX_EXPANSION = 1_000_000  # tokens that macros may produce in one compile
MAX_NESTING = 64  # macro calls within the arguments of macro calls

_TOKEN = re.compile(r'\s+|[^\W\d]\w*|\.?\d(?:[eEpP][+-]|[\w.])*|"[^"]*"|##|.')
_NAME = re.compile(r"[^\W\d]\w*")
_DEFINITION = re.compile(r"([^\W\d]\w*)(?:\(([^()]*)\)|(?![\w(]))(.*)")
_OPERATORS = frozenset("+-*/&|")

# A token, and the macros that produced it and so may not expand within it again.
_Token = tuple[str, frozenset[str]]
_FRESH: frozenset[str] = frozenset()


class MacroError(Exception):
    """A fault in a directive or a macro call. The preprocessor adds the line."""


class UnfinishedCall(MacroError):
    """The text ends inside a macro call."""


@dataclass(frozen=True)
class _Macro:
    parameters: tuple[str, ...] | None
    body: tuple[str, ...]


class Macros:
    """The macros in force."""

    def __init__(self) -> None:
        self._table = {"__LINE__": _Macro(None, ("0",))}
        self._given: set[str] = set()
        self._budget = MAX_EXPANSION

    def __contains__(self, name: str) -> bool:
        return name in self._table

    def fork(self) -> Macros:
        """A copy, whose definitions leave this one alone."""
        return copy.deepcopy(self, {id(macro): macro for macro in self._table.values()})

    def define(self, text: str, *, given: bool) -> None:
        """Obey `#define text`. One `given` by the caller wins over the source's own default."""
        found = _DEFINITION.fullmatch(text)
        if found is None:
            raise MacroError("#define expects a name, then any parameters in parentheses")
        name, listed, body = found.groups()
        parameters = None
        if listed is not None:
            parameters = tuple(p.strip() for p in listed.split(",")) if listed.strip() else ()
            if not all(map(str.isidentifier, parameters)) or len({*parameters}) < len(parameters):
                raise MacroError(f"the parameters of macro '{name}' must be distinct names")
        body = " ".join(body.split()).replace(" ##", "##").replace("## ", "##")
        if body.startswith("##") or body.endswith("##"):
            raise MacroError("'##' needs a token on each side")
        macro = _Macro(parameters, tuple(_TOKEN.findall(body)))
        if given:
            self._given.add(name)
        if self._table.setdefault(name, macro) != macro and name not in self._given:
            raise MacroError(f"macro '{name}' is redefined differently; #undef it first")

    def undefine(self, name: str) -> None:
        """Obey `#undef name`."""
        self._table.pop(name, None)
        self._given.discard(name)

    def expand(self, text: str, line: int = 0, spared: Container[str] = ()) -> str:
        """`text` with its macros replaced, but for the `spared` names."""
        if self._table.keys().isdisjoint(_NAME.findall(text)):
            return text
        self._table["__LINE__"] = _Macro(None, (str(line),))
        pieces: list[str] = []
        origin = _FRESH
        tokens = [(t, frozenset([t]) if t in spared else _FRESH) for t in _TOKEN.findall(text)]
        for token, hidden in self._expand(tokens, 0):
            if hidden is not origin and pieces and _would_merge(pieces[-1][-1], token[0]):
                pieces.append(" ")
            pieces.append(token)
            origin = hidden
        return "".join(pieces)

    def _expand(self, tokens: list[_Token], depth: int) -> list[_Token]:
        if depth > MAX_NESTING:
            raise MacroError(f"macro calls are nested deeper than the limit of {MAX_NESTING}")
        pending = tokens[::-1]
        output = []
        while pending:
            name, hidden = token = pending.pop()
            macro = None if name in hidden else self._table.get(name)
            if macro is None or (macro.parameters is not None and not _opens_call(pending)):
                output.append(token)
                continue
            arguments: dict[str, list[_Token]] = {}
            if macro.parameters is not None:
                arguments, closing = _take_arguments(name, macro.parameters, pending)
                hidden &= closing
            body = self._substitute(macro, arguments, hidden | {name}, depth)
            pending += reversed(body)
        return output

    def _substitute(
        self, macro: _Macro, arguments: dict[str, list[_Token]], hidden: frozenset[str], depth: int
    ) -> list[_Token]:
        output: list[_Token] = []
        expanded: dict[str, list[_Token]] = {}
        joinable = False  # the token before "##" wasn't an empty argument
        self._spend(len(hidden) + sum(map(len, arguments.values())))
        for at, word in enumerate(macro.body):
            if word == "##":
                continue
            pasted = at > 0 and macro.body[at - 1] == "##"
            if word not in arguments:
                tokens = [(word, hidden)]
            else:
                raw = pasted or macro.body[at + 1 : at + 2] == ("##",)
                if not raw and word not in expanded:
                    expanded[word] = self._expand(arguments[word], depth + 1)
                source = arguments[word] if raw else expanded[word]
                merged = {own: own | hidden for own in {own for _, own in source}}
                tokens = [(text, merged[own]) for text, own in source]
            if pasted and joinable and tokens:
                tokens[0] = (output.pop()[0] + tokens[0][0], hidden)
            joinable = bool(tokens) or (pasted and joinable)
            self._spend(sum(1 + len(text) // 8 for text, _ in tokens))
            output += tokens
        return output

    def _spend(self, tokens: int) -> None:
        self._budget -= tokens
        if self._budget < 0:
            raise MacroError(f"macros expand to more than the limit of {MAX_EXPANSION} tokens")


def _would_merge(left: str, right: str) -> bool:
    """Whether two characters from different tokens would be read as one token."""
    return {left, right} <= _OPERATORS or f"_{left}{right}".isidentifier()


def _opens_call(pending: list[_Token]) -> bool:
    return next((text for text, _ in reversed(pending) if not text.isspace()), "") == "("


def _take_arguments(
    name: str, parameters: tuple[str, ...], pending: list[_Token]
) -> tuple[dict[str, list[_Token]], frozenset[str]]:
    """Remove a call's arguments from `pending`. Also gives the closing bracket's hidden set."""
    while pending.pop()[0] != "(":
        pass
    arguments: list[list[_Token]] = [[]]
    depth = 0
    while pending:
        text, hidden = token = pending.pop()
        depth += (text == "(") - (text == ")")
        if depth < 0:
            break
        if text == "," and depth == 0:
            arguments.append([])
        elif arguments[-1] or not text.isspace():
            arguments[-1].append(token)
    else:
        raise UnfinishedCall(f"the call of macro '{name}' has no closing ')'")
    for argument in arguments:
        while argument and argument[-1][0].isspace():
            argument.pop()
    if not parameters and arguments == [[]]:
        arguments = []
    if len(arguments) != len(parameters):
        raise MacroError(f"macro '{name}' takes {len(parameters)} arguments, not {len(arguments)}")
    return dict(zip(parameters, arguments, strict=True)), hidden
