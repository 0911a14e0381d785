"""NumPy arrays in memory that a device has pinned.

The pages are NumPy's own, and the driver only borrows them. So an array outlives its device.
"""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

import numpy as np

from scry._backends.pinning import LEAST_READ, PAGE
from scry._runtime.pipelines import Owned
from scry.errors import OutOfMemoryError

if TYPE_CHECKING:
    from scry._backends.base import Bytes
    from scry._runtime.data.convert import Array
    from scry._runtime.data.layouts import DType
    from scry._runtime.runtime import Runtime


class _Pages:
    """The base of the array and of all its views, whose end unpins the memory."""

    def __init__(self, pages: Bytes, pin: Owned) -> None:
        self.__array_interface__ = pages.__array_interface__
        self._kept = pages, pin


def allocate(runtime: Runtime, dtype: DType, shape: tuple[int, ...]) -> Array:
    runtime.check()
    nbytes = prod(shape) * dtype.itemsize
    if nbytes <= LEAST_READ:
        return np.empty(shape, dtype)
    runtime.pool.tidy()
    size = (nbytes + PAGE - 1) & -PAGE
    try:
        memory = np.empty(size + PAGE, np.uint8)
    except (MemoryError, ValueError):
        raise OutOfMemoryError(f"The host can't allocate {nbytes:,} bytes.") from None
    pages = memory[-memory.ctypes.data % PAGE :][:size]
    pin = Owned(runtime.backend.pin(pages), runtime.pool.unwanted)
    return np.ndarray(shape, dtype, np.asarray(_Pages(pages, pin)))
