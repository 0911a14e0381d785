"""Blocks of memory, each with one VkBuffer over all of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from scry._backends.base import ExportedMemory, Span
from scry._backends.vulkan.adapter import UNIFIED_MEMORY, MemoryType
from scry._backends.vulkan.api import NULL, WHOLE_SIZE, address, ffi, new, vk
from scry._backends.vulkan.features import ADDRESSES, EXTERNAL_MEMORY, HOST_MEMORY
from scry._backends.vulkan.gpu import Gpu
from scry._backends.vulkan.instance import instance
from scry.errors import DeviceError, OutOfMemoryError

if TYPE_CHECKING:
    from scry._backends.base import Bytes

_LOCAL = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
_CACHED = vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
# Only coherent memory is ever mapped. Every device has some, and it needs no flushes.
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_SMALL_WINDOW = 256 << 20  # All that the host sees of a card without resizable BAR.
_OPAQUE_FD = vk.VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT
_HOST_PAGES = vk.VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT
_TRANSFER = vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
# The package lacks these two.
_ADDRESSED = 0x20000  # VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
_ALLOCATE_ADDRESS = 0x2  # VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT
_ANY_USE = (
    _TRANSFER
    | vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT
)


@dataclass(eq=False, slots=True)
class Block:
    buffer: Any
    address: int
    """The buffer's handle as a number."""
    memory: Any
    allocated: int
    mapped: Bytes | None
    readable: bool
    """Whether the host reads `mapped` at full speed. Uncached memory is quicker to copy out."""

    def bytes_of(self, span: Span) -> Bytes:
        if self.mapped is None:
            raise DeviceError("The device has been closed.")
        return self.mapped[span.offset : span.offset + span.size]


def allocate_memory(
    gpu: Gpu, size: int, types: Sequence[MemoryType], extras: Any
) -> tuple[Any, MemoryType]:
    """Memory of the first of these types that has room."""
    for type_ in types:
        try:
            if size > type_.heap_size:
                raise OutOfMemoryError(f"The device's heap has {type_.heap_size:,} bytes.")
            fields = {"allocationSize": size, "memoryTypeIndex": type_.index}
            info, out = (
                new("VkMemoryAllocateInfo", pNext=extras, **fields),
                ffi.new("VkDeviceMemory *"),
            )
            result = gpu.functions.vkAllocateMemory(gpu.handle, info, NULL, out)
            gpu.check(result, "vkAllocateMemory")
            return out[0], type_
        except OutOfMemoryError:
            if type_ is types[-1]:
                raise
    raise OutOfMemoryError("The device has no memory that can hold this.")


class Allocator:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._blocks: set[Block] = set()
        flags = gpu.adapter.flags
        self._unified = UNIFIED_MEMORY in flags
        self._exports = not self._unified and EXTERNAL_MEMORY in flags and self._can_export()

    def on_device(self, size: int) -> Block:
        def merit(type_: MemoryType) -> tuple[int, ...]:
            mappable = type_.flags & _MAPPABLE == _MAPPABLE
            cached = self._unified and type_.flags & _CACHED
            return type_.flags & _LOCAL, mappable == self._unified, cached, type_.heap_size

        usage = _ANY_USE | _ADDRESSED * (ADDRESSES in self._gpu.adapter.flags)
        return self._allocate(size, usage, merit, self._unified, self._exports)

    def for_uploads(self, size: int) -> Block:
        """Staging memory: on the device if it has plenty that the host can write across the bus.

        That copy is the only one that touches the host's memory, and the DMA after it is free.
        """

        def merit(type_: MemoryType) -> tuple[int, ...]:
            mappable = type_.flags & _MAPPABLE == _MAPPABLE
            return mappable, type_.heap_size > _SMALL_WINDOW, type_.flags & _LOCAL

        try:
            return self._allocate(size, _TRANSFER, merit, True, False)
        except OutOfMemoryError:
            return self.for_downloads(size)

    def for_downloads(self, size: int) -> Block:
        """Staging memory on the host."""

        def merit(type_: MemoryType) -> tuple[int, ...]:
            mappable = type_.flags & _MAPPABLE == _MAPPABLE
            return mappable, type_.flags & _CACHED, not type_.flags & _LOCAL

        return self._allocate(size, _TRANSFER, merit, True, False)

    def over(self, pages: Bytes) -> Block | None:
        """A block for transfers that is these pages of the host, where that saves a copy."""
        gpu = self._gpu
        too_large = pages.size > gpu.adapter.info.limits.buffer_size
        if self._unified or HOST_MEMORY not in gpu.adapter.flags or too_large:
            return None
        pointer, found = (
            ffi.cast("void *", pages.ctypes.data),
            new("VkMemoryHostPointerPropertiesEXT"),
        )
        if gpu.functions.vkGetMemoryHostPointerPropertiesEXT(
            gpu.handle, _HOST_PAGES, pointer, found
        ):
            return None
        block, allowed = self._buffer(pages.size, _TRANSFER, _HOST_PAGES)
        fit = [
            type_
            for type_ in gpu.adapter.memory_types
            if (allowed & found.memoryTypeBits) >> type_.index & 1
            and type_.flags & _MAPPABLE == _MAPPABLE
        ]
        source = new(
            "VkImportMemoryHostPointerInfoEXT", handleType=_HOST_PAGES, pHostPointer=pointer
        )
        try:
            if fit and block.allocated == pages.size:
                self._back(block, [max(fit, key=lambda type_: type_.flags & _CACHED)], source)
                return block
        except BaseException:
            self.free(block)
            raise
        self.free(block)
        return None

    def free(self, block: Block) -> None:
        self._blocks.discard(block)
        block.mapped = None
        self._gpu.destroy("Buffer", block.buffer)
        self._gpu.functions.vkFreeMemory(self._gpu.handle, block.memory, NULL)

    def device_address(self, block: Block) -> int:
        gpu = self._gpu
        name = "vkGetBufferDeviceAddress" + "KHR" * ("Vulkan 1.2" not in gpu.adapter.flags)
        info = new("VkBufferDeviceAddressInfo", buffer=block.buffer)
        return int(getattr(gpu.functions, name)(gpu.handle, info))

    def export(self, block: Block) -> ExportedMemory | None:
        if not self._exports:
            return None
        gpu, fd = self._gpu, ffi.new("int *")
        info = new("VkMemoryGetFdInfoKHR", memory=block.memory, handleType=_OPAQUE_FD)
        gpu.check(gpu.functions.vkGetMemoryFdKHR(gpu.handle, info, fd), "vkGetMemoryFdKHR")
        return ExportedMemory(fd[0], block.allocated, gpu.adapter.uuid)

    def close(self) -> None:
        for block in list(self._blocks):
            self.free(block)

    def _allocate(
        self,
        size: int,
        usage: int,
        merit: Callable[[MemoryType], tuple[int, ...]],
        map_it: bool,
        export: bool,
    ) -> Block:
        gpu, functions = self._gpu, self._gpu.functions
        block, allowed = self._buffer(size, usage, _OPAQUE_FD if export else 0)
        types = gpu.adapter.best_memory(allowed, merit)
        if usage == _TRANSFER:  # Staging memory is of no use unmapped.
            types = [each for each in types if each.flags & _MAPPABLE == _MAPPABLE]
        try:
            exported = new("VkExportMemoryAllocateInfo", handleTypes=_OPAQUE_FD) if export else NULL
            addressed = new("VkMemoryAllocateFlagsInfo", pNext=exported, flags=_ALLOCATE_ADDRESS)
            type_ = self._back(block, types, addressed if usage & _ADDRESSED else exported)
            if map_it and type_.flags & _MAPPABLE == _MAPPABLE:
                pointer = ffi.new("void **")
                result = functions.vkMapMemory(gpu.handle, block.memory, 0, WHOLE_SIZE, 0, pointer)
                gpu.check(result, "vkMapMemory")
                block.mapped = np.frombuffer(ffi.buffer(pointer[0], size), np.uint8)
                block.readable = bool(type_.flags & _CACHED)
        except BaseException:
            self.free(block)
            raise
        return block

    def _buffer(self, size: int, usage: int, handle_type: int) -> tuple[Block, int]:
        """A block with no memory yet, and the bits of the types that it can have."""
        gpu, functions = self._gpu, self._gpu.functions
        if len(self._blocks) >= gpu.adapter.max_allocations:
            raise OutOfMemoryError(f"The driver allows {gpu.adapter.max_allocations} blocks.")
        external = new("VkExternalMemoryBufferCreateInfo", handleTypes=handle_type)
        families = sorted({gpu.adapter.family, gpu.adapter.copy_family})
        shared = len(families) > 1
        info = new(
            "VkBufferCreateInfo",
            pNext=external if handle_type else NULL,
            size=size,
            usage=usage,
            sharingMode=vk.VK_SHARING_MODE_CONCURRENT if shared else vk.VK_SHARING_MODE_EXCLUSIVE,
            queueFamilyIndexCount=len(families),
            pQueueFamilyIndices=families,
        )
        buffer = gpu.create("Buffer", info)
        needs = ffi.new("VkMemoryRequirements *")
        functions.vkGetBufferMemoryRequirements(gpu.handle, buffer, needs)
        block = Block(buffer, address(buffer), NULL, needs.size, None, False)
        self._blocks.add(block)
        return block, needs.memoryTypeBits

    def _back(self, block: Block, types: Sequence[MemoryType], sharing: Any) -> MemoryType:
        gpu = self._gpu
        block.memory, type_ = allocate_memory(gpu, block.allocated, types, sharing)
        result = gpu.functions.vkBindBufferMemory(gpu.handle, block.buffer, block.memory, 0)
        gpu.check(result, "vkBindBufferMemory")
        return type_

    def _can_export(self) -> bool:
        query = new("VkPhysicalDeviceExternalBufferInfo", usage=_ANY_USE, handleType=_OPAQUE_FD)
        answer = new("VkExternalBufferProperties")
        ask = instance().functions.vkGetPhysicalDeviceExternalBufferProperties
        ask(self._gpu.adapter.handle, query, answer)
        abilities = answer.externalMemoryProperties.externalMemoryFeatures
        return bool(
            abilities & vk.VK_EXTERNAL_MEMORY_FEATURE_EXPORTABLE_BIT
            and not abilities & vk.VK_EXTERNAL_MEMORY_FEATURE_DEDICATED_ONLY_BIT
        )
