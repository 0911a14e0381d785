"""Reading `[tool.scry]` from pyproject.toml."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar

from scry._cli.plan import (
    DEFAULT_BUNDLE,
    EXTENSIONS,
    Key,
    Number,
    Outputs,
    Project,
    Target,
    constant_key,
)
from scry._compiler.frontends import files, options
from scry.errors import ArgumentError

T = TypeVar("T")

_OPTIONS = ("entry", "defines", "include_dirs", "constants", "workgroup_size", "subgroup_size")
_TOP = ("sources", "output", "python", "depfile", "emit", "ptx", "kernels", *_OPTIONS)
_KINDS: dict[type, str] = {str: "a string", dict: "a table", list: "a list"}


def find() -> str | None:
    """The nearest pyproject.toml, here or above."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / "pyproject.toml").is_file():
            return os.path.relpath(folder / "pyproject.toml")
    return None


def read(path: str) -> Project | None:
    """None if the file has no such table. Paths in it are relative to the file."""
    try:
        tools = tomllib.loads(files.decode(files.read(path), path)).get("tool")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        at = re.fullmatch(r"(.*) \(at line (\d+), column (\d+)\)", str(error))
        problem = f"{at[2]}:{at[3]}: {at[1]}" if at else f" {error}"
        raise ArgumentError(f"{path}:{problem}") from None
    if not isinstance(tools, dict) or "scry" not in tools:
        return None
    top = _Table(path, "tool.scry", tools["scry"], _TOP)
    emit = top.strings("emit")
    if unknown := set(emit) - set(EXTENSIONS):
        raise top.error(f"can't emit {min(unknown)!r}, only {', '.join(EXTENSIONS)}")
    default = None if emit else top.resolve(DEFAULT_BUNDLE)
    kernels = top.get("kernels", dict) or {}
    return Project(
        sources=tuple(map(top.resolve, top.strings("sources"))),
        common=top.target(shared=True),
        kernels={name: _variants(path, name, table) for name, table in kernels.items()},
        outputs=Outputs(
            top.path("output") or default,
            top.path("python"),
            top.path("depfile"),
            emit,
            top.strings("ptx"),
        ),
        config=path,
    )


def _variants(path: str, name: str, content: object) -> tuple[Target, ...]:
    title = f"tool.scry.kernels.{name}"
    table = _Table(path, title, content, ("source", "variants", *_OPTIONS))
    base = table.target(name)
    variants = []
    for item in table.get("variants", list) or ():
        variant = _Table(path, f"{title}.variants", item, ("name", *_OPTIONS))
        own = variant.get("name", str)
        if own is None:
            raise variant.error("needs a `name` for each variant")
        variants.append(variant.target(own).under(base))
    return tuple(variants) or (base,)


class _Table:
    def __init__(self, file: str, title: str, content: object, keys: Collection[str]) -> None:
        self._file, self._title = file, title
        if not isinstance(content, dict):
            raise self.error(f"is {content!r:.80}, but must be a table")
        self._content = {key.replace("-", "_"): value for key, value in content.items()}
        for key in self._content:
            if key not in keys:
                raise self.error(f"has the unknown key {key!r}. It takes: {', '.join(keys)}")

    def error(self, problem: str) -> ArgumentError:
        return ArgumentError(f"{self._file}: [{self._title}] {problem.rstrip('.')}.")

    def get(self, key: str, kind: type[T]) -> T | None:
        value: Any = self._content.get(key)
        if value is not None and not isinstance(value, kind):
            raise self.error(f"has {key} = {value!r:.80}, but that must be {_KINDS[kind]}")
        return value

    def strings(self, key: str) -> tuple[str, ...]:
        """A list of strings, or one alone."""
        value = self._content.get(key, [])
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in items):
            raise self.error(f"has {key} = {value!r:.80}, but that must be a list of strings")
        return tuple(dict.fromkeys(items))

    def path(self, key: str) -> str | None:
        given = self.get(key, str)
        return None if given is None else self.resolve(given)

    def resolve(self, given: str) -> str:
        return os.path.join(os.path.dirname(self._file), options.path_text(given, "A path"))

    def target(self, name: str = "", *, shared: bool = False) -> Target:
        # A name is also that of a file, under --emit.
        if not shared and not (name.isprintable() and re.fullmatch(r"[^./\\:][^/\\:]*", name)):
            raise self.error(f"has the name {name!r}, which could not be a file's")
        defines, entries = self.get("defines", dict) or {}, self.strings("entry")
        try:
            options.check(None, None, None, defines, ())
            size = options.workgroup_size(self._content.get("workgroup_size"))
            lanes = options.subgroup_size(self._content.get("subgroup_size"))
        except ArgumentError as error:
            raise self.error(str(error)) from None
        constants: dict[Key, Number] = {}
        for key, value in (self.get("constants", dict) or {}).items():
            if not isinstance(value, int | float):
                raise self.error(f"sets the constant {key} to {value!r:.80}, which is no number")
            constants[constant_key(key)] = value
        return Target(
            name=name,
            path=self.path("source") or "",
            entries=entries,
            defines=defines,
            include_dirs=tuple(map(self.resolve, self.strings("include_dirs"))),
            constants={} if shared else constants,
            shared_constants=constants if shared else {},
            workgroup_size=size,
            subgroup_size=lanes,
            exact_name=not shared and len(entries) == 1,
        )
