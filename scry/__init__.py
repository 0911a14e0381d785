"""GLSL and WGSL compute shaders on typed buffers.

The names in `__all__`, and `scry.ops`, are the public API. All other modules may change.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from scry import _old_names as _old_names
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
    from scry._api.actor import Actors, RunningActors
    from scry._api.autotune import autotune
    from scry._api.buffer import Buffer
    from scry._api.device import Device, device, devices, gpu_count
    from scry._api.event import Event
    from scry._api.function import Function, indices
    from scry._api.graph import Graph
    from scry._api.image import Image
    from scry._api.kernel import Binding, Kernel
    from scry._api.library import Library, libraries, load
    from scry._api.memory import Memory
    from scry._api.profile import Profile, ProfileEntry
    from scry._api.sampler import Sampler
    from scry._api.shortcuts import (
        empty,
        empty_image,
        empty_like,
        from_dlpack,
        image,
        profile,
        upload,
        zeros,
        zeros_like,
    )
    from scry._api.stream import Stream
    from scry._api.timer import Timer
    from scry._api.trace import Step, Trace, trace
    from scry._api.watch import watch
    from scry._backends.info import CooperativeMatrix, DeviceInfo, Limits

__version__ = "0.1.0"

__all__ = [
    "Actors",
    "ArgumentError",
    "Binding",
    "Buffer",
    "BundleError",
    "CompileError",
    "CooperativeMatrix",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "Event",
    "Function",
    "Graph",
    "Image",
    "Kernel",
    "Library",
    "Limits",
    "Memory",
    "OutOfMemoryError",
    "Profile",
    "ProfileEntry",
    "RunningActors",
    "Sampler",
    "SanitizerError",
    "ScryError",
    "Step",
    "Stream",
    "Timer",
    "Trace",
    "UnsupportedError",
    "autotune",
    "device",
    "devices",
    "empty",
    "empty_image",
    "empty_like",
    "from_dlpack",
    "gpu_count",
    "image",
    "indices",
    "libraries",
    "load",
    "profile",
    "trace",
    "upload",
    "watch",
    "zeros",
    "zeros_like",
]

# Names are imported on first use, so that `scry build` can find nothing to do without NumPy.
_LAZY = {
    "Actors": "scry._api.actor",
    "Binding": "scry._api.kernel",
    "Buffer": "scry._api.buffer",
    "CooperativeMatrix": "scry._backends.info",
    "Device": "scry._api.device",
    "DeviceInfo": "scry._backends.info",
    "Event": "scry._api.event",
    "Function": "scry._api.function",
    "Graph": "scry._api.graph",
    "Image": "scry._api.image",
    "Kernel": "scry._api.kernel",
    "Library": "scry._api.library",
    "Limits": "scry._backends.info",
    "Memory": "scry._api.memory",
    "Profile": "scry._api.profile",
    "ProfileEntry": "scry._api.profile",
    "RunningActors": "scry._api.actor",
    "Sampler": "scry._api.sampler",
    "Step": "scry._api.trace",
    "Stream": "scry._api.stream",
    "Timer": "scry._api.timer",
    "Trace": "scry._api.trace",
    "autotune": "scry._api.autotune",
    "device": "scry._api.device",
    "devices": "scry._api.device",
    "empty": "scry._api.shortcuts",
    "empty_image": "scry._api.shortcuts",
    "empty_like": "scry._api.shortcuts",
    "from_dlpack": "scry._api.shortcuts",
    "gpu_count": "scry._api.device",
    "image": "scry._api.shortcuts",
    "indices": "scry._api.function",
    "libraries": "scry._api.library",
    "load": "scry._api.library",
    "profile": "scry._api.shortcuts",
    "trace": "scry._api.trace",
    "upload": "scry._api.shortcuts",
    "watch": "scry._api.watch",
    "zeros": "scry._api.shortcuts",
    "zeros_like": "scry._api.shortcuts",
}


def load_ipython_extension(shell: object) -> None:
    """`%load_ext scry` adds the `%%scry` cell magic."""
    import_module("scry._api.magic").register(shell)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "ops":
            return import_module("scry.ops")
        if name not in _LAZY:
            raise AttributeError(f"module 'scry' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_LAZY[name]), name)
        value.__module__ = __name__  # A function or a class is pickled by its name.
        return value

    def __dir__() -> list[str]:
        return sorted({*(n for n in globals() if n.startswith("__")), *__all__, "errors", "ops"})
