"""Which file a module's path stands for."""

from __future__ import annotations

import os
import re
import tomllib
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from scry._compiler.frontends import files
from scry._compiler.frontends.comments import blank_comments
from scry._compiler.frontends.files import IncludeError, Includer
from scry._compiler.frontends.languages import WGSL
from scry.errors import CompileError

MAX_FOLDERS = 10_000
_EXTENSIONS = sorted(WGSL.extensions)  # WESL's comes first.
_DECLARED = re.compile(r"(?m)^[ \t]*#[ \t]*define_import_path[ \t]+([^\s;]+)")
_TOP_MODULES = ("package", "lib")
_SOURCE_FOLDERS = ("", "src", "shaders", os.path.join("src", "shaders"))


class Place(NamedTuple):
    path: str | None
    """None for a source that was given as text."""
    root: str | None = None
    """The folder that it was found under as part of a package."""


class Packages:
    def __init__(self, includer: Includer, main: str | None, folders: Sequence[str]) -> None:
        self._includer = includer
        self._folders = folders
        self._declared: dict[str, str] = {}
        self._unread = self._search([*folders, *_beside(main)])
        self._manifests: dict[str, dict[str, Any] | None] = {}

    def find(self, importer: Place, path: Sequence[str]) -> Place | None:
        """The module where WESL would have it, or else where naga_oil's directive names it."""
        name = "::".join(path)
        is_relative = path[0] in ("package", "super", "self") or path[0].startswith('"')
        for place in self._candidates(importer, *path):
            text = self._includer.read(place.path or "")
            if text is not None and (is_relative or _declared_in(text) in (None, name)):
                return place
        if is_relative:
            return None
        while name not in self._declared and (file := next(self._unread, None)):
            try:
                declared = _declared_in(files.decode(files.read(file), file))
            except (OSError, CompileError):
                continue  # It may have nothing to do with this shader.
            self._declared.setdefault(declared or "", file)
        return Place(self._declared[name]) if name in self._declared else None

    def _candidates(self, importer: Place, head: str, *rest: str) -> Iterator[Place]:
        if head.startswith('"'):
            roots = () if rest else (*_beside(importer.path), *self._own_roots(importer))
            yield from (Place(os.path.join(root, head[1:-1])) for root in roots)
        elif head == "package":
            for root in self._own_roots(importer):
                yield from (Place(path, root) for path in _files(root, rest))
        elif head in ("super", "self") and importer.path is not None:
            base, steps = os.path.splitext(importer.path)[0], [head, *rest]
            while steps and steps[0] in ("super", "self"):
                if steps.pop(0) == "super":
                    base = os.path.normpath(os.path.join(base, os.pardir))
            yield from (Place(path, importer.root) for path in _files(base, steps))
        elif head == "super":
            for root in self._folders:
                yield from (Place(path, root) for path in _files(root, rest))
        else:
            for root in self._package_roots(importer, head):
                yield from (Place(path, root) for path in _files(root, rest))
            for folder in () if rest else (*self._folders, *_beside(importer.path)):
                yield from (Place(os.path.join(folder, head + each)) for each in _EXTENSIONS)

    def _own_roots(self, module: Place) -> Iterator[str]:
        """The folders that `package::` may stand for, the likeliest first."""
        if module.root is not None:
            yield module.root
        above = files.ancestors(module.path)
        for folder in above:
            if (manifest := self._manifest(folder)) is not None:
                yield _root(folder, manifest)
                break
        holding = {os.path.abspath(folder) for folder in above}
        yield from (each for each in self._folders if os.path.abspath(each) in holding)
        yield from (*above[:1], *self._folders, *above[1:])

    def _package_roots(self, importer: Place, name: str) -> Iterator[str]:
        spellings = dict.fromkeys((name, name.replace("_", "-")))
        homes = []
        for folder in files.ancestors(importer.path):
            if (manifest := self._manifest(folder)) is not None:
                path = _setting(manifest, "dependencies", name, "path")
                homes += [os.path.join(folder, path)] if path else []
                break
        for folder in (*self._folders, *_beside(importer.path)):
            homes += (os.path.join(folder, each) for each in spellings)
            parent, own = os.path.split(os.path.abspath(folder))
            if own in spellings or (
                own in _SOURCE_FOLDERS and os.path.basename(parent) in spellings
            ):
                homes.append(folder)
        for home in homes:
            if not os.path.isdir(home or os.curdir):
                self._includer.list_folder(home)  # The cache must notice if it appears.
            elif (manifest := self._manifest(home)) is not None:
                yield _root(home, manifest)
            else:
                yield from (os.path.join(home, each) if each else home for each in _SOURCE_FOLDERS)

    def _manifest(self, folder: str) -> dict[str, Any] | None:
        if folder not in self._manifests:
            path = os.path.join(folder, "wesl.toml")
            text = self._includer.read(path)
            try:
                self._manifests[folder] = None if text is None else tomllib.loads(text)
            except (tomllib.TOMLDecodeError, RecursionError) as error:
                raise IncludeError(f"cannot read '{files.printable(path)}': {error}") from None
        return self._manifests[folder]

    def _search(self, folders: Sequence[str]) -> Iterator[str]:
        """The WGSL files in and below some folders, the nearest first."""
        pending, seen = deque(folders), set[str]()
        while pending and len(seen) < MAX_FOLDERS:
            folder = pending.popleft()
            if (real := os.path.realpath(folder)) not in seen:
                seen.add(real)
                for name, stamp in self._includer.list_folder(folder):
                    if stamp is None:
                        pending.append(os.path.join(folder, name))
                    else:
                        yield os.path.join(folder, name)


def _declared_in(text: str) -> str | None:
    found = "define_import_path" in text and _DECLARED.search(blank_comments(text, nested=True))
    return found[1] if found else None


def _files(root: str, path: Sequence[str]) -> Iterator[str]:
    """Where the module at `path` below a folder may be. The folder is itself a module."""
    base = os.path.join(root, *path)
    stems = [base] if path else [*(os.path.join(base, each) for each in _TOP_MODULES), base]
    return (stem + extension for stem in stems for extension in _EXTENSIONS)


def _beside(path: str | None) -> list[str]:
    return [] if path is None else [os.path.dirname(path)]


def _root(folder: str, manifest: dict[str, Any]) -> str:
    root = _setting(manifest, "package", "root") or _setting(manifest, "root") or "shaders"
    path = os.path.normpath(os.path.join(folder, root))
    return os.path.dirname(path) if path.endswith(WGSL.extensions) else path


def _setting(table: Any, *keys: str) -> str | None:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, str) and "\0" not in table else None
