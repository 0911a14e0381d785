"""One submission's worth of commands, with all that is recycled when it has finished."""

from __future__ import annotations

from typing import Any

from scry._backends.vulkan.api import NULL, argument, ffi, new, vk
from scry._backends.vulkan.commands import Commands
from scry._backends.vulkan.gpu import Gpu

MAX_STAMPS = 256
MAX_REPLAYS = 64
MAX_WAITS = 8


class Stamp:
    """A reading of the device's clock. `ticks` is known once its batch has been retired."""

    __slots__ = ("ticks",)

    def __init__(self) -> None:
        self.ticks: int | None = None


class Batch(Commands):
    def __init__(self, gpu: Gpu, family: int) -> None:
        super().__init__(gpu, family, reusable=False)
        self.serial = 0
        self.waiters: set[int] = set()  # Threads that block on the fence, so it can't be reset.
        self.stamps: list[Stamp] = []
        self.semaphores: list[Any] = []  # From other queues: waited for, then destroyed.
        self._queries = NULL
        self.fence = ffi.new("VkFence *", gpu.create("Fence", new("VkFenceCreateInfo")))
        self.fence_argument = argument(self.fence[0])
        self._reset_fence = gpu.functions.held("vkResetFences")
        self._reset_fence_arguments = (gpu.argument, 1, argument(self.fence))
        self._submit = new(
            "VkSubmitInfo",
            commandBufferCount=1,
            pCommandBuffers=[self.handle] * (1 + MAX_REPLAYS),
            pWaitSemaphores=[NULL] * MAX_WAITS,
            pWaitDstStageMask=[vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT] * MAX_WAITS,
        )
        self.submit_argument = argument(self._submit)
        self._plain = True

    def wait_for(self, semaphore: Any) -> None:
        self._plain = False
        self._submit.pWaitSemaphores[len(self.semaphores)] = semaphore
        self.semaphores.append(semaphore)
        self._submit.waitSemaphoreCount = len(self.semaphores)

    def follow_with(self, graph: Commands, times: int) -> None:
        self._plain = False
        self.used |= graph.used
        self._submit.pCommandBuffers[1 : 1 + times] = [graph.handle] * times
        self._submit.commandBufferCount = 1 + times

    def stamp(self) -> Stamp:
        functions = self.gpu.functions
        self._plain = False
        if self._queries == NULL:
            kind = vk.VK_QUERY_TYPE_TIMESTAMP
            info = new("VkQueryPoolCreateInfo", queryType=kind, queryCount=MAX_STAMPS)
            self._queries = self.gpu.create("QueryPool", info)
        if not self.stamps:
            functions.vkCmdResetQueryPool(self.handle, self._queries, 0, MAX_STAMPS)
        stamp, index = Stamp(), len(self.stamps)
        stage = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
        try:
            self.stamps.append(stamp)
        finally:
            functions.vkCmdWriteTimestamp(self.handle, stage, self._queries, index)
        return stamp

    def read_stamps(self) -> None:
        """The batch must have finished."""
        if self.stamps:
            gpu, count = self.gpu, len(self.stamps)
            ticks = ffi.new("uint64_t[]", count)
            flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
            read = gpu.functions.vkGetQueryPoolResults
            result = read(gpu.handle, self._queries, 0, count, 8 * count, ticks, 8, flags)
            gpu.check(result, "vkGetQueryPoolResults")
            for stamp, value in zip(self.stamps, ticks, strict=True):
                stamp.ticks = value
            self.stamps.clear()

    def retire(self) -> None:
        """The batch must have finished. This makes it ready to be used again."""
        if not self._plain:
            self.read_stamps()
            self._destroy_semaphores()
            self._submit.waitSemaphoreCount, self._submit.commandBufferCount = 0, 1
            self._plain = True
        result = self._reset_fence(*self._reset_fence_arguments)
        if result:
            self.gpu.check(result, "vkResetFences")

    def destroy_all(self) -> None:
        self._destroy_semaphores()
        self.gpu.destroy("QueryPool", self._queries)
        self.gpu.destroy("Fence", self.fence[0])
        self.destroy()

    def _destroy_semaphores(self) -> None:
        while self.semaphores:
            self.gpu.destroy("Semaphore", self.semaphores.pop())
