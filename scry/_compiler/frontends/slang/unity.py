"""Unity's `.compute` files, whose pragmas list the kernels and set macros for each."""

from __future__ import annotations

import re
from collections.abc import Mapping

from scry._compiler.frontends.comments import blank_comments
from scry._compiler.frontends.slang.hlsl import SHAPES

_KERNEL = re.compile(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+kernel[ \t]+(\w+)(.*)")
_VARIANTS = re.compile(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+multi_compile(?:_local)?[ \t]+(.*)")
# Unity stores a `half` in 32 bits.
_HALVES = {f"half{shape}": f"float{shape}" for shape in SHAPES}


def kernels(text: str) -> dict[str, dict[str, str]]:
    """Each kernel, with the macros that follow its name."""
    found: dict[str, dict[str, str]] = {}
    for name, rest in _KERNEL.findall(blank_comments(text, nested=False)):
        macros = re.findall(r"(\w+)(?:=(\S*))?", rest)
        found.setdefault(name, {macro: value or "1" for macro, value in macros})
    return found


def defines(text: str, own: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """A kernel's macros. Of each set of variants the first is on, unless one is `given`."""
    chosen = {**_HALVES, **own, **given}
    for line in _VARIANTS.findall(blank_comments(text, nested=False)):
        keywords = re.findall(r"\w+", line)
        if keywords and keywords[0].strip("_") and chosen.keys().isdisjoint(keywords):
            chosen[keywords[0]] = "1"
    return chosen
