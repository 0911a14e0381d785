"""What generated PTX and the code that launches it agree on."""

from __future__ import annotations

import json
import struct
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

VERSION = 1
"""Raise it when precompiled PTX can't be used any more, as when this file changes."""

ENTRY = "scry_main"
WARP_SIZE = 32
ALIGNMENT = 16
"""Of every bound view. Vector loads rely on it."""

WAIT = "griddepcontrol.wait;"
"""A kernel that begins with this waits for the one before it, and so may be launched early."""
SMALL_GRID = 64
"""Only a kernel of at most this many workgroups lets the next one start before it ends."""

_PREFIX = "// scry "


class Extent(NamedTuple):
    """A number of elements that the host works out: as `Length` in the IR."""

    slot: int
    offset: int
    stride: int


@dataclass(frozen=True)
class Layout:
    """A kernel's one parameter: a pointer for each slot, the extents, then the push constants.

    It is the first line of the PTX, so the text is all that needs storing.
    """

    slots: int
    extents: tuple[Extent, ...]
    dynamic_shared: int
    """Bytes of workgroup memory that the launch must provide."""

    @property
    def push_offset(self) -> int:
        return -(-self.extent_offset(len(self.extents)) // ALIGNMENT) * ALIGNMENT

    def extent_offset(self, index: int) -> int:
        return 8 * self.slots + 4 * index

    def pack(self, addresses: Sequence[int], sizes: Sequence[int]) -> bytes:
        """The bytes before the push constants, for views with these addresses and sizes."""
        lengths = [
            min(max(sizes[slot] - offset, 0) // stride, 0xFFFFFFFF)
            for slot, offset, stride in self.extents
        ]
        packed = struct.pack(f"<{len(addresses)}Q{len(lengths)}I", *addresses, *lengths)
        return packed.ljust(self.push_offset, b"\0")

    def header(self) -> str:
        return f"{_PREFIX}{json.dumps(asdict(self))}\n"

    @staticmethod
    def of(ptx: str) -> Layout:
        fields = json.loads(ptx[len(_PREFIX) : ptx.index("\n")])
        extents = tuple(Extent(*extent) for extent in fields["extents"])
        return Layout(fields["slots"], extents, fields["dynamic_shared"])
