"""One kernel as a record of a bundle's manifest, and back. See docs/bundle-format.md.

Every key and type name is spelled out here and none is taken from a class, because bundles
outlive releases: version 1 must stay readable however `Shader` changes.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any, TypeVar

from scry._bundles.archives import MAX_KERNEL_BYTES, Archive, check_limit, member_name
from scry._compiler.frontends import Override, Shader
from scry._compiler.frontends.languages import LANGUAGES
from scry._compiler.frontends.options import SUBGROUP_SIZES
from scry._compiler.spirv.analysis.capabilities import has_more_than_buffers
from scry._compiler.spirv.module import Module

Constants = Mapping[str | int, bool | int | float]
T = TypeVar("T")

_DTYPES = {
    "bool": "bool",
    "i32": "int32",
    "u32": "uint32",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
}
_FIRST_LANGUAGES = ("glsl", "wgsl", "spirv")  # Those of version 1.
_TYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


def encode(
    shader: Shader, module: Module, constants: Constants, ptx_abi: int
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The record, and the members that it names. WGSL has `constants` applied already.

    `module` is the shader's SPIR-V, or at least its declarations.
    """
    members: dict[str, bytes] = {}

    def add(folder: str, extension: str, content: str | bytes) -> str:
        data = content.encode() if isinstance(content, str) else content
        name = member_name(folder, extension, data)
        members[name] = data
        return name

    record: dict[str, Any] = {
        "language": shader.language,
        "file": shader.file,
        "entry": shader.entry,
        "entries": list(shader.entries),
        "spirv": add("spirv", "spv", shader.spirv),
        "sources": [
            {"name": name, "text": add("source", "txt", text)}
            for name, text in shader.sources.items()
        ],
        "constants": [
            {"id" if isinstance(key, int) else "name": key, "value": _to_json(constants[key])}
            for key in sorted(constants, key=repr)
        ],
    }
    if has_more_than_buffers(module) or shader.language not in _FIRST_LANGUAGES:
        record["version"] = 2
    if shader.subgroup_size:
        record |= {"version": 2, "subgroup_size": shader.subgroup_size}
    if shader.wgsl is not None:
        record["wgsl"] = {
            "text": add("wgsl", "wgsl", shader.wgsl),
            "lines": add("wgsl", "json", json.dumps(shader.lines, separators=(",", ":"))),
            "overrides": [
                {
                    "name": override.name,
                    "id": override.id,
                    "type": _TYPE_NAMES[override.dtype],
                    "value": _to_json(override.value),
                    "required": override.required,
                }
                for override in shader.overrides
            ],
        }
    if shader.ptx:
        programs = {key: add("ptx", "ptx", text) for key, text in shader.ptx.items()}
        record["ptx"] = {"abi": ptx_abi, "programs": programs}
    return record, members


def _to_json(value: float | None) -> float | str | None:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


class Record:
    """Reads one kernel. It trusts the type of nothing, and ignores keys that it doesn't know."""

    def __init__(self, archive: Archive, name: str) -> None:
        self._archive = archive
        self._name = name
        self._record = archive.kernels[name]
        self._bytes_read = 0

    def constants(self) -> Constants:
        found: dict[str | int, bool | int | float] = {}
        for item in self._list(self._record, "constants", dict):
            key = self._get(item, "id", int) if "id" in item else self._get(item, "name", str)
            found[key] = self._number(item)
        return found

    def shader(self) -> Shader:
        record = self._record
        language = self._get(record, "language", str)
        self._expect(language in LANGUAGES and not LANGUAGES[language].hand_written, "language")
        sources = {
            self._get(item, "name", str): self._text(item, "text")
            for item in self._list(record, "sources", dict)
        }
        wgsl, lines, overrides = None, (), ()  # type: str | None, tuple[Any, ...], tuple[Any, ...]
        if LANGUAGES[language].overrides:
            part = self._get(record, "wgsl", dict)
            wgsl = self._text(part, "text")
            lines = self._lines(part, wgsl, len(sources))
            overrides = tuple(map(self._override, self._list(part, "overrides", dict)))
        lanes = self._get(record, "subgroup_size", int) if "subgroup_size" in record else None
        self._expect(lanes in (None, *SUBGROUP_SIZES), "subgroup_size")
        return Shader(
            language=language,
            file=self._get(record, "file", str),
            spirv=self._read(self._get(record, "spirv", str)),
            entry=self._get(record, "entry", str),
            entries=tuple(self._list(record, "entries", str)),
            sources=sources,
            wgsl=wgsl,
            overrides=overrides,
            lines=lines,
            applied=self._applied(overrides),
            ptx=self._ptx(),
            subgroup_size=lanes,
        )

    def _applied(self, overrides: tuple[Override, ...]) -> dict[str, float]:
        given = self.constants()
        return {
            override.name: float(override.value)
            for override in overrides
            if override.value is not None and (override.name in given or override.id in given)
        }

    def _ptx(self) -> dict[str, str]:
        if "ptx" not in self._record:
            return {}
        from scry._compiler.codegen.ptx import abi

        part = self._get(self._record, "ptx", dict)
        if self._get(part, "abi", int) != abi.VERSION:
            return {}  # It is generated again when a CUDA device needs it.
        programs = self._get(part, "programs", dict)
        texts = {key: self._text(programs, key) for key in programs}
        for text in texts.values():
            try:
                abi.Layout.of(text)
            except (ValueError, KeyError, TypeError, RecursionError):
                self._expect(False, "ptx")
        return texts

    def _override(self, item: dict[str, Any]) -> Override:
        type_name = self._get(item, "type", str)
        self._expect(type_name in _DTYPES, "type")
        return Override(
            name=self._get(item, "name", str),
            id=None if item.get("id") is None else self._get(item, "id", int),
            dtype=_DTYPES[type_name],
            value=None if item.get("value") is None else self._number(item),
            required=self._get(item, "required", bool),
        )

    def _lines(self, part: dict[str, Any], wgsl: str, files: int) -> tuple[tuple[int, int], ...]:
        member = self._get(part, "lines", str)
        rows = {"lines": self._archive.json(self._read(member), member)}
        lines = self._list(rows, "lines", list)
        self._expect(len(lines) == wgsl.count("\n") + 1, "lines")
        for row in lines:
            well_typed = [type(number) for number in row] == [int, int]
            self._expect(well_typed and 0 <= row[0] < files and 0 <= row[1] < 1 << 32, "lines")
        return tuple((file, line) for file, line in lines)

    def _number(self, item: dict[str, Any]) -> bool | int | float:
        value = item.get("value")
        if value in ("inf", "-inf", "nan"):
            return float(value)
        if isinstance(value, float):
            return value
        self._expect(isinstance(value, int) and abs(value) < 1 << 64, "value")
        return self._get(item, "value", bool if isinstance(value, bool) else int)

    def _text(self, item: dict[str, Any], key: str) -> str:
        member = self._get(item, key, str)
        try:
            return self._read(member).decode()
        except UnicodeDecodeError:
            raise self._archive.damaged(f"{member} is not UTF-8") from None

    def _read(self, member: str) -> bytes:
        data = self._archive.read(member)
        self._bytes_read += len(data)
        subject = f"the kernel {self._name!r:.80} unpacks to at least"
        check_limit(self._archive.label, subject, self._bytes_read, MAX_KERNEL_BYTES, "bytes")
        return data

    def _list(self, item: dict[str, Any], key: str, kind: type[T]) -> list[T]:
        return [self._get({key: each}, key, kind) for each in self._get(item, key, list)]

    def _get(self, item: dict[str, Any], key: str, kind: type[T]) -> T:
        value: Any = item.get(key)
        self._expect(type(value) is kind, key)
        if isinstance(value, str):  # JSON can spell a lone surrogate or a NUL, and a name can't.
            self._expect(value.isprintable(), key)
        checked: T = value
        return checked

    def _expect(self, holds: bool, key: str) -> None:
        if not holds:
            raise self._archive.damaged(f"the kernel {self._name!r:.80} has no valid {key!r:.80}")
