"""Finds the statement of a GLSL source that crashes glslang, which can't say so itself."""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable

from scry._compiler.frontends.native import workers


def find_crash(text: str, compile_: Callable[[str], object]) -> int | None:
    """The index of the `;` that ends the shortest start of preprocessed `text` that crashes."""
    ends: list[tuple[int, int]] = []  # Each statement's end, and the blocks that are open there.
    blocks = parentheses = 0
    for sign in re.finditer(r"[;{}()]", text):
        blocks += (sign[0] == "{") - (sign[0] == "}")
        parentheses += (sign[0] == "(") - (sign[0] == ")")
        if sign[0] == ";" and not parentheses:
            ends.append((sign.start(), blocks))

    def crashes(end: tuple[int, int]) -> bool:
        try:
            compile_(text[: end[0] + 1] + "}" * end[1])
        except workers.CrashError:
            return True
        except workers.RefusedError:
            pass
        return False

    at = bisect.bisect_left(ends, True, key=crashes)
    return ends[at][0] if at < len(ends) else None
