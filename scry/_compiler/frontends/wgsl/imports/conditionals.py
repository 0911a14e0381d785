"""WESL's `@if`, `@elif` and `@else`, which keep or remove what they stand before."""

from __future__ import annotations

from collections.abc import Callable

from scry._compiler.frontends.tokens import Tokens
from scry._compiler.frontends.wgsl.macros import MacroError

_END_IN_A_BLOCK = {
    "fn",
    "struct",
    "for",
    "while",
    "loop",
    "switch",
    "case",
    "default",
    "continuing",
}


class TokenError(Exception):
    """`args` are a message, and the token at fault."""


def apply_conditionals(tokens: Tokens, holds: Callable[[str], bool]) -> None:
    """A block that is kept loses its braces, so that what it declares is seen after it."""
    opened: set[int] = set()
    words = tokens.words
    lists: list[bool] = []  # For each open bracket, whether commas part what it holds.
    chains: dict[int, bool] = {}  # Where an `@else` may stand, and whether a branch was taken.
    at = 0
    while words[at]:
        if words[at] != "@":
            if words[at] in ("(", "[", "{"):
                lists.append(words[at] != "{" or words[at - 2] == "struct")
            elif words[at] in (")", "]", "}"):
                lists.pop()
            at += 1
            continue
        start, conditions = at, []
        while words[at] == "@" and words[at + 1].isidentifier():
            has_arguments = words[at + 2] == "(" and words[at + 1] != "else"
            attribute = range(at, (tokens.partner[at + 2] if has_arguments else at + 1) + 1)
            conditions += [attribute] * (words[at + 1] in ("if", "elif", "else"))
            at = attribute.stop
        if not conditions:
            at = max(at, start + 1)
            continue
        if len(conditions) > 1:
            raise TokenError("only one of @if, @elif and @else may stand here", conditions[1][1])
        end = _item_end(tokens, at) if lists and lists[-1] else _statement_end(tokens, at)
        kind = words[conditions[0][1]]
        if kind != "if" and start not in chains:
            raise TokenError(f"@{kind} follows no @if", conditions[0][1])
        decided = kind != "if" and chains[start]
        kept = not decided and (kind == "else" or _test(tokens, conditions[0], holds))
        if kind != "else":
            chains[end] = decided or kept
        tokens.replace(conditions[0] if kept else range(start, end), "")
        if not kept:
            at = end
        elif words[at] == "{":
            opened.add(at)
    for at in opened - _redeclaring(tokens, opened):
        tokens.output[at] = tokens.output[tokens.partner[at]] = ""


def _redeclaring(tokens: Tokens, opened: set[int]) -> set[int]:
    """The blocks that need their braces, as in WESL's first edition, to declare a name again."""
    words, found = tokens.words, set()
    blocks = [-1]
    scopes: dict[int, dict[str, int]] = {-1: {}}  # For each block, where names are declared.
    for at in tokens.find("{", "}", "let", "var", "const"):
        if words[at] == "{":
            scopes[at] = scopes[blocks[-1]] if at in opened else {}
            blocks.append(at)
        elif words[at] == "}":
            blocks.pop()
        elif scopes[blocks[-1]] is not scopes[-1] and words[at - 1] != "(":
            scope, name = scopes[blocks[-1]], words[tokens.after_template(at)]
            if scope.setdefault(name, blocks[-1]) != blocks[-1]:
                found |= {scope[name], blocks[-1]}
    return found


def _test(tokens: Tokens, attribute: range, holds: Callable[[str], bool]) -> bool:
    try:
        return holds(tokens.flat(attribute[3:-1]).rstrip(", "))
    except MacroError as failure:
        raise TokenError(str(failure), attribute[1]) from None


def _item_end(tokens: Tokens, at: int) -> int:
    """Of a struct's member or a function's parameter, with its comma."""
    words, depth = tokens.words, 0
    while words[at := tokens.next(at, "<", ">", ",")] in ("<", ">", ","):
        depth += (words[at] == "<") - (words[at] == ">")
        at += 1
        if words[at - 1] == "," and depth <= 0:
            break
    return at


def _statement_end(tokens: Tokens, at: int) -> int:
    words = tokens.words
    if not (words[at] in ("{", "if") or words[at] in _END_IN_A_BLOCK):
        at = tokens.next(at, ";")
        return at + (words[at] == ";")
    is_if = words[at] == "if"
    while words[at := tokens.next(at, "{")] == "{":
        at = tokens.partner[at] + 1
        if not (is_if and words[at] == "else"):
            break
    return at
