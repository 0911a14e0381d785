"""Copies and fills at any offset. wgpu's own take whole words, two buffers, and only zeros."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import cached_property

from scry._backends.wgpu.api import lib
from scry._backends.wgpu.call import Bound
from scry._backends.wgpu.gpu import BUFFER_USAGE, Handle
from scry._backends.wgpu.pipeline import Builder, Variant
from scry._backends.wgpu.submitter import Submitter
from scry._compiler.codegen.wgsl import Binding, Options, Shader

_COPY_CHUNK = 8 << 20
_FILL_CHUNK = 32 << 20
_ALIGNMENT = 256
_BYTES_A_GROUP = 128 * 2 * 4
_FROM_WORD = 0xFFFFFFFF
_JOB = struct.Struct("<4I")
_SHADER = Shader(
    """
    struct Job { start: u32, end: u32, source_start: u32, word: u32 }
    @group(0) @binding(0) var<storage, read_write> words: array<u32>;
    @group(0) @binding(1) var<storage, read> source: array<u32>;
    @group(1) @binding(0) var<uniform> job: Job;

    fn put(index: u32) {
        let first = 4u * index;
        if job.source_start == 0xffffffffu && first >= job.start && first + 4u <= job.end {
            words[index] = job.word;
        } else if first + 4u > job.start && first < job.end {
            var word = words[index];
            for (var at = max(first, job.start); at < min(first + 4u, job.end); at++) {
                var byte = job.word >> (at % 4u * 8u);
                if job.source_start != 0xffffffffu {
                    let there = at - job.start + job.source_start;
                    byte = source[there / 4u] >> (there % 4u * 8u);
                }
                word = insertBits(word, byte, at % 4u * 8u, 8u);
            }
            words[index] = word;
        }
    }

    @compute @workgroup_size(128)
    fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
        put(group.x * 256u + lane);
        put(group.x * 256u + 128u + lane);
    }
    """,
    (Binding(0, "read_write", 4, 4, False), Binding(1, "read", 4, 4, False)),
)


class Bytewise:
    """Callers hold the submitter's lock, since they all share one scratch buffer."""

    def __init__(self, builder: Builder, submitter: Submitter) -> None:
        self._builder = builder
        self._submitter = submitter

    def copy(self, target: Handle, to: int, source: Handle, start: int, size: int) -> None:
        aligned = (to | start | size) % 4 == 0
        if aligned and target is not source:
            self.copy_words(target, to, source, start, size)
            return
        for done, length in chunks(size, _COPY_CHUNK):
            skipped = (start + done) % 4
            widened = (skipped + length + 3) & -4
            self.copy_words(self._scratch, 0, source, start + done - skipped, widened)
            if aligned:
                self.copy_words(target, to + done, self._scratch, 0, length)
            else:
                self._run(target, to + done, length, self._scratch, skipped, 0)

    def copy_words(self, target: Handle, to: int, source: Handle, start: int, size: int) -> None:
        encoder = self._submitter.encoder(target, source)
        lib.wgpuCommandEncoderCopyBufferToBuffer(encoder, source.raw, start, target.raw, to, size)

    def fill(self, target: Handle, to: int, size: int, word: int) -> None:
        """Each byte gets the byte of `word` that has its place in a word."""
        if not word and (to | size) % 4 == 0:
            lib.wgpuCommandEncoderClearBuffer(self._submitter.encoder(target), target.raw, to, size)
            return
        for done, length in chunks(size, _FILL_CHUNK):
            self._run(target, to + done, length, self._nothing, _FROM_WORD, word)

    def _run(
        self, target: Handle, to: int, size: int, source: Handle, start: int, word: int
    ) -> None:
        skipped = to % _ALIGNMENT
        end = skipped + size
        read = 4 if start == _FROM_WORD else start + size
        ranges = [(target, to - skipped, end), (source, 0, read)]
        bound = Bound(self._builder.gpu, self._variant, ranges)
        job = _JOB.pack(skipped, end, start, word)
        self._submitter.record(bound, (-(-end // _BYTES_A_GROUP), 1, 1), job)

    @cached_property
    def _variant(self) -> Variant:
        return self._builder.build("bytewise", _SHADER, Options(_JOB.size, immediates=False))

    @cached_property
    def _scratch(self) -> Handle:
        return self._builder.gpu.buffer(_COPY_CHUNK + 4, BUFFER_USAGE)

    @cached_property
    def _nothing(self) -> Handle:
        return self._builder.gpu.buffer(4, BUFFER_USAGE)


def chunks(total: int, most: int) -> Iterator[tuple[int, int]]:
    return ((start, min(most, total - start)) for start in range(0, total, most))
