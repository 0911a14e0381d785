"""An OpenCL context: its errors as scry's, and the calls that are too frequent for pyopencl."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyopencl as cl

from scry._backends.direct import c_function
from scry._backends.info import DeviceInfo
from scry._backends.opencl.discovery import is_nvidia, loader, subgroup_sizes
from scry._support import locks
from scry.errors import DeviceError, OutOfMemoryError, ScryError

_NO_MEMORY = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)


class Driver:
    def __init__(self, info: DeviceInfo, device: Any) -> None:
        self.info, self.device = info, device
        self.nvidia, self.subgroup_sizes = is_nvidia(device), subgroup_sizes(device)
        self.extensions = frozenset(device.extensions.split())
        self.closed = False
        self.lock = locks.lock()
        """Held while a kernel's arguments are set and it is launched."""
        self.set_argument, self.launch, self.flush = (
            c_function(ctypes.cast(getattr(loader(), name), ctypes.c_void_p).value or 0)
            for name in ("clSetKernelArg", "clEnqueueNDRangeKernel", "clFlush")
        )
        with self.calling():
            self.context = cl.Context([device])

    def check_open(self) -> None:
        if self.closed:
            raise DeviceError(f"{self.info.id} is closed. Open it again with scry.device().")

    @contextmanager
    def calling(self) -> Iterator[None]:
        self.check_open()
        try:
            yield
        except cl.Error as error:
            raise self.failure(error.routine, error.code) from None

    def failure(self, routine: str, code: int) -> ScryError:
        kind = OutOfMemoryError if code in _NO_MEMORY else DeviceError
        return kind(f"{self.info.id}: {routine} failed: {cl.status_code.to_string(code, '%d')}.")
