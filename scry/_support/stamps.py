"""Which of scry's own code each kind of cache entry depends on, and the version of that code.

A cache puts a stamp into its keys, so that an entry never outlives the code that made it. Only
Vulkan's and OpenCL's pipelines need none: the driver makes them, from code that is all in the key.
"""

from __future__ import annotations

import functools
import os
import sys

from scry._support import cache
from scry.errors import UnsupportedError

# Each is the start of a path below `scry/`: a folder, or a file of any extension.
FRONT_ENDS = ("_compiler/frontends", "_compiler/spirv", "_native.")
GENERATORS = ("_compiler/codegen", "_compiler/ir", "_compiler/spirv")
DEVICES = (*GENERATORS, "_backends", "_native.")
EVERYTHING = ("",)

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


@functools.cache
def stamp(starts: tuple[str, ...]) -> str:
    """A text that any reinstall changes, and any edit of these files."""
    if getattr(sys, "frozen", False):  # An application's modules are inside its executable.
        return cache.key(repr(_files(*os.path.split(sys.executable))))
    files = []
    for start in starts:
        folder, prefix = os.path.split(os.path.join(_PACKAGE, start))
        found = _files(folder, prefix) if os.path.isdir(folder) else []
        if not found:
            raise UnsupportedError(
                f"scry's own files {start}* are missing from {_PACKAGE}. Reinstall scry-compute; "
                "in a checkout, tools/run builds the compilers."
            )
        files += found
    return cache.key(repr(sorted(files)))


def _files(folder: str, prefix: str = "") -> list[tuple[str, int, int]]:
    found = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.name.startswith(prefix) or entry.name == "__pycache__":
                continue
            if entry.is_file():
                status = entry.stat()
                found.append((entry.path, status.st_size, status.st_mtime_ns))
            else:
                found += _files(entry.path)
    return found
