"""GLSL and WGSL compute shaders on typed buffers.

The names in `__all__`, and `scry.ops`, are the public API. All other modules may change.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from scry.errors import (
    ArgumentError,
    BundleError,
    CompileError,
    DeviceError,
    OutOfMemoryError,
    SanitizerError,
    ScryError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from scry import ops as ops
    from scry._autotune import autotune
    from scry._buffer import Buffer
    from scry._device import Device
    from scry._event import Event
    from scry._graph import Graph
    from scry._kernel import Binding, Kernel
    from scry._library import Library, libraries, load
    from scry._memory import Memory
    from scry._profile import Profile, ProfileEntry
    from scry._selection import device, devices, gpu_count
    from scry._shortcuts import empty, from_dlpack, profile, upload, zeros
    from scry._stream import Stream
    from scry._timer import Timer
    from scry.info import DeviceInfo, Limits

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "Binding",
    "Buffer",
    "BundleError",
    "CompileError",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "Event",
    "Graph",
    "Kernel",
    "Library",
    "Limits",
    "Memory",
    "OutOfMemoryError",
    "Profile",
    "ProfileEntry",
    "SanitizerError",
    "ScryError",
    "Stream",
    "Timer",
    "UnsupportedError",
    "autotune",
    "device",
    "devices",
    "empty",
    "from_dlpack",
    "gpu_count",
    "libraries",
    "load",
    "profile",
    "upload",
    "zeros",
]

# Names are imported on first use, so that `scry build` can find nothing to do without NumPy.
_LAZY = {
    "Binding": "scry._kernel",
    "Buffer": "scry._buffer",
    "Device": "scry._device",
    "DeviceInfo": "scry.info",
    "Event": "scry._event",
    "Graph": "scry._graph",
    "Kernel": "scry._kernel",
    "Library": "scry._library",
    "Limits": "scry.info",
    "Memory": "scry._memory",
    "Profile": "scry._profile",
    "ProfileEntry": "scry._profile",
    "Stream": "scry._stream",
    "Timer": "scry._timer",
    "autotune": "scry._autotune",
    "device": "scry._selection",
    "devices": "scry._selection",
    "empty": "scry._shortcuts",
    "from_dlpack": "scry._shortcuts",
    "gpu_count": "scry._selection",
    "libraries": "scry._library",
    "load": "scry._library",
    "profile": "scry._shortcuts",
    "upload": "scry._shortcuts",
    "zeros": "scry._shortcuts",
}


def load_ipython_extension(shell: object) -> None:
    """`%load_ext scry` adds the `%%scry` cell magic."""
    import_module("scry._magic").register(shell)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "ops":
            return import_module("scry.ops")
        if name not in _LAZY:
            raise AttributeError(f"module 'scry' has no attribute {name!r}")
        globals()[name] = getattr(import_module(_LAZY[name]), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "ops"})
