"""Loaded kernels, and their launch arguments."""

from __future__ import annotations

import ctypes
import re
import struct
import threading
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from scry._backends.base import Call, Grid, NativeCode, Program, Span
from scry._backends.cuda.driver import Context, api
from scry._backends.cuda.memory import address_of
from scry._compiler.codegen import ptx
from scry._compiler.codegen.ptx.abi import ENTRY, SMALL_GRID, WAIT, Layout
from scry._support import locks
from scry.errors import CompileError, ScryError, UnsupportedError

_ALL_MEMORY = 1 << 62
_NAME_SIZE = 64
_LARGE_GRID = 1024
_LOG_SIZE = 16 << 10
# The driver's results for code that it can't compile.
_BAD_CODE = {200, 209, 218, 222}

_pack_config = struct.Struct("=7I4x2QI4x").pack  # A CUlaunchConfig.
# A CUlaunchAttribute: the kernel itself waits for the one before it, and so may start early.
_START_EARLY = ctypes.create_string_buffer(struct.pack("=I4xi60x", 6, 1))
_pack_pointer = struct.Struct("P").pack


class Function(NamedTuple):
    """A kernel in a loaded module."""

    module: Any
    handle: int
    layout: Layout
    waits: bool
    """Whether it waits for the kernel before it."""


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
        return Function(module, int(handle), layout, not program.native and WAIT in text)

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

    def __init__(self, head: bytes, offsets: Sequence[int], push: bytes) -> None:
        self.data = bytearray(head + push + b"\0")
        start = ctypes.addressof(ctypes.c_char.from_buffer(self.data))
        self.pointers = b"".join([_pack_pointer(start + offset) for offset in offsets])
        self.push = memoryview(self.data)[len(head) : -1] if push else bytearray()


class KernelNode:
    """A launch as a graph takes it. `fields` is valid while this lives."""

    def __init__(
        self, function: int, groups: Grid, size: Grid, shared: int, parameters: Parameters
    ) -> None:
        self._parameters = parameters
        self.fields = fields = api().CUDA_KERNEL_NODE_PARAMS()
        fields.func = api().CUfunction(function)
        fields.gridDimX, fields.gridDimY, fields.gridDimZ = groups
        fields.blockDimX, fields.blockDimY, fields.blockDimZ = size
        fields.sharedMemBytes = shared
        fields.kernelParams = ctypes.cast(parameters.pointers, ctypes.c_void_p).value  # type: ignore[arg-type]


class Launch(Call):
    """A call with all that doesn't change from one launch to the next."""

    last: tuple[Any, ...] = (None,) * 7
    """The last launch's grid, stream and thread, and what `prepare` gave."""

    def __init__(self, program: Program, pipeline: Pipeline, spans: Sequence[Span]) -> None:
        super().__init__(program, pipeline, spans)
        spans = self.spans
        reads = [span for span, slot in zip(spans, program.slots, strict=True) if not slot.stores]
        window = not program.native and program.has_references  # Its one form allows for aliases.
        aliased = not (program.native or window) and any(
            a.overlaps(b) for a, b in product(reads, self.writes)
        )
        _, self.handle, layout, self._waits = pipeline.function(program, aliased=aliased)
        self._shared = layout.dynamic_shared
        # What comes before the push constants, and where each parameter is in the two together.
        addresses, sizes = list(map(address_of, spans)), [span.size for span in spans]
        self._head = layout.pack(addresses + [0] * window, sizes + [_ALL_MEMORY] * window)
        self._offsets = _offsets(program.native, layout) if program.native else [0]

    def prepare(self, groups: Grid, stream: int | None, push: bytes) -> tuple[Any, ...]:
        """The launch's configuration, and this thread's own parameters: their place for push
        constants, a function that sets their addresses, and the driver's pointers to them.
        """
        _, _, owner, _, *own = self.last
        thread = threading.get_ident()
        if owner != thread:
            parameters = self._parameters(push)
            move = partial(struct.Struct(f"={len(self.spans)}Q").pack_into, parameters.data, 0)
            own = [parameters.push, move, parameters.pointers]
        attributes = ctypes.addressof(_START_EARLY), self.starts_early(groups)
        size = self.program.workgroup_size
        config = _pack_config(*groups, *size, self._shared, stream, *attributes)
        self.last = groups, stream, thread, config, *own
        return config, *own

    def starts_early(self, groups: Grid) -> bool:
        """Not if it has about a workgroup for each core, which would then be spread unevenly."""
        x, y, z = groups
        return self._waits and not SMALL_GRID < x * y * z < _LARGE_GRID

    def node(self, groups: Grid, push: bytes) -> KernelNode:
        size = self.program.workgroup_size
        return KernelNode(self.handle, groups, size, self._shared, self._parameters(push))

    def _parameters(self, push: bytes) -> Parameters:
        # Push constants that nothing reads may be left out of one call and given in the next.
        return Parameters(self._head, self._offsets, push if self.program.push_size else b"")


def _offsets(native: NativeCode, layout: Layout) -> list[int]:
    pointers = iter(range(0, layout.push_offset, 8))
    return [next(pointers) if at is None else layout.push_offset + at for at in native.parameters]
