"""An open OpenCL device."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import pyopencl as cl

from scry._backends.base import Backend, Program, Span
from scry._backends.info import DeviceInfo
from scry._backends.opencl.driver import Driver
from scry._backends.opencl.pipeline import Launch, Pipeline
from scry._backends.opencl.queue import OpenClQueue
from scry._compiler.codegen.opencl.memory import SLACK
from scry.errors import DeviceError, OutOfMemoryError

_MAX_STREAMS = 8


class OpenClBackend(Backend):
    def __init__(self, info: DeviceInfo, device: Any) -> None:
        self.info = info
        self._driver = driver = Driver(info, device)
        self.queue = OpenClQueue(driver)
        with driver.calling():
            self._placing = cl.CommandQueue(driver.context)
        self._blocks: dict[int, Any] = {}
        self._streams: dict[int, OpenClQueue] = {}
        self._turns = count()

    def allocate(self, size: int) -> Any:
        if size + sum(block.size for block in list(self._blocks.values())) > self.info.memory:
            raise OutOfMemoryError(f"{self.info.id} has no room for {size:,} more bytes.")
        with self._driver.calling():
            block = cl.Buffer(self._driver.context, cl.mem_flags.READ_WRITE, size + SLACK)
            # Drivers put an allocation off until its first use, and would fail only then.
            undefined = cl.mem_migration_flags.CONTENT_UNDEFINED
            cl.enqueue_migrate_mem_objects(self._placing, [block], undefined).wait()
        self._blocks[id(block)] = block
        return block

    def free(self, block: Any) -> None:
        if self._blocks.pop(id(block), None):
            block.release()

    def build(self, program: Program) -> Pipeline:
        self._driver.check_open()
        return Pipeline(self._driver, program)

    def bind(self, program: Program, pipeline: Pipeline, spans: Sequence[Span]) -> Launch:
        return Launch(program, pipeline, spans)

    def open_queue(self) -> OpenClQueue:
        turn = next(self._turns) % _MAX_STREAMS
        return self._streams.get(turn) or self._streams.setdefault(turn, OpenClQueue(self._driver))

    def close(self) -> None:
        with suppress(DeviceError):
            for queue in (self.queue, *self._streams.values()):
                queue.finish()
        with self._driver.lock:
            self._driver.closed = True
        for block in list(self._blocks.values()):
            self.free(block)
