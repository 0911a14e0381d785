"""A device's threads, and the memory that they share with the runtime."""

from __future__ import annotations

import ctypes
import threading
import weakref

import numpy as np

from scry._backends.cpu.runtime import Team, Thread, runtime
from scry._compiler.codegen.host.abi import ALIGNMENT
from scry.errors import OutOfMemoryError

_MOST_THREADS = 1024
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))
_take_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)


class Workers:
    """`size` counts the calling thread. The others start when first needed, and keep this alive."""

    def __init__(self, size: int) -> None:
        size = min(size, _MOST_THREADS)
        self.started = False
        self.scratch_size = 0
        self._runtime = runtime()
        self._threads = (Thread * size)()
        self._team = Team(threads=ctypes.addressof(self._threads), size=size)
        self.address = ctypes.addressof(self._team)
        for thread in self._threads:
            thread.team, thread.lock = self.address, _new_lock()
            _take_lock(thread.lock, 0)
            weakref.finalize(self, _free_lock, thread.lock).atexit = False

    def start(self) -> None:
        self.started = True
        for thread in self._threads[1:]:
            worker = threading.Thread(None, self._serve, "scry-cpu", (thread,), daemon=True)
            try:
                worker.start()
            except RuntimeError:  # The system allows no more. Those there are do all the work.
                return

    def _serve(self, thread: Thread) -> None:
        self._runtime.serve(self.address, ctypes.addressof(thread))

    def reserve(self, size: int) -> None:
        """Give each thread this much scratch memory, a multiple of its alignment."""
        pitch = size + 2 * ALIGNMENT  # No two threads share a cache line.
        try:
            self._scratch = np.zeros(pitch * len(self._threads), np.uint8)
        except (MemoryError, ValueError):
            raise OutOfMemoryError(
                f"The kernel's local and workgroup arrays need {size:,} bytes for each of "
                f"{len(self._threads)} threads. Make them smaller, or set SCRY_CPU_THREADS."
            ) from None
        start = self._scratch.ctypes.data
        for position, thread in enumerate(self._threads):
            thread.scratch = start + -start % ALIGNMENT + position * pitch
        self.scratch_size = size

    def disband(self) -> None:
        self._runtime.disband(self.address)
