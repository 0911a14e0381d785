"""Loads object files into this process."""

from __future__ import annotations

import itertools
import os
import sys
import threading
import weakref
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from scry._compiler.codegen import llvm
from scry._support import locks
from scry.errors import UnsupportedError

# An engine keeps some KiB for each library that it ever loaded, so engines are replaced.
_LIBRARIES_PER_ENGINE = 64
_numbers = itertools.count()

_lock = locks.reentrant()


def llvm_lock() -> threading.RLock:
    """Held around all use of LLVM, so that a fork never copies one of LLVM's own locks, taken."""
    return _lock


class Library:
    """Machine code, which stays loaded while this lives."""

    def __init__(self, image: bytes, exports: Iterable[str], imports: Mapping[str, int]) -> None:
        builder = llvm.binding().JITLibraryBuilder().add_object_img(image).add_current_process()
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        number = next(_numbers)
        engine = _engine(number // _LIBRARIES_PER_ENGINE)
        try:
            self._loaded = builder.link(engine, f"scry{number}")
        except RuntimeError as error:
            raise UnsupportedError(f"its machine code can't be loaded: {error}") from None
        weakref.finalize(self, _unload, self._loaded, engine).atexit = False

    def __getitem__(self, name: str) -> int:
        return int(self._loaded[name])


def _unload(loaded: Any, engine: Any) -> None:
    """It takes the engine to keep that alive until now."""
    loaded.close()


@lru_cache(maxsize=1)
def _engine(generation: int) -> Any:
    # JITLink keeps code and its constants together, as their 32-bit offsets need. On Windows it
    # expects COFF's own runtime, and crashes without it.
    jit_link = sys.platform != "win32"
    return llvm.binding().create_lljit_compiler(use_jit_link=jit_link, suppress_errors=True)


def _renew_lock() -> None:
    global _lock
    _lock = locks.reentrant()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _lock.acquire(),
        after_in_parent=lambda: _lock.release(),
        after_in_child=_renew_lock,
    )
