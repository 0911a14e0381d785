"""Calls the C interface of the Slang compiler's library. It runs in a worker, and imports no scry.

The declarations follow `slang.h` and `slang-deprecated.h`, which come in the slangpy wheel.
"""

import contextlib
import ctypes
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from typing import Any

MAX_SECONDS, MAX_SECONDS_FOR_MACROS, _MAX_BYTES = 60, 5, 2 << 30
_NO_INTERFACE, _NOT_FOUND = 0x80004002, 0x82000005
_STANDARD_OUTPUT = 1
_COMPUTE = 6
_LANGUAGES = {"slang": 1, "hlsl": 2}
_FILE_SYSTEM = bytes.fromhex("fc093a004d3aa04bad601fd863a915ab")
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "slang_createBlob": (c_void_p, c_char_p, c_size_t),
    "spCreateSession": (c_void_p, c_char_p),
    "spCreateCompileRequest": (c_void_p, c_void_p),
    "spDestroyCompileRequest": (None, c_void_p),
    "spSetFileSystem": (None, c_void_p, c_void_p),
    "spSetWriter": (None, c_void_p, c_int, c_void_p),
    "spProcessCommandLineArguments": (c_int, c_void_p, POINTER(c_char_p), c_int),
    "spAddSearchPath": (None, c_void_p, c_char_p),
    "spAddTranslationUnit": (c_int, c_void_p, c_int, c_char_p),
    "spAddTranslationUnitSourceString": (None, c_void_p, c_int, c_char_p, c_char_p),
    "spAddPreprocessorDefine": (None, c_void_p, c_char_p, c_char_p),
    "spAddEntryPoint": (c_int, c_void_p, c_int, c_char_p, c_int),
    "spCompile": (c_int, c_void_p),
    "spGetDiagnosticOutput": (c_char_p, c_void_p),
    "spGetTargetCodeBlob": (c_int, c_void_p, c_int, POINTER(c_void_p)),
    "spGetReflection": (c_void_p, c_void_p),
    "spReflection_getEntryPointByIndex": (c_void_p, c_void_p, c_size_t),
    "spReflectionEntryPoint_getComputeWaveSize": (None, c_void_p, POINTER(c_size_t)),
    "spReflection_ToJson": (c_int, c_void_p, c_void_p, POINTER(c_void_p)),
}


@functools.cache
def _open(path: str) -> tuple[ctypes.CDLL, int]:
    """The library and its session, which takes longer to make than most shaders to compile."""
    library = ctypes.CDLL(path)
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library, library.spCreateSession(None)


class _Object:
    """A C++ object with these virtual methods, after those that all of Slang's have."""

    def __init__(self, *methods: Any) -> None:
        def query(this: int, wanted: int, out: Any) -> int:
            if cast(this, wanted):
                out[0] = this
                return 0
            return _NO_INTERFACE

        def cast(this: int, wanted: int) -> int | None:
            return this if ctypes.string_at(wanted, 16) == _FILE_SYSTEM else None

        count = CFUNCTYPE(c_uint32, c_void_p)(lambda this: 2)  # Python owns it.
        self.cast = CFUNCTYPE(c_void_p, c_void_p, c_void_p)(cast)
        asked = CFUNCTYPE(c_uint32, c_void_p, c_void_p, POINTER(c_void_p))(query)
        self._methods = [asked, count, count, *(each or self.cast for each in methods)]
        addresses = [ctypes.cast(each, c_void_p) for each in self._methods]
        self._table = (c_void_p * len(addresses))(*addresses)
        self.pointer = ctypes.pointer(ctypes.pointer(self._table))


def _file_system(library: ctypes.CDLL, read: Callable[[str], bytes | None]) -> _Object:
    def load(this: int, path: bytes, out: Any) -> int:
        data = read(path.decode(errors="surrogateescape"))
        if data is None:
            return _NOT_FOUND
        out[0] = library.slang_createBlob(data or b"\n", len(data) or 1)
        return 0

    return _Object(None, CFUNCTYPE(c_uint32, c_void_p, c_char_p, POINTER(c_void_p))(load))


def _writer(pieces: list[bytes]) -> _Object:
    room = ctypes.create_string_buffer(0)

    def begin(this: int, size: int) -> int:
        nonlocal room
        room = ctypes.create_string_buffer(size + 1)
        return ctypes.addressof(room)

    def write(this: int, data: int, size: int) -> int:
        pieces.append(ctypes.string_at(data, size))
        return 0

    writes = CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)(write)
    nothing = CFUNCTYPE(c_int, c_void_p)(lambda this: 0)  # flush, isConsole and setMode
    begins = CFUNCTYPE(c_void_p, c_void_p, c_size_t)(begin)
    return _Object(begins, writes, writes, nothing, nothing, nothing)


def _take_blob(blob: c_void_p) -> bytes:
    if not blob:
        return b""
    table = ctypes.cast(blob, POINTER(POINTER(c_void_p)))[0]
    release, start, size = (CFUNCTYPE(c_size_t, c_void_p)(table[at]) for at in (2, 3, 4))
    data = ctypes.string_at(start(blob), size(blob))
    release(blob)
    return data


@contextlib.contextmanager
def _limited(seconds: float) -> Iterator[None]:
    """End this process past the limits, since nothing else stops a compile without end."""
    deadline, done = time.process_time() + seconds, threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            if time.process_time() > deadline or _memory() > _MAX_BYTES:
                os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _memory() -> int:
    if sys.platform != "linux":
        return 0
    with open("/proc/self/statm") as counts:  # `getrusage` would count the parent's peak too.
        return int(counts.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _raw(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def compile_within_limits(path: str, flags: Sequence[str], *args: Any) -> object:
    with _limited(MAX_SECONDS_FOR_MACROS if "-E" in flags else MAX_SECONDS):
        return compile_slang(path, flags, *args)


def compile_slang(
    path: str,
    flags: Sequence[str],
    language: str,
    sources: Sequence[tuple[str, str]],
    entry: str | None,
    defines: Sequence[tuple[str, str]],
    folders: Sequence[str],
    read: Callable[[str], bytes | None],
) -> tuple[bool, str, bytes, str, int]:
    """Whether it compiled, the log, the output, the reflection as JSON, and `[WaveSize]` or 0.

    `sources` has the name and text of each part of the main module. `read` gives other files.
    """
    library, session = _open(path)
    printed: list[bytes] = []
    files, writer = _file_system(library, read), _writer(printed)
    request = library.spCreateCompileRequest(session)
    try:
        library.spSetFileSystem(request, files.pointer)
        library.spSetWriter(request, _STANDARD_OUTPUT, writer.pointer)
        words = (c_char_p * len(flags))(*map(_raw, flags))
        failed = library.spProcessCommandLineArguments(request, words, len(flags)) < 0
        for folder in folders:
            library.spAddSearchPath(request, _raw(folder))
        for name, value in defines:
            library.spAddPreprocessorDefine(request, _raw(name), _raw(value))
        unit = library.spAddTranslationUnit(request, _LANGUAGES[language], None)
        for name, text in sources:
            library.spAddTranslationUnitSourceString(request, unit, _raw(name), _raw(text))
        if entry is not None:
            library.spAddEntryPoint(request, unit, _raw(entry), _COMPUTE)
        failed = failed or library.spCompile(request) < 0
        log = (library.spGetDiagnosticOutput(request) or b"").decode(errors="replace")
        if failed or "-E" in flags:
            return not failed, log, b"".join(printed), "", 0
        code, layout, wave = c_void_p(), c_void_p(), c_size_t()
        reflection = library.spGetReflection(request)
        if entry is not None:
            library.spGetTargetCodeBlob(request, 0, byref(code))
            point = library.spReflection_getEntryPointByIndex(reflection, 0)
            library.spReflectionEntryPoint_getComputeWaveSize(point, byref(wave))
        library.spReflection_ToJson(reflection, request, byref(layout))
        return True, log, _take_blob(code), _take_blob(layout).decode(errors="replace"), wave.value
    finally:
        library.spDestroyCompileRequest(request)
