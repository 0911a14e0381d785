"""What the compiler and the backends agree on about buffer references.

A function that uses references has slots after its program's own. The first is the **window**: one
view that covers every buffer whose address has been taken. On a GPU it starts at address 0.

A CPU device checks each access, so its addresses aren't the host's. One is a buffer's serial number
and an offset, and a second slot holds a **table** of where in the window each buffer lies. The
table's length is a power of two, and a buffer's row is its serial number modulo that.
"""

from __future__ import annotations

import struct

from scry._compiler.spirv.module import Module
from scry._compiler.spirv.names import Capability

OFFSET_BITS = 40
SERIALS = 1 << 64 - OFFSET_BITS
"""No buffer has the serial number 0."""

ROW = struct.Struct("<3Q8x")
"""A buffer's address, its size, and its position in the window. A free row is zeros."""

LOW_BITS = 31
"""An access has two indices: the bits of its position above these, and the scalar within those.

An element of an array may have its own index as a third.
"""
REFUSED = 1 << 31
"""Set in the first index of an access that fails the check, beside the reference's serial number.

The second is then the low 32 bits of its distance in bytes from that buffer's first address.
"""


def uses_references(module: Module) -> bool:
    """Of a pruned module."""
    return Capability.PhysicalStorageBufferAddresses in module.capabilities
