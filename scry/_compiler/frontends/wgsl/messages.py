"""naga's errors, in WGSL's terms and at the user's own line."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from scry._compiler.frontends import diagnostics
from scry._compiler.frontends.diagnostics import Fault
from scry._compiler.frontends.renaming import SUFFIX
from scry._compiler.frontends.shader import Shader
from scry.errors import CompileError

# naga's validator speaks of its own data structures. In order, these turn that into WGSL's terms.
_KINDS = {"Float": "f", "Sint": "i", "Uint": "u"}
_SIZES = {"Bi": "2", "Tri": "3", "Quad": "4"}
_REWORDINGS: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (r"(Entry point \S+ at \w+|Function \[\d+\] '\w*'|Expression \[\d+\]) is invalid: ", ""),
    (r"Scalar \{ kind: Bool, width: 1 \}", "bool"),
    (r"Scalar \{ kind: (Float|.int), width: (\d) \}", lambda m: f"{_KINDS[m[1]]}{int(m[2]) * 8}"),
    (r"Scalar\((\w+)\)", r"\1"),
    (r"Vector \{ size: (\w+), scalar: (\w+) \}", lambda m: f"vec{_SIZES[m[1]]}<{m[2]}>"),
    (
        r"Matrix \{ columns: (\w+), rows: (\w+), scalar: (\w+) \}",
        lambda m: f"mat{_SIZES[m[1]]}x{_SIZES[m[2]]}<{m[3]}>",
    ),
    (r"\[\d+\] \(of type ([\w<>]+)\)", r"\1"),
    (r"The `return` expression None does not match.*", "this function must return a value"),
    (SUFFIX, ""),
    (r"Some\((\[\d+\])\)", r"\1"),
    (r" \[\d+\]", ""),
    (r"The pointer doesn't relate to a valid destination for a store", "this is read-only"),
    (r"internal WGSL front end error.*recursion limit.*", "the code is nested too deeply"),
    (r"; unknown identifier$", ""),
    (r"Bindings for conflict.*", "two resources have one binding, or there are two push constants"),
    (
        r"Not implemented as constant expression: .*",
        "this call has no value as a constant: its arguments have the wrong types, or its result "
        "is not a finite number of its type",
    ),
)


class Complaint(NamedTuple):
    """One of naga's errors, placed in a way that outlasts the rewriting of a line."""

    message: str
    line: int | None = None
    """An index into the shader's `lines`."""
    token: str = ""
    occurrence: int = 0

    @classmethod
    def at(cls, message: str, offset: int | None, text: str) -> Complaint:
        """`offset` is a byte of `text`, which has the lines of the shader's WGSL."""
        if offset is None:
            return cls(message)
        data = text.encode()
        before, after = data[:offset].decode(errors="ignore"), data[offset:].decode(errors="ignore")
        token = found[0] if (found := re.match(r"\w+|\S", after)) else ""
        earlier = diagnostics.token_pattern(token).findall(before.rpartition("\n")[2])
        return cls(message, before.count("\n"), token, len(earlier))


def error(shader: Shader, complaints: Sequence[Complaint]) -> CompileError:
    return diagnostics.error([_fault(shader, each) for each in complaints], shader.sources)


def _fault(shader: Shader, complaint: Complaint) -> Fault:
    message, index, token, occurrence = complaint
    for pattern, replacement in _REWORDINGS:
        message = re.sub(pattern, replacement, message)
    if index is None or not shader.lines:
        return Fault(message, shader.file)
    file, line = shader.lines[index]
    return Fault(message, list(shader.sources)[file], line, token.replace(SUFFIX, ""), occurrence)
