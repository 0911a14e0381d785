"""Loaded kernels, and their launch arguments."""

from __future__ import annotations

import ctypes
import re
import struct
import threading
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from scry._backends.base import Call, Grid, NativeCode, Program, Span
from scry._backends.cuda.driver import Context, api
from scry._backends.cuda.memory import address_of
from scry._compiler.codegen import ptx
from scry._compiler.codegen.ptx.abi import ENTRY, Layout
from scry._support import locks
from scry.errors import CompileError, ScryError, UnsupportedError

_NAME_SIZE = 64
_LOG_SIZE = 16 << 10
# The driver's results for code that it can't compile.
_BAD_CODE = {200, 209, 218, 222}

_pack_config = struct.Struct("=7I4xQ16x").pack  # A CUlaunchConfig with no attributes.
_pack_pointer = struct.Struct("P").pack


class Function(NamedTuple):
    """A kernel in a loaded module."""

    module: Any
    handle: int
    layout: Layout


class Pipeline:
    """A program's code. The form for aliased arguments is loaded only if a call has those."""

    def __init__(self, context: Context, program: Program, arch: int) -> None:
        self._context = context
        self._arch = arch
        self._lock = locks.lock()
        self._functions: dict[bool, Function] = {}
        self.function(program, aliased=False)

    def function(self, program: Program, *, aliased: bool) -> Function:
        with self._lock:
            if aliased not in self._functions:
                self._functions[aliased] = self._load(program, aliased)
            return self._functions[aliased]

    def destroy(self) -> None:
        while self._functions:
            self._context.destroy("cuModuleUnload", self._functions.popitem()[1].module)

    def _load(self, program: Program, aliased: bool) -> Function:
        context, attributes = self._context, api().CUfunction_attribute
        if program.native:
            image, entry = program.native.image(self._arch), program.native.symbol
            layout = Layout(len(program.slots), (), 0)
        else:
            text = ptx.generate(program, self._arch, aliased=aliased)
            # NVIDIA's profilers show this name.
            entry = "scry_" + re.sub(r"\W", "_", program.name[:_NAME_SIZE], flags=re.ASCII)
            image, layout = text.replace(ENTRY, entry).encode(), Layout.of(text)
        module = self._load_module(program, image)
        try:
            handle = context.call("cuModuleGetFunction", module, entry.encode())
            if layout.dynamic_shared:
                size = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                context.call("cuFuncSetAttribute", handle, size, layout.dynamic_shared)
            threads = attributes.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
            most, (x, y, z) = (
                context.call("cuFuncGetAttribute", threads, handle),
                program.workgroup_size,
            )
            if x * y * z > most:
                raise UnsupportedError(
                    f"{program.name} has {x * y * z} invocations in a workgroup, but its registers "
                    f"or launch bounds allow {most} on {context.name}."
                )
        except ScryError:
            context.destroy("cuModuleUnload", module)
            raise
        return Function(module, int(handle), layout)

    def _load_module(self, program: Program, image: bytes) -> Any:
        options, log = api().CUjit_option, bytearray(_LOG_SIZE)
        names = [options.CU_JIT_ERROR_LOG_BUFFER, options.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        load = api().cuModuleLoadDataEx
        result, *module = self._context.attempt(load, image + b"\0", 2, names, [log, len(log)])
        if not result:
            return module[0]
        error = self._context.failure("cuModuleLoadDataEx", result)
        if result not in _BAD_CODE:
            raise error
        said = log.partition(b"\0")[0].decode(errors="replace")
        kind = CompileError if program.native else UnsupportedError
        raise kind(f"{program.name}: the driver refused its code. {error}\n{said}".strip())


class Parameters:
    """A kernel's parameters in memory, and the driver's array of pointers to them."""

    def __init__(self, call: Launch, push: bytes) -> None:
        self._data = bytearray(call.head + push + b"\0")
        start = ctypes.addressof(ctypes.c_char.from_buffer(self._data))
        self.pointers = b"".join([_pack_pointer(start + offset) for offset in call.offsets])
        # Push constants that nothing reads may be left out of one call and given in the next.
        used = call.program.push_size
        self.push = memoryview(self._data)[len(call.head) : -1] if used else bytearray()


class Launch(Call):
    """A call with all that doesn't change from one launch to the next."""

    last: tuple[Any, ...] = (None,) * 5
    """The last launch's grid, stream and thread, and what `prepare` gave."""

    def __init__(self, program: Program, pipeline: Pipeline, spans: Sequence[Span]) -> None:
        super().__init__(program, pipeline, spans)
        reads = [span for span, slot in zip(spans, program.slots, strict=True) if not slot.stores]
        aliased = not program.native and any(a.overlaps(b) for a, b in product(reads, self.writes))
        _, self.handle, layout = pipeline.function(program, aliased=aliased)
        self.shared = layout.dynamic_shared
        self.head = layout.pack([address_of(span) for span in spans], [span.size for span in spans])
        """What comes before the push constants."""
        self.offsets = _offsets(program.native, layout) if program.native else [0]
        """Of each parameter, in those two together."""

    def prepare(
        self, groups: Grid, stream: int | None, push: bytes
    ) -> tuple[Parameters, tuple[object, ...]]:
        """This thread's own parameters, and the arguments of cuLaunchKernelEx."""
        _, _, owner, parameters, _ = self.last
        thread = threading.get_ident()
        if owner != thread:
            parameters = Parameters(self, push)
        config = _pack_config(*groups, *self.program.workgroup_size, self.shared, stream)
        arguments = config, ctypes.c_void_p.from_param(self.handle), parameters.pointers, None
        self.last = groups, stream, thread, parameters, arguments
        return parameters, arguments


def _offsets(native: NativeCode, layout: Layout) -> list[int]:
    pointers = iter(range(0, layout.push_offset, 8))
    return [next(pointers) if at is None else layout.push_offset + at for at in native.parameters]
