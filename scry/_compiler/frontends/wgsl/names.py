"""Which declaration each name in a WGSL module stands for. It knows scopes, but no types."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

from scry._compiler.frontends.tokens import Tokens

_KEYWORDS = frozenset({"const", "let", "var", "override", "alias", "struct", "fn"})


@dataclass(frozen=True, eq=False)
class Declaration:
    kind: str
    """Its keyword, or "parameter"."""
    name: int
    span: range
    """From its keyword to its `;` or `}`."""
    local: bool
    type: range
    initializer: range
    """Each is empty if there is none."""


class Names:
    def __init__(self, tokens: Tokens) -> None:
        self.declarations: list[Declaration] = []
        self.uses: dict[int, Declaration] = {}
        """By token. One that isn't here is predeclared, or not a name."""
        self.globals: dict[str, Declaration] = {}
        self._tokens = tokens
        self._scopes: list[list[str]] = []
        self._visible: defaultdict[str, list[Declaration]] = defaultdict(list)
        words = tokens.words
        self.outer = set(self._walk())
        """The tokens that may name something, and name nothing local."""
        for at in sorted(self.outer):
            if words[at] in self.globals:
                self.uses[at] = self.globals[words[at]]

    def _walk(self) -> list[int]:
        """Resolves the local names, and gives the tokens that may be global ones."""
        tokens, words = self._tokens, self._tokens.words
        others: list[int] = []
        headers: Counter[int] = Counter()  # A `for` or `fn` has a scope, which ends with its block.
        ending: dict[int, Declaration] = {}  # A name is in scope from the end of its declaration.
        named = -1
        in_case = False  # There, a name before a colon is used and not declared.
        for at, word in enumerate(words):
            in_case = word == "case" or (in_case and word != "{")
            if at in ending:
                self._bind(ending.pop(at))
            if word in _KEYWORDS and words[at + 1]:
                declaration = self._declare(at)
                named = declaration.name
                if declaration.local:
                    ending[declaration.span.stop - 1] = declaration
                else:
                    self.globals[words[named]] = declaration
            if word in ("for", "fn") and words[block := tokens.next(at, "{")] == "{":
                self._scopes.append([])
                headers[tokens.partner[block]] += 1
                if word == "fn" and words[at + 2] == "(":
                    ending |= self._parameters(at + 2)
            elif word == "{":
                self._scopes.append([])
            elif word == "}":
                for _ in range(1 + headers[at]):
                    for name in self._scopes.pop():
                        self._visible[name].pop()
            elif word and at != named and words[at - 1] not in (".", "@"):
                if words[at + 1] == ":" and not in_case:
                    continue
                if self._visible.get(word):
                    self.uses[at] = self._visible[word][-1]
                else:
                    others.append(at)
        return others

    def _declare(self, at: int) -> Declaration:
        tokens, kind = self._tokens, self._tokens.words[at]
        name = tokens.after_template(at)
        end = tokens.next(name, "{" if kind in ("struct", "fn") else ";")
        equals = end if kind in ("struct", "fn") else tokens.next(name, "=", ";")
        end = max(end, tokens.partner.get(end, end))
        type_, initializer = range(name + 2, equals), range(equals + 1, end)
        declared = Declaration(
            kind, name, range(at, end + 1), bool(self._scopes), type_, initializer
        )
        self.declarations.append(declared)
        return declared

    def _parameters(self, opener: int) -> dict[int, Declaration]:
        found = {}
        for item in self._tokens.items(opener):
            colon = self._tokens.next(item.start, ":")
            type_ = range(colon + 1, item.stop)
            found[item.stop] = Declaration("parameter", colon - 1, item, True, type_, range(0))
        return found

    def _bind(self, declaration: Declaration) -> None:
        if self._scopes:
            name = self._tokens.words[declaration.name]
            self._scopes[-1].append(name)
            self._visible[name].append(declaration)
