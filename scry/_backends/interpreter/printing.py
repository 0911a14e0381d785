"""`debugPrintfEXT`: a line on standard output for each active invocation."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence

from scry._backends.interpreter.arithmetic import SIGNED, UNSIGNED
from scry._backends.interpreter.frames import Frame
from scry._backends.interpreter.lanes import Lanes

# As in C, with `v2` to `v4` for a vector. 64-bit integers are spelled both `lu` and `ul`.
_FIELD = re.compile(
    r"%%|%(?P<flags>[-+ #0]*\d{0,3}(?:\.\d{0,3})?)(?:v[234])?l{0,2}(?P<kind>ul|[diuoxXaAeEfFgG])"
)


def emit(template: str, frame: Frame, args: Sequence[Sequence[Lanes]]) -> None:
    """A field that has no argument is printed as it stands."""
    pieces: list[list[str]] = []
    remaining, done = list(args), 0
    for field in _FIELD.finditer(template):
        pieces.append([template[done : field.start()]] * frame.count)
        done = field.end()
        if field["kind"] and remaining:
            parts = [_texts(field, frame.spread(part)) for part in remaining.pop(0)]
            pieces.append([", ".join(vector) for vector in zip(*parts, strict=True)])
        else:
            pieces.append([field[0] if field["kind"] else "%"] * frame.count)
    pieces.append([template[done:].removesuffix("\n") + "\n"] * frame.count)
    if sys.stdout is not None:
        sys.stdout.write("".join("".join(line) for line in zip(*pieces, strict=True)))


def _texts(field: re.Match[str], values: Lanes) -> list[str]:
    kind = field["kind"][0]
    if kind in "aA":
        texts = [float(value).hex() for value in values.tolist()]
        return [text.upper() for text in texts] if kind == "A" else texts
    if kind in "diuoxX" and values.dtype.kind != "b":
        values = values.view((SIGNED if kind in "di" else UNSIGNED)[values.itemsize])
    form = f"%{field['flags']}{kind}"
    return [form % value for value in values.tolist()]
