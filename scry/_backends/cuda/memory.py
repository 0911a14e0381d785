"""Device memory: blocks, and what keeps them for another library."""

from __future__ import annotations

import os
import weakref
from contextlib import suppress
from dataclasses import dataclass

from scry._backends.base import ExportedMemory, Span
from scry._backends.cuda.driver import Context, api
from scry.errors import ScryError


@dataclass(eq=False)
class Block:
    address: int
    pin: weakref.ref[Pin] | None = None


class Pin:
    """While another library holds one, its block outlives the closing of the device."""

    def __init__(self) -> None:
        self.orphan: tuple[Context, int] | None = None

    @staticmethod
    def of(block: Block) -> Pin:
        pin = (block.pin and block.pin()) or Pin()
        block.pin = weakref.ref(pin)
        return pin

    def __del__(self) -> None:
        if self.orphan:
            context, address = self.orphan
            context.destroy("cuMemFree", address)
            context.release()


class Imported:
    """A block of another API, mapped into a CUDA context for as long as this lives."""

    def __init__(self, ordinal: int, exported: ExportedMemory) -> None:
        self.ordinal = ordinal
        driver, context = api(), Context(ordinal)
        undo: list[tuple[str, object]] = []
        weakref.finalize(self, _unmap, context, undo).atexit = False

        description = driver.CUDA_EXTERNAL_MEMORY_HANDLE_DESC()
        description.type = (
            driver.CUexternalMemoryHandleType.CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD
        )
        description.handle.fd = owned = os.dup(exported.fd)
        description.size = exported.size
        try:
            memory = context.call("cuImportExternalMemory", description)
        except ScryError:  # Only on success does the driver take the descriptor over.
            with suppress(OSError):
                os.close(owned)
            raise
        undo.append(("cuDestroyExternalMemory", memory))
        whole = driver.CUDA_EXTERNAL_MEMORY_BUFFER_DESC()
        whole.size = exported.size
        self.address = int(context.call("cuExternalMemoryGetMappedBuffer", memory, whole))
        undo.append(("cuMemFree", self.address))


def _unmap(context: Context, undo: list[tuple[str, object]]) -> None:
    for function, handle in reversed(undo):
        context.destroy(function, handle)
    context.release()


def address_of(span: Span) -> int:
    block: Block = span.allocation.block
    return block.address + span.offset
