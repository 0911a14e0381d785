"""Copies between textures and buffers. wgpu's own need each row to start at 256 bytes' distance."""

from __future__ import annotations

import struct
from functools import cached_property

from scry._backends.base import ImageSpan, Span
from scry._backends.images import bands
from scry._backends.wgpu.api import lib, new
from scry._backends.wgpu.call import Bound
from scry._backends.wgpu.gpu import BUFFER_USAGE, Handle
from scry._backends.wgpu.pipeline import Builder, Variant
from scry._backends.wgpu.submitter import Submitter
from scry._compiler.codegen.wgsl import Binding, Options, Shader

_ALIGNMENT = 256
_SCRATCH_SIZE = 8 << 20
_BYTES_A_GROUP = 128 * 4
_JOB = struct.Struct("<6I8x")
_SHADER = Shader(
    """
    struct Job { to: u32, to_pitch: u32, start: u32, pitch: u32, width: u32, rows: u32 }
    @group(0) @binding(0) var<storage, read_write> words: array<u32>;
    @group(0) @binding(1) var<storage, read> source: array<u32>;
    @group(1) @binding(0) var<uniform> job: Job;

    // The row and the column of a byte of the target. Before the first row, these wrap around.
    fn place(byte: u32) -> vec2u {
        return vec2u((byte - job.to) / job.to_pitch, (byte - job.to) % job.to_pitch);
    }

    fn origin(at: vec2u) -> u32 { return job.start + at.x * job.pitch + at.y; }

    @compute @workgroup_size(128)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        let first = place(4u * id.x);
        if first.x < job.rows && first.y + 4u <= job.width && origin(first) % 4u == 0u {
            words[id.x] = source[origin(first) / 4u];
            return;
        }
        for (var byte = 0u; byte < 4u; byte++) {
            let at = place(4u * id.x + byte);
            if at.x < job.rows && at.y < job.width {
                let found = source[origin(at) / 4u] >> (origin(at) % 4u * 8u);
                words[id.x] = insertBits(words[id.x], found, 8u * byte, 8u);
            }
        }
    }
    """,
    (Binding(0, "read_write", 4, 4, False), Binding(1, "read", 4, 4, False)),
)

_Rows = tuple[Handle, int, int]  # A buffer, where its first row starts, and the rows' distance.


class TexelCopies:
    """Callers hold the submitter's lock, since they all share one scratch buffer."""

    def __init__(self, builder: Builder, submitter: Submitter) -> None:
        self._builder = builder
        self._submitter = submitter

    def copy(self, image: ImageSpan, linear: Span, *, to_image: bool) -> None:
        (_, extent), format_ = image.box(), image.image.layout.format
        row = extent[0] * format_.size
        pitch, buffer = row + -row % _ALIGNMENT, linear.allocation.block
        if pitch == row or image.size == row:
            self._copy(image, (buffer, linear.offset, pitch), to_image)
            return
        for start, size in bands(extent, format_, _SCRATCH_SIZE // pitch * row):
            tight, padded = (buffer, linear.offset + start, row), (self._scratch, 0, pitch)
            if to_image:
                self._move_rows(padded, tight, row, size // row)
            self._copy(image.band(start, size), padded, to_image)
            if not to_image:
                self._move_rows(tight, padded, row, size // row)

    def _copy(self, image: ImageSpan, rows: _Rows, to_image: bool) -> None:
        (buffer, offset, pitch), (origin, extent) = rows, image.box()
        texture = new(
            "TexelCopyTextureInfo",
            texture=image.allocation.block.handle.raw,
            mipLevel=image.image.levels[0],
            origin=origin,
        )
        linear = new("TexelCopyBufferInfo", layout=(offset, pitch, extent[1]), buffer=buffer.raw)
        encoder, size = self._submitter.encoder(buffer), new("Extent3D")
        size[0] = extent
        if to_image:
            lib.wgpuCommandEncoderCopyBufferToTexture(encoder, linear, texture, size)
        else:
            lib.wgpuCommandEncoderCopyTextureToBuffer(encoder, texture, linear, size)

    def _move_rows(self, target: _Rows, source: _Rows, width: int, count: int) -> None:
        ranges, places = [], list[int]()
        for buffer, offset, pitch in (target, source):
            skipped = offset % _ALIGNMENT
            ranges.append((buffer, offset - skipped, skipped + (count - 1) * pitch + width))
            places += skipped, pitch
        bound = Bound(self._builder.gpu, self._variant, ranges)
        groups = -(-ranges[0][2] // _BYTES_A_GROUP), 1, 1
        self._submitter.record(bound, groups, _JOB.pack(*places, width, count))

    @cached_property
    def _variant(self) -> Variant:
        return self._builder.build("rows", _SHADER, Options(_JOB.size, immediates=False))

    @cached_property
    def _scratch(self) -> Handle:
        return self._builder.gpu.buffer(_SCRATCH_SIZE, BUFFER_USAGE)
