"""Faults in the user's source, and the `CompileError` that shows them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scry.errors import CompileError

DEFINES = "<defines>"  # the file that holds the `defines=` argument, one a line
_MACRO = re.compile(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)(.*)")
_MAX_SHOWN = 100
_MAX_WIDTH = 200


@dataclass(frozen=True)
class Fault:
    """One error. Compilers see preprocessed text, so its column is found again from `token`."""

    message: str
    file: str
    line: int | None = None
    token: str = ""
    occurrence: int = 0  # how many of the same token precede it on the line


def defines_text(defines: Sequence[tuple[str, str]]) -> str:
    """The text of the `DEFINES` file."""
    return "".join(f"#define {name} {value}\n" for name, value in defines)


def token_pattern(token: str) -> re.Pattern[str]:
    """Matches `token`, but not inside a longer word."""
    word = re.fullmatch(r"\w+", token)
    return re.compile(rf"\b{token}\b" if word else re.escape(token))


def error(faults: Sequence[Fault], sources: Mapping[str, str]) -> CompileError:
    """Each fault as `file:line:column: message`, then its source line and a caret."""
    faults = list(dict.fromkeys(faults))
    lines = {file: sources.get(file, "").split("\n") for file in {f.file for f in faults}}
    macros = dict(_MACRO.findall("\n".join(sources.values()).replace("\\\n", " ")))
    shown = [_show(fault, lines[fault.file], macros) for fault in faults[:_MAX_SHOWN]]
    texts = [text for text, _, _ in shown]
    if len(faults) > _MAX_SHOWN:
        texts.append(f"... and {len(faults) - _MAX_SHOWN} more errors")
    _, line, column = shown[0]
    return CompileError("\n".join(texts), faults[0].file, line, column)


def _show(
    fault: Fault, lines: list[str], macros: Mapping[str, str]
) -> tuple[str, int | None, int | None]:
    if fault.line is None:
        return f"{fault.file}: {fault.message}", None, None
    number = fault.line
    last = next((at for at in range(len(lines), 0, -1) if lines[at - 1].strip()), 0)
    if not (last and 1 <= number <= len(lines) + 2):  # the user's own #line renumbered it
        return f"{fault.file}:{number}: {fault.message}", number, None
    number = min(number, last)  # an unexpected end of the file is shown at its last text
    text = lines[number - 1].rstrip()
    starts = [m.start() for m in token_pattern(fault.token).finditer(text)] if fault.token else []
    starts = starts or _uses(text, fault.token, macros)
    indent = len(text) - len(text.lstrip())
    at = starts[min(fault.occurrence, len(starts) - 1)] if starts else indent
    left = max(indent, at - _MAX_WIDTH // 2 if len(text) > _MAX_WIDTH else 0)
    excerpt = text[left : left + _MAX_WIDTH].replace("\t", " ")
    head = f"{fault.file}:{number}:{at + 1}: {fault.message}"
    return f"{head}\n    {excerpt}\n    {' ' * (at - left)}^", number, at + 1


def _uses(text: str, token: str, macros: Mapping[str, str]) -> list[int]:
    """Where a line uses the macros that expand to `token`, or failing those, any."""

    def reaches(name: str) -> bool:
        pending = [name]
        for each in pending:
            if token and token_pattern(token).search(macros[each]):
                return True
            words = dict.fromkeys(re.findall(r"\w+", macros[each]))
            pending += [word for word in words if word in macros and word not in pending]
        return False

    if text.lstrip().startswith("#"):
        return []
    uses = [found for found in re.finditer(r"\w+", text) if found[0] in macros][:_MAX_SHOWN]
    return [found.start() for found in [each for each in uses if reaches(each[0])] or uses]
