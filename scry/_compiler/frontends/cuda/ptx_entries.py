"""The entry points of PTX text, and their parameters."""

from __future__ import annotations

import re
from dataclasses import dataclass

from scry._compiler.frontends.comments import blank_comments
from scry.errors import ArgumentError, CompileError, UnsupportedError

_NAME = r"[\w$%]+"
_ENTRY = re.compile(rf"\.entry\s+({_NAME})\s*(?:\(([^)]*)\))?([^{{;]*)\{{")
_PARAMETER = re.compile(rf"\.param\b(.*?)\s({_NAME})\s*(?:\[\s*(\d+)\s*\])?", re.DOTALL)
_INSTRUCTION = re.compile(rf"([a-z][\w.:]*)\s+\[?\s*({_NAME})([^;]*);")
_KINDS = {"s": "i", "u": "u", "b": "u", "f": "f"}


@dataclass(frozen=True)
class Parameter:
    name: str
    scalar: str
    """NumPy's code, such as `f4`: for a pointer, that of its elements. Empty where unknown."""
    count: int = 1
    """Scalars in a vector; or with no `scalar`, the bytes of a value."""
    pointer: bool = False
    writable: bool = False


@dataclass(frozen=True)
class Entry:
    name: str
    parameters: tuple[Parameter, ...]
    workgroup_size: tuple[int, ...] | None
    """What `.reqntid` demands."""


def read_entry(text: str, name: str | None, file: str) -> Entry:
    code = blank_comments(text, nested=False)
    entries = {match[1]: match for match in _ENTRY.finditer(code)}
    if not entries:
        raise CompileError(f"{file}: the PTX has no .entry; expected a kernel", file, 1)
    match = entries[choose_entry(list(entries), name)]
    if not re.search(r"\.address_size\s+64", code):
        raise CompileError(f"{file}: the PTX must declare .address_size 64", file, 1)
    following = [other.start() for other in entries.values() if other.start() > match.start()]
    body = code[match.end() : min(following, default=len(code))]
    dynamic = re.findall(rf"\.extern\s+\.shared[^;]*?({_NAME})\s*\[\s*\]", code)
    if not set(dynamic).isdisjoint(re.findall(_NAME, body)):
        raise UnsupportedError(
            f"{file}: the kernel uses dynamic shared memory, which scry can't size. "
            "Give the array a length."
        )
    declarations = [text.strip() for text in (match[2] or "").split(",") if text.strip()]
    uses = _Uses(body)
    size = re.search(r"\.reqntid\s+([\d\s,]+)", match[3])
    return Entry(
        match[1],
        tuple(_parameter(declaration, uses, file) for declaration in declarations),
        tuple(map(int, re.findall(r"\d+", size[1]))) if size else None,
    )


def choose_entry(names: list[str], name: str | None) -> str:
    if name is None and len(names) == 1:
        return names[0]
    if name is None or name not in names:
        problem = "has several entry points" if name is None else f"has no entry point {name!r}"
        raise ArgumentError(f"The kernel {problem}. Pass entry= one of: {', '.join(names)}.")
    return name


class _Uses:
    """What a body does with its parameters. PTX itself calls a pointer just 64 bits."""

    def __init__(self, body: str) -> None:
        self.pointers: set[str] = set()
        self.floats: set[str] = set()
        self.loaded: set[str] = set()
        origins: dict[str, frozenset[str]] = {}  # The parameters that each register comes from.
        addresses: list[frozenset[str]] = []
        for match in _INSTRUCTION.finditer(body):
            opcode, target, operands = match[1], match[2], re.findall(_NAME, match[3])
            sources = frozenset[str]().union(*(origins.get(name, ()) for name in operands))
            if opcode.startswith("ld.param"):
                origins[target] = frozenset(operands[:1])
                self.loaded.update(operands[:1])
                if ".f" in opcode or target.startswith("%f"):
                    self.floats.update(operands[:1])
                continue
            bracketed = re.findall(rf"\[\s*({_NAME})", match[0])
            addresses += [origins[name] for name in bracketed if name in origins]
            if opcode.startswith("cvta"):
                addresses.append(sources)
            if opcode.endswith((".f32", ".f64")) and not bracketed:
                self.floats.update(sources)
            if opcode.startswith("mad."):  # Only its addend can be a pointer.
                sources = origins.get(operands[-1], frozenset()) if operands else frozenset()
            if opcode.startswith(("mov.", "cvta.", "add.s", "add.u", "mad.")):
                origins[target] = sources
            elif not match[0].startswith(("st.", "red.")):
                origins.pop(target, None)
        for sources in sorted(addresses, key=len):
            if self.pointers.isdisjoint(sources):
                self.pointers.update(sources)


def _parameter(declaration: str, uses: _Uses, file: str) -> Parameter:
    match = _PARAMETER.fullmatch(declaration)
    type_ = match and re.search(r"\.([subf])(8|16|32|64)\b", match[1])
    if not (match and type_):
        raise CompileError(f"{file}: can't read the parameter {declaration!r}", file)
    name, kind, size = match[2], _KINDS[type_[1]], int(type_[2]) // 8
    if match[3]:
        return Parameter(name, "", size * int(match[3]))
    unused = name not in uses.loaded
    if size == 8 and kind != "f" and (".ptr" in match[1] or name in uses.pointers or unused):
        return Parameter(name, "", pointer=True, writable=True)
    return Parameter(name, f"{'f' if type_[1] == 'b' and name in uses.floats else kind}{size}")
