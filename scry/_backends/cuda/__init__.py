"""NVIDIA GPUs through the CUDA driver alone: kernels become PTX, which the driver compiles."""

from __future__ import annotations

from collections.abc import Mapping

from scry._backends.base import Backend
from scry._backends.cuda import driver, properties
from scry._backends.info import DeviceInfo
from scry._compiler.codegen.ptx import OLDEST_ARCH
from scry.errors import ArgumentError, DeviceError


def probe(name: str) -> list[DeviceInfo]:
    infos = [properties.describe(ordinal) for ordinal in range(driver.call("cuDeviceGetCount"))]
    if not any(properties.architecture(info) >= OLDEST_ARCH for info in infos):
        seen = ", ".join(info.name for info in infos) or "no GPU"
        raise DeviceError(f"scry needs sm_{OLDEST_ARCH} or later, and the driver sees {seen}.")
    return infos


def open_device(info: DeviceInfo, options: Mapping[str, object]) -> Backend:
    from scry._backends.cuda.backend import CudaBackend

    if options:
        raise ArgumentError(f"{info.id} has no option {next(iter(options))!r}. It has only limits.")
    if properties.architecture(info) < OLDEST_ARCH:
        raise DeviceError(f"{info.id} ({info.name}) is older than sm_{OLDEST_ARCH}.")
    return CudaBackend(info)
