"""Has naga parse a module, rewritten wherever naga would refuse it or get it wrong.

Nothing here moves a token to another line, so naga's errors keep theirs. Where a rewriting needs a
type, naga's error for the text so far gives it, and the module is parsed again.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from scry._compiler.frontends.native.extension import native
from scry._compiler.frontends.tokens import Tokens, UnbalancedError
from scry._compiler.frontends.wgsl import statements
from scry._compiler.frontends.wgsl.alignment import align_members
from scry._compiler.frontends.wgsl.constants import fold_constants
from scry._compiler.frontends.wgsl.indices import supply_indices
from scry._compiler.frontends.wgsl.names import Names
from scry._compiler.frontends.wgsl.probe import Probe
from scry._compiler.frontends.wgsl.questions import answer, concrete
from scry._compiler.frontends.wgsl.swizzles import assign_swizzles, find_assignments
from scry._compiler.frontends.wgsl.tables import split_tables

# A shader needn't ask for these, as it couldn't when wgpu's extensions had no names.
_EXTENSIONS = "enable wgpu_f64, wgpu_binding_array; "
_NOT_A_MEMBER = re.compile("invalid left-hand side of assignment|must be a reference")


class ParseError(Exception):
    """`args` are naga's message, the offset of the byte at fault or None, and the text."""


def parse_text(text: str, overrides: Mapping[str, float]) -> tuple[native.WgslModule, str]:
    """The module for these values of the overrides, and the text that its offsets are in."""
    text = _EXTENSIONS + text
    try:
        native.check_depth(text)
        rewriter = _Rewriter(Tokens(text), overrides)
    except UnbalancedError:
        rewriter = None
    except native.Error as failure:
        raise ParseError(*failure.args, text) from None
    while True:
        text = rewriter.text() if rewriter else text
        try:
            module = native.parse_wgsl(text)
        except native.Error as failure:
            if not (rewriter and rewriter.learn(*failure.args)):
                raise ParseError(*failure.args, text) from None
        else:
            if not (rewriter and rewriter.align(module)):
                return module, text


class _Rewriter:
    def __init__(self, tokens: Tokens, overrides: Mapping[str, float]) -> None:
        self._tokens = self._last = tokens
        self._names = names = Names(tokens)
        self._probe = Probe(tokens, names, overrides)
        self._types: dict[int, str] = {}
        self._aligned = False
        fold_constants(tokens, names, self._probe)
        statements.drop_diagnostics(tokens)
        statements.enclose_assertions(tokens)
        statements.convert_lanes(tokens, names)
        supply_indices(tokens, names)

        self._assignments = find_assignments(tokens)
        words = tokens.words
        structs = (each.span for each in names.declarations if each.kind == "struct")
        members = {words[at - 1] for span in structs for at in span if words[at] == ":"}
        candidates = (at for each in self._assignments for at in each.swizzles)
        self._swizzles = {at for at in candidates if words[at] not in members}

    def text(self) -> str:
        """With the rewritings that rest on what has been learnt."""
        tokens = self._last = self._tokens.fork()
        split_tables(tokens, self._names, self._probe, self._types)
        statements.widen_exponents(tokens, self._names, self._types)
        assign_swizzles(tokens, self._names, self._assignments, self._swizzles)
        return tokens.text()

    def learn(self, message: str, offset: int | None) -> bool:
        """Whether naga's error for the last text calls for another."""
        if offset is not None and _NOT_A_MEMBER.search(message):
            at = self._last.token_at(offset)
            for target, _, swizzles in self._assignments:
                unknown = [each for each in swizzles if each not in self._swizzles]
                if unknown and at in target:
                    self._swizzles.add(unknown[-1])
                    return True
        if (found := answer(message)) and found[0] not in self._types:
            self._types[found[0]] = concrete(found[1])
            return True
        return False

    def align(self, module: native.WgslModule) -> bool:
        """Whether the module's structs call for another text."""
        done, self._aligned = self._aligned or not self._tokens.find("align"), True
        return not done and align_members(module, self._tokens, self._names, self._probe)
