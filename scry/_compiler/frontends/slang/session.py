"""Runs the Slang compiler on one source: gives it files, and reads its errors."""

from __future__ import annotations

import glob
import importlib.util
import itertools
import json
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from scry._compiler.frontends import diagnostics, files
from scry._compiler.frontends.diagnostics import Fault
from scry._compiler.frontends.native import workers
from scry._compiler.frontends.options import Options
from scry._compiler.frontends.slang.hlsl import Repairs
from scry._support import cache
from scry.errors import UnsupportedError

_FLAGS = (
    *("-target", "spirv", "-profile", "spirv_1_3", "-whole-program", "-fvk-use-entrypoint-name"),
    *("-matrix-layout-row-major", "-default-image-format-unknown"),
    "-enable-machine-readable-diagnostics",
)
DIRECT3D_LAYOUT, SCALAR_LAYOUT = "-fvk-use-dx-layout", "-fvk-use-scalar-layout"
_NO_FOLDER = "<source>"  # Where text is said to lie, so that nothing is found beside it.
_MAX_NESTING = 256
_ADDITIONS = "<scry>"
_ERROR = re.compile(
    r"(?m)^E(\d+)\t[\w ]*error\t(.*)\t(\d+)\t(\d+)\t\d+\t(\d+)\t(.*)(?:\nE\1\tspan\t.*\t(.*))?"
)
_NOT_FOUND = re.compile(r"(?:failed to find include file|cannot open file) '(.*)'")
_ABORTED = re.compile(r"compilation ceased|import of module .* failed because")
_CRASHED = (
    "the Slang compiler crashed on this shader, or passed its limit on time or memory. "
    "Look for a macro or an expression that grows very large."
)


class RefusedError(Exception):
    """The compiler found these faults."""

    args: tuple[list[Fault]]


class Output(NamedTuple):
    code: bytes
    reflection: dict[str, Any]
    wave_size: int | None


class Session:
    def __init__(self, includer: files.Includer, options: Options, repairs: Repairs) -> None:
        self._includer, self._repairs = includer, repairs
        self._any_case = repairs.language == "hlsl"  # Most is written where case doesn't matter.
        self._library, package = _find_library(includer)
        self._main = options.path or os.path.join(_NO_FOLDER, "main")
        beside = [os.path.dirname(options.path) or os.curdir] if options.path else []
        self.folders = [*beside, *(folder or os.curdir for folder in options.include_dirs)]
        self._standard = os.path.join(package, "slang")  # For `import slangpy;`.
        self._names = {self._main: includer.file}
        self.texts: dict[str, str] = {}
        """What the compiler has been given of each file."""
        self.layout = DIRECT3D_LAYOUT
        self.defines = dict(options.defines)

    def preprocess(self) -> str:
        """The main file and its includes as one line, with a space after each token."""
        code = self._run(["-E"], None).code.decode(errors="replace")
        steps = (1 if sign in "([{" else -1 for sign in re.findall(r"[][(){}]", code))
        if max(itertools.accumulate(steps), default=0) > _MAX_NESTING:  # It would take minutes.
            message = f"brackets are nested deeper than the limit of {_MAX_NESTING}"
            raise RefusedError([Fault(message, self._includer.file)])
        return code

    def check(self) -> dict[str, Any]:
        """The reflection of the module, with every entry point that it defines."""
        return self._run(["-no-codegen"], None).reflection

    def compile(self, entry: str, flags: Sequence[str]) -> Output:
        return self._run(flags, entry)

    def name_of(self, path: str) -> str:
        """A file's name in `Includer.sources`, from the compiler's name for it."""
        return self._names.get(path) or self._names.get(os.path.normpath(path), path)

    def _run(self, flags: Sequence[str], entry: str | None) -> Output:
        # The compiler takes no macro with parameters as an option.
        plain = [each for each in self.defines.items() if "(" not in each[0]]
        others = diagnostics.defines_text([e for e in self.defines.items() if "(" in e[0]])
        repairs, main = self._repairs, self._mended(self._includer.file)
        sources = [(self._main, f"{others}#line 1\n" * bool(others) + main)]
        sources += [(_ADDITIONS, "\n".join(repairs.additions))] * bool(entry and repairs.additions)
        flags, folders = (*_FLAGS, self.layout, *flags), [*self.folders, self._standard]
        request = flags, repairs.language, sources, entry, plain, folders, self._read
        try:
            done, log, code, layout, wave = workers.call("compile_slang", self._library, *request)
        except workers.CrashError:
            raise RefusedError([Fault(_CRASHED, self._includer.file)]) from None
        if not done or (entry and not code):
            raise RefusedError(self._faults(log))
        return Output(code, json.loads(layout or "{}", strict=False), wave or None)

    def _read(self, asked: str) -> bytes | None:
        path = asked.replace("\\", "/")
        if re.search(r"(^|/)scry/debug(\.hlsl|\.slang)?$", path):
            return files.read(os.path.join(files.LIBRARY, "debug.hlsl"), files.MAX_SOURCE_BYTES)
        if path.startswith(_NO_FOLDER):
            return None
        compiled = path.endswith(".slang-module")
        if compiled and self._find(path.removesuffix("-module")):
            return None  # The compiler would prefer it to a newer source.
        if (found := self._find(path)) is None:
            return None
        try:
            data = files.read(found, files.MAX_FILE_BYTES if compiled else files.MAX_SOURCE_BYTES)
        except OSError as error:
            fault = Fault(f"cannot read the file: {error.strerror}", files.printable(found))
            raise diagnostics.error([fault], {}) from None
        self._includer.probes[found] = cache.key(data)
        if compiled:
            return data
        name = self._names.setdefault(os.path.normpath(asked), files.printable(found))
        self._includer.sources[name] = files.decode(data, name)
        return self._mended(name).encode()

    def _mended(self, file: str) -> str:
        self.texts[file] = self._repairs.mend(file, self._includer.sources[file])
        return self.texts[file]

    def _find(self, path: str) -> str | None:
        if not os.path.isfile(path):
            self._includer.probes[path] = None
            path = _any_case(path) if self._any_case else path
        return os.path.normpath(path) if os.path.isfile(path) else None

    def _faults(self, log: str) -> list[Fault]:
        faults = []
        for _, path, line, start, end, title, detail in _ERROR.findall(log):
            message, file = (detail or title).rstrip("."), self.name_of(path)
            if title.lower() not in message.lower() and "'" not in message:
                message = f"{title.rstrip('.')}: {message}"
            if "generic entry point" in title:
                message += ". Give them in the entry's name, as in entry='main<float, 4>'"
            if missing := _NOT_FOUND.match(message):
                places = ", ".join(f"'{os.path.abspath(folder)}'" for folder in self.folders)
                where = f" in {files.printable(places)}" * bool(places)
                message = f"cannot find '{missing[1]}'{where}. Add its folder to include_dirs."
            if file not in self.texts or not int(line):  # In the compiler's own library.
                faults.append(Fault(message, self._includer.file))
                continue
            text = "".join(self.texts[file].split("\n")[int(line) - 1 :][:1])
            token = text[int(start) - 1 : max(int(start), int(end) - 1)]
            earlier = len(diagnostics.token_pattern(token).findall(text[: int(start) - 1]))
            faults.append(Fault(message, file, int(line), token, earlier))
        causes = [fault for fault in faults if not _ABORTED.search(fault.message)]
        causes.sort(key=lambda fault: fault.line is None)
        return causes or faults or [Fault(log.strip() or _CRASHED, self._includer.file)]


def _any_case(path: str) -> str:
    folder, name = os.path.split(path)
    if folder and folder != path and not os.path.isdir(folder):
        folder = _any_case(folder)
    try:
        alike = sorted(e for e in os.listdir(folder or os.curdir) if e.lower() == name.lower())
    except OSError:
        return path
    return os.path.join(folder, alike[0] if alike else name)


def _find_library(includer: files.Includer) -> tuple[str, str]:
    """The compiler's library, and the folder of slangpy, which is too slow to import."""
    spec = importlib.util.find_spec("slangpy")
    package = os.path.dirname(spec.origin) if spec and spec.origin else None
    found = package and sorted(glob.glob(f"{glob.escape(package)}/*slang-compiler*"))
    libraries = [path for path in found or () if not path.endswith((".lib", ".pdb"))]
    if not (package and libraries):
        raise UnsupportedError(
            f"{includer.file}: HLSL and Slang need the Slang compiler. Install it with: "
            "pip install 'scry-compute[slang]'"
        )
    # An upgrade removes this file, which ends what is cached.
    for path in glob.glob(f"{glob.escape(package)}-*{files.PACKAGE_MARK}"):
        includer.probes[path] = files.fingerprint(path)
    return libraries[0], package
