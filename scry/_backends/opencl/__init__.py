"""OpenCL devices, through pyopencl: kernels become OpenCL C, which the driver compiles."""

from __future__ import annotations

from collections.abc import Mapping

from scry._backends.base import Backend
from scry._backends.info import DeviceInfo
from scry._backends.opencl import discovery
from scry.errors import ArgumentError


def probe(name: str) -> list[DeviceInfo]:
    return [discovery.describe(at, device) for at, device in enumerate(discovery.devices())]


def open_device(info: DeviceInfo, options: Mapping[str, object]) -> Backend:
    from scry._backends.opencl.backend import OpenClBackend

    if options:
        raise ArgumentError(f"{info.id} has no option {next(iter(options))!r}. It has only limits.")
    return OpenClBackend(info, discovery.devices()[int(info.id.partition(":")[2])])
