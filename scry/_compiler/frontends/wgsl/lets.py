"""naga gives a `let` no name in SPIR-V, so for a trace each is copied to a variable."""

from __future__ import annotations

import dataclasses

from scry._compiler.frontends.shader import Shader
from scry._compiler.frontends.tokens import Tokens
from scry._compiler.frontends.wgsl.compile import specialize

PREFIX = "scry_let_"


def named(shader: Shader) -> Shader:
    tokens = Tokens(shader.wgsl or "")
    words = tokens.words
    for at in tokens.find("let"):
        end, value = tokens.next(at, ";"), tokens.next(at, "=") + 1
        if words[at - 1] != "(" and words[value] != "&" and words[end] == ";":
            tokens.output[end] += f" var {PREFIX}{words[at + 1]} = {words[at + 1]};"
    return specialize(dataclasses.replace(shader, wgsl=tokens.text()), dict(shader.applied))
