"""Hiding comments without moving any other character."""

from __future__ import annotations

import re

_OPENER = re.compile(r'//[^\n]*|/\*|"[^"\n]*"')
_WGSL_OPENER = re.compile(r'//[^\n\v\f\r\x85\u2028\u2029]*|/\*|"[^"\n]*"')
_DELIMITER = re.compile(r"/\*|\*/")
_CLOSER = re.compile(r"\*/")


def blank_comments(text: str, *, nested: bool) -> str:
    """`text` with spaces for its comments. Block comments nest in WGSL, and not in GLSL.

    WGSL also has more kinds of line break. A comment that never ends keeps its opening "/*", so
    that the compiler reports it.
    """
    pieces = []
    position = 0
    while opener := (_WGSL_OPENER if nested else _OPENER).search(text, position):
        start, end = opener.span()
        if opener[0].startswith('"'):
            start = end
        elif opener[0] == "/*":
            depth = 1
            for delimiter in (_DELIMITER if nested else _CLOSER).finditer(text, end):
                depth += 1 if delimiter[0] == "/*" else -1
                if depth == 0:
                    end = delimiter.end()
                    break
            else:
                start, end = end, len(text)
        blanks = "\n".join(" " * len(line) for line in text[start:end].split("\n"))
        pieces += [text[position:start], blanks]
        position = end
    return "".join(pieces) + text[position:]
