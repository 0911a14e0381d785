"""The one queue of a wgpu device. Streams share it, and so run in order."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from scry._backends.base import Grid, ImageSpan, Mark, Queue, Span
from scry._backends.wgpu.api import lib
from scry._backends.wgpu.bytewise import Bytewise
from scry._backends.wgpu.gpu import BUFFER_USAGE, Handle
from scry._backends.wgpu.pipeline import Builder
from scry._backends.wgpu.submitter import BATCH, Submitter
from scry._backends.wgpu.texel_copies import TexelCopies
from scry._backends.wgpu.timestamps import Timestamps
from scry._backends.wgpu.transfers import Transfers

if TYPE_CHECKING:
    from scry._backends.base import Bytes

_COUNTS_SIZE = 12


class WgpuQueue(Queue):
    def __init__(self, builder: Builder, submitter: Submitter) -> None:
        self._gpu = builder.gpu
        self._submitter = submitter
        self._lock = submitter.lock
        self._bytewise = Bytewise(builder, submitter)
        self._texel_copies = TexelCopies(builder, submitter)
        self._transfers = Transfers(self._gpu, submitter, self._bytewise)
        has_clock = "timestamps" in self._gpu.adapter.flags
        self._clock = Timestamps(builder, submitter, self._transfers) if has_clock else None

    def write(self, target: Span, data: Bytes) -> None:
        buffer, offset = target.allocation.block, target.offset
        head, tail = _whole_words(target)
        if head < tail:
            self._transfers.write(buffer, offset + head, data[head:tail])
        for start, end in ((0, head), (tail, target.size)):
            if start < end:
                word = int.from_bytes(data[start:end].tobytes(), "little")
                with self._lock:
                    at = offset + start
                    self._bytewise.fill(buffer, at, end - start, word << at % 4 * 8)
        self._submitter.throttle()

    def read(self, source: Span, out: Bytes) -> None:
        buffer, offset = source.allocation.block, source.offset
        head, tail = _whole_words(source)
        if head == 0 and tail == source.size:
            self._transfers.read(buffer, offset, out)
        elif source.size <= 1 << 16:
            skipped = offset % 4
            words = np.empty((skipped + source.size + 3) & -4, np.uint8)
            self._transfers.read(buffer, offset - skipped, words)
            out[:] = words[skipped : skipped + source.size]
        else:
            for start, end in ((0, head), (head, tail), (tail, source.size)):
                if start < end:
                    self.read(source.part(start, end - start), out[start:end])

    def copy(self, target: Span, source: Span) -> None:
        with self._lock:
            to, from_ = target.allocation.block, source.allocation.block
            self._bytewise.copy(to, target.offset, from_, source.offset, source.size)
        self._submitter.throttle()

    def copy_image(self, target: Span, source: Span) -> None:
        with self._lock:
            if isinstance(target, ImageSpan):
                self._texel_copies.copy(target, source, to_image=True)
            elif isinstance(source, ImageSpan):
                self._texel_copies.copy(source, target, to_image=False)
        self._submitter.throttle()

    def fill(self, target: Span, word: int) -> None:
        with self._lock:
            self._bytewise.fill(target.allocation.block, target.offset, target.size, word)
        self._submitter.throttle()

    def dispatch(self, call: Any, groups: Grid, push: bytes) -> None:
        submitter = self._submitter
        with self._lock:
            submitter.record(call.bound, groups, push)
        if submitter.count >= BATCH:
            submitter.throttle()

    def dispatch_indirect(self, call: Any, counts: Span, push: bytes) -> None:
        with self._lock:
            source = counts.allocation.block
            self._bytewise.copy_words(self._counts, 0, source, counts.offset, _COUNTS_SIZE)
            self._submitter.record(call.bound, (self._counts, 0), push)
        self._submitter.throttle()

    def mark(self) -> Mark:
        return self._submitter.mark()

    def wait_for(self, mark: Mark) -> None:
        """It is a point of this same queue."""

    def timestamp(self) -> Any:
        return self._clock.take() if self._clock else super().timestamp()

    def elapsed(self, start: Any, end: Any) -> float:
        return self._clock.between(start, end) if self._clock else super().elapsed(start, end)

    def drain(self) -> None:
        """Wait for all work, and keep the timestamps for timers that outlive the device."""
        self.mark().wait()
        if self._clock:
            self._clock.fetch()

    @cached_property
    def _counts(self) -> Handle:
        """The one buffer for indirect counts, since wgpu makes a bind group for each such buffer.

        That triples the cost of allocating, and lavapipe crashes at about 32,000 of them.
        """
        return self._gpu.buffer(_COUNTS_SIZE, BUFFER_USAGE | lib.WGPUBufferUsage_Indirect)


def _whole_words(span: Span) -> tuple[int, int]:
    """Where they start and end within the span. Before and after lies part of one word each."""
    head = min(-span.offset % 4, span.size)
    return head, head + (span.size - head & -4)
