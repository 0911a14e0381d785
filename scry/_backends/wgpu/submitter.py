"""Records work into one command encoder, submits it in batches, and tracks how far it has got.

Ctrl-C can strike after any call returns. So each step notes what it is about to do and then does
it in a single call, and a step that makes something stores it from within that call.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from scry._backends.base import Grid, Mark
from scry._backends.wgpu.adapter import MAX_PUSH_SIZE
from scry._backends.wgpu.api import NULL, address, callback_info, ffi, holding_gil, lib
from scry._backends.wgpu.call import Bound, bind_group
from scry._backends.wgpu.gpu import BUFFER_USAGE, Gpu, Handle
from scry._backends.wgpu.pipeline import Variant
from scry._compiler.codegen.wgsl import PUSH_GROUP
from scry.errors import DeviceError, ScryError

BATCH = 256
_MOST_IN_FLIGHT = 32  # Batches. It bounds the memory of a program that never waits.
_SPIN_SECONDS = 0.01  # A nap can take a millisecond longer than it was meant to.
_SPIN_SECONDS_IN_SOFTWARE = 0.0003  # There the driver needs the core.
_LONGEST_NAP = 0.001
_MOST_INLINE = 4096
_INLINE_CAPACITY = 1 << 17
_OFFSET_ALIGNMENT = 256  # The most that any adapter asks.

_set_pipeline = holding_gil("wgpuComputePassEncoderSetPipeline")
_set_group = holding_gil("wgpuComputePassEncoderSetBindGroup")
_set_immediates = holding_gil("wgpuComputePassEncoderSetImmediates")
_dispatch = holding_gil("wgpuComputePassEncoderDispatchWorkgroups")


class Point(Mark):
    """Reached when `reached` says so, which it does only after a poll."""

    def __init__(self, submitter: Submitter, reached: Callable[[], bool]) -> None:
        self._submitter = submitter
        self._reached = reached

    def wait(self, timeout: float | None = None) -> bool:
        # wgpu's own wait has no timeout, ignores Ctrl-C and holds up other threads' submissions.
        start = time.perf_counter()
        while not self._reached():
            self._submitter.poll()
            if self._reached():
                break
            waited = time.perf_counter() - start
            if timeout is not None and waited >= timeout:
                return False
            if waited > self._submitter.spin_seconds:
                time.sleep(min(waited / 16, _LONGEST_NAP))
        return True


class Submitter:
    """Except for `mark`, `poll` and `throttle`, callers hold `lock`."""

    def __init__(self, gpu: Gpu, wake: Callable[[], None]) -> None:
        self.lock = gpu.lock
        self.spin_seconds = _SPIN_SECONDS if gpu.adapter.info.is_gpu else _SPIN_SECONDS_IN_SOFTWARE
        self.count = 0
        self.submitted = 0
        self.used: set[Handle] = set()
        """The buffers of the recorded work."""
        self.one_at_a_time = gpu.adapter.info.kind == "software"
        """Lavapipe blocks a submission, deaf to Ctrl-C, until the one before it has run."""
        self._gpu = gpu
        self._wake = wake
        self._encoder: Any = None
        self._passes: list[Any] = []  # The open one, if any.
        self._pass_address = 0
        self._call: Bound | None = None
        self._variant: Variant | None = None
        self._finished: list[Any] = []
        self._watched = True
        self._completed = 0
        self._statuses: deque[int] = deque()
        self._on_done = callback_info("QueueWorkDone", self._statuses.append)
        self._inline_data = bytearray()
        self._inline_buffer: Handle | None = None
        self._push_groups: dict[Handle, Handle] = {}

    def record(self, call: Bound, groups: Grid | tuple[Handle, int], push: bytes) -> None:
        """A dispatch of so many workgroups, or of the counts at a place in a buffer."""
        # A repeated call is two calls of wgpu, in one pass that wgpu puts barriers into.
        if call is not self._call or self._gpu.refusal:
            self._select(call)
        if call.immediate_size:
            _set_immediates(self._pass_address, 0, push, call.immediate_size)
        elif call.variant.push_layout:
            self._push_through_uniform(call, call.variant.push_layout, push)
        self.count += 1
        if len(groups) == 3:
            _dispatch(self._pass_address, *groups)
        else:
            counts, offset = groups
            self.used.add(counts)
            lib.wgpuComputePassEncoderDispatchWorkgroupsIndirect(
                self._passes[0], counts.raw, offset
            )

    def encoder(self, *buffers: Handle) -> Any:
        """The encoder, outside any pass, for one more command on these buffers."""
        self._begin()
        self._end_pass()
        self.used.update(buffers)
        self.count += 1
        return self._encoder

    def own_pass(self, descriptor: Any, call: Bound | None) -> None:
        """A pass that is empty, or holds one workgroup of a call."""
        self._open_pass(self.encoder(), descriptor)
        if call:
            self.record(call, (1, 1, 1), b"")
        self._end_pass()

    def write(self, buffer: Handle, offset: int, data: Any) -> None:
        """wgpu does its own writes before all work that isn't submitted yet."""
        if len(data) <= _MOST_INLINE:
            inline, start = self._inline(data)
            lib.wgpuCommandEncoderCopyBufferToBuffer(
                self.encoder(buffer), inline.raw, start, buffer.raw, offset, len(data)
            )
            return
        if buffer in self.used:
            self.flush()
        self._begin()
        self.count += 1
        pointer = ffi.from_buffer(data)
        lib.wgpuQueueWriteBuffer(self._gpu.queue, buffer.raw, offset, pointer, len(data))
        self._gpu.check()

    def mark(self) -> Mark:
        with self.lock:
            if self.offer():
                return self._after(self.submitted)
            serial = self.submitted + 1

        def reached() -> bool:
            with self.lock:
                if self.submitted < serial:
                    self.offer()
            return self._completed >= serial

        return Point(self, reached)

    def throttle(self) -> None:
        """Submit a full batch, and wait if the device is far behind."""
        if self.count >= BATCH:
            with self.lock:
                self.flush()
            self._after(self.submitted - _MOST_IN_FLIGHT).wait()

    def offer(self) -> bool:
        """Submit the recorded work, unless that would have to wait."""
        held = self.one_at_a_time and self._encoder is not None
        if held and not self._after(self.submitted).wait(0):
            return False
        self.flush()
        return True

    def flush(self) -> None:
        gpu = self._gpu
        gpu.check()
        if self.one_at_a_time and self._encoder is not None:
            self._after(self.submitted).wait()
        try:
            if self._encoder is not None:
                self._finish()
            self._submit()
        except ScryError as error:  # What was recorded is gone, so later results would be wrong.
            gpu.lose(str(error))
            raise DeviceError(gpu.refusal) from None

    def pause(self) -> None:
        """Nothing to do: every new encoder wakes the flusher."""

    def poll(self) -> None:
        with self.lock:
            self._gpu.check()
            self._submit()
            lib.wgpuDevicePoll(self._gpu.raw, False, NULL)
            self._gpu.check()
            self._count_completed()

    def close(self) -> None:
        """Drop whatever a lost device never got."""
        self._call = self._variant = None
        for opened in self._passes:
            lib.wgpuComputePassEncoderRelease(opened)
        if self._encoder is not None:
            lib.wgpuCommandEncoderRelease(self._encoder)

    def _after(self, serial: int) -> Mark:
        return Point(self, lambda: self._completed >= serial)

    def _count_completed(self) -> None:
        while self._statuses:
            self._completed += 1
            self._statuses.popleft()

    def _begin(self) -> None:
        self._gpu.check()
        if self._encoder is None:
            self._submit()
            self._wake()
            self._encoder = lib.wgpuDeviceCreateCommandEncoder(self._gpu.raw, NULL)
            self._gpu.check()

    def _select(self, call: Bound) -> None:
        self._call = None
        self._begin()
        if not self._passes:
            self._open_pass(self._encoder, NULL)
        if self._variant is None:
            self._pass_address = address(self._passes[0])
        variant, self._variant = self._variant, None
        if call.variant is not variant:
            _set_pipeline(self._pass_address, call.variant.handle.address)
        _set_group(self._pass_address, 0, call.group.address, 0, None)
        self.used |= call.buffers
        self._call, self._variant = call, call.variant

    def _push_through_uniform(self, call: Bound, layout: Handle, push: bytes) -> None:
        size = call.variant.push_size
        inline, start = self._inline(push[:size])
        if layout not in self._push_groups:
            whole = size + -size % 16
            self._push_groups[layout] = bind_group(self._gpu, layout, [(0, inline, 0, whole)])
        if call is not self._call:  # A new batch has begun.
            self._select(call)
        group, offset = self._push_groups[layout].address, start.to_bytes(4, "little")
        _set_group(self._pass_address, PUSH_GROUP, group, 1, offset)

    def _inline(self, data: Any) -> tuple[Handle, int]:
        """A place that holds `data` while this batch runs. One write fills all of a batch's."""
        if self._inline_buffer is None:
            size = _INLINE_CAPACITY + max(MAX_PUSH_SIZE, _MOST_INLINE)
            self._inline_buffer = self._gpu.buffer(size, BUFFER_USAGE)
        if len(self._inline_data) >= _INLINE_CAPACITY:
            self.flush()
        start = len(self._inline_data)
        self._inline_data += bytes(data).ljust(len(data) + -len(data) % _OFFSET_ALIGNMENT, b"\0")
        return self._inline_buffer, start

    def _open_pass(self, encoder: Any, descriptor: Any) -> None:
        self._passes.extend(map(lib.wgpuCommandEncoderBeginComputePass, [encoder], [descriptor]))

    def _end_pass(self) -> None:
        self._call = self._variant = None
        if self._passes:
            (ended,), self._passes = self._passes, []
            lib.wgpuComputePassEncoderEnd(ended)
            lib.wgpuComputePassEncoderRelease(ended)

    def _finish(self) -> None:
        self._end_pass()
        if self._inline_buffer is not None and self._inline_data:
            data = bytes(self._inline_data)
            lib.wgpuQueueWriteBuffer(self._gpu.queue, self._inline_buffer.raw, 0, data, len(data))
        finishing = map(lib.wgpuCommandEncoderFinish, [self._encoder], [NULL])
        encoder, self._encoder = self._encoder, None
        self.count, self._inline_data = 0, self._inline_data[:0]
        self._finished.extend(finishing)
        lib.wgpuCommandEncoderRelease(encoder)

    def _submit(self) -> None:
        gpu = self._gpu
        if self._finished:
            gpu.check()
            commands = ffi.new("WGPUCommandBuffer[]", self._finished)
            self._finished, self._watched = [], False
            lib.wgpuQueueSubmit(gpu.queue, 1, commands)
            lib.wgpuCommandBufferRelease(commands[0])
        if not self._watched:
            self.used.clear()
            self._watched = True
            self.submitted += 1
            lib.wgpuQueueOnSubmittedWorkDone(gpu.queue, self._on_done[0])
            self._count_completed()
            gpu.release_dropped()
