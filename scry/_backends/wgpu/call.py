"""A call with its bind group made ahead of time."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

from scry._backends.base import Call, Program, Span
from scry._backends.wgpu.api import lib, new
from scry._backends.wgpu.gpu import Gpu, Handle
from scry._backends.wgpu.pipeline import Pipeline, Use, Variant, sizes_size

Range = tuple[Handle, int, int]  # A buffer, an offset and a size.
Entry = dict[str, Any]  # Of a bind group.


class Bound:
    """A variant, with a range for each slot."""

    def __init__(
        self, gpu: Gpu, variant: Variant, ranges: Sequence[Range], images: Sequence[Entry] = ()
    ) -> None:
        self.variant = variant
        self.buffers = {buffer for buffer, _, _ in ranges}
        self.immediate_size = 0 if variant.push_layout else variant.push_size
        entries = []
        for each in variant.bindings:
            buffer, offset, size = ranges[each.slot]
            size = max(size + -size % each.unit, each.least)
            entries.append((each.slot, buffer, offset, size))
        if variant.sizes_binding is not None:
            size = sizes_size(variant.sizes_binding)
            data = struct.pack(f"<{len(ranges)}I", *(size for _, _, size in ranges))
            entries.append((variant.sizes_binding, _uniform(gpu, data.ljust(size, b"\0")), 0, size))
        self.group = bind_group(gpu, variant.layout, entries, images)


class WgpuCall(Call):
    def __init__(
        self,
        gpu: Gpu,
        program: Program,
        pipeline: Pipeline,
        spans: Sequence[Span],
        uses: tuple[Use, ...] = (),
        images: Sequence[Entry] = (),
    ) -> None:
        super().__init__(program, pipeline, spans)
        ranges = [(span.allocation.block, span.offset, span.size) for span in spans]
        self.bound = Bound(gpu, _variant_for(pipeline, ranges, uses), ranges, images)


def bind_group(
    gpu: Gpu,
    layout: Handle,
    entries: Sequence[tuple[int, Handle, int, int]],
    images: Sequence[Entry] = (),
) -> Handle:
    items = [
        {"binding": binding, "buffer": buffer.raw, "offset": offset, "size": size}
        for binding, buffer, offset, size in entries
    ]
    items += images
    listed = new("BindGroupEntry[]", items=items)
    return gpu.create("BindGroup", layout=layout.raw, entryCount=len(items), entries=listed)


def _variant_for(pipeline: Pipeline, ranges: Sequence[Range], uses: tuple[Use, ...]) -> Variant:
    """wgpu binds a buffer as either read or written, and only a whole number of words of it."""
    plain = pipeline.variant(frozenset(), uses, sized=False) if uses else pipeline.plain
    written = {ranges[b.slot][0] for b in plain.bindings if b.access == "read_write"}
    sharing = [b for b in plain.bindings if ranges[b.slot][0] in written]
    mixed = any(b.access != "read_write" for b in sharing)
    if not mixed and _fits(plain, ranges):
        return plain
    writable = frozenset(b.slot for b in sharing if mixed)
    if _fits(plain, ranges) and _fits(
        variant := pipeline.variant(writable, uses, sized=False), ranges
    ):
        return variant
    return pipeline.variant(writable, uses, sized=True)


def _fits(variant: Variant, ranges: Sequence[Range]) -> bool:
    """Whether each view whose size the shader sees can be bound as it is."""
    sizes = ((ranges[each.slot][2], each) for each in variant.bindings if each.measured)
    return all(size >= each.least and not size % each.unit for size, each in sizes)


def _uniform(gpu: Gpu, data: bytes) -> Handle:
    buffer = gpu.buffer(len(data), lib.WGPUBufferUsage_Uniform | lib.WGPUBufferUsage_CopyDst)
    with gpu.lock:
        gpu.check()
        lib.wgpuQueueWriteBuffer(gpu.queue, buffer.raw, 0, data, len(data))
        gpu.check()
    return buffer
