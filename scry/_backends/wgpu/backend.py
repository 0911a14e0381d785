"""An open wgpu device."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from scry._backends.base import Allocation, Backend, Call, Program, Span
from scry._backends.flusher import Flusher
from scry._backends.wgpu.adapter import Adapter
from scry._backends.wgpu.api import lib
from scry._backends.wgpu.call import Bound, WgpuCall
from scry._backends.wgpu.gpu import BUFFER_USAGE, Gpu, Handle
from scry._backends.wgpu.pipeline import Builder, Pipeline
from scry._backends.wgpu.queue import WgpuQueue
from scry._backends.wgpu.submitter import Submitter
from scry._backends.wgpu.textures import Texture, Textures
from scry._compiler.codegen.wgsl import Binding, Options, Shader
from scry._compiler.spirv.analysis.nesting import check_depth
from scry.errors import ScryError

_MEASURE = Shader(
    """
    @group(0) @binding(0) var<storage, read_write> size: u32;
    @compute @workgroup_size(128)
    fn main(@builtin(subgroup_size) lanes: u32) { size = lanes; }
    """,
    (Binding(0, "read_write", 4, 4, False),),
)
_lost_queues: list[WgpuQueue] = []  # A lost device is never released, and keeps their callbacks.


class WgpuBackend(Backend):
    queue: WgpuQueue
    images: Textures
    suballocates = False  # wgpu tracks hazards, and refuses aliasing, by whole buffers.

    def __init__(self, adapter: Adapter) -> None:
        self.info = adapter.info
        self._gpu = Gpu(adapter)
        self._builder = Builder(self._gpu)
        self.images = Textures(self._builder)
        # Otherwise a block would be finalized with a cycle, from which the pool then rescues it.
        self._blocks: set[Handle] = set()
        self._flusher = Flusher()
        self._submitter = Submitter(self._gpu, self._flusher.wake)
        self._flusher.submitters.append(self._submitter)
        self.queue = WgpuQueue(self._builder, self._submitter)

    @property
    def lost(self) -> bool:  # type: ignore[override]
        return self._gpu.lost

    def allocate(self, size: int) -> Handle:
        block = self._gpu.buffer(size, BUFFER_USAGE)
        self._blocks.add(block)
        return block

    def free(self, block: Handle | Texture) -> None:
        # Releasing it isn't enough while bind groups refer to it.
        with self._gpu.lock:
            self._submitter.flush()
            if isinstance(block, Texture):
                self.images.free(block)
            else:
                self._blocks.discard(block)
                lib.wgpuBufferDestroy(block.raw)

    def build(self, program: Program) -> Pipeline:
        if self.info.name.startswith("llvmpipe"):  # WGSL's loops and checks add some levels.
            check_depth(program.module, program.name, self.info.id, reserved=4)
        if any(slot.kind.opaque for slot in program.slots):
            return self.images.pipeline(program)
        return Pipeline(self._builder, program)

    def bind(self, program: Program, pipeline: Pipeline, spans: Sequence[Span]) -> Call:
        if not pipeline.has_images:
            return WgpuCall(self._gpu, program, pipeline, spans)
        images, slots = self.images, program.slots
        declared = images.uses(slots, spans), images.entries(slots, spans)
        return WgpuCall(self._gpu, program, pipeline, spans, *declared)

    def measure_subgroup(self) -> int:
        buffer, size = self.allocate(4), np.zeros(1, np.uint32)
        variant = self._builder.build("subgroup size", _MEASURE, Options())
        with self._gpu.lock:
            self._submitter.record(Bound(self._gpu, variant, [(buffer, 0, 4)]), (1, 1, 1), b"")
        self.queue.read(Span(Allocation(buffer, 0, 4), 0, 4), size.view(np.uint8))
        return int(size[0])

    def close(self) -> None:
        with suppress(ScryError):  # A lost device has nothing left to wait for.
            self.queue.drain()
        self._gpu.refuse()
        self._flusher.stop()
        self._submitter.close()
        self._gpu.close()
        if self.lost:
            _lost_queues.append(self.queue)
