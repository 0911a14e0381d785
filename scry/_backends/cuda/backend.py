"""An open CUDA device."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING

from scry._backends.base import CUDA, Allocation, Backend, Command, Home, Program, Shared, Span
from scry._backends.cuda.driver import Context, api
from scry._backends.cuda.events import Events
from scry._backends.cuda.graphs import Graph, IndirectLaunches
from scry._backends.cuda.indirect import FIRST_VERSION, Setter
from scry._backends.cuda.memory import Block, Pin, address_of
from scry._backends.cuda.pipeline import Launch, Pipeline
from scry._backends.cuda.properties import architecture
from scry._backends.cuda.queue import CudaQueue
from scry._backends.cuda.textures import Textures
from scry._backends.info import DeviceInfo
from scry._backends.pinning import Pinned, Pins
from scry._backends.pool import ALIGNMENT
from scry._support import locks
from scry.errors import DeviceError, ScryError

if TYPE_CHECKING:
    from scry._backends.base import Bytes

_NOT_SUPPORTED = 801
_MAX_STREAMS = 8  # As many as the driver gives hardware queues to, by default.


class CudaBackend(Backend):
    queue: CudaQueue
    images: Textures
    sees_the_host = True

    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        self._context = context = Context(int(info.id.partition(":")[2]))
        self.home: Home = Home(CUDA, context.ordinal)
        self._marks = Events(context, timed=False)
        self._stamps = Events(context, timed=True)
        self._pins = Pins()
        self._setter = Setter(context) if context.version >= FIRST_VERSION else None
        self._indirect = IndirectLaunches(context, self._setter) if self._setter else None
        self._lock = locks.lock()
        self._blocks: set[Block] = set()
        self._handles: set[Pipeline | Graph] = set()
        self._streams: list[CudaQueue] = []
        self._turns = count()
        self.images = Textures(context, self.allocate)
        self._closed = False
        try:
            self.queue = self._new_queue(main=True)
        except ScryError:
            context.release()
            raise

    @property
    def lost(self) -> bool:  # type: ignore[override]
        return self._context.lost

    def allocate(self, size: int) -> Block:
        with self._lock:
            block = Block(int(self._context.call("cuMemAlloc", size)))
            self._blocks.add(block)
        return block

    def free(self, block: Block) -> None:
        with self._lock:
            self.images.forget(block)
            self._context.call("cuMemFree", block.address)
            self._blocks.discard(block)

    def build(self, program: Program) -> Pipeline:
        pipeline = Pipeline(self._context, program, architecture(self.info))
        self._handles.add(pipeline)
        return pipeline

    def bind(self, program: Program, pipeline: Pipeline, spans: Sequence[Span]) -> Launch:
        return Launch(program, pipeline, spans)

    def capture(self, commands: Sequence[Command]) -> Graph:
        graph = Graph(self._context, self._setter, commands)
        self._handles.add(graph)
        return graph

    def pin(self, pages: Bytes) -> Pinned | None:
        context, register = self._context, api().cuMemHostRegister
        with self._lock:
            (result,) = context.attempt(register, pages.ctypes.data, pages.size, 0)
            if result and result != _NOT_SUPPORTED:
                raise context.failure("cuMemHostRegister", result)
            return None if result else self._pins.add(pages)

    def seen_at(self, address: int) -> int | None:
        result, *found = self._context.attempt(api().cuMemHostGetDevicePointer, address, 0)
        return None if result else int(found[0])

    def release(self, handle: Pipeline | Graph | Pinned) -> None:
        with self._lock:
            if not self._closed:
                self._destroy(handle)

    def open_queue(self) -> CudaQueue:
        with self._lock:
            turn = next(self._turns) % _MAX_STREAMS
            if turn >= len(self._streams):
                self._streams.append(self._new_queue(main=False))
            return self._streams[min(turn, len(self._streams) - 1)]

    def share(self, span: Span) -> Shared:
        return Shared(self.home, address_of(span), Pin.of(span.allocation.block))

    def address(self, span: Span) -> int:
        return address_of(span)

    def borrow(self, address: int, size: int) -> Allocation:
        offset = address % ALIGNMENT
        return Allocation(Block(address - offset), offset, size, address - offset)

    def close(self) -> None:
        context = self._context
        with suppress(DeviceError):  # Here Ctrl-C is answered, as it isn't in the driver's wait.
            for queue in (self.queue, *self._streams):
                queue.finish()
        context.shut()
        with self._lock:
            if self._closed:
                return
            self._closed = True
        for queue in (self.queue, *self._streams):
            queue.destroy()
        for events in (self._marks, self._stamps):
            events.destroy()
        for handle in (*self._handles, *self._pins.each()):
            self._destroy(handle)
        if self._setter:
            self._setter.destroy()
        while self._blocks:
            block = self._blocks.pop()
            self.images.forget(block)
            if pin := block.pin and block.pin():
                pin.orphan = Context(context.ordinal), block.address
            else:
                context.destroy("cuMemFree", block.address)
        context.release()

    def _new_queue(self, *, main: bool) -> CudaQueue:
        events = self._marks, self._stamps
        return CudaQueue(self._context, *events, self._pins, self._indirect, main=main)

    def _destroy(self, handle: Pipeline | Graph | Pinned) -> None:
        if isinstance(handle, Pinned):
            self._context.destroy("cuMemHostUnregister", handle.address)
            self._pins.remove(handle)
            return
        if self._indirect:
            self._indirect.forget(handle)
        self._handles.discard(handle)
        handle.destroy()
