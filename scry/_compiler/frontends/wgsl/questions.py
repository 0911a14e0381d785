"""Learns the type of any expression, from the error that naga gives for casting it to an array."""

from __future__ import annotations

import re

_ANSWER = re.compile(r"cannot cast a (.+?) to a array<bool, (\d+)>")


def question(number: int) -> str:
    """To call with the expression. The number, from 1 up, comes back with the answer."""
    return f"bitcast<array<bool, {number}>>"


def answer(message: str) -> tuple[int, str] | None:
    """The number and the type, in which `{AbstractInt}` or `{AbstractFloat}` may stand."""
    found = _ANSWER.match(message)
    return (int(found[2]), found[1]) if found else None


def concrete(type_: str, bits: int = 32) -> str:
    return type_.replace("{AbstractInt}", f"i{bits}").replace("{AbstractFloat}", f"f{bits}")
