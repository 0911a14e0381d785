"""A call with its descriptors written out ahead of time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from scry._backends.base import Allocation, Call, Program, Span
from scry._backends.vulkan.api import NULL, WHOLE_SIZE, argument, ffi, new, strings, vk
from scry._backends.vulkan.images import VulkanImages
from scry._backends.vulkan.pipeline import Pipeline

# For each allocation that some work uses: its ranges, as (start, end, whether it is written).
Footprint = dict[Allocation, frozenset[tuple[int, int, bool]]]

_LARGE = 32 << 20  # Going through fewer bytes takes a GPU less time than any submission.
_BUFFER_INFOS = ffi.typeof("VkDescriptorBufferInfo[]")
_IMAGE_INFO = ffi.typeof("VkDescriptorImageInfo *")
_WRITES = ffi.typeof("VkWriteDescriptorSet[]")


class VulkanCall(Call):
    pipeline: Pipeline

    def __init__(
        self,
        program: Program,
        pipeline: Pipeline,
        spans: Sequence[Span],
        robust: bool,
        images: VulkanImages,
    ) -> None:
        super().__init__(program, pipeline, spans)
        spans, writes = self.spans, self.writes
        if pipeline.whole_words:
            spans, writes = (tuple(map(_in_words, each)) for each in (spans, writes))
        self.footprint = footprint(spans, writes)
        self.stores = bool(self.writes)
        self.push_size = program.push_size
        self.layout = pipeline.layout.argument
        if pipeline.layout.has_images:
            self._infos = ffi.new(_BUFFER_INFOS, len(spans))
            for at, (slot, span) in enumerate(zip(program.slots, spans, strict=True)):
                if slot.kind.opaque:  # An image's descriptor has the size of a buffer's.
                    ffi.cast(_IMAGE_INFO, self._infos + at)[0] = images.describe(slot, span)
                else:
                    self._infos[at] = _describe(span, robust)
        else:
            self._infos = ffi.new(_BUFFER_INFOS, [_describe(span, robust) for span in spans])
        self._pushed = self.descriptor_writes(NULL)
        self.descriptors = argument(self._pushed)
        self.bound: object = bytes(ffi.buffer(self._infos))
        """It is equal for two calls of one layout if either's descriptors serve the other."""
        self.rival: Footprint | None = None
        """The footprint of the last call that this one was found to conflict with."""
        self.serial: object = None
        """What stood for the last recording that it was noted in."""
        self.pushed = len(pipeline.layout.bindings) * pipeline.layout.pushed
        """How many descriptor writes it pushes."""
        self.size = sum(span.size for span in spans)
        self.large = self.size >= _LARGE

    def descriptor_writes(self, descriptor_set: Any) -> Any:
        kind = vk.VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET
        writes, infos = [], self._infos
        for index, (type_, number) in enumerate(self.pipeline.layout.bindings):
            images = ffi.cast(_IMAGE_INFO, infos) if self.pipeline.layout.has_images else NULL
            writes.append((kind, NULL, descriptor_set, index, 0, number, type_, images, infos))
            infos += number
        return ffi.new(_WRITES, writes)

    @cached_property
    def label(self) -> Any:
        (name,) = strings([self.program.name.encode(errors="replace").decode()])
        return new("VkDebugUtilsLabelEXT", pLabelName=name)


def footprint(reads: Iterable[Span], writes: Iterable[Span]) -> Footprint:
    ranges = {**dict.fromkeys(reads, False), **dict.fromkeys(writes, True)}
    found: Footprint = {}
    for (allocation, offset, size), written in ranges.items():
        use = frozenset(((offset, offset + (size or 1), written),))  # As `_describe` binds it.
        found[allocation] = found[allocation] | use if allocation in found else use
    return found


def _in_words(span: Span) -> Span:
    return span.part(0, span.size + -span.size % 4) if type(span) is Span else span


def _describe(span: Span, robust: bool) -> tuple[Any, int, int]:
    """A descriptor can't be empty: it is null, or else one byte, which holds no element."""
    if robust and not span.size:
        return NULL, 0, WHOLE_SIZE
    return span.allocation.block.buffer, span.offset, span.size or 1
