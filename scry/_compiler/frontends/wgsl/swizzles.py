"""Assignment to a swizzle, as a store to each of its components."""

from __future__ import annotations

import re
from collections.abc import Set
from typing import NamedTuple

from scry._compiler.frontends.tokens import Tokens
from scry._compiler.frontends.wgsl.names import Names

_LETTERS = re.compile(r"[xyzw]{1,4}|[rgba]{1,4}")
_OPERATOR = re.compile(r"(?:[-+*/%&|^]|<<|>>)?=(?!=)|(?:\+\+|--)(?=[;)])")


class _Accessor(NamedTuple):
    base: range
    """What it is applied to."""
    own: range
    """`.name` or `[index]`."""


class Assignment(NamedTuple):
    target: range
    accessors: list[_Accessor]
    """From the variable outwards."""
    swizzles: list[int]
    """The names in the target that are swizzles, unless they are members of a struct."""


def find_assignments(tokens: Tokens) -> list[Assignment]:
    """Those whose targets may have a swizzle."""
    words, found = tokens.words, {}
    for at in tokens.find("."):
        if not _is_swizzle(words[at + 1]):
            continue
        end = at + 2
        while words[end] in (".", "[", ")") and words[end + 1]:
            end = end + 2 if words[end] == "." else max(end, tokens.partner[end]) + 1
        if end not in found and _OPERATOR.match("".join(words[end : end + 4])):
            start = end
            while start and words[start - 1] not in (";", "{", "}", "("):
                start = min(start - 1, tokens.partner.get(start - 1, start))
            accessors = _accessors(tokens, range(start, end))
            named = [each.own[1] for each in accessors if words[each.own.start] == "."]
            swizzles = [name for name in named if _is_swizzle(words[name])]
            found[end] = Assignment(range(start, end), accessors, swizzles)
    return list(found.values())


def assign_swizzles(
    tokens: Tokens, names: Names, assignments: list[Assignment], swizzles: Set[int]
) -> None:
    """`swizzles` are the names that are known not to be members."""
    headers = set()
    for assignment in assignments:
        rest = assignment.accessors
        while rest and rest[0].own[1] not in swizzles:
            rest = rest[1:]
        if rest and _assign(tokens, names, assignment.target, rest):
            end = tokens.next(assignment.target.stop)
            if tokens.words[end] == ")" and tokens.words[tokens.partner[end] - 1] == "for":
                headers.add(tokens.partner[end])
    for opener in headers:
        _open_header(tokens, opener)


def _is_swizzle(word: str) -> bool:
    return len(word) > 1 and bool(_LETTERS.fullmatch(word))


def _accessors(tokens: Tokens, span: range) -> list[_Accessor]:
    words, found = tokens.words, []
    while len(span := _bare(tokens, span)) > 2 and words[span.start] not in ("*", "&"):
        if words[span[-1]] == "]":
            start = tokens.partner[span[-1]]
        elif words[span[-2]] == ".":
            start = span[-2]
        else:
            break
        found.append(_Accessor(range(span.start, start), range(start, span.stop)))
        span = found[-1].base
    return found[::-1]


def _bare(tokens: Tokens, span: range) -> range:
    while span and tokens.words[span.start] == "(" and tokens.partner[span.start] == span[-1]:
        span = span[1:-1]
    return span


def _assign(tokens: Tokens, names: Names, target: range, accessors: list[_Accessor]) -> bool:
    """False if the target is not valid."""
    words, base = tokens.words, _bare(tokens, accessors[0].base)
    letters = words[accessors[0].own[1]]
    for position, (_, own) in enumerate(accessors):
        if not base or len(set(letters)) < len(letters) or (position and len(letters) == 1):
            return False
        if words[own.start] == "[":
            order = ", ".join(str(_component(letter)) for letter in letters)
            index = f"[array({order})[{tokens.flat(own[1:-1])}]]"
            rest = tokens.flat(range(own.stop, accessors[-1].own.stop)).replace(")", "")
            tokens.replace(target, f"({tokens.flat(base)}){index}{rest}")
            return True
        if position:
            if not _LETTERS.fullmatch(words[own[1]]):
                return False
            picks = [_component(letter) for letter in words[own[1]]]
            if max(picks) >= len(letters) or len(set(picks)) < len(picks):
                return False
            letters = "".join(letters[pick] for pick in picks)
    if len(letters) == 1:
        tokens.replace(target, f"({tokens.flat(base)}).{letters}")
        return True
    root = names.uses.get(base.start) if len(base) == 1 else None
    is_pointer = words[base.start] == "&" or (root and root.kind in ("let", "parameter"))
    pointer = f"{'' if is_pointer else '&'}({tokens.flat(base)})"
    tokens.replace(target, f"{{ let scry_p = {pointer}; var scry_v = (*scry_p).{letters}; scry_v")
    stores = (f"(*scry_p).{letter} = scry_v[{at}];" for at, letter in enumerate(letters))
    tokens.output[tokens.next(target.stop, ";") - 1] += f"; {' '.join(stores)} }}"
    return True


def _component(letter: str) -> int:
    return "xyzwrgba".index(letter) % 4


def _open_header(tokens: Tokens, opener: int) -> None:
    """A `for` has no room for a block in its header, so its parts move out and into its body."""
    closer, first = tokens.partner[opener], tokens.next(opener + 1, ";")
    second, block = tokens.next(first + 1, ";"), tokens.next(closer + 1, "{")
    if tokens.words[second] != ";" or tokens.words[block] != "{":
        return
    edges = (opener, first), (first, second), (second, closer)
    start, condition, step = (tokens.flat(range(before + 1, after)) for before, after in edges)
    tokens.replace(
        range(opener - 1, closer + 1),
        f"{{ {start}; for (var scry_again = false;; scry_again = true) {{ "
        f"if scry_again {{ {step}; }} if !({condition or 'true'}) {{ break; }}",
    )
    tokens.output[tokens.partner[block]] += " } }"
