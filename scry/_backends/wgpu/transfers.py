"""Moving whole words between the host and a buffer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from scry._backends.base import Mark
from scry._backends.staging import CHUNK, Ring
from scry._backends.wgpu.api import callback_info, ffi, lib
from scry._backends.wgpu.bytewise import Bytewise
from scry._backends.wgpu.gpu import Gpu, Handle
from scry._backends.wgpu.submitter import Point, Submitter
from scry._support import locks
from scry.errors import DeviceError

if TYPE_CHECKING:
    from scry._backends.base import Bytes

# wgpu allocates staging memory for each of its own writes, and loses the device if that fails.
_SMALL = 256 << 10
_SLOTS = 16  # Two for each copying thread.
_USAGES = {
    lib.WGPUMapMode_Read: lib.WGPUBufferUsage_MapRead | lib.WGPUBufferUsage_CopyDst,
    lib.WGPUMapMode_Write: lib.WGPUBufferUsage_MapWrite | lib.WGPUBufferUsage_CopySrc,
}


class _Staging:
    """A buffer that the host has while it is mapped, and the device otherwise."""

    def __init__(self, gpu: Gpu, submitter: Submitter, size: int, mode: int) -> None:
        self.handle = gpu.buffer(size, _USAGES[mode])
        self._gpu, self._submitter, self._size, self._mode = gpu, submitter, size, mode
        self._requested = False
        self._statuses: list[int] = []
        self._on_mapped = callback_info("BufferMap", self._statuses.append)
        self._mapped = Point(submitter, lambda statuses=self._statuses: bool(statuses))  # type: ignore[misc]

    def map(self) -> Mark:
        """Submit the work on it, and give the point at which the host may have it."""
        with self._gpu.lock:
            if not self._requested:
                if self.handle in self._submitter.used:
                    self._submitter.flush()
                self._gpu.check()
                self._requested = True
                lib.wgpuBufferMapAsync(
                    self.handle.raw, self._mode, 0, self._size, self._on_mapped[0]
                )
        return self._mapped

    def array(self) -> Bytes:
        self.map().wait()
        if self._statuses != [lib.WGPUMapAsyncStatus_Success]:
            self._gpu.lose("a staging buffer can't be mapped")
            raise DeviceError(self._gpu.refusal)
        reading = self._mode == lib.WGPUMapMode_Read
        locate = lib.wgpuBufferGetConstMappedRange if reading else lib.wgpuBufferGetMappedRange
        return np.frombuffer(
            ffi.buffer(locate(self.handle.raw, 0, self._size), self._size), np.uint8
        )

    def unmap(self) -> None:
        if self._requested:
            self._mapped.wait()  # Only after Ctrl-C is it still to come.
            with self._gpu.lock:
                self._gpu.check()
                self._requested = False
                del self._statuses[:]
                lib.wgpuBufferUnmap(self.handle.raw)


class _Slots(Sequence[Any]):
    """A ring's slots, each made when it is first used. A slot's address changes as it is mapped."""

    def __init__(self, gpu: Gpu, submitter: Submitter, mode: int) -> None:
        self._arguments = (gpu, submitter, CHUNK, mode)
        self._made: dict[int, _Staging] = {}

    def __len__(self) -> int:
        return _SLOTS

    def __getitem__(self, slot: Any) -> Any:
        return self.staging(slot).array()

    def staging(self, slot: int) -> _Staging:
        if slot not in self._made:
            self._made[slot] = _Staging(*self._arguments)
        return self._made[slot]


class Transfers:
    def __init__(self, gpu: Gpu, submitter: Submitter, bytewise: Bytewise) -> None:
        self._gpu, self._submitter, self._bytewise = gpu, submitter, bytewise
        self._going = _Slots(gpu, submitter, lib.WGPUMapMode_Write)
        self._coming = _Slots(gpu, submitter, lib.WGPUMapMode_Read)
        self._upload_lock, self._download_lock = locks.lock(), locks.lock()
        self._spare: list[_Staging] = []  # Small ones: a thread that waits holds up no other.
        self._small: list[_Staging] = []  # All of them, as wgpu may yet call their callbacks.

    def write(self, target: Handle, offset: int, data: Bytes) -> None:
        if len(data) <= _SMALL:
            with self._gpu.lock:
                self._submitter.write(target, offset, data)
            return

        def move(slot: int, start: int, size: int) -> Mark:
            staging = self._going.staging(slot)
            return self._move(staging, target, offset + start, staging.handle, 0, size)

        with self._upload_lock, self._gpu.in_use():
            self._gpu.check()
            self._clear_the_way()
            self._uploads.upload(data, move)

    def read(self, source: Handle, offset: int, out: Bytes) -> None:
        def move(slot: int, start: int, size: int) -> Mark:
            staging = self._coming.staging(slot)
            return self._move(staging, staging.handle, 0, source, offset + start, size)

        with self._gpu.in_use():
            self._gpu.check()
            if len(out) <= _SMALL:
                self._read_small(source, offset, out)
            else:
                self._clear_the_way()
                with self._download_lock:
                    self._downloads.download(out, move)

    def _clear_the_way(self) -> None:
        """Ctrl-C reaches only this thread, so the copying threads mustn't be the ones to wait."""
        if self._submitter.one_at_a_time:
            self._submitter.mark().wait()

    def _read_small(self, source: Handle, offset: int, out: Bytes) -> None:
        with self._gpu.lock:
            if not self._spare:
                self._small.append(
                    _Staging(self._gpu, self._submitter, _SMALL, lib.WGPUMapMode_Read)
                )
                self._spare.append(self._small[-1])
            staging = self._spare.pop()
        try:
            self._move(staging, staging.handle, 0, source, offset, len(out))
            out[:] = staging.array()[: len(out)]
        finally:
            self._spare.append(staging)

    def _move(
        self, staging: _Staging, target: Handle, to: int, source: Handle, start: int, size: int
    ) -> Mark:
        staging.unmap()
        with self._gpu.lock:
            self._bytewise.copy_words(target, to, source, start, size)
            return staging.map()

    @cached_property
    def _uploads(self) -> Ring:
        return Ring(self._going)

    @cached_property
    def _downloads(self) -> Ring:
        return Ring(self._coming)
