"""The integer expressions of `#if`."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable

from scry._compiler.frontends.wgsl.macros import MAX_NESTING, MacroError

_TOKEN = re.compile(r"[\w.]+|<<|>>|[<>=!]=|&&|\|\||\S")
_NUMBER = re.compile(r"(0[xX][0-9a-fA-F]{1,16}|0[0-7]{0,22}|[1-9][0-9]{0,19})[uUiIlL]*")


def _divide(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


# From the loosest binding to the tightest.
_LEVELS: tuple[dict[str, Callable[[int, int], int]], ...] = (
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda a, b: a << (b & 63), ">>": lambda a, b: a >> (b & 63)},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda a, b: a - _divide(a, b) * b},
)
_BINARY = {sign: (rank, f) for rank, level in enumerate(_LEVELS) for sign, f in level.items()}
_UNARY: dict[str, Callable[[int], int]] = {
    "!": operator.not_,
    "~": operator.invert,
    "-": operator.neg,
    "+": operator.pos,
}


def evaluate(text: str) -> int:
    """The value of an expression whose macros are expanded. Names other than `true` are 0."""
    tokens = ["", *reversed(_TOKEN.findall(text))]
    value = _binary(tokens, 0, True, 0)
    if tokens[-1]:
        raise MacroError(f"unexpected '{tokens[-1]}' in the condition")
    return value


def _binary(tokens: list[str], lowest: int, live: bool, depth: int) -> int:
    """`live` is false in an operand that && or || skips, where dividing by zero is no fault."""
    value = _operand(tokens, live, depth)
    while tokens[-1] in _BINARY and _BINARY[tokens[-1]][0] >= lowest:
        sign = tokens.pop()
        rank, function = _BINARY[sign]
        skipped = (sign == "&&" and not value) or (sign == "||" and bool(value))
        right = _binary(tokens, rank + 1, live and not skipped, depth + 1)
        if sign in "/%" and right == 0:
            if live:
                raise MacroError("the condition divides by zero")
            right = 1
        value = (function(value, right) + 2**63) % 2**64 - 2**63
    return value


def _operand(tokens: list[str], live: bool, depth: int) -> int:
    if depth > MAX_NESTING:
        raise MacroError(f"the condition is nested deeper than the limit of {MAX_NESTING}")
    token = tokens.pop()
    if token in _UNARY:
        return int(_UNARY[token](_operand(tokens, live, depth + 1)))
    if token == "(":
        value = _binary(tokens, 0, live, depth + 1)
        if tokens.pop() != ")":
            raise MacroError("the condition lacks a ')'")
        return value
    if number := _NUMBER.fullmatch(token):
        digits = number[1].lower()
        return int(digits, 16 if "x" in digits else 8 if digits.startswith("0") else 10)
    if token.isidentifier():
        return int(token == "true")
    raise MacroError(f"the condition needs an integer, not {repr(token) if token else 'nothing'}")
