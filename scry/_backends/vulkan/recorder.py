"""Records work into command buffers, with a barrier only where there is a hazard."""

from __future__ import annotations

import struct
from typing import Any

from scry._backends.base import Grid, ImageSpan, Span
from scry._backends.vulkan.api import NULL, argument, new, vk
from scry._backends.vulkan.call import Footprint, VulkanCall, footprint
from scry._backends.vulkan.commands import Commands
from scry._backends.vulkan.features import PUSH_DESCRIPTOR, SHORT_BARRIERS
from scry._backends.vulkan.gpu import Gpu
from scry._backends.vulkan.images import GENERAL, copy_region, subresources
from scry._backends.vulkan.pipeline import COMPUTE, Layout, Pipeline

_BIND_POINT = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_COPIES = (
    vk.VK_PIPELINE_STAGE_TRANSFER_BIT,
    vk.VK_ACCESS_TRANSFER_READ_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT,
)
_ALL_WORK = (
    _COPIES[0] | vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
    _COPIES[1]
    | vk.VK_ACCESS_SHADER_READ_BIT
    | vk.VK_ACCESS_SHADER_WRITE_BIT
    | vk.VK_ACCESS_UNIFORM_READ_BIT,
)
_WRITES = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
_REGION = struct.Struct("=3Q")  # VkBufferCopy.

# Past these, checking costs more than a barrier does.
_MAX_RANGES = 64
_MAX_ALLOCATIONS = 4096


_INDIRECT = (vk.VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT, vk.VK_ACCESS_INDIRECT_COMMAND_READ_BIT)
_HOST = (vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_ACCESS_HOST_READ_BIT)


class _Barrier:
    """A global barrier between two sets of stages and accesses.

    Drivers wait for everything whichever buffers are named, and naming fewer stages is no faster.
    """

    def __init__(self, short: bool, before: tuple[int, int], after: tuple[int, int]) -> None:
        """The `short` form has one argument for the old one's nine, which makes it quicker."""
        accesses = {"srcAccessMask": before[1], "dstAccessMask": after[1]}
        self.arguments: tuple[Any, ...]
        if short:
            memory = new(
                "VkMemoryBarrier2", srcStageMask=before[0], dstStageMask=after[0], **accesses
            )
            self._info = new("VkDependencyInfo", memoryBarrierCount=1, pMemoryBarriers=memory)
            self.arguments = (argument(self._info),)
        else:
            self._info = new("VkMemoryBarrier", **accesses)
            self.arguments = (before[0], after[0], 0, 1, argument(self._info), 0, None, 0, None)


class Recorder:
    """Hazards carry over from one command buffer to the next, as barriers do on a queue.

    Ctrl-C can land between any two calls, so state is marked unknown before it is changed.
    """

    def __init__(self, gpu: Gpu, *, copies_only: bool = False) -> None:
        self._gpu = gpu
        work = _COPIES if copies_only else _ALL_WORK
        writes = (work[0], work[1] & _WRITES)
        short = {SHORT_BARRIERS, "Vulkan 1.3"} <= gpu.adapter.flags
        self._between_work = _Barrier(short, writes, work)
        self._before_indirect = _Barrier(short, writes, _INDIRECT)
        self._before_host = _Barrier(short, writes, _HOST)

        held = gpu.functions.held
        self._cmd_barrier = held("vkCmdPipelineBarrier2" if short else "vkCmdPipelineBarrier")
        self._cmd_bind_pipeline = held("vkCmdBindPipeline")
        self._cmd_bind_sets = held("vkCmdBindDescriptorSets")
        self._cmd_push_constants = held("vkCmdPushConstants")
        self._cmd_dispatch = held("vkCmdDispatch")
        self._cmd_indirect = held("vkCmdDispatchIndirect")
        self._cmd_copy = held("vkCmdCopyBuffer")
        self._cmd_fill = held("vkCmdFillBuffer")
        self._cmd_update = held("vkCmdUpdateBuffer")
        if PUSH_DESCRIPTOR in gpu.adapter.flags:
            self._cmd_push_descriptors = held("vkCmdPushDescriptorSetKHR")

        self._commands: Commands
        self._buffer: Any = None
        self._barrier_arguments: tuple[Any, ...] = ()
        self._call: VulkanCall | None = None  # Bound, and the last thing recorded.
        self._pipeline: Pipeline | None = None
        self._layout: Layout | None = None
        self._bound: object = None
        self._push: bytes | None = None
        self._serial = object()  # It stands for what is being recorded.
        self._labelled = False
        self._pending: Footprint = {}  # The work since the last barrier.
        self._borrowed = False  # Whether `_pending` is a call's own, and so must not change.

    def begin(self, commands: Commands) -> None:
        commands.begin()
        self._commands, self._buffer = commands, commands.argument
        self._barrier_arguments = (commands.argument, *self._between_work.arguments)
        self._call = self._pipeline = self._layout = None
        self._serial = object()

    def dispatch(self, call: VulkanCall, groups: Grid, push: bytes) -> None:
        # A loop over one call is three driver calls: no hazard check, and no binding.
        if call is not self._call:
            self._switch(call)
        elif call.stores:
            self._cmd_barrier(*self._barrier_arguments)
            self._pending, self._borrowed = call.footprint, True
        if push != self._push and call.push_size:  # `_push_constants`, without the cost of a call.
            self._push = None
            self._cmd_push_constants(self._buffer, call.layout, COMPUTE, 0, call.push_size, push)
            self._push = push
        x, y, z = groups
        self._cmd_dispatch(self._buffer, x, y, z)

    def dispatch_indirect(self, call: VulkanCall, counts: Span, push: bytes) -> None:
        self._cmd_barrier(self._buffer, *self._before_indirect.arguments)
        self._switch(call, footprint((*call.spans, counts), call.writes))
        self._call = None
        self._push_constants(call, push)
        self._cmd_indirect(self._buffer, counts.allocation.block.address, counts.offset)

    def copy(self, target: Span, source: Span) -> None:
        self._transfer(footprint((source,), (target,)))
        region = _REGION.pack(source.offset, target.offset, source.size)
        blocks = source.allocation.block.address, target.allocation.block.address
        self._cmd_copy(self._buffer, *blocks, 1, region)

    def copy_image(self, target: Span, source: Span) -> None:
        self._transfer(footprint((source,), (target,)))
        functions, commands = self._gpu.functions, self._commands.handle
        to, from_ = target.allocation.block, source.allocation.block
        if isinstance(target, ImageSpan):
            region = copy_region(target, source.offset)
            functions.vkCmdCopyBufferToImage(commands, from_.buffer, to.image, GENERAL, 1, region)
        elif isinstance(source, ImageSpan):
            region = copy_region(source, target.offset)
            functions.vkCmdCopyImageToBuffer(commands, from_.image, GENERAL, to.buffer, 1, region)

    def prepare_image(self, span: ImageSpan) -> None:
        """Bring a whole image from the undefined layout to the general one."""
        self._transfer(footprint((), (span,)))
        stages, accesses = _ALL_WORK
        change = new(
            "VkImageMemoryBarrier",
            dstAccessMask=accesses,
            newLayout=GENERAL,
            image=span.allocation.block.image,
            subresourceRange=subresources(span.image),
        )
        barrier = self._gpu.functions.vkCmdPipelineBarrier
        barrier(self._commands.handle, stages, stages, 0, 0, NULL, 0, NULL, 1, change)

    def fill(self, target: Span, word: int) -> None:
        self._transfer(footprint((), (target,)))
        self._cmd_fill(
            self._buffer, target.allocation.block.address, target.offset, target.size, word
        )

    def update(self, target: Span, data: bytes) -> None:
        """Write up to 64 KiB of whole, aligned words, which travel in the command buffer."""
        self._transfer(footprint((), (target,)))
        self._cmd_update(
            self._buffer, target.allocation.block.address, target.offset, target.size, data
        )

    def barrier(self, *, always: bool = False) -> None:
        """Order all work so far before all that follows."""
        self._call = None
        if self._pending or always:
            self._cmd_barrier(*self._barrier_arguments)
            self.forget_hazards()

    def show_host(self) -> None:
        """Make all writes so far visible in mapped memory, once the host has waited."""
        self._cmd_barrier(self._buffer, *self._before_host.arguments)

    def forget_hazards(self) -> None:
        """For when the host has seen all work finish, which orders it as a barrier would."""
        self._pending, self._borrowed = {}, False

    def end_label(self) -> None:
        if self._labelled:
            self._labelled = False
            self._gpu.functions.vkCmdEndDebugUtilsLabelEXT(self._commands.handle)

    def _push_constants(self, call: VulkanCall, push: bytes) -> None:
        if call.push_size:
            self._push = None
            self._cmd_push_constants(self._buffer, call.layout, COMPUTE, 0, call.push_size, push)
        self._push = push

    def _switch(self, call: VulkanCall, uses: Footprint | None = None) -> None:
        self._call = None
        if self._pending is call.rival and not uses:
            if call.serial is not self._serial:
                self._commands.used.update(call.footprint)
                call.serial = self._serial
            self._cmd_barrier(*self._barrier_arguments)
            self._pending = call.footprint
        else:
            lone = self._pending if self._borrowed and not uses else None
            if self._order(uses or call.footprint) and lone:
                call.rival = lone
        pipeline = call.pipeline
        if pipeline is not self._pipeline:
            self._pipeline = None
            self._cmd_bind_pipeline(self._buffer, _BIND_POINT, pipeline.argument)
            if pipeline.layout is not self._layout:
                self._bound = self._push = None
                self._layout = pipeline.layout
            self._pipeline = pipeline
        if call.bound != self._bound:
            self._bound = None
            if call.pushed:
                self._cmd_push_descriptors(
                    self._buffer, _BIND_POINT, call.layout, 0, call.pushed, call.descriptors
                )
            elif call.spans:
                sets = self._commands.descriptor_set(call)
                self._cmd_bind_sets(self._buffer, _BIND_POINT, call.layout, 0, 1, sets, 0, None)
            self._bound = call.bound
        if self._gpu.labels:
            self.end_label()
            self._gpu.functions.vkCmdBeginDebugUtilsLabelEXT(self._commands.handle, call.label)
            self._labelled = True
        self._call = call

    def _transfer(self, uses: Footprint) -> None:
        self._call = None
        if self._labelled:
            self.end_label()
        self._order(uses)

    def _order(self, uses: Footprint) -> bool:
        """Whether that took a barrier."""
        self._commands.used.update(uses)
        pending = self._pending
        if pending and _conflict(pending, uses):
            self._cmd_barrier(*self._barrier_arguments)
        elif pending:
            if self._borrowed:
                pending = dict(pending)
                self._pending, self._borrowed = pending, False
            for allocation, ranges in uses.items():
                pending[allocation] = (
                    ranges | pending[allocation] if allocation in pending else ranges
                )
            return False
        self._pending, self._borrowed = uses, True
        return bool(pending)


def _conflict(pending: Footprint, uses: Footprint) -> bool:
    for allocation, ranges in uses.items():
        if allocation in pending:
            earlier = pending[allocation]
            for earlier_start, earlier_end, was_written in earlier:
                for start, end, written in ranges:
                    if (written or was_written) and start < earlier_end and earlier_start < end:
                        return True
            if len(earlier) > _MAX_RANGES:
                return True
    return len(pending) > _MAX_ALLOCATIONS
