"""Works out the constants that naga can't, or gets wrong, and writes them as plain numbers."""

from __future__ import annotations

import graphlib
import re
from contextlib import suppress

from scry._compiler.frontends.tokens import Tokens
from scry._compiler.frontends.wgsl.builtins import FUNCTIONS, Members, evaluate
from scry._compiler.frontends.wgsl.names import Declaration, Names
from scry._compiler.frontends.wgsl.probe import CONSTANT_KINDS, Probe
from scry._compiler.frontends.wgsl.values import NoValueError, Value

_VECTOR = re.compile(r"vec([234])[iufh]?")
_Split = tuple[str, Members]  # A call of `modf` or `frexp` for run time, and its result.


def fold_constants(tokens: Tokens, names: Names, probe: Probe) -> None:
    constants = {
        declared: [used for used in probe.named(declared.span) if used.kind in CONSTANT_KINDS]
        for declared in names.declarations
        if declared.kind in CONSTANT_KINDS
    }
    try:
        ordered = list(graphlib.TopologicalSorter(constants).static_order())
    except graphlib.CycleError:
        return
    folder = _Folder(tokens, names, probe)
    for declared in ordered:
        folder.fold(declared.span, declared)
    folder.fold(range(len(tokens.words)), None)
    folder.fold_conditions()
    folder.detach_lets()


def _starts_expression(words: list[str], at: int) -> bool:
    if words[at - 1] == "=":
        return words[at] != "=" and words[at - 2] not in ("=", "!", "<", ">")
    return words[at - 1] in ("(", "[", ",", ";", "if", "while", "return", "const_assert")


class _Folder:
    def __init__(self, tokens: Tokens, names: Names, probe: Probe) -> None:
        self._tokens, self._names, self._probe = tokens, names, probe
        self._tried: set[int] = set()
        self._splits: dict[Declaration, _Split] = {}

    def fold(self, span: range, owner: Declaration | None) -> None:
        """From the end, so that a call's arguments are folded before it."""
        words, uses = self._tokens.words, self._names.uses
        for at in reversed(span):
            used = uses.get(at)
            if used is None and words[at] not in FUNCTIONS and not words[at].startswith("vec"):
                continue
            if at in self._tried or not self._tokens.output[at]:
                continue
            self._tried.add(at)
            if used in self._splits:
                self._place(range(at, at + 1), self._splits[used], owner)
            elif words[at - 1] not in (".", "fn") and (used is None or used.kind == "alias"):
                with suppress(NoValueError):
                    self._call(at, owner)
        if owner and owner.kind == "override":
            with suppress(NoValueError):
                self._short_circuit(owner.initializer)
                self._probe.override(owner)  # Now, so that a long chain of them needs no recursion.

    def fold_conditions(self) -> None:
        """Each row of `&&` or `||` that rests on overrides, from the outermost in."""
        tokens, words = self._tokens, self._tokens.words
        starts: dict[int, int] = {}
        for at in tokens.find("&", "|"):
            if words[at + 1] == words[at]:
                starts.setdefault(tokens.next(at, ",", ";", "{"), at)
        for end, start in sorted(starts.items(), reverse=True):
            while start and not _starts_expression(words, start):
                start = min(start - 1, tokens.partner.get(start - 1, start))
            with suppress(NoValueError):
                needed = self._probe.needs(range(start, end))
                if tokens.output[start] and any(each.kind == "override" for each in needed):
                    self._short_circuit(range(start, end))

    def detach_lets(self) -> None:
        """After `let a = c;`, naga no longer takes a local `const c` for a constant.

        So such a `let` is given a copy of it, at module scope.
        """
        copied: set[Declaration] = set()
        for declared in self._names.declarations:
            if declared.kind == "let" and declared.initializer:
                with suppress(NoValueError):
                    local = {each for each in self._probe.needs(declared.initializer) if each.local}
                    if local:
                        self._tokens.replace(
                            declared.initializer, self._probe.text(declared.initializer)
                        )
                        copied |= local
        for declared in sorted(copied, key=lambda each: each.name):
            self._tokens.declare(self._probe.declaration(declared))

    def _call(self, at: int, owner: Declaration | None) -> None:
        tokens, probe, name = self._tokens, self._probe, self._tokens.words[at]
        opener = tokens.after_template(at)
        if tokens.words[opener] != "(":
            return
        call, items = range(at, tokens.partner[opener] + 1), list(tokens.items(opener))
        if name not in FUNCTIONS or at in self._names.uses:
            self._flatten(call, len(items))
            return
        overrides = probe.overrides(call)
        arguments = [probe.value(item) for item in items]
        if name == "bitcast":
            arguments.insert(0, probe.value(range(at + 2, opener - 1), "{}()"))
        result = evaluate(name, arguments)
        if isinstance(result, Value):
            probe.replace(call, result)
        elif not overrides:
            # An abstract result must become concrete where the struct is used whole.
            later = f"{name}(f32() + {tokens.flat(items[0])})"
            with suppress(NoValueError):
                later = f"{name}({arguments[0].to(result['fract'].kind).concrete().text()})"
            self._place(call, (later, result), owner)
        elif tokens.words[call.stop] == "." and tokens.words[call.stop + 1] in result:
            probe.replace(range(at, call.stop + 2), result[tokens.words[call.stop + 1]])

    def _flatten(self, call: range, arguments: int) -> None:
        """naga misreads a vector made from smaller ones, if those are zeros or made so in turn."""
        named = _VECTOR.fullmatch(self._tokens.words[call.start])
        if 1 < arguments < (int(named[1]) if named else 4) and (
            named or call.start in self._names.uses
        ):
            self._probe.replace(call, self._probe.value(call))

    def _short_circuit(self, span: range) -> None:
        """naga works out both sides of `&&` and `||` here, and so fails on `n == 0 || 1 / n`."""
        if re.search(r"&&|\|\|", self._tokens.flat(span)):
            self._probe.replace(span, self._probe.value(span))

    def _place(self, span: range, split: _Split, owner: Declaration | None) -> None:
        """The struct of `modf` or `frexp` has no name to write, so its uses get its members."""
        tokens, words = self._tokens, self._tokens.words
        while words[span.stop] == ")" and tokens.partner[span.stop] == span.start - 1:
            if words[span.start - 2].isidentifier() and words[span.start - 2] != "return":
                break
            span = range(span.start - 1, span.stop + 1)
        later, members = split
        if words[span.stop] == "." and words[span.stop + 1] in members:
            tokens.replace(range(span.start, span.stop + 2), members[words[span.stop + 1]].text())
        elif owner and owner.kind == "const" and owner.initializer == span:
            self._splits[owner] = split
            tokens.replace(owner.span[:-1], "const_assert true")
        else:
            tokens.replace(span, later)
