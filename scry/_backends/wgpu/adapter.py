"""What one of wgpu's adapters can do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from scry._backends.info import APPLE, METAL_BUFFERS, NVIDIA, DeviceInfo, DeviceKind, Limits
from scry._backends.wgpu.api import lib, new, read
from scry.errors import ArgumentError

MAX_PUSH_SIZE = 4096
"""What doesn't fit the adapter's immediates goes through a uniform buffer."""
_MOST_IMMEDIATE = 256  # Indexing more, which are separate words, is slow to compile.
HIDDEN_UNIFORMS = 2  # For those, and for the sizes of views.

# The features of wgpu's that scry asks for.
FLAGS = {
    "immediates": lib.WGPUNativeFeature_Immediates,
    "f16": lib.WGPUFeatureName_ShaderF16,
    "f64": lib.WGPUNativeFeature_ShaderF64,
    "i64": lib.WGPUNativeFeature_ShaderInt64,
    "atomic64": lib.WGPUNativeFeature_ShaderInt64AtomicAllOps,
    "float_atomics": lib.WGPUNativeFeature_ShaderFloat32Atomic,
    "subgroups": lib.WGPUNativeFeature_Subgroup,
    "subgroup_barriers": lib.WGPUNativeFeature_SubgroupBarrier,
    "timestamps": lib.WGPUFeatureName_TimestampQuery,
    "own_formats": lib.WGPUNativeFeature_TextureAdapterSpecificFormatFeatures,
    "norm16": lib.WGPUNativeFeature_TextureFormat16bitNorm,
    "float32_filters": lib.WGPUFeatureName_Float32Filterable,
    "bgra_stores": lib.WGPUFeatureName_BGRA8UnormStorage,
    "border": lib.WGPUNativeFeature_AddressModeClampToBorder,
}
# scry's features, and the flags that each needs. Those that need none are built from 32-bit words.
_FEATURES: dict[str, set[str]] = {
    "i8": set(),
    "i16": set(),
    "bf16": set(),
    "storage8": set(),
    "atomic_float": set(),
    "storage16": {"f16"},
    "f16": {"f16"},
    "f64": {"f64", "i64"},
    "i64": {"i64"},
    "atomic64": {"atomic64", "i64"},
    "subgroups": {"subgroups"},
    "timestamps": {"timestamps"},
}
_KINDS: dict[int, DeviceKind] = {
    lib.WGPUAdapterType_DiscreteGPU: "discrete",
    lib.WGPUAdapterType_IntegratedGPU: "integrated",
    lib.WGPUAdapterType_CPU: "software",
}
_APIS = {
    lib.WGPUBackendType_Metal: "Metal",
    lib.WGPUBackendType_Vulkan: "Vulkan",
    lib.WGPUBackendType_D3D12: "DX12",
}
METAL, OPENGL = "Metal", "OpenGL"
API_ORDER = (*_APIS.values(), OPENGL)
# Metal tells no vendor's number, and without one a card that Vulkan sees too would count twice.
_VENDORS = {"Apple": APPLE, "AMD": 0x1002, "Intel": 0x8086, "NVIDIA": NVIDIA}


@dataclass(frozen=True)
class Adapter:
    handle: Any
    api: str
    flags: frozenset[str]
    limits: Any
    """wgpu's own struct."""
    info: DeviceInfo

    @classmethod
    def query(cls, handle: Any) -> Adapter:
        """The id is left empty, and the subgroup size is only wgpu's lower bound."""
        about, limits = new("AdapterInfo"), new("Limits")
        lib.wgpuAdapterGetInfo(handle, about)
        lib.wgpuAdapterGetLimits(handle, limits)
        flags = frozenset(f for f, code in FLAGS.items() if lib.wgpuAdapterHasFeature(handle, code))
        api = _APIS.get(about.backendType, OPENGL)
        name = read(about.device)
        info = DeviceInfo(
            id="",
            name=name,
            backend="wgpu",
            # OpenGL is ranked with software, so that it too is used only when it is named.
            kind="software" if api == OPENGL else _KINDS.get(about.adapterType, "virtual"),
            memory=0,
            subgroup_size=about.subgroupMinSize if "subgroups" in flags else 1,
            limits=_limits(limits, api),
            features=_features(flags),
            vendor_id=about.vendorID or _VENDORS.get(name.partition(" ")[0], 0),
            driver=f"{api}, {read(about.description)}".removesuffix(", "),
        )
        lib.wgpuAdapterInfoFreeMembers(about[0])
        return cls(handle, api, flags, limits, info)

    @property
    def immediate_size(self) -> int:
        return (
            min(int(self.limits.maxImmediateSize), _MOST_IMMEDIATE)
            if "immediates" in self.flags
            else 0
        )

    def configured(self, info: DeviceInfo, options: Mapping[str, object]) -> Adapter:
        """With the options of `scry.device`: `disable` makes it stand for a lesser adapter."""
        for option in options.keys() - {"disable"}:
            raise ArgumentError(f"{info.id} has no option {option!r}. It has: disable, limits.")
        given = options.get("disable", ())
        names = given if isinstance(given, (list, tuple, set, frozenset)) else [given]
        if not all(isinstance(name, str) and name in FLAGS for name in names):
            raise ArgumentError(f"disable takes some of {', '.join(FLAGS)}, not {given!r}.")
        flags = self.flags.difference(names)
        return replace(self, flags=flags, info=replace(info, features=_features(flags)))


def _features(flags: frozenset[str]) -> frozenset[str]:
    return frozenset(name for name, needed in _FEATURES.items() if needed <= flags)


def _limits(own: Any, api: str) -> Limits:
    # Bound sizes are rounded up to 16 bytes, and a uniform may have to be bound as storage.
    storage_alignment = max(own.minStorageBufferOffsetAlignment, 16)
    size = (
        own.maxComputeWorkgroupSizeX,
        own.maxComputeWorkgroupSizeY,
        own.maxComputeWorkgroupSizeZ,
    )
    count = min(own.maxComputeWorkgroupsPerDimension, (1 << 31) - 1)
    return Limits(
        workgroup_size=size,
        workgroup_invocations=own.maxComputeInvocationsPerWorkgroup,
        workgroup_count=(count, count, count),
        workgroup_memory=own.maxComputeWorkgroupStorageSize,
        buffer_size=own.maxBufferSize & -256,
        storage_binding_size=min(own.maxStorageBufferBindingSize, (1 << 32) - 1) & -256,
        uniform_binding_size=own.maxUniformBufferBindingSize & -16,
        storage_bindings=own.maxStorageBuffersPerShaderStage,
        uniform_bindings=own.maxUniformBuffersPerShaderStage - HIDDEN_UNIFORMS,
        push_constant_size=MAX_PUSH_SIZE,
        storage_alignment=storage_alignment,
        uniform_alignment=max(own.minUniformBufferOffsetAlignment, storage_alignment),
        image_size=min(own.maxTextureDimension2D, Limits.image_size),
        image_size_3d=min(own.maxTextureDimension3D, Limits.image_size),
        image_layers=own.maxTextureArrayLayers,
        buffer_bindings=METAL_BUFFERS if api == METAL else Limits.buffer_bindings,
    )
