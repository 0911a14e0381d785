"""Where a library's kernels come from: a bundle, or a folder of shaders."""

from __future__ import annotations

import errno
import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from scry._bundles.archives import MANIFEST, Archive
from scry._bundles.records import Record
from scry._compiler.frontends import languages, list_entries
from scry._compiler.frontends.validation.cached import parse_untrusted
from scry._runtime.programs.compiled import Compiled
from scry.errors import ArgumentError, BundleError, CompileError, MissingBundleError, ScryError

if TYPE_CHECKING:
    from importlib.resources.abc import Traversable


class Catalog(Protocol):
    place: Traversable

    def names(self) -> Sequence[str]: ...
    def has(self, name: str) -> bool: ...
    def load(self, name: str) -> Compiled: ...


def open_catalog(place: Traversable) -> Catalog:
    try:
        if not place.is_dir():
            if not place.is_file():
                raise FileNotFoundError(errno.ENOENT, "there is no such file or folder")
            language = languages.of_path(place.name)
            return Folder(place) if language in languages.SHADER_LANGUAGES else Bundle(place)
        if is_bundle_folder(place):
            return Bundle(place)
        folder = Folder(place)
        if folder.paths:
            return folder
        bundles = [item for item in place.iterdir() if item.name.lower().endswith(".scry")]
        if len(bundles) == 1 and bundles[0].is_file():
            return Bundle(bundles[0])
    except OSError as error:
        kind = MissingBundleError if error.errno == errno.ENOENT else BundleError
        raise kind(f"Cannot read '{place}': {error.strerror or error}.") from None
    found = ", ".join(sorted(item.name for item in bundles))
    hint = f" Load one of its bundles: {found}." if found else ""
    raise BundleError(f"The folder '{place}' holds no compute shader.{hint}")


def is_bundle_folder(place: Traversable) -> bool:
    # Another tool's manifest.json may stand beside shaders.
    return (place / MANIFEST).is_file() and (place / "spirv").is_dir()


class Bundle:
    def __init__(self, place: Traversable) -> None:
        self.place = place
        self._archive = Archive(place)
        self._names = sorted(self._archive.kernels)
        if not all(name and name.isprintable() for name in self._names):
            raise self._archive.damaged("a kernel's name is not printable text")

    def names(self) -> Sequence[str]:
        return self._names

    def has(self, name: str) -> bool:
        return name in self._archive.kernels

    def load(self, name: str) -> Compiled:
        record = Record(self._archive, name)
        shader, constants = record.shader(), record.constants()
        try:
            # Whatever the manifest says, this SPIR-V didn't come from the compiler in this process.
            module = parse_untrusted(shader.spirv)
            return Compiled.of(shader, constants, name, module)
        except (CompileError, ArgumentError) as error:
            problem = f"the kernel {name!r} is invalid: {str(error).rstrip('.')}"
            raise self._archive.damaged(problem) from None


class Folder:
    """Shaders, or one file, compiled when asked for. Includes resolve in the folder too."""

    def __init__(self, place: Traversable) -> None:
        from scry._compiler.frontends import folders

        self.place = place
        root = str(place) if isinstance(place, Path) else self._extract(place)
        alone = (
            []
            if place.is_dir()
            else [root if isinstance(place, Path) else os.path.join(root, place.name)]
        )
        self._root = os.path.dirname(alone[0]) if alone else root
        self.paths: dict[str, list[str]] = {}
        for path in alone or folders.find_kernels(self._root):
            self.paths.setdefault(folders.stem(path), []).append(path)
        for stem, paths in self.paths.items():
            if len(paths) > 1:
                raise _clash(stem, *paths[:2])
        self._listed: dict[str, dict[str, str | None]] = {}

    def names(self) -> Sequence[str]:
        return sorted({name for stem in self.paths for name in self._entries(stem)})

    def has(self, name: str) -> bool:
        return bool(self._stems(name))

    def load(self, name: str) -> Compiled:
        stem, *others = self._stems(name)
        if others:
            raise _clash(name, self.paths[stem][0], self.paths[others[0]][0])
        entry = self._entries(stem)[name]
        return Compiled.from_file(
            self.paths[stem][0], None, name, entry=entry, include_dirs=[self._root]
        )

    def _stems(self, name: str) -> list[str]:
        stems = (name, name.rpartition(".")[0])
        return [stem for stem in stems if stem in self.paths and name in self._entries(stem)]

    def _entries(self, stem: str) -> dict[str, str | None]:
        """The entry point of each kernel in a file, by the kernel's name."""
        if stem not in self._listed:
            path = self.paths[stem][0]
            entries: Sequence[str] = ()
            try:
                if (language := languages.of_path(path)) and language.several_entries:
                    entries = list_entries(path, include_dirs=[self._root])
            except ScryError:
                pass  # A broken file is listed under its stem, and raises when it is asked for.
            several: dict[str, str | None] = {f"{stem}.{entry}": entry for entry in entries}
            self._listed[stem] = several if len(several) > 1 else {stem: None}
        return self._listed[stem]

    def _extract(self, place: Traversable) -> str:
        """The compilers read real files, and this package is inside a zip."""
        import shutil
        import tempfile

        root = tempfile.mkdtemp(prefix="scry-")
        weakref.finalize(self, shutil.rmtree, root, ignore_errors=True)
        pending = [(place, root)]
        while pending:
            folder, target = pending.pop()
            for item in folder.iterdir() if folder.is_dir() else [folder]:
                path = os.path.join(target, item.name)
                if item.is_dir():
                    os.mkdir(path)
                    pending.append((item, path))
                else:
                    Path(path).write_bytes(item.read_bytes())
        return root


def _clash(name: str, first: str, second: str) -> BundleError:
    return BundleError(f"'{first}' and '{second}' would both be the kernel {name!r}. Rename one.")
