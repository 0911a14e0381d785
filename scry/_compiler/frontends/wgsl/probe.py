"""Asks naga for the value of an expression, in a module made of just the declarations it needs."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from scry._compiler.frontends.native.extension import native
from scry._compiler.frontends.tokens import Tokens
from scry._compiler.frontends.wgsl.names import Declaration, Names
from scry._compiler.frontends.wgsl.questions import answer, concrete, question
from scry._compiler.frontends.wgsl.values import FLOAT, INT, NoValueError, Value

CONSTANT_KINDS = ("const", "override", "alias", "struct")


class Probe:
    def __init__(self, tokens: Tokens, names: Names, overrides: Mapping[str, float]) -> None:
        self._tokens, self._names, self._given = tokens, names, overrides
        self._overrides: dict[Declaration, Value] = {}
        self._replaced: dict[int, list[Declaration]] = {}  # The overrides that each names.

    def needs(self, span: range) -> list[Declaration]:
        """The declarations that some tokens rest on, but not those that an override rests on."""
        found: dict[Declaration, None] = {}
        pending = [span]
        while pending:
            for used in self.named(pending.pop()):
                if used.kind not in CONSTANT_KINDS:
                    raise NoValueError
                if used not in found and used.kind != "override":
                    pending.append(used.span)
                found[used] = None
        return list(found)

    def named(self, span: range) -> list[Declaration]:
        uses, output = self._names.uses, self._tokens.output
        kept = [uses[at] for at in span if at in uses and output[at] == self._tokens.words[at]]
        return kept + [each for at in span if output[at] for each in self._replaced.get(at, ())]

    def overrides(self, span: range) -> list[Declaration]:
        return [each for each in self.needs(span) if each.kind == "override"]

    def replace(self, span: range, value: Value) -> None:
        """The new text still names the overrides, so that naga sees what rests on them."""
        overrides = self._replaced[span.start] = self.overrides(span)
        condition = " | ".join(f"bool({self._name(each)})" for each in overrides)
        self._tokens.replace(span, value.text(condition))

    def value(self, span: range, form: str = "{}") -> Value:
        """Overrides count as constants, and one that has no value yet as 1."""
        declarations = " ".join(map(self.declaration, self.needs(span)))
        start = f"enable f16, wgpu_f64; {declarations} const scry_value"
        expression, type_ = form.format(self.text(span)), ""
        try:
            native.wgsl_constant(f"{start} = {question(1)}({expression});", "")
        except native.Error as failure:
            _, type_ = answer(failure.args[0]) or (0, "")
        with suppress(native.Error):
            # naga doesn't keep an abstract constant, so that is asked for in the widest type.
            text = f"{start}: {concrete(type_, 64)} = {expression};"
            if found := type_ and native.wgsl_constant(text, "scry_value"):
                kind, shape, numbers = found
                kind = next((each for each in (INT, FLOAT) if each in type_), kind)
                return Value.of(kind, np.reshape(numbers, shape))
        raise NoValueError

    def text(self, span: range) -> str:
        """Some tokens as they must be at module scope, where local constants have other names."""
        tokens, uses = self._tokens, self._names.uses
        renamed = {at for at in span if at in uses and tokens.output[at] == tokens.words[at]}
        return "".join(
            tokens.piece(at, self._name(uses[at]) if at in renamed else None) for at in span
        )

    def declaration(self, declared: Declaration) -> str:
        """As it must be at module scope."""
        if declared.kind == "override":
            return f"const {self._name(declared)} = {self.override(declared).text()};"
        rest = self.text(range(declared.name + 1, declared.span.stop))
        return f"{declared.kind} {self._name(declared)}{rest}"

    def override(self, declared: Declaration) -> Value:
        if declared not in self._overrides:
            given = self._given.get(self._name(declared))
            typed = self.value(declared.type, "{}()") if declared.type else None
            if typed and (given is not None or not declared.initializer):
                value = Value.of(typed.kind, 1)
            else:
                value = self.value(declared.initializer)
                value = value.to(typed.kind) if typed else value.concrete()
            self._overrides[declared] = value if given is None else Value.of(value.kind, given)
        return self._overrides[declared]

    def _name(self, declared: Declaration) -> str:
        name = self._tokens.words[declared.name]
        return f"scry_{declared.name}_{name}" if declared.local else name
