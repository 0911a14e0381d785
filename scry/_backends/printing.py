"""The text of a `Print`, and the words of a `SanitizerError`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any

from scry._backends.base import Grid, Program
from scry.errors import SanitizerError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from scry._compiler.ir.nodes import Location, Print

# As in C, with `v2` to `v4` for a vector. 64-bit integers are spelled both `lu` and `ul`.
_FIELD = re.compile(
    r"%%|%(?P<flags>[-+ #0]*\d{0,3}(?:\.\d{0,3})?)(?:v[234])?l{0,2}(?P<kind>ul|[diuoxXaAeEfFgG])"
)
_LONGEST_LINE = 200
_ADVICE = {
    "out-of-bounds": "Check the index first: a grid is rounded up to whole workgroups.",
    "division-by-zero": "Its result differs between devices. Check the divisor first.",
    "uninitialized": "A local variable starts with any value. Give it one where it is declared.",
    "nan": "Its operands are finite, so this is where a NaN or an infinity begins.",
}


def lines(template: str, count: int, args: Sequence[Sequence[NDArray[Any]]]) -> list[str]:
    """One for each of `count` invocations. A field that has no argument is printed as it stands."""
    pieces: list[list[str]] = []
    remaining, done = list(args), 0
    for field in _FIELD.finditer(template):
        pieces.append([template[done : field.start()]] * count)
        done = field.end()
        if field["kind"] and remaining:
            parts = [_texts(field, part) for part in remaining.pop(0)]
            pieces.append([", ".join(vector) for vector in zip(*parts, strict=True)])
        else:
            pieces.append([field[0] if field["kind"] else "%"] * count)
    pieces.append([template[done:].removesuffix("\n") + "\n"] * count)
    return ["".join(line) for line in zip(*pieces, strict=True)]


def _texts(field: re.Match[str], values: NDArray[Any]) -> list[str]:
    kind = field["kind"][0]
    if kind in "aA":
        texts = [float(value).hex() for value in values.tolist()]
        return [text.upper() for text in texts] if kind == "A" else texts
    if kind in "diuoxX" and values.dtype.kind != "b":
        values = values.view(f"{'i' if kind in 'di' else 'u'}{values.itemsize}")
    form = f"%{field['flags']}{kind}"
    return [form % value for value in values.tolist()]


def unravel(position: int, extent: Grid) -> tuple[int, ...]:
    return tuple(position // prod(extent[:axis]) % extent[axis] for axis in range(3))


def invocation(program: Program, group: Sequence[int], index: int) -> str:
    size, local = program.workgroup_size, unravel(index, program.workgroup_size)
    whole = tuple(g * s + n for g, s, n in zip(group, size, local, strict=True))
    return f"invocation {whole} (local {local} of workgroup {tuple(group)})"


def source(program: Program, location: Location | None) -> str:
    if location is None:
        return "    at an unknown line: the module has no debug information for it"
    file, line = location
    text = program.sources.get(file, "").split("\n")[max(line - 1, 0) : line]
    quoted = f": {text[0].strip()[:_LONGEST_LINE]}" if text and text[0].strip() else ""
    return f"    at {file}:{line}{quoted}"


def finding(program: Program, s: Print, text: str, who: str) -> SanitizerError:
    """`text` is what it printed: a headline, and then what the invocation does."""
    headline, _, action = text.strip().partition("\n")
    parts = (
        f"{program.name}: {s.finding}: {headline}",
        f"  {who} {action}",
        source(program, s.location),
    )
    message = "\n".join([*parts, _ADVICE.get(s.finding, "")]).strip()
    return SanitizerError(message, s.finding, *s.location or (None, None))
