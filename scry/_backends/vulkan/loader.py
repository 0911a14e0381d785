"""Importing the `vulkan` package where the system's own search doesn't find the loader."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from types import SimpleNamespace
from typing import Any

_HOMEBREW = ("/opt/homebrew", "/usr/local")
_DECLARATIONS = "vulkan._vulkancache"


def import_vulkan() -> None:
    """Raises OSError if there is no loader."""
    try:
        import_module("vulkan")
    except OSError:
        if sys.platform != "darwin":
            raise
        prefixes = (os.environ.get("VULKAN_SDK"), os.environ.get("HOMEBREW_PREFIX"), *_HOMEBREW)
        paths = (os.path.join(each, "lib", "libvulkan.1.dylib") for each in prefixes if each)
        if not (path := next(filter(os.path.exists, paths), None)):
            raise
        _import_with(path)


def _import_with(loader: str) -> None:
    """The package has no way to be told a path, so its one `dlopen` is given another."""
    declarations: Any = sys.modules[_DECLARATIONS]  # The failed import has left it there.
    ffi = declarations.ffi
    members = {name: getattr(ffi, name) for name in dir(ffi) if not name.startswith("_")}
    declarations.ffi = SimpleNamespace(**{**members, "dlopen": lambda name: ffi.dlopen(loader)})
    try:
        import_module("vulkan")
    finally:
        declarations.ffi = ffi
    for name in ("vulkan", "vulkan._vulkan"):
        vars(sys.modules[name])["ffi"] = ffi
