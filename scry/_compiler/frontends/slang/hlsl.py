"""Valid HLSL that the Slang compiler refuses, put into words that it takes.

Every change to a file stays on its line, so errors and the sanitizer keep their places.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence

from scry._compiler.frontends.comments import blank_comments
from scry._compiler.frontends.diagnostics import Fault
from scry._compiler.frontends.slang import truncation
from scry._compiler.spirv.notes import ASSERTION

SHAPES = ("", *"1234", *(f"{rows}x{columns}" for rows in "1234" for columns in "1234"))
# A type of minimum precision may be wider, and is stored in 32 bits.
_WIDER = {"min16float": "float", "min10float": "float", "min16int": "int", "min12int": "int"}
_WIDER |= {"min16uint": "uint", "dword": "uint"}
TYPES = {old + shape: new + shape for old, new in _WIDER.items() for shape in SHAPES}
COUNTER = "_counter"

_ALWAYS = (
    (r"\bunsigned[ \t]+int(?=(?:[1-4](?:x[1-4])?)?\b)", "uint"),
    (r"\bunsigned(?=[ \t]*[>)]|[ \t]+(?!short|long|char)\w)", "uint"),
    (r"(?m)^([ \t]*(?:RW)?Buffer)(?=[ \t]+\w+[ \t]*[;:[])", r"\1<float4>"),
    (r"(\[[ \t]*)(?i:numthreads)\b", r"\1numthreads"),
)
_COUNTING = re.compile(r"\b(\w+)[ \t]*\.[ \t]*(In|De)crementCounter[ \t]*\([ \t]*\)")
_COUNTERS = """
uint scry_Increment(RWStructuredBuffer<uint> c) { uint n; InterlockedAdd(c[0], 1, n); return n; }
uint scry_Decrement(RWStructuredBuffer<uint> c) {
    uint n; InterlockedAdd(c[0], ~0u, n); return n - 1;
}
"""
_ENUM = re.compile(r"\benum\b(?:[ \t]+(?!class\b)(\w+))?(?:[ \t]*:[ \t]*(\w+))?(\s*)\{([^{}#]*)\}")
_QUALIFIED = re.compile(r"\b(?:const|uniform)\b(?=[^;{}]*\Z)")


class Repairs:
    """What one compile needs: some from the start, and some once the compiler has complained."""

    def __init__(self, language: str) -> None:
        self.language = language
        """The compiler's mode, which decides how long a loop's variable lives."""
        self.additions: dict[str, None] = {}
        """Declarations to compile beside the source."""
        self._is_hlsl = language == "hlsl"
        self._rules: list[tuple[str, str | Callable[[re.Match[str]], str]]] = []
        self._rules += _ALWAYS * self._is_hlsl
        self._initialized: set[tuple[str, int, str]] = set()

    def mend(self, file: str, text: str) -> str:
        text = re.sub(r"\bSCRY_ASSERT\s*\(", f'SCRY_CHECK(printf("{ASSERTION}"), ', text)
        if not (self._rules or self._initialized):
            return text
        text = blank_comments(text, nested=False)
        for pattern, replacement in self._rules:
            text = re.sub(pattern, replacement, text)
        lines = text.split("\n")
        for where, number, name in self._initialized:
            line = lines[number - 1] if where == file and number <= len(lines) else ""
            if found := re.search(rf"\b{re.escape(name)}\b", line):
                lines[number - 1] = (
                    _QUALIFIED.sub("", line[: found.start()]) + line[found.start() :]
                )
        return "\n".join(lines)

    def study(self, code: str, entry: str) -> str:
        """Learn from the preprocessed source. It gives the name to compile `entry` by."""
        if not self._is_hlsl:
            return entry
        buffers = set(re.findall(r"\bRWStructuredBuffer <[^;(){}]*> (\w+) [:;]", code))
        for name in sorted(buffers & {name for name, _ in _COUNTING.findall(code)}):
            self._rules.append(
                (_COUNTING.pattern.replace(r"\w+", name), rf"scry_\2crement(\1{COUNTER})")
            )
            self.additions |= dict.fromkeys(
                (_COUNTERS, f"RWStructuredBuffer<uint> {name}{COUNTER};")
            )
        # A plain enum is an integer, and its names are in the scope around it too.
        if enums := [found[1] for found in _ENUM.finditer(code)]:
            self._rules += [(rf"\b{name}[ \t]*::", "") for name in set(enums) if name]
            self._rules.append((_ENUM.pattern, _constants))
        # HLSL lets a variable have its type's name.
        for name in re.findall(r"< (\w+) > \1\b", code):
            self._rules.append((rf"\b{name}(?=\s*>\s*\w|[ \t]+\w|\s*\{{)", f"{name}_type"))
        # An entry point may overload another function.
        if Counter(re.findall(r"\w (\w+) \([^;{}]*\) \{", code))[entry] > 1:
            pattern = rf"(numthreads\b[^;{{}}]*?\bvoid\s+{re.escape(entry)})\b"
            self._rules.append((pattern, r"\1_entry"))
            return f"{entry}_entry"
        return entry

    def set_size(self, entry: str, size: Sequence[int]) -> None:
        """For an entry point that states no workgroup size."""
        pattern = rf"(?<=\])(?=\s*(?:\w+\s+)*void\s+{re.escape(entry)}\b)"
        self._rules.append((pattern, f"[numthreads{tuple(size)}]"))

    def learn(self, faults: Sequence[Fault]) -> bool:
        """Whether these faults have suggested anything new to try."""
        before = len(self.additions), len(self._initialized), self.language
        for fault in faults:
            if "initializer must be declared static" in fault.message and fault.line:
                self._initialized.add((fault.file, fault.line, fault.token))  # It is a default.
            elif self._is_hlsl and fault.message.startswith("ambiguous reference"):
                self.language = "slang"  # Since HLSL 2021, a loop's variable ends with the loop.
            elif self._is_hlsl and (declaration := truncation.declaration(fault.message)):
                self.additions[declaration] = None
        return before != (len(self.additions), len(self._initialized), self.language)


def _constants(enum: re.Match[str]) -> str:
    name, type_, gap, body = enum[1], enum[2] or "int", enum[3], enum[4]
    text, value = f"typedef {type_} {name};" * bool(name) + gap, "0"
    for item in re.split(r",(?![^()]*\))", body):
        if first := re.search(r"\w+", item):
            item = f"static const {type_} {item}{f' = {value}' * ('=' not in item)};"
            value = f"{first[0]} + 1"
        text += item
    return text
