"""The CUDA driver: loading it, calling it in a device's context, and naming its failures."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cache
from typing import Any

from scry._backends.direct import Function, c_function
from scry.errors import DeviceError, OutOfMemoryError, ScryError

SUCCESS = 0
OUT_OF_MEMORY = 2
NOT_INITIALIZED = 3
NO_DEVICE = 100
NOT_READY = 600
REFUSED = -1  # scry's own: what the direct calls give once a context is closed or lost.

# After these the context is unusable: a fault in a kernel, a broken card, or its destruction.
_FATAL = {4, 214, 220, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 999}
_API_VERSION = 12000


@cache
def api() -> Any:
    """`cuda.bindings.driver`, initialized."""
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise DeviceError(
            f"cuda-bindings can't be imported ({error}). "
            "Install it with `pip install cuda-bindings llvmlite` (scry's cuda extra)."
        ) from None
    try:
        (result,) = driver.cuInit(0)
    except (RuntimeError, OSError):
        raise DeviceError(
            "the CUDA driver's library (libcuda.so.1 or nvcuda.dll) wasn't found. Install NVIDIA's "
            "driver; the CUDA toolkit isn't needed."
        ) from None
    if result == NO_DEVICE:
        raise DeviceError("the CUDA driver sees no GPU. Check CUDA_VISIBLE_DEVICES.")
    if result:
        raise failure("cuInit", result)
    version = driver.cuDriverGetVersion()[1]
    if version < _API_VERSION:
        raise DeviceError(
            f"the driver supports CUDA {version // 1000}, but scry needs 12, which came "
            "with driver 525. Install a newer one."
        )
    return driver


def call(function: str, *args: object) -> Any:
    """Call the driver where no context is needed. Returns the first of its outputs."""
    result, *outputs = getattr(api(), function)(*args)
    if result:
        raise failure(function, result)
    return outputs[0] if outputs else None


def failure(function: str, result: int, where: str = "CUDA") -> ScryError:
    from cuda.bindings import driver

    names = {int(known): known.name for known in driver.CUresult}
    message = f"{where}: {function} failed with {names.get(result, 'error')} ({int(result)})."
    if result == NOT_INITIALIZED:
        message += " CUDA doesn't survive a fork: use multiprocessing's 'spawn' method."
    return (OutOfMemoryError if result == OUT_OF_MEMORY else DeviceError)(message)


@cache
def direct(function: str, version: int = _API_VERSION) -> Function:
    """A function that never blocks, in a form that is quicker to call and holds the GIL."""
    address = call("cuGetProcAddress", function.encode(), version, 0)
    return c_function(int(address))


def _refused(*args: object) -> int:
    return REFUSED


class Context:
    """A hold on a GPU's primary context, the one that PyTorch, CuPy and JAX use too.

    Any thread may call, whatever context it has made current.
    """

    def __init__(self, ordinal: int) -> None:
        self.name = f"cuda:{ordinal}"
        self.ordinal = ordinal
        self.version = int(call("cuDriverGetVersion"))
        self.lost = False
        self._api = api()
        self._device = call("cuDeviceGet", ordinal)
        self._refusal = ""
        self._calls: list[None] = []  # One for each call under way. No lock, for finalizers.
        # Nothing can come between reading one of these and its end, so they need no such count.
        self.launch = direct("cuLaunchKernelEx")
        self.query_stream = direct("cuStreamQuery")
        self.record_event = direct("cuEventRecord")
        self.wait_event = direct("cuStreamWaitEvent")
        self.handle = call("cuDevicePrimaryCtxRetain", self._device)

    def call(self, function: str, *args: object) -> Any:
        """Call the driver with the GIL released. Returns the first of its outputs."""
        result, *outputs = self.attempt(getattr(self._api, function), *args)
        if result:
            raise self.failure(function, result)
        return outputs[0] if outputs else None

    def ready(self, function: str, handle: object) -> bool:
        """Call one of the driver's queries."""
        (result,) = self.attempt(getattr(self._api, function), handle)
        if result not in (SUCCESS, NOT_READY):
            raise self.failure(function, result)
        return bool(result == SUCCESS)

    def attempt(self, function: Callable[..., Any], *args: object) -> Any:
        """Call a function with this context current, and leave its result to the caller."""
        self._calls.append(None)
        try:
            if self._refusal:
                raise DeviceError(self._refusal)
            return self._within(function, *args)
        finally:
            self._calls.pop()

    def settle_in(self) -> None:
        """Become this thread's context if it has none, as the first GPU's does in CUDA C."""
        if not (self._refusal or self.ordinal or int(call("cuCtxGetCurrent"))):
            call("cuCtxSetCurrent", self.handle)

    def failure(self, function: str, result: int) -> ScryError:
        if result == REFUSED:
            return DeviceError(self._refusal)
        error = failure(function, result, self.name)
        if result not in _FATAL:
            return error
        self.lost = True
        self.refuse(
            f"{error} The device is lost. Open it again with scry.device(); if a kernel faulted, "
            "the driver may allow that only in a new process."
        )
        return DeviceError(self._refusal)

    def refuse(self, reason: str) -> None:
        self._refusal = self._refusal or reason
        self.launch = self.query_stream = self.record_event = self.wait_event = _refused

    def shut(self) -> None:
        """Turn further calls away, and wait for those under way."""
        self.refuse(f"{self.name} is closed. Open it again with scry.device().")
        while self._calls:
            time.sleep(0.001)

    def destroy(self, function: str, *args: object) -> None:
        """Give something back, even after `shut`. If that fails, it went with the context."""
        self._within(getattr(self._api, function), *args)

    def release(self) -> None:
        self._api.cuDevicePrimaryCtxRelease(self._device)

    def _within(self, function: Callable[..., Any], *args: object) -> Any:
        (result,) = self._api.cuCtxPushCurrent(self.handle)
        if result:
            return (result,)
        try:
            return function(*args)
        finally:
            self._api.cuCtxPopCurrent()
