"""An open Vulkan device."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from scry._backends.base import Backend, Call, Command, ExportedMemory, Program, Queue, Span
from scry._backends.flusher import Flusher
from scry._backends.info import DeviceInfo
from scry._backends.pinning import Pinned, Pins
from scry._backends.vulkan.adapter import UNIFIED_MEMORY, adapters
from scry._backends.vulkan.call import VulkanCall
from scry._backends.vulkan.commands import Commands
from scry._backends.vulkan.gpu import MAX_QUEUES, Gpu
from scry._backends.vulkan.images import ImageBlock, VulkanImages
from scry._backends.vulkan.memory import Allocator, Block
from scry._backends.vulkan.pipeline import HUGE, Pipeline, PipelineBuilder
from scry._backends.vulkan.queue import VulkanQueue
from scry._backends.vulkan.recorder import Recorder
from scry._backends.vulkan.submitter import Submitter
from scry._backends.vulkan.transfers import Transfers
from scry._support import locks
from scry.errors import ArgumentError, DeviceError

if TYPE_CHECKING:
    from scry._backends.base import Bytes


class VulkanBackend(Backend):
    images: VulkanImages

    def __init__(self, info: DeviceInfo, options: Mapping[str, object]) -> None:
        for option in options.keys() - {"disable", "_through_ir"}:
            raise ArgumentError(f"{info.id} has no option {option!r}. It has: disable, limits.")
        adapter = next(adapter for adapter in adapters() if adapter.info.id == info.id)
        adapter = replace(adapter, info=info).without(options.get("disable", ()))
        self.info = adapter.info
        if self.info.kind == "discrete":  # The driver's copy reaches a quarter of the bandwidth.
            self.shader_copies_from = 4 << 20
        self._gpu = Gpu(adapter)
        self._gpu.on_refusal.append(self._note_loss)
        self._allocator = Allocator(self._gpu)
        self.images = VulkanImages(self._gpu)
        # For testing scry itself: each shader is lowered to the IR, and written out again.
        through_ir = options.get("_through_ir", os.environ.get("SCRY_VULKAN_THROUGH_IR") == "1")
        self._builder = PipelineBuilder(self._gpu, through_ir=bool(through_ir))
        self._graphs: set[Commands] = set()
        self._flusher = Flusher()
        self._lock = locks.lock()
        # Polling would hold the GIL, which the threads that copy need.
        self._copy_engine = Submitter(self._gpu, self._gpu.copy_queue, lambda: None, polls=False)
        self._pins = Pins()
        self._transfers = Transfers(self._gpu, self._allocator, self._copy_engine, self._pins)
        self._queues: list[VulkanQueue] = []
        self._stream_indexes = itertools.cycle(range(1, MAX_QUEUES))
        self.queue = self._add_queue()

    def allocate(self, size: int) -> Block:
        return self._gpu.guarded(self._allocator.on_device, size)

    def free(self, block: Any) -> None:
        owner = self.images if isinstance(block, ImageBlock) else self._allocator
        self._gpu.guarded(owner.free, block)

    def build(self, program: Program) -> Pipeline:
        return self._gpu.guarded(self._builder.build, program)

    def bind(self, program: Program, pipeline: Pipeline, spans: Sequence[Span]) -> Call:
        bound = spans[: len(program.slots)]
        if any(span.size >= HUGE or span.size % 4 for span in bound):
            pipeline = self._gpu.guarded(self._builder.for_sizes, program, pipeline, bound)
        robust = "robust_access" in self.info.features
        if pipeline.layout.has_images:  # Their views are made as they are needed.
            return self._gpu.guarded(VulkanCall, program, pipeline, spans, robust, self.images)
        return VulkanCall(program, pipeline, spans, robust, self.images)

    def capture(self, commands: Sequence[Command]) -> Commands:
        return self._gpu.guarded(self._record, commands)

    def pin(self, pages: Bytes) -> Pinned | None:
        block = self._gpu.guarded(self._allocator.over, pages)
        return self._pins.add(pages, block) if block else None

    def release(self, handle: Any) -> None:
        if isinstance(handle, Pinned):
            self.free(handle.block)
            self._pins.remove(handle)
            return
        destroy = self._builder.destroy if isinstance(handle, Pipeline) else self._destroy_graph
        self._gpu.guarded(destroy, handle)

    def open_queue(self) -> Queue:
        with self._lock:
            index = next(self._stream_indexes)
            known = index < len(self._queues)
            return self._queues[index] if known else self._gpu.guarded(self._add_queue)

    def reference(self, span: Span, serial: int) -> int:
        return (
            self._gpu.guarded(self._allocator.device_address, span.allocation.block) + span.offset
        )

    def export(self, block: Block) -> ExportedMemory | None:
        return self._gpu.guarded(self._allocator.export, block)

    def close(self) -> None:
        gpu = self._gpu
        with suppress(DeviceError):  # A lost device has nothing left to wait for.
            for queue in self._queues:
                queue.mark().wait()
                queue.submitter.read_stamps()
        gpu.refuse(f"{self.info.id} is closed.")
        self._flusher.stop()
        gpu.wait_until_unused()
        gpu.functions.vkDeviceWaitIdle(gpu.handle)
        for submitter in (self._copy_engine, *(queue.submitter for queue in self._queues)):
            submitter.close()
        while self._graphs:
            self._graphs.pop().destroy()
        self._builder.close()
        self.images.close()
        self._allocator.close()
        for pinned in self._pins.each():
            self._pins.remove(pinned)
        gpu.close()

    def _record(self, commands: Sequence[Command]) -> Commands:
        gpu = self._gpu
        graph, recorder = Commands(gpu, gpu.adapter.family, reusable=True), Recorder(gpu)
        self._graphs.add(graph)
        recorder.begin(graph)
        for method, args in commands:
            getattr(recorder, method)(*args)
        recorder.end_label()
        recorder.barrier()  # For the next replay, or whatever else follows.
        if UNIFIED_MEMORY in gpu.adapter.flags:
            recorder.show_host()
        gpu.check(gpu.functions.vkEndCommandBuffer(graph.handle), "vkEndCommandBuffer")
        return graph

    def _destroy_graph(self, graph: Commands) -> None:
        self._graphs.discard(graph)
        graph.destroy()

    def _add_queue(self) -> VulkanQueue:
        """Where the device has fewer queues than there are streams, they take turns on one."""
        queues = self._gpu.queues
        submitter = Submitter(
            self._gpu, queues[len(self._queues) % len(queues)], self._flusher.wake
        )
        self._queues.append(VulkanQueue(self._gpu, self._transfers, submitter))
        self._flusher.submitters.append(submitter)
        return self._queues[-1]

    def _note_loss(self) -> None:
        self.lost = self._gpu.lost
