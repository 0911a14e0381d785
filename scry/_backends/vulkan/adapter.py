"""A physical device: what it has, and what scry will use of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from scry._backends.info import METAL_BUFFERS, DeviceInfo, DeviceKind, Limits
from scry._backends.vulkan import features, matrices
from scry._backends.vulkan.api import NULL, ffi, listed, new, text, version, vk
from scry._backends.vulkan.instance import NO_DRIVER, instance
from scry.errors import ArgumentError, DeviceError

UNIFIED_MEMORY = "unified_memory"
EXACT_RANGES = "exact_ranges"  # Robust access ends at a view's last byte, not at its last word.
INFINITIES = "infinities"  # Its compiler allows for infinities and NaN.
_LOCAL = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
_PLAIN_MEMORY = 0xF  # The later flags mark memory for other purposes, or need a feature.
_GRAPHICS = vk.VK_QUEUE_GRAPHICS_BIT
_TRANSFER = vk.VK_QUEUE_TRANSFER_BIT
_SPARSE = vk.VK_QUEUE_SPARSE_BINDING_BIT

# Best first, which is the order of the devices' ids.
_KINDS: dict[int, DeviceKind] = {
    vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: "discrete",
    vk.VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU: "virtual",
    vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: "integrated",
    vk.VK_PHYSICAL_DEVICE_TYPE_OTHER: "software",
    vk.VK_PHYSICAL_DEVICE_TYPE_CPU: "software",
}

# What the `disable` option takes, beside the names of features: the flags that each removes.
_SWITCHES = {
    "push_descriptors": features.PUSH_DESCRIPTOR,
    "unified_memory": UNIFIED_MEMORY,
    EXACT_RANGES: EXACT_RANGES,
    INFINITIES: INFINITIES,
    "images": features.ROBUST_IMAGES,
    "synchronization2": features.SHORT_BARRIERS,
    **{name: flags.split()[0] for name, flags in features.FEATURES.items()},
}


@dataclass(frozen=True)
class MemoryType:
    index: int
    flags: int
    heap: int
    heap_size: int


@dataclass(frozen=True)
class Adapter:
    handle: Any
    info: DeviceInfo
    api_version: int
    extensions: tuple[features.Extension, ...]
    flags: frozenset[str]
    family: int
    queue_count: int
    copy_family: int
    """Of the copy engine's queue, or else `family`."""
    memory_types: tuple[MemoryType, ...]
    max_push_descriptors: int
    max_allocations: int
    descriptor_limits: dict[str, int]
    """For images and samplers, by the ends of the names `maxPerStageDescriptor...`."""
    most_subgroups: int
    """In a workgroup that requires a size of them. 0 if a pipeline can't require one."""
    tick_seconds: float
    tick_bits: int
    uuid: bytes
    cache_identity: str

    def best_memory(
        self, allowed: int, merit: Callable[[MemoryType], tuple[int, ...]]
    ) -> list[MemoryType]:
        """The types to try, in order, of those whose bits are `allowed`.

        An integrated GPU's own heap may be tiny, and the host's memory is as near to it.
        """
        types = [each for each in self.memory_types if allowed >> each.index & 1]
        ranked = sorted(types, key=merit, reverse=True)
        if self.info.kind != "integrated":
            return ranked[:1]
        ranked.sort(key=lambda each: 2 * each.heap_size < self.info.memory)
        return [t for t in ranked if t is next(other for other in ranked if other.heap == t.heap)]

    def without(self, names: object) -> Adapter:
        """As if the device lacked these, to see how a program fares on one that does."""
        items = [names] if isinstance(names, str) else names
        valid = isinstance(items, (list, tuple, set, frozenset))
        if not valid or not all(isinstance(n, str) and n in _SWITCHES for n in items):  # type: ignore[attr-defined]
            raise ArgumentError(f"disable takes some of {', '.join(_SWITCHES)}, not {names!r}.")
        flags = self.flags - {_SWITCHES[name] for name in items}  # type: ignore[attr-defined]
        products = self.info.cooperative_matrices * ("cooperativeMatrix" in flags)
        info = replace(self.info, features=_features(flags), cooperative_matrices=products)
        return replace(self, flags=flags, info=info)


@cache
def adapters() -> list[Adapter]:
    shared = instance()
    handles = listed("VkPhysicalDevice", shared.functions.vkEnumeratePhysicalDevices, shared.handle)
    found = [adapter for handle in handles if (adapter := _query(handle))]
    if not found:
        raise DeviceError(NO_DRIVER)
    found.sort(key=lambda adapter: list(_KINDS.values()).index(adapter.info.kind))
    return [replace(a, info=replace(a.info, id=f"vulkan:{i}")) for i, a in enumerate(found)]


def _query(handle: Any) -> Adapter | None:
    functions = instance().functions
    core = ffi.new("VkPhysicalDeviceProperties *")
    functions.vkGetPhysicalDeviceProperties(handle, core)
    api_version = min(core.apiVersion, instance().version)
    families = listed(
        "VkQueueFamilyProperties", functions.vkGetPhysicalDeviceQueueFamilyProperties, handle
    )
    compute = [
        i for i, family in enumerate(families) if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT
    ]
    if api_version < version(1, 1) or not compute:
        return None
    # A queue without graphics answers sooner, and doesn't hold up the display.
    family = max(
        compute,
        key=lambda i: (
            bool(families[i].timestampValidBits),
            not families[i].queueFlags & _GRAPHICS,
        ),
    )
    engines = (i for i, f in enumerate(families) if f.queueFlags & ~_SPARSE == _TRANSFER)

    offered = listed(
        "VkExtensionProperties", functions.vkEnumerateDeviceExtensionProperties, handle, NULL
    )
    extensions = features.usable_extensions(api_version, {text(e.extensionName) for e in offered})
    flags = {extension.name for extension in extensions} | _feature_flags(handle, extensions)
    flags.update(f"Vulkan 1.{minor}" for minor in (2, 3) if api_version >= version(1, minor))
    more = _more_properties(handle, flags)
    subgroup = more["Subgroup"]
    if subgroup.supportedStages & vk.VK_SHADER_STAGE_COMPUTE_BIT:
        operations = subgroup.supportedOperations
        flags.update(name for name, bit in features.SUBGROUP_FLAGS.items() if operations & bit)
    if families[family].timestampValidBits and core.limits.timestampPeriod:
        flags.add("timestamps")
    kind = _KINDS.get(core.deviceType, "software")
    if kind in ("integrated", "software"):
        flags.add(UNIFIED_MEMORY)

    memory_types = _memory_types(handle)
    own = (t.heap_size for t in memory_types if t.flags & _LOCAL or kind == "integrated")
    memory = max(own, default=0)  # RADV has none when it stands in for a card.
    if more["Robustness2"].robustStorageBufferAccessSizeAlignment <= 1:
        flags.add(EXACT_RANGES)
    if not (over_metal := features.PORTABILITY in flags):
        flags.add(INFINITIES)
    largest = min(memory, more["Maintenance3"].maxMemoryAllocationSize)
    if "maintenance4" in flags:
        # A card may allocate more than it promises; if it doesn't, it reports that it is full.
        largest = min(memory if kind == "discrete" else largest, more["Maintenance4"].maxBufferSize)
    driver, control = more["Driver"], more["SubgroupSizeControl"]
    can_require = control.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT
    multiplies = "cooperativeMatrix" in flags
    info = DeviceInfo(
        id="",
        name=text(core.deviceName),
        backend="vulkan",
        kind=kind,
        memory=memory,
        subgroup_size=subgroup.subgroupSize,
        subgroup_sizes=_subgroup_sizes(subgroup.subgroupSize, control),
        limits=_limits(core.limits, largest, over_metal),
        features=_features(flags),
        vendor_id=core.vendorID,
        driver=f"{text(driver.driverName)} {text(driver.driverInfo)}".strip(),
        properties={"subgroupSupportedOperations": subgroup.supportedOperations},
        cooperative_matrices=tuple(dict.fromkeys(matrices.offered(handle) if multiplies else ())),
    )
    return Adapter(
        handle=handle,
        info=info,
        api_version=api_version,
        extensions=tuple(extensions),
        flags=frozenset(flags),
        family=family,
        queue_count=families[family].queueCount,
        copy_family=next(engines, family),
        memory_types=memory_types,
        max_push_descriptors=more["PushDescriptor"].maxPushDescriptors,
        max_allocations=core.limits.maxMemoryAllocationCount,
        descriptor_limits={
            name: getattr(core.limits, f"maxPerStageDescriptor{name}")
            for name in ("SampledImages", "StorageImages", "Samplers")
        },
        most_subgroups=control.maxComputeWorkgroupSubgroups if can_require else 0,
        tick_seconds=core.limits.timestampPeriod * 1e-9,
        tick_bits=families[family].timestampValidBits,
        uuid=bytes(more["ID"].deviceUUID),
        cache_identity=f"{bytes(core.pipelineCacheUUID).hex()} {core.vendorID} {core.deviceID} "
        f"{core.driverVersion}",
    )


def _feature_flags(handle: Any, extensions: list[features.Extension]) -> set[str]:
    chain = features.FeatureChain(extensions)
    query = new("VkPhysicalDeviceFeatures2", pNext=chain.head)
    instance().functions.vkGetPhysicalDeviceFeatures2(handle, query)
    core = {name for name in features.CORE_FEATURES if getattr(query.features, name)}
    return core | chain.supported()


def _more_properties(handle: Any, flags: set[str]) -> dict[str, Any]:
    """Property structs by short name. One that the device doesn't know stays zero."""
    known = {
        "Subgroup": True,
        "ID": True,
        "Maintenance3": True,
        "Maintenance4": "maintenance4" in flags,
        "SubgroupSizeControl": "subgroupSizeControl" in flags,
        "Driver": "Vulkan 1.2" in flags,
        "PushDescriptor": features.PUSH_DESCRIPTOR in flags,
        "Robustness2": "robustBufferAccess2" in flags,
    }
    structs, head = {}, NULL
    for name, is_known in known.items():
        suffix = {"PushDescriptor": "KHR", "Robustness2": "EXT"}.get(name, "")
        structs[name] = new(f"VkPhysicalDevice{name}Properties{suffix}", pNext=head)
        head = structs[name] if is_known else head
    query = new("VkPhysicalDeviceProperties2", pNext=head)
    instance().functions.vkGetPhysicalDeviceProperties2(handle, query)
    return structs


def _subgroup_sizes(usual: int, control: Any) -> tuple[int, ...]:
    least, most = control.minSubgroupSize, control.maxSubgroupSize
    if control.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT:
        return tuple(1 << bits for bits in range(8) if least <= 1 << bits <= most)
    return (usual,) if least == most else ()


def _memory_types(handle: Any) -> tuple[MemoryType, ...]:
    memory = ffi.new("VkPhysicalDeviceMemoryProperties *")
    instance().functions.vkGetPhysicalDeviceMemoryProperties(handle, memory)
    return tuple(
        MemoryType(index, t.propertyFlags, t.heapIndex, memory.memoryHeaps[t.heapIndex].size)
        for index, t in enumerate(memory.memoryTypes[0 : memory.memoryTypeCount])
        if not t.propertyFlags & ~_PLAIN_MEMORY
    )


def _features(flags: set[str] | frozenset[str]) -> frozenset[str]:
    table = features.FEATURES.items()
    return frozenset(name for name, needed in table if flags.issuperset(needed.split()))


def _limits(limits: Any, largest_buffer: int, over_metal: bool) -> Limits:
    resources = limits.maxPerStageResources
    return Limits(
        workgroup_size=tuple(limits.maxComputeWorkGroupSize),
        workgroup_invocations=limits.maxComputeWorkGroupInvocations,
        workgroup_count=tuple(limits.maxComputeWorkGroupCount),
        workgroup_memory=limits.maxComputeSharedMemorySize,
        buffer_size=largest_buffer & -256,
        storage_binding_size=limits.maxStorageBufferRange & -4,
        uniform_binding_size=limits.maxUniformBufferRange,
        storage_bindings=min(limits.maxPerStageDescriptorStorageBuffers, resources),
        uniform_bindings=min(limits.maxPerStageDescriptorUniformBuffers, resources),
        push_constant_size=limits.maxPushConstantsSize,
        storage_alignment=max(limits.minStorageBufferOffsetAlignment, 16),
        uniform_alignment=max(limits.minUniformBufferOffsetAlignment, 16),
        image_size=min(limits.maxImageDimension2D, Limits.image_size),
        image_size_3d=min(limits.maxImageDimension3D, Limits.image_size),
        image_layers=limits.maxImageArrayLayers,
        buffer_bindings=min(resources, METAL_BUFFERS if over_metal else Limits.buffer_bindings),
    )
