"""Readings of the device's clock, which are fetched together when one is asked for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scry._backends.wgpu.adapter import METAL
from scry._backends.wgpu.api import lib, new
from scry._backends.wgpu.call import Bound
from scry._backends.wgpu.gpu import BUFFER_USAGE
from scry._backends.wgpu.pipeline import Builder
from scry._backends.wgpu.submitter import Submitter
from scry._backends.wgpu.transfers import Transfers
from scry._compiler.codegen.wgsl import Binding, Options, Shader
from scry._support import locks

_CAPACITY = 2048
_UNUSED = 0xFFFFFFFF
_FILLER = Shader(
    """
    @group(0) @binding(0) var<storage, read_write> word: u32;
    @compute @workgroup_size(1) fn main() { word = 0; }
    """,
    (Binding(0, "read_write", 4, 4, False),),
)


@dataclass
class Stamp:
    ticks: int = 0


class Timestamps:
    def __init__(self, builder: Builder, submitter: Submitter, transfers: Transfers) -> None:
        gpu = builder.gpu
        self._filler = None
        if gpu.adapter.api == METAL:  # There a pass with no work gets the timestamp 0.
            variant = builder.build("timestamp", _FILLER, Options())
            self._word = gpu.buffer(4, BUFFER_USAGE)
            self._filler = Bound(gpu, variant, [(self._word, 0, 4)])
        self._gpu, self._submitter, self._transfers = gpu, submitter, transfers
        self._queries = gpu.create("QuerySet", type=lib.WGPUQueryType_Timestamp, count=_CAPACITY)
        usage = lib.WGPUBufferUsage_QueryResolve | lib.WGPUBufferUsage_CopySrc
        self._results = gpu.buffer(8 * _CAPACITY, usage)
        with gpu.in_use():
            gpu.check()
            self._seconds_a_tick = float(lib.wgpuQueueGetTimestampPeriod(gpu.queue)) * 1e-9
        self._lock = locks.lock()
        self._unread: list[Stamp] = []

    def take(self) -> Stamp:
        with self._lock:
            if len(self._unread) == _CAPACITY:
                self._fetch()
            # A pass is the one way to a timestamp that all of WebGPU has.
            writes = new(
                "PassTimestampWrites",
                querySet=self._queries.raw,
                beginningOfPassWriteIndex=_UNUSED,
                endOfPassWriteIndex=len(self._unread),
            )
            descriptor = new("ComputePassDescriptor", timestampWrites=writes)
            with self._submitter.lock:
                self._submitter.own_pass(descriptor, self._filler)
            self._unread.append(Stamp())
            return self._unread[-1]

    def between(self, start: Stamp, end: Stamp) -> float:
        if not (start.ticks and end.ticks):
            self.fetch()
        return max(end.ticks - start.ticks, 0) * self._seconds_a_tick

    def fetch(self) -> None:
        with self._lock:
            if self._unread:
                self._fetch()

    def _fetch(self) -> None:
        count = len(self._unread)
        self._submitter.mark().wait()  # Not every driver orders a resolve after its queries.
        with self._submitter.lock:
            encoder, results = self._submitter.encoder(self._results), self._results.raw
            lib.wgpuCommandEncoderResolveQuerySet(encoder, self._queries.raw, 0, count, results, 0)
        ticks = np.empty(count, np.uint64)
        self._transfers.read(self._results, 0, ticks.view(np.uint8))
        for stamp, value in zip(self._unread, ticks.tolist(), strict=True):
            stamp.ticks = value
        self._unread.clear()
