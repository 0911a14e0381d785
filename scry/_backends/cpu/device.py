"""The compiled CPU device."""

from __future__ import annotations

import ctypes
import logging
import os
import weakref
from collections.abc import Sequence
from typing import Any

from scry._backends.base import Call, Grid, Program, Span
from scry._backends.cpu.linker import Library, llvm_lock
from scry._backends.cpu.workers import Workers, load_scheduler
from scry._backends.host import HostBackend, HostQueue, bytes_of
from scry._backends.window import Window
from scry._compiler.codegen import host
from scry._compiler.codegen.host.abi import ENTRY, Code
from scry._compiler.codegen.host.target import this_cpu
from scry.errors import DeviceError, UnsupportedError

_log = logging.getLogger("scry.cpu")
_queues: weakref.WeakSet[CpuQueue] = weakref.WeakSet()


class Pipeline:
    """A kernel's machine code, loaded."""

    def __init__(self, code: Code) -> None:
        self.library = Library(code.image, [ENTRY], {})
        self.entry = self.library[ENTRY]
        self.code = code._replace(image=b"")
        self.interpreted: Any = None
        """The interpreter's pipeline, once a call has needed it."""


class CompiledCall(Call):
    """It holds a `scheduler.Job`, and the kernel's arguments after that."""

    def __init__(self, program: Program, pipeline: Pipeline, spans: Sequence[Span]) -> None:
        super().__init__(program, pipeline, spans)
        code = pipeline.code
        words = [pipeline.entry, code.shared_size, code.waits, 0, 0, 0]
        for span in self.spans:
            words += _address(span), span.size
        if program.has_references:
            self._window = Window(self.reached)
            words += (
                word for data in self._window.buffers for word in (data.ctypes.data, len(data))
            )
        self._words = (ctypes.c_uint64 * len(words))(*words)
        self.job = ctypes.addressof(self._words)
        self.scratch_size = code.shared_size + code.contexts_size
        self.blocks = tuple({span.allocation.block for span in self.spans})


class CpuQueue(HostQueue):
    def __init__(self, device_id: str, threads: int, interpreter: HostQueue) -> None:
        super().__init__(device_id)
        self._threads = threads
        self._interpreter = interpreter
        self._dispatch = load_scheduler().dispatch
        self._new_workers()
        _queues.add(self)

    def _new_workers(self) -> None:
        self._running = False
        self._workers = Workers(self._threads)
        self._disband = weakref.finalize(self, self._workers.disband)
        self._disband.atexit = False

    def run(self, call: Call, groups: Grid, push: bytes) -> None:
        if type(call) is not CompiledCall:
            self._interpreter.run(call, groups, push)
            return
        if self._running:
            raise DeviceError("A signal handler can't dispatch on the device that it interrupted.")
        workers = self._workers
        if call.scratch_size > workers.scratch_size:
            workers.reserve(call.scratch_size)
        if not workers.started and groups != (1, 1, 1):
            workers.start()
        # These keep the memory alive, whatever another thread frees meanwhile.
        held = [block.data for block in call.blocks]
        if not all(map(len, held)):
            for span in call.spans:
                bytes_of(span)  # Raises for the one that was freed.
        try:
            self._running = True
            finished = self._dispatch(workers.address, call.job, push, *groups)
        finally:
            self._running = False
        if not finished:
            self.check_open()

    def stop(self) -> None:
        """End the dispatch that is running, and the threads."""
        self.closed = self._interpreter.closed = True
        self._disband()

    def after_fork(self) -> None:
        """The workers don't exist in the child."""
        if self._disband.detach():
            self._new_workers()


class Cpu(HostBackend):
    """`interpreter` runs what isn't compiled, on this device's memory."""

    queue: CpuQueue
    sees_the_host = True

    def __init__(self, interpreter: HostBackend, threads: int, *, may_interpret: bool) -> None:
        info = interpreter.info
        super().__init__(info, CpuQueue(info.id, threads, interpreter.queue))
        self._interpreter = interpreter
        self._may_interpret = may_interpret

    def build(self, program: Program) -> Any:
        with llvm_lock():
            size = program.subgroup_size or self.info.subgroup_size
            code = host.generate(program, this_cpu(), size)
            try:
                if isinstance(code, Code):
                    return Pipeline(code)
            except UnsupportedError as error:
                code = str(error)
        return self._interpret(program, code)

    def bind(self, program: Program, pipeline: Any, spans: Sequence[Span]) -> Call:
        if not isinstance(pipeline, Pipeline):
            return Call(program, pipeline, spans)
        call, alignment = CompiledCall(program, pipeline, spans), pipeline.code.alignment
        if not any(_address(span) % alignment for span in call.writes):
            return call
        if pipeline.interpreted is None:
            reason = f"its atomics need buffers that start at a multiple of {alignment} bytes"
            pipeline.interpreted = self._interpret(program, reason)
        return Call(program, pipeline.interpreted, spans)

    def _interpret(self, program: Program, reason: object) -> Any:
        if not self._may_interpret:
            raise UnsupportedError(
                f"{program.name} can't be compiled ({reason}), and SCRY_CPU_FALLBACK is 0."
            )
        _log.warning("scry: %s is interpreted on %s: %s.", program.name, self.info.id, reason)
        return self._interpreter.build(program)

    def close(self) -> None:
        self.queue.stop()
        super().close()


def _address(span: Span) -> int:
    return int(span.allocation.block.address + span.offset)


def _after_fork() -> None:
    for queue in list(_queues):
        queue.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
