"""CUDA C, compiled by NVRTC."""

from __future__ import annotations

import contextlib
import json
import re
from dataclasses import dataclass
from functools import cache as memoize
from typing import Any, NamedTuple

from scry._compiler.frontends import diagnostics
from scry._support import cache, stamps
from scry.errors import CompileError, UnsupportedError

_ERROR = re.compile(r"^(.+)\((\d+)\): (?:catastrophic )?error[^:]*: (.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    """A program with its own headers, so that no file is read again."""

    sources: tuple[tuple[str, str], ...]
    """Names and texts, the main file's first."""
    defines: tuple[tuple[str, str], ...]
    expressions: tuple[str, ...]
    """C++ names of kernels, whose symbols are wanted."""


class Output(NamedTuple):
    code: bytes
    symbols: list[str]


def compile_unit(unit: Unit, arch: int, *, binary: bool = False) -> Output:
    """PTX for the newest architecture up to `arch` that NVRTC knows, or machine code for it."""
    nvrtc = _api()
    known = nvrtc.nvrtcGetSupportedArchs()[1]
    chosen = max((number for number in known if number <= arch), default=None)
    if chosen is None:
        raise UnsupportedError(f"This NVRTC compiles for sm_{min(known)} and later, not sm_{arch}.")
    target = f"{'sm' if binary and chosen == arch else 'compute'}_{chosen}"
    key = cache.key(
        repr(unit), target, repr(nvrtc.nvrtcVersion()[1:]), stamps.stamp(stamps.FRONT_ENDS)
    )
    if stored := cache.load("cuda", key):
        symbols, _, code = stored.partition(b"\n")
        return Output(code, json.loads(symbols))
    output = _run(nvrtc, unit, target)
    cache.store("cuda", key, json.dumps(output.symbols).encode() + b"\n" + output.code)
    return output


@memoize
def _api() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError):
        raise UnsupportedError(
            "CUDA C needs NVRTC, which wasn't found. Install it with "
            "`pip install cuda-bindings nvidia-cuda-nvrtc`."
        ) from None
    return nvrtc


def _run(nvrtc: Any, unit: Unit, target: str) -> Output:
    (file, text), *headers = unit.sources
    options = [f"--gpu-architecture={target}", "--std=c++17", *_toolkit_includes()]
    options += (f"--define-macro={name}={value}" for name, value in unit.defines)
    names, texts = ([pair[part].encode() for pair in headers] for part in (0, 1))
    program = _call("nvrtcCreateProgram", text.encode(), file.encode(), len(names), texts, names)
    try:
        for expression in unit.expressions:
            _call("nvrtcAddNameExpression", program, expression.encode())
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        if failed:
            raise _error(_fetch("ProgramLog", program).decode(errors="replace"), unit)
        symbols = [_call("nvrtcGetLoweredName", program, e.encode()) for e in unit.expressions]
        binary = target.startswith("sm")
        code = _fetch("CUBIN", program) if binary else _fetch("PTX", program).rstrip(b"\0")
        return Output(code, [symbol.decode() for symbol in symbols])
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _call(function: str, *args: object) -> Any:
    result, *outputs = getattr(_api(), function)(*args)
    if result:
        raise CompileError(f"{function} failed with {result.name}.")
    return outputs[0] if outputs else None


def _fetch(what: str, program: Any) -> bytes:
    data = bytearray(_call(f"nvrtcGet{what}Size", program))
    _call(f"nvrtcGet{what}", program, data)
    return bytes(data)


@memoize
def _toolkit_includes() -> list[str]:
    """Where headers such as cuda_fp16.h are, if they are installed."""
    with contextlib.suppress(ImportError, RuntimeError):
        from cuda.pathfinder import find_nvidia_header_directory

        folders = filter(None, map(find_nvidia_header_directory, ("cudart", "cccl")))
        return [f"--include-path={folder}" for folder in folders]
    return []


def _error(log: str, unit: Unit) -> CompileError:
    sources = dict(unit.sources)
    faults = [diagnostics.Fault(m[3], m[1], int(m[2])) for m in _ERROR.finditer(log)]
    if own := [fault for fault in faults if fault.file in sources]:
        return diagnostics.error(own, sources)
    file = unit.sources[0][0]
    return CompileError(f"{file}: {log.rstrip(chr(0)).strip()}", file)
