"""A device's threads, and the memory that they share with the scheduler."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from scry._backends.cpu import scheduler
from scry._backends.cpu.linker import Library, llvm_lock
from scry._backends.cpu.scheduler import Team, Thread
from scry._compiler.codegen import host
from scry._compiler.codegen.host.abi import ALIGNMENT
from scry._compiler.codegen.host.target import this_cpu
from scry.errors import OutOfMemoryError

_MOST_THREADS = 1024
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))
_take_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)


class Scheduler(NamedTuple):
    """The routines of `scheduler.py` that Python calls, loaded."""

    library: Library
    dispatch: Callable[[int, int, bytes, int, int, int], int]
    serve: Callable[[int, int], None]
    disband: Callable[[int], None]


@cache
def load_scheduler() -> Scheduler:
    pointer, count = ctypes.c_void_p, ctypes.c_uint64
    python = {
        function.name: ctypes.cast(ctypes.pythonapi[function.name], pointer).value or 0
        for function in scheduler.PYTHON_API
    }
    with llvm_lock():
        image = host.assemble(scheduler.source(this_cpu()), this_cpu())
        library = Library(image, [routine.name for routine in scheduler.EXPORTS], python)
    # A PYFUNCTYPE keeps the GIL, and raises the exception that is set when it returns.
    dispatch = ctypes.PYFUNCTYPE(ctypes.c_int64, pointer, pointer, ctypes.c_char_p, *[count] * 3)
    return Scheduler(
        library,
        dispatch(library["dispatch"]),
        ctypes.CFUNCTYPE(None, pointer, pointer)(library["serve"]),
        ctypes.PYFUNCTYPE(None, pointer)(library["disband"]),
    )


class Workers:
    """`size` counts the calling thread. The others start when first needed, and keep this alive."""

    def __init__(self, size: int) -> None:
        size = min(size, _MOST_THREADS)
        self.started = False
        self.scratch_size = 0
        self._scheduler = load_scheduler()
        self.threads = (Thread * size)()
        self._team = Team(threads=ctypes.addressof(self.threads), size=size)
        self.address = ctypes.addressof(self._team)
        for thread in self.threads:
            thread.team, thread.lock = self.address, _new_lock()
            _take_lock(thread.lock, 0)
            weakref.finalize(self, _free_lock, thread.lock).atexit = False

    def start(self) -> None:
        self.started = True
        for thread in self.threads[1:]:
            worker = threading.Thread(None, self._serve, "scry-cpu", (thread,), daemon=True)
            try:
                worker.start()
            except RuntimeError:  # The system allows no more. Those there are do all the work.
                return

    def _serve(self, thread: Thread) -> None:
        self._scheduler.serve(self.address, ctypes.addressof(thread))

    def reserve(self, size: int) -> None:
        """Give each thread this much scratch memory, a multiple of its alignment."""
        pitch = size + 2 * ALIGNMENT  # No two threads share a cache line.
        try:
            self._scratch = np.zeros(pitch * len(self.threads), np.uint8)
        except (MemoryError, ValueError):
            raise OutOfMemoryError(
                f"The kernel's local and workgroup arrays need {size:,} bytes for each of "
                f"{len(self.threads)} threads. Make them smaller, or set SCRY_CPU_THREADS."
            ) from None
        start = self._scratch.ctypes.data
        for position, thread in enumerate(self.threads):
            thread.scratch = start + -start % ALIGNMENT + position * pitch
        self.scratch_size = size

    def disband(self) -> None:
        self._scheduler.disband(self.address)
