"""The memory that references reach on a CPU device. `spirv/references.py` has the contract."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from scry._backends.base import Span
from scry._compiler.spirv.references import OFFSET_BITS, ROW

if TYPE_CHECKING:
    from scry._backends.base import Bytes

ALIGNMENT = 256
"""An address and its position in the window are equal modulo this."""


def checked_address(span: Span, serial: int) -> int:
    return serial << OFFSET_BITS | span.offset % ALIGNMENT


def table_of(reached: Sequence[Span], positions: Sequence[int]) -> Bytes:
    serials = [span.allocation.address >> OFFSET_BITS for span in reached]
    rows = 1
    while len({serial % rows for serial in serials}) < len(set(serials)):
        rows *= 2
    table = np.zeros(rows * ROW.size, np.uint8)
    for span, serial, position in zip(reached, serials, positions, strict=True):
        ROW.pack_into(
            table.data, serial % rows * ROW.size, span.allocation.address, span.size, position
        )
    return table


class Window:
    """The host's own memory, from the lowest of these spans to the highest.

    Only the places that the table names may be touched, and the first few bytes.
    """

    def __init__(self, reached: Sequence[Span]) -> None:
        held = [(span, span.allocation.block.data) for span in reached]
        live = [(span, data) for span, data in held if len(data)]  # Another thread may free one.
        self._blocks = [data for _, data in live] or [np.zeros(ALIGNMENT, np.uint8)]
        lowest = min(self._blocks, key=lambda data: data.ctypes.data)
        base = lowest.ctypes.data
        positions = [data.ctypes.data - base + span.offset for span, data in live]
        size = max(data.ctypes.data - base + len(data) for data in self._blocks)
        memory = np.lib.stride_tricks.as_strided(lowest, (size,), (1,))
        self.buffers: tuple[Bytes, Bytes] = memory, table_of([span for span, _ in live], positions)
