"""Small rewritings of valid WGSL that naga refuses."""

from __future__ import annotations

from collections.abc import Mapping

from scry._compiler.frontends.tokens import Tokens
from scry._compiler.frontends.wgsl.names import Names
from scry._compiler.frontends.wgsl.questions import question

_SEVERITIES = ("error", "warning", "info", "off")
_TAKE_A_LANE = (
    "subgroupBroadcast", "subgroupShuffle", "subgroupShuffleUp", "subgroupShuffleDown",
    "subgroupShuffleXor", "quadBroadcast",
)  # fmt: skip


def drop_diagnostics(tokens: Tokens) -> None:
    """They filter only messages about uniformity, of which naga gives none for compute."""
    words = tokens.words
    for at in tokens.find("diagnostic"):
        if words[at - 1] == "@" and words[at + 1] == "(" and words[at + 2] in _SEVERITIES:
            tokens.replace(range(at - 1, tokens.partner[at + 1] + 1), "")


def enclose_assertions(tokens: Tokens) -> None:
    """naga takes the bracket in `const_assert (a) == b` to enclose the whole."""
    for at in tokens.find("const_assert"):
        if condition := range(at + 1, tokens.next(at, ";")):
            tokens.wrap(condition, "(", ")")


def convert_lanes(tokens: Tokens, names: Names) -> None:
    """naga wants a lane's number as `u32`, even where it is a plain `1`."""
    for _, opener in _calls(tokens, names, *_TAKE_A_LANE):
        for item in list(tokens.items(opener))[1:]:
            tokens.wrap(item, "u32(", ")")


def widen_exponents(tokens: Tokens, names: Names, types: Mapping[int, str]) -> None:
    """naga gives `frexp` of an `f16` an exponent of 16 bits, so that is done in `f32`."""
    made = set()
    for at, _ in _calls(tokens, names, "frexp") if tokens.find("f16") else ():
        half = types.get(at)
        if half is None:
            tokens.output[at] = question(at)
        elif "f16" in half:
            tokens.output[at] = name = f"scry_frexp{half[3:4]}"
            if name not in made:
                tokens.declare(
                    f"struct {name}_result {{ fract: {half}, exp: {half.replace('f16', 'i32')} }} "
                    f"fn {name}(x: {half}) -> {name}_result {{ "
                    f"let wide = frexp({half.replace('f16', 'f32')}(x)); "
                    f"return {name}_result({half}(wide.fract), wide.exp); }}"
                )
            made.add(name)


def _calls(tokens: Tokens, names: Names, *builtins: str) -> list[tuple[int, int]]:
    words = tokens.words
    found = (at for at in tokens.find(*builtins) if at not in names.uses and words[at - 1] != "fn")
    return [(at, at + 1) for at in found if words[at + 1] == "(" and tokens.output[at + 1]]
