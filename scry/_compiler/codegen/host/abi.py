"""How a compiled kernel is called.

    void kernel(Arguments *arguments, char *push, Thread *thread, char *shared, char *contexts,
                uint64 first, uint64 count)

runs `count` workgroups in ascending order, x first, from number `first`. `shared` and `contexts`
are the thread's own scratch memory.

`Arguments` is 64-bit words: the three counts of workgroups, then each slot's address and size.

`Thread` begins `{int64 fuel; int64 (*refuel)(Thread *)}`. A kernel burns a unit of fuel for about
each operation. When it has none left it asks for more, and returns at once if it is given none.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

ENTRY = "kernel"
ALIGNMENT = 64
"""Of scratch memory."""
FIRST_VIEW = 3
"""In words."""
REFUEL_OFFSET = 8

_HEADER = struct.Struct("<QQQ?")


class Code(NamedTuple):
    """A compiled kernel."""

    shared_size: int
    contexts_size: int
    alignment: int
    """What its atomics need of the address of a view that is stored to."""
    waits: bool
    """Whether a workgroup may wait for an earlier one."""
    image: bytes
    """An object file."""

    def to_bytes(self) -> bytes:
        return _HEADER.pack(*self[:-1]) + self.image

    @classmethod
    def from_bytes(cls, data: bytes) -> Code:
        return cls._make([*_HEADER.unpack_from(data), data[_HEADER.size :]])
