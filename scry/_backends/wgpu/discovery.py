"""Finding the adapters, each card once."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cache

from scry._backends.info import APPLE, NVIDIA
from scry._backends.wgpu.adapter import API_ORDER, Adapter
from scry._backends.wgpu.api import NULL, ffi, lib, new
from scry._backends.wgpu.backend import WgpuBackend
from scry._support import cache as disk
from scry.errors import DeviceError, ScryError

_ONE_SUBGROUP_SIZE = (NVIDIA, APPLE, 0x10005)  # The last is Mesa's software.
_CACHE_KIND = "wgpu"
# From wgpu.h. cffi can't evaluate their definitions there.
_VULKAN, _OPENGL, _METAL, _DX12 = 1, 2, 4, 8
_VALIDATE_INDIRECT_CALLS = 32


def adapters() -> list[Adapter]:
    pid, found = _discover()
    if pid != os.getpid():
        raise DeviceError(
            "wgpu was used before this process was forked, and a GPU driver doesn't survive "
            "that. Start workers with multiprocessing's 'spawn' method."
        )
    if not found:
        raise DeviceError(
            "wgpu finds no Metal, DX12, Vulkan or OpenGL driver that runs compute shaders. "
            "Install your GPU's driver."
        )
    return found


@cache
def _discover() -> tuple[int, list[Adapter]]:
    # OpenGL is the last resort: merely starting it is slow, and may need a display.
    found = _enumerate(_VULKAN | _METAL | _DX12) or _enumerate(_OPENGL)
    found.sort(key=lambda adapter: API_ORDER.index(adapter.api))
    best: dict[int, str] = {}
    found = [each for each in found if best.setdefault(each.info.vendor_id, each.api) == each.api]
    return os.getpid(), [_completed(adapter, index) for index, adapter in enumerate(found)]


def _enumerate(backends: int) -> list[Adapter]:
    extras = new(
        "InstanceExtras",
        chain={"sType": lib.WGPUSType_InstanceExtras},
        backends=backends,
        # On DX12 this is also what tells an indirect dispatch its number of workgroups.
        flags=_VALIDATE_INDIRECT_CALLS,
    )
    chain = ffi.cast("WGPUChainedStruct *", extras)
    instance = lib.wgpuCreateInstance(new("InstanceDescriptor", nextInChain=chain))
    handles = ffi.new("WGPUAdapter[]", lib.wgpuInstanceEnumerateAdapters(instance, NULL, NULL))
    lib.wgpuInstanceEnumerateAdapters(instance, NULL, handles)
    found = [Adapter.query(handle) for handle in handles]
    return [adapter for adapter in found if adapter.info.limits.workgroup_invocations]


def _completed(adapter: Adapter, index: int) -> Adapter:
    adapter = replace(adapter, info=replace(adapter.info, id=f"wgpu:{index}"))
    if "subgroups" not in adapter.flags:
        return adapter
    size = _subgroup_size(adapter)
    # wgpu can't ask for a size, so it is sure only where the hardware has no other.
    sizes = (size,) if adapter.info.vendor_id in _ONE_SUBGROUP_SIZE else ()
    return replace(adapter, info=replace(adapter.info, subgroup_size=size, subgroup_sizes=sizes))


def _subgroup_size(adapter: Adapter) -> int:
    """wgpu tells this only to a shader, so one is run, once for each driver."""
    key = disk.key("subgroup size", adapter.info.name, adapter.info.driver)
    if saved := disk.load(_CACHE_KIND, key):
        return saved[0]
    try:
        backend = WgpuBackend(adapter)
        try:
            size = backend.measure_subgroup()
        finally:
            backend.close()
    except ScryError:  # Opening the device will say what is wrong.
        return adapter.info.subgroup_size
    disk.store(_CACHE_KIND, key, bytes([size]))
    return size
