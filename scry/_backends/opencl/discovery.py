"""Finding OpenCL's devices, and describing them."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from scry._backends.info import APPLE, NVIDIA, DeviceInfo, DeviceKind, Limits
from scry.errors import DeviceError

KHRONOS_SHUFFLES = {"cl_khr_subgroups", "cl_khr_subgroup_shuffle"}
_ALWAYS = {"f16", "bf16", "i8", "i16", "i64", "storage8", "storage16"}
_ALWAYS |= {"atomic_float", "subgroups", "robust_access", "timestamps"}
_EXTENSIONS = {
    "f64": {"cl_khr_fp64"},
    "atomic64": {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"},
}
_PROPERTIES = (
    "max_compute_units", "max_clock_frequency", "global_mem_cache_size", "address_bits",
    "global_mem_cacheline_size", "max_constant_buffer_size", "max_parameter_size",
    "preferred_vector_width_float", "compute_capability_major_nv", "compute_capability_minor_nv",
    "warp_size_nv", "wavefront_width_amd", "preferred_work_group_size_multiple",
)  # fmt: skip
_SUB_GROUP_SIZES_INTEL = 0x4108
_SIZES = tuple(1 << power for power in range(8))  # Of subgroups. Those that it lacks are emulated.
_SPARE = 4096  # A block is a little larger than was asked for.
_PUSH_SIZE = 256
_SLOT_SIZE = 24  # A pointer, an offset and a size, among the kernel's parameters.


def devices() -> list[Any]:
    """Those of all platforms that can compile OpenCL C 1.2."""
    pid, found = _discover()
    if pid != os.getpid():
        raise DeviceError(
            "OpenCL was used before this process was forked, and a driver doesn't survive that. "
            "Start workers with multiprocessing's 'spawn' method."
        )
    return found


@cache
def _discover() -> tuple[int, list[Any]]:
    # By default PoCL 7 miscompiles barriers: it may repeat a load from before one after it.
    os.environ.setdefault("POCL_WORK_GROUP_METHOD", "cbs")
    os.environ.setdefault("POCL_PREGION_VALUE_REMAT", "0")
    try:
        import pyopencl as cl
    except ImportError as error:
        raise DeviceError(
            f"it needs pyopencl and an OpenCL loader: pip install 'scry-compute[opencl]' ({error})."
        ) from None
    found = []
    with suppress(cl.Error):  # As there is with no platform.
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                found += platform.get_devices()
    fit = [d for d in found if d.compiler_available and d.endian_little and _version(d) >= (1, 2)]
    if not fit:
        raise DeviceError(
            "no OpenCL platform has a device with OpenCL C 1.2. Install your GPU's OpenCL driver, "
            "or PoCL for the CPU (Debian: pocl-opencl-icd)."
        )
    return os.getpid(), fit


def _version(device: Any) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", device.opencl_c_version)[:2]))


@cache
def loader() -> ctypes.CDLL:
    """The one that pyopencl has is found through its extension, which links to it."""
    import pyopencl as cl

    own = sys.modules[cl.Context.__module__].__file__
    return ctypes.CDLL("OpenCL.dll" if sys.platform == "win32" else own)


def is_nvidia(device: Any) -> bool:
    return device.vendor_id == NVIDIA and "cl_nv_device_attribute_query" in device.extensions


def subgroup_sizes(device: Any) -> tuple[int, ...]:
    """Those that a kernel can be sure to get."""
    if is_nvidia(device):
        return (32,) if device.compute_capability_major_nv >= 5 else ()
    if {"cl_intel_subgroups", "cl_intel_required_subgroup_size"} <= set(device.extensions.split()):
        sizes = (ctypes.c_size_t * 16)()  # pyopencl doesn't know this question.
        room, own = ctypes.c_size_t(ctypes.sizeof(sizes)), ctypes.c_void_p(device.int_ptr)
        loader().clGetDeviceInfo(own, _SUB_GROUP_SIZES_INTEL, room, sizes, None)
        return tuple(size for size in sizes if size in _SIZES)
    return ()


def describe(number: int, device: Any) -> DeviceInfo:
    import pyopencl as cl

    extensions, properties = set(device.extensions.split()), dict[str, int]()
    for name in _PROPERTIES:
        with suppress(cl.Error, AttributeError):
            properties[name] = int(getattr(device, name))
    sizes, is_cpu = subgroup_sizes(device), bool(device.type & cl.device_type.CPU)
    lanes = min(sizes, key=lambda size: abs(size - 32), default=0)
    # The built-in kernels count on subgroups only where they are sure to be quick.
    properties["emulated_subgroups"] = int(not lanes or is_cpu)
    if not lanes and not is_cpu and extensions >= KHRONOS_SHUFFLES:
        hints = map(properties.get, ("wavefront_width_amd", "preferred_work_group_size_multiple"))
        lanes = next((hint for hint in hints if hint and hint in _SIZES), 0)
    kind: DeviceKind = "integrated" if device.host_unified_memory else "discrete"
    most = device.max_mem_alloc_size - _SPARE
    slots = (device.max_parameter_size - _PUSH_SIZE) // _SLOT_SIZE
    x, y, z = device.max_work_item_sizes[:3]
    limits = Limits(
        workgroup_size=(x, y, z),
        workgroup_invocations=device.max_work_group_size,
        workgroup_count=(2**31 - 1, 65535, 65535),
        workgroup_memory=device.local_mem_size,
        buffer_size=most,
        storage_binding_size=most,
        uniform_binding_size=most,
        storage_bindings=slots,
        uniform_bindings=slots,
        push_constant_size=_PUSH_SIZE,
        storage_alignment=16,
        uniform_alignment=16,
        buffer_bindings=slots,
    )
    features = _ALWAYS | {name for name, needed in _EXTENSIONS.items() if needed <= extensions}
    return DeviceInfo(
        f"opencl:{number}",
        device.name.strip(),
        "opencl",
        "software" if is_cpu else kind,
        device.global_mem_size,
        lanes or 32,
        limits,
        frozenset(features),
        # macOS gives numbers of its own, and a card is counted once by its vendor's.
        {"Apple": APPLE, "AMD": 0x1002, "Intel": 0x8086}.get(
            device.vendor.split(" ")[0], device.vendor_id
        ),
        f"{device.platform.name} {device.driver_version}",
        properties,
        _SIZES,
    )
