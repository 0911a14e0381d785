"""A wgpu device: its errors, and the objects that it owns.

wgpu aborts the process if work is submitted to a lost device, or with a fault in it. So every
call that can fail is followed by `check`, and nothing is called after a refusal.
"""

from __future__ import annotations

import threading
from collections import deque
from typing import Any

from scry._backends.wgpu.adapter import FLAGS, Adapter
from scry._backends.wgpu.api import address, ffi, lib, new, read
from scry._support import locks
from scry.errors import DeviceError, OutOfMemoryError, ScryError

BUFFER_USAGE = (
    lib.WGPUBufferUsage_Storage
    | lib.WGPUBufferUsage_Uniform
    | lib.WGPUBufferUsage_CopySrc
    | lib.WGPUBufferUsage_CopyDst
)
_LOST = -1


class _Reports(threading.local):
    """wgpu reports a fault on the thread whose call has it, before that call returns."""

    def __init__(self) -> None:
        self.faults: list[tuple[int, str]] = []


_reports = _Reports()


def _note_error(device: Any, kind: int, message: Any, *user: Any) -> None:
    _reports.faults.append((kind, read(message)))


def _note_loss(device: Any, reason: int, message: Any, *user: Any) -> None:
    _reports.faults.append((_LOST, read(message)))


_ON_ERROR = ffi.callback("WGPUUncapturedErrorCallback", _note_error)
_ON_LOSS = ffi.callback("WGPUDeviceLostCallback", _note_loss)


class Handle:
    """One of wgpu's objects, which is released some time after the last reference to this goes."""

    __slots__ = ("_dropped", "address", "raw")

    def __init__(self, raw: Any, dropped: deque[Any]) -> None:
        self.raw = raw
        self._dropped = dropped
        self.address = address(raw)

    def __del__(self) -> None:
        try:  # noqa: SIM105 (at exit, this module's globals may be gone)
            self._dropped.append(self.raw)
        except AttributeError:  # Ctrl-C came before it was made.
            pass


class Gpu:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.refusal = ""
        self.lost = False
        self.lock = locks.reentrant()
        """Held around recording, submitting, polling and mapping. Never while waiting."""
        self.raw = _request(adapter)
        self.queue = lib.wgpuDeviceGetQueue(self.raw)
        self._kinds: dict[Any, str] = {}
        self._dropped: deque[Any] = deque()
        self._users: dict[int, threading.RLock] = {}

    def create(self, kind: str, **fields: Any) -> Handle:
        """`wgpuDeviceCreate{kind}`, with these fields in its descriptor."""
        with self.in_use():
            self.check()
            make = getattr(lib, f"wgpuDeviceCreate{kind}")
            return self.own(kind, make(self.raw, new(f"{kind}Descriptor", **fields)))

    def own(self, kind: str, raw: Any) -> Handle:
        self._kinds[raw] = kind
        handle = Handle(raw, self._dropped)
        self.release_dropped()
        self.check()
        return handle

    def buffer(self, size: int, usage: int) -> Handle:
        return self.create("Buffer", size=size, usage=usage)

    def check(self) -> None:
        """Raise what this thread's last calls have reported."""
        if _reports.faults:
            raise self._failure()
        if self.refusal:
            raise DeviceError(self.refusal)

    def lose(self, reason: str) -> None:
        if not self.refusal:
            info = self.adapter.info
            self.lost = True
            self.refusal = f"{info.id} was lost ({reason}). Open it again with scry.device()."

    def in_use(self) -> threading.RLock:
        """Hold this, and then `check`, to keep the device open without holding up other threads."""
        thread = threading.get_ident()
        return self._users.get(thread) or self._users.setdefault(thread, locks.reentrant())

    def release_dropped(self) -> None:
        while self._dropped:
            try:
                raw = self._dropped.popleft()
            except IndexError:  # Another thread took it.
                return
            getattr(lib, f"wgpu{self._kinds.pop(raw)}Release")(raw)

    def refuse(self) -> None:
        """Turn further calls away, and wait for those that have begun."""
        with self.lock:
            self.refusal = self.refusal or f"{self.adapter.info.id} is closed."
        for user in list(self._users.values()):
            with user:
                pass

    def close(self) -> None:
        # Releasing a device waits for it, which aborts if it is lost. Its memory can still go.
        for raw, kind in reversed(self._kinds.items()):
            if kind in ("Buffer", "Texture"):
                getattr(lib, f"wgpu{kind}Destroy")(raw)
            getattr(lib, f"wgpu{kind}Release")(raw)
        self._kinds.clear()
        if not self.lost:
            lib.wgpuQueueRelease(self.queue)
            lib.wgpuDeviceRelease(self.raw)
        _reports.faults.clear()

    def _failure(self) -> ScryError:
        faults, _reports.faults = _reports.faults, []
        kind, message = min(faults, key=lambda fault: fault[0] != _LOST)
        message = " ".join(message.removeprefix("Validation Error").split())
        message = message.removeprefix("Caused by: ").partition(" ┌─")[0]  # Not the excerpt.
        # While work is in flight, the loss shows only as the cause of another error.
        if kind == _LOST or "Parent device is lost" in message:
            self.lose(message)
            return DeviceError(self.refusal)
        if kind == lib.WGPUErrorType_OutOfMemory or "Not enough memory" in message:
            return OutOfMemoryError(f"{self.adapter.info.id} is out of memory.")
        return RefusedError(f"wgpu says: {message}")


class RefusedError(DeviceError):
    """wgpu's validation turned a call down."""


def _request(adapter: Adapter) -> Any:
    features = ffi.new("WGPUFeatureName[]", [FLAGS[flag] for flag in adapter.flags])
    descriptor = new(
        "DeviceDescriptor",
        requiredFeatureCount=len(features),
        requiredFeatures=features,
        requiredLimits=adapter.limits,
        deviceLostCallbackInfo={
            "mode": lib.WGPUCallbackMode_AllowSpontaneous,
            "callback": _ON_LOSS,
        },
        uncapturedErrorCallbackInfo={"callback": _ON_ERROR},
    )
    answers: list[tuple[Any, str]] = []
    answer = ffi.callback(
        "WGPURequestDeviceCallback",
        lambda status, device, message, *user: answers.append((device, read(message))),
    )
    mode = lib.WGPUCallbackMode_AllowProcessEvents
    info = new("RequestDeviceCallbackInfo", mode=mode, callback=answer)
    lib.wgpuAdapterRequestDevice(adapter.handle, descriptor, info[0])  # It answers at once.
    device, message = answers[0] if answers else (None, "it was interrupted")
    if not device:
        raise DeviceError(f"{adapter.info.id} ({adapter.info.name}) can't be opened: {message}")
    return device
