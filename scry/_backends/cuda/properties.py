"""What the driver says about each GPU."""

from __future__ import annotations

from scry._backends.cuda.driver import api, call
from scry._backends.info import NVIDIA, CooperativeMatrix, DeviceInfo, Limits
from scry._compiler.codegen.ptx import TENSOR_CORE_ARCH, abi
from scry._compiler.spirv.matrices import TENSOR_CORES

_ATTRIBUTE = "CU_DEVICE_ATTRIBUTE_"

# Every architecture that scry generates code for has all of these.
_FEATURES = frozenset(
    {"f16", "f64", "i8", "i16", "i64", "storage8", "storage16", "atomic64", "atomic_float"}
    | {"subgroups", "timestamps", "robust_access", "buffer_references", "cuda"}
    | {"bf16", "cooperative_matrix"}
)


def describe(ordinal: int) -> DeviceInfo:
    device = call("cuDeviceGet", ordinal)
    found = {}
    for attribute in api().CUdevice_attribute:
        result, value = api().cuDeviceGetAttribute(attribute, device)
        if not result:  # The bindings may know attributes that the driver doesn't.
            found[attribute.name.removeprefix(_ATTRIBUTE).lower()] = int(value)
    memory = int(call("cuDeviceTotalMem", device))
    version = call("cuDriverGetVersion")
    has_cores = 10 * found["compute_capability_major"] >= TENSOR_CORE_ARCH

    def dimensions(prefix: str) -> tuple[int, int, int]:
        return found[f"{prefix}_x"], found[f"{prefix}_y"], found[f"{prefix}_z"]

    limits = Limits(
        workgroup_size=dimensions("max_block_dim"),
        workgroup_invocations=found["max_threads_per_block"],
        workgroup_count=dimensions("max_grid_dim"),
        workgroup_memory=found["max_shared_memory_per_block_optin"],
        buffer_size=memory,
        storage_binding_size=memory,
        uniform_binding_size=found["total_constant_memory"],
        # Pointers, extents and push constants share the 4 KiB of a kernel's parameters.
        storage_bindings=96,
        uniform_bindings=32,
        push_constant_size=2048,
        storage_alignment=abi.ALIGNMENT,
        uniform_alignment=abi.ALIGNMENT,
    )
    return DeviceInfo(
        id=f"cuda:{ordinal}",
        name=call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode(errors="replace"),
        backend="cuda",
        kind="integrated" if found["integrated"] else "discrete",
        memory=memory,
        subgroup_size=abi.WARP_SIZE,
        subgroup_sizes=(abi.WARP_SIZE,),
        limits=limits,
        features=_FEATURES,
        vendor_id=NVIDIA,
        driver=f"CUDA {version // 1000}.{version % 1000 // 10}",
        properties=found,
        cooperative_matrices=tuple(CooperativeMatrix(*each) for each in TENSOR_CORES if has_cores),
    )


def architecture(info: DeviceInfo) -> int:
    """As in `sm_90`."""
    found = info.properties
    return 10 * found["compute_capability_major"] + found["compute_capability_minor"]


def ordinal_of(uuid: bytes) -> int | None:
    """The GPU that another API knows by this UUID."""
    for ordinal in range(call("cuDeviceGetCount")):
        if bytes(call("cuDeviceGetUuid", call("cuDeviceGet", ordinal)).bytes) == uuid:
            return ordinal
    return None
