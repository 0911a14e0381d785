"""Moves the statements of a long function into short ones, each of which is called once.

To find an expression's type, naga steps over all earlier expressions of its function, so its time
grows with the square of a function's length. Drivers inline the pieces again.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from scry._compiler.codegen.text.code import Code, indented

LONG = 4000  # Lines. Up to here naga wastes less time than it takes to write them.
PIECE = 400
_NAME = re.compile(r"\b(?:v|left|local)\d+\b")
_DECLARATION = re.compile(r"(?:let|var|var<function>) (\w+)(?:: ([^=]+?))?(?: = (.*))?;")
_JUMP = re.compile(r"\b(break|continue|return);")


@dataclass
class _Braces:
    """Braces that are still open. Positions are in the lines that have been kept."""

    is_loop: bool
    start: int
    """Of the statements that may yet be moved together."""
    jumps: set[str] = field(default_factory=set)
    """Those that leave the braces."""
    left: bool = False
    """Whether one is in the current statement, which must then stay."""


def outline(code: Code, parameters: Mapping[str, str]) -> list[str]:
    """Shortens `code`, and gives the declarations that it then needs.

    `parameters` has the type of each built-in value that the code may name.
    """
    if len(code.lines) <= LONG:
        return []
    pieces: list[list[str]] = []
    heads: list[str] = []
    kept: list[str] = []
    stack = [_Braces(False, 0)]
    for at, line in enumerate(code.lines):
        inner = stack[-1]
        if at in code.boundaries:
            if inner.left:
                inner.start, inner.left = len(kept), False
            elif len(kept) - inner.start >= PIECE:
                pieces.append(kept[inner.start :])
                name, text = f"piece{len(pieces)}", "\n".join(pieces[-1])
                used = [each for each in parameters if each in text]
                heads.append(f"fn {name}({', '.join(f'{p}: {parameters[p]}' for p in used)}) {{")
                kept[inner.start :] = [f"{name}({', '.join(used)});"]
                inner.start = len(kept)
        if line:
            kept.append(line)
            _follow(line, stack, len(kept))
    code.lines = kept
    declarations = _share([kept, *pieces], code.types)
    for head, piece in zip(heads, pieces, strict=True):
        declarations += [head, indented(piece), "}"]
    return declarations


def _follow(line: str, stack: list[_Braces], end: int) -> None:
    jumps = set(_JUMP.findall(line))
    if line[0] == "}":
        closed = stack.pop()
        jumps = closed.jumps & {"return"} if closed.is_loop else closed.jumps
    if jumps:
        stack[-1].jumps |= jumps
        stack[-1].left = True
    if line[-1] == "{":
        stack.append(_Braces(line.startswith(("loop", "for")), end))


def _share(functions: list[list[str]], types: Mapping[str, str]) -> list[str]:
    """Turns each value or variable that two functions name into a private variable."""
    users = Counter(name for lines in functions for name in set(_NAME.findall("\n".join(lines))))
    declarations = []
    for lines in functions:
        for at, line in enumerate(lines):
            if (match := _DECLARATION.fullmatch(line)) and users[match[1]] > 1:
                name, type, value = match.groups()
                declarations.append(f"var<private> {name}: {type or types[name]};")
                lines[at] = f"{name} = {value};" if value else ""
    return declarations
