"""Reading source files however they were saved, and finding includes."""

from __future__ import annotations

import codecs
import itertools
import os
import re
from collections.abc import Sequence
from contextlib import suppress

from scry._compiler.frontends.languages import WGSL
from scry._support import cache
from scry.errors import CompileError

MAX_SOURCE_BYTES = 8 << 20  # one file, all includes together, and the text after macros
MAX_FILE_BYTES = 256 << 20  # only bounds a read: text and SPIR-V each have a lower limit
MAX_INCLUDE_DEPTH = 64
MAX_INCLUDES = 10_000
PACKAGE_MARK = f".dist-info{os.sep}METADATA"  # ends a probe for a compiler's version, not a source
LIBRARY = os.path.normpath(os.path.join(__file__, "../../../shaders/library"))  # `<scry/NAME>`

Probes = dict[str, str | None]  # the `fingerprint` of each place where a file was sought

_NOT_SEARCHED = ("node_modules", "target", "__pycache__")
_GODOT_ROOT = "res://"

# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class IncludeError(Exception):
    """An `#include` failed. The preprocessor, which knows the line, reports it."""


def read(path: str, limit: int = MAX_SOURCE_BYTES) -> bytes:
    """A file's bytes, but only one past `limit`, so that a huge file is refused quickly."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        return file.read(min(size or limit, limit) + 1)  # pipes have no size


def fingerprint(path: str) -> str | None:
    """What the cache compares for a place where an include was sought: None if it has no file.

    A path that ends in a separator stands for a folder that was searched for WGSL modules.
    """
    if path.endswith(os.sep):
        return cache.key(repr(_listing(path))) if os.path.isdir(path) else None
    try:
        return cache.key(read(path, MAX_FILE_BYTES)) if os.path.isfile(path) else None
    except OSError:
        return "unreadable"


def _listing(folder: str) -> list[tuple[str, tuple[int, int] | None]]:
    """A folder's WGSL files, each with its size and time, and its folders, each with None."""
    found: list[tuple[str, tuple[int, int] | None]] = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _NOT_SEARCHED:
                continue
            if entry.is_dir():
                found.append((entry.name, None))
            elif entry.name.endswith(WGSL.extensions) and entry.is_file():
                found.append((entry.name, (entry.stat().st_size, entry.stat().st_mtime_ns)))
    return sorted(found, key=lambda each: each[0])


def printable(name: str) -> str:
    """A path as valid Unicode on one line."""
    if name.isprintable():
        return name
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def ancestors(path: str | None) -> list[str]:
    """A file's folder and those above it. They are relative if it is, as the cache needs."""
    folders = [] if path is None else [os.path.dirname(path)]
    while folders and os.path.dirname(full := os.path.abspath(folders[-1])) != full:
        folders.append(os.path.normpath(os.path.join(folders[-1], os.pardir)))
    return folders


def decode(source: str | bytes, file: str) -> str:
    """Text with no byte order mark, and only line feeds between lines."""
    if len(source) > MAX_SOURCE_BYTES:
        limit = MAX_SOURCE_BYTES >> 20
        raise CompileError(f"{file}: the source is larger than the limit of {limit} MiB", file)
    if isinstance(source, str):
        text = source.encode("utf-8", "replace").decode()  # drops lone surrogates
    elif encoding := next((name for mark, name in _MARKS if source.startswith(mark)), None):
        text = source.decode(encoding, "replace")
    else:
        try:
            text = source.decode()
        except UnicodeDecodeError:
            text = source.removeprefix(codecs.BOM_UTF8).decode("latin-1")
    # Old DOS editors end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise CompileError(
            f"{file}:{line}: the source holds a NUL character, so it is binary, or UTF-16 without "
            "a byte order mark. Save it as UTF-8.",
            file,
            line,
        )
    return text


class Includer:
    """Finds the includes of one compile, and remembers every place where it looked."""

    def __init__(self, file: str, text: str, path: str | None, folders: Sequence[str]) -> None:
        self.file = file
        self.sources = {file: text}
        self.probes: Probes = {}
        self.extension = ""
        """That of the source's language, which `<scry/NAME>` leaves out."""
        self._main = path
        self._folders = folders
        self.restart()

    def restart(self) -> None:
        """Forget what has been included, to preprocess the main file again."""
        self._open: list[tuple[str, str | None]] = [(self.file, self._main)]
        self._seen = {os.path.realpath(self._main)} if self._main else set()
        self._count = 0
        self._size = len(self.sources[self.file])

    def include(self, name: str, in_angles: bool, depth: int) -> tuple[str, str]:
        """The display name and text of a header. `depth` is 1 for those of the main file."""
        del self._open[depth:]
        return self._enter(*self._find(name, in_angles))

    def holds(self, name: str, depth: int) -> str | None:
        """The real path of the file that `#include "name"` would find, if there is one."""
        del self._open[depth:]
        try:
            return os.path.realpath(self._find(name, in_angles=False)[0])
        except IncludeError:
            return None

    def open_module(self, path: str) -> tuple[str, str]:
        """The display name and text of a file that is preprocessed apart from the others."""
        self._open, self._seen = [], set()
        return self._enter(path, self._read(path) or b"")

    def read(self, path: str) -> str | None:
        """The text of a file that decides what is imported, if there is such a file."""
        data = self._read(path)
        return None if data is None else decode(data, printable(path))

    def list_folder(self, folder: str) -> list[tuple[str, tuple[int, int] | None]]:
        """The names of its WGSL files, and of its folders, which come with None."""
        path = os.path.join(folder or os.curdir, "")
        self.probes.setdefault(path, fingerprint(path))
        return _listing(path)

    def _enter(self, path: str, data: bytes) -> tuple[str, str]:
        shown, real = os.path.normpath(path), os.path.realpath(path)
        # Through a symbolic link, dropping ".." would name another file.
        file = printable(shown if shown == path or os.path.realpath(shown) == real else path)
        if shown.startswith(LIBRARY + os.sep):  # The same name wherever scry is installed.
            file = f"<scry{shown.removeprefix(LIBRARY).replace(os.sep, '/')}>"
        text = self.sources.setdefault(file, decode(data, file))
        if real in self._seen and re.search(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+once\b", text):
            text = ""
        self._seen.add(real)
        self._open.append((file, path))
        self._count += 1
        self._size += len(text)
        self._check_limits()
        return file, text

    def _find(self, name: str, in_angles: bool) -> tuple[str, bytes]:
        beside = [os.path.dirname(path) for _, path in reversed(self._open) if path is not None]
        order = [*self._folders, *beside] if in_angles else [*beside, *self._folders]
        if name.startswith(_GODOT_ROOT):
            name, order = name.removeprefix(_GODOT_ROOT), [*self._godot_project(), *self._folders]
        folders = [""] if os.path.isabs(name) else list(dict.fromkeys(order))
        for folder in folders:
            path = os.path.join(folder, name.replace("\\", "/"))
            if (data := self._read(path)) is not None:
                return path, data
        if name.startswith("scry/"):
            return self._shipped(name)
        places = ", ".join(f"'{printable(os.path.abspath(folder))}'" for folder in folders)
        where = f" in {places}" if places and not os.path.isabs(name) else ""
        raise IncludeError(
            f"cannot find the include '{name}'{where}. Add its folder to include_dirs."
        )

    def _shipped(self, name: str) -> tuple[str, bytes]:
        stem = name.removeprefix("scry/").removesuffix(self.extension)
        path = os.path.join(LIBRARY, stem + self.extension)
        if (data := self._read(path)) is not None:
            return path, data
        own = sorted(each for each in os.listdir(LIBRARY) if each.endswith(self.extension))
        names = ", ".join(f"<scry/{each.removesuffix(self.extension)}>" for each in own)
        raise IncludeError(f"cannot find the include '{name}'. scry has {names}.")

    def _read(self, path: str) -> bytes | None:
        if not os.path.isfile(path):
            self.probes[path] = None
            return None
        try:
            data = read(path)
        except OSError as error:
            raise IncludeError(f"cannot read the include '{path}': {error.strerror}") from None
        self.probes.setdefault(path, cache.key(data))
        return data

    def _godot_project(self) -> list[str]:
        marked = (
            f
            for f in ancestors(self._main)
            if self._read(os.path.join(f, "project.godot")) is not None
        )
        return list(itertools.islice(marked, 1))

    def _check_limits(self) -> None:
        too_deep = len(self._open) > MAX_INCLUDE_DEPTH + 1
        if too_deep:
            problem = f"includes are nested deeper than the limit of {MAX_INCLUDE_DEPTH}"
        elif self._count > MAX_INCLUDES:
            problem = f"there are more includes than the limit of {MAX_INCLUDES}"
        elif self._size > MAX_SOURCE_BYTES:
            problem = (
                f"with its includes the source passes the limit of {MAX_SOURCE_BYTES >> 20} MiB"
            )
        else:
            return
        # A guarded file may include itself, so a repeat is only a fault once it has hit a limit.
        chain = [file for file, _ in self._open]
        if chain[-1] in chain[:-1]:
            first = next(at for at, file in enumerate(chain) if file in chain[at + 1 :])
            cycle = chain[first : chain.index(chain[first], first + 1) + 1]
            problem = f"include cycle: {' -> '.join(cycle)}. Add an include guard or #pragma once."
        raise IncludeError(problem)
