"""Finds the WGSL statement behind an error that naga gives no place for.

The shader is compiled again with ever fewer statements, to find the first that brings the error.
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable
from dataclasses import dataclass

from scry._compiler.frontends.native.extension import native

_HANDLE = re.compile(r"\[\d+\]")  # naga's numbers for things, which change with the text.
_TOKEN = re.compile(r"\S")
_HEAD = re.compile(r"\bfn\b")
_MARK = re.compile(r"[{}();]")
_OPENER = re.compile(r"\b(fn|struct|switch)\b")


@dataclass
class _Block:
    kind: str
    """The keyword that opens a function, a struct or a switch, and else nothing."""
    parent: _Block | None
    start: int
    end: int = 0


def locate(message: str, text: str, attempt: Callable[[str], object]) -> int | None:
    """The byte of `text`, which has no comments, that made `attempt` fail with `message`."""
    blocks, statements = _outline(text)

    def fails(statement: range) -> bool:
        try:
            attempt(_cut(text, blocks, statement.stop))
        except native.Error as other:
            return _HANDLE.sub("", other.args[0]) == _HANDLE.sub("", message)
        return False

    at = bisect.bisect_left(statements, True, key=fails)
    # A function's head is never cut, so one that seems to be at fault only marks a boundary.
    if at < len(statements) and not _HEAD.search(text, statements[at].start, statements[at].stop):
        found = _TOKEN.search(text, statements[at].start)
    elif entry := re.match(r"Entry point (\S+) at", message):
        found = re.search(rf"\bfn\s+{re.escape(entry[1])}\b", text)
    else:
        return None
    return len(text[: found.start()].encode()) if found else None


def _outline(text: str) -> tuple[list[_Block], list[range]]:
    """The blocks, and each simple statement or head of a block. The first is a function's head."""
    blocks, statements = [], []
    block, start, parentheses = None, 0, 0
    for mark in _MARK.finditer(text):
        parentheses += (mark[0] == "(") - (mark[0] == ")")
        if parentheses or mark[0] == ")":
            continue
        if mark[0] == "{":
            opener = _OPENER.search(text, start, mark.start())
            block = _Block(opener[1] if opener else "", block, mark.end())
            blocks.append(block)
        if block and mark[0] == "}":
            block.end, block = mark.start(), block.parent
        elif block and block.kind != "struct":
            statements.append(range(start, mark.end()))
        start = mark.end()
    return (blocks, statements) if block is None else ([], [])


def _cut(text: str, blocks: list[_Block], cut: int) -> str:
    """`text` without the statements after `cut`. Each switch keeps its cases, and each function
    that is cut short ends in an endless loop, which needs no return.
    """
    pieces, position = [text[:cut]], cut
    for block in sorted(blocks, key=lambda each: each.end):
        parent = block.parent
        is_open = block.start <= cut <= block.end
        is_kept = parent is None or (parent.kind == "switch" and parent.start <= cut)
        if block.end >= cut and (is_open or is_kept):
            dropped_from = block.end if block.kind in ("struct", "switch") else block.start
            pieces += [text[position:dropped_from], "loop {}" * (block.kind == "fn"), "}"]
            position = block.end + 1
    return "".join(pieces) + text[position:]
