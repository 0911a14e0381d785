"""Machine code for CPUs, with invocations as SIMD lanes. Cached code needs no compiling."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from scry._compiler.codegen import llvm
from scry._compiler.codegen.host.abi import Code
from scry._compiler.codegen.host.target import Target
from scry._compiler.codegen.source import Source
from scry._support import cache, stamps
from scry.errors import UnsupportedError

if TYPE_CHECKING:
    from scry._compiler.ir.nodes import Function

# In LLVM instructions. LLVM can't be interrupted, and these take it several seconds.
_MOST_OPTIMIZED = 30_000
_MOST_COMPILED = 100_000

_machine = lru_cache(maxsize=8)(Target.machine)


def generate(source: Source, target: Target, subgroup_size: int) -> Code | str:
    """The code, or why there is none. What no CPU device can run is an UnsupportedError."""

    def make() -> bytes:
        from scry._compiler.ir import Hardware, lower

        function = lower(
            source.module,
            source.slots,
            emulation=source.emulation,
            derivation=source.derivation,
            whole_blocks=True,
            hardware=Hardware(subgroup_size),
        )
        try:
            return _compile(function, target, subgroup_size).to_bytes()
        except UnsupportedError as error:
            raise _NotCompiled(str(error)) from None

    try:
        return Code.from_bytes(_cached(target, make, source.key, str(subgroup_size)))
    except _NotCompiled as reason:
        return str(reason)


def assemble(text: str, target: Target) -> bytes:
    """An object file from LLVM text."""
    return _cached(target, lambda: _emit_object(text, target, 2), text)


def _compile(function: Function, target: Target, subgroup_size: int) -> Code:
    from scry._compiler.codegen.host.kernel import emit

    text, code = emit(function, target, subgroup_size)
    size = text.count("\n")
    if size > _MOST_COMPILED:
        raise UnsupportedError(f"it comes to {size:,} instructions, past {_MOST_COMPILED:,}")
    return code._replace(image=_emit_object(text, target, 2 if size <= _MOST_OPTIMIZED else 0))


class _NotCompiled(Exception):
    pass


def _cached(target: Target, make: Callable[[], bytes], *parts: str) -> bytes:
    version = str(llvm.binding().llvm_version_info)
    key = cache.key(
        *parts, target.triple, target.cpu, target.features, version, stamps.stamp(stamps.GENERATORS)
    )
    data = cache.load("cpu", key)
    if data is None:
        data = make()
        cache.store("cpu", key, data)
    return data


def _emit_object(text: str, target: Target, level: int) -> bytes:
    machine = _machine(target, level)
    module = llvm.parse(text, machine)
    llvm.optimize(module, machine, level)
    return bytes(machine.emit_object(module))
