"""A command buffer, with the descriptor sets that live as long as its contents."""

from __future__ import annotations

from typing import Any

from scry._backends.base import Allocation
from scry._backends.vulkan.api import NULL, argument, ffi, new, vk
from scry._backends.vulkan.call import VulkanCall
from scry._backends.vulkan.gpu import Gpu
from scry._backends.vulkan.pipeline import DESCRIPTOR_TYPES

_SETS_A_POOL = 128
_DESCRIPTORS_A_POOL = 1024


class Commands:
    def __init__(self, gpu: Gpu, family: int, *, reusable: bool) -> None:
        self.gpu = gpu
        self.used: set[Allocation] = set()
        info = new("VkCommandPoolCreateInfo", queueFamilyIndex=family)
        self._pool = gpu.create("CommandPool", info)
        self._spare_pools: list[Any] = []
        self._used_pools: list[Any] = []
        self._room = (0, 0)  # Sets and descriptors left in the newest pool.
        self._sets: dict[VulkanCall, Any] = {}

        out = ffi.new("VkCommandBuffer *")
        info = new("VkCommandBufferAllocateInfo", commandPool=self._pool, commandBufferCount=1)
        result = gpu.functions.vkAllocateCommandBuffers(gpu.handle, info, out)
        if result:
            self.destroy()
            gpu.check(result, "vkAllocateCommandBuffers")
        self.handle = out[0]
        self.argument = argument(self.handle)
        usage = (
            vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
            if reusable
            else vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
        )
        self._begin_info = new("VkCommandBufferBeginInfo", flags=usage)
        self._begin_arguments = (self.argument, argument(self._begin_info))
        self._reset_arguments = (gpu.argument, argument(self._pool), 0)
        self._reset = gpu.functions.held("vkResetCommandPool")
        self._begin = gpu.functions.held("vkBeginCommandBuffer")

    def begin(self) -> None:
        """Forget what was recorded, which must have finished, and start again."""
        self.used.clear()
        if self._sets:
            self._reset_descriptors()
        result = self._reset(*self._reset_arguments) or self._begin(*self._begin_arguments)
        if result:
            self.gpu.check(result, "vkBeginCommandBuffer")

    def descriptor_set(self, call: VulkanCall) -> Any:
        """A pointer to a set that holds the call's buffers, where they can't be pushed."""
        if call not in self._sets:
            gpu, count = self.gpu, len(call.spans)
            if self._room[0] < 1 or self._room[1] < count:
                self._add_pool(count)
            self._room = (self._room[0] - 1, self._room[1] - count)
            info = new(
                "VkDescriptorSetAllocateInfo",
                descriptorPool=self._used_pools[-1],
                descriptorSetCount=1,
                pSetLayouts=[call.pipeline.layout.set_layout],
            )
            out = ffi.new("VkDescriptorSet *")
            result = gpu.functions.vkAllocateDescriptorSets(gpu.handle, info, out)
            gpu.check(result, "vkAllocateDescriptorSets")
            writes = call.descriptor_writes(out[0])
            gpu.functions.vkUpdateDescriptorSets(gpu.handle, len(writes), writes, 0, NULL)
            self._sets[call] = out
        return argument(self._sets[call])

    def destroy(self) -> None:
        for pool in self._spare_pools + self._used_pools:
            self.gpu.destroy("DescriptorPool", pool)
        self.gpu.destroy("CommandPool", self._pool)

    def _add_pool(self, needed: int) -> None:
        size = max(_DESCRIPTORS_A_POOL, needed)
        if self._spare_pools and size == _DESCRIPTORS_A_POOL:
            pool = self._spare_pools.pop()
        else:
            info = new(
                "VkDescriptorPoolCreateInfo",
                maxSets=_SETS_A_POOL,
                poolSizeCount=len(DESCRIPTOR_TYPES),
                pPoolSizes=[(type_, size) for type_ in DESCRIPTOR_TYPES.values()],
            )
            pool = self.gpu.create("DescriptorPool", info)
        self._used_pools.append(pool)
        self._room = (_SETS_A_POOL, size)

    def _reset_descriptors(self) -> None:
        self._sets.clear()
        self._room = (0, 0)
        while self._used_pools:
            self.gpu.functions.vkResetDescriptorPool(self.gpu.handle, self._used_pools[-1], 0)
            self._spare_pools.append(self._used_pools.pop())
