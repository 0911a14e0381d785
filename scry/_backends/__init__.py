"""The backends by name. Each is imported on first use."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Protocol, cast

from scry._backends.base import Backend
from scry._backends.info import DeviceInfo

# Device name: the module that drives it.
MODULES = {
    "vulkan": "scry._backends.vulkan",
    "cuda": "scry._backends.cuda",
    "wgpu": "scry._backends.wgpu",
    "opencl": "scry._backends.opencl",
    "cpu": "scry._backends.cpu",
    "interpreter": "scry._backends.interpreter",
    "sanitizer": "scry._backends.interpreter",
}


class Driver(Protocol):
    """What a backend's module offers."""

    def probe(self, name: str) -> list[DeviceInfo]:
        """Its devices, with ids `name:0` and up (or just `name`, where there can be only one).

        With none, raise a DeviceError that says why, and what to install.
        """

    def open_device(self, info: DeviceInfo, options: Mapping[str, object]) -> Backend:
        """Open one of them. An unknown or bad option is an ArgumentError."""


def driver(name: str) -> Driver:
    return cast(Driver, import_module(MODULES[name]))
