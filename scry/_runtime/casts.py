"""`astype`, on the device."""

from __future__ import annotations

import struct

from scry._backends.pool import ALIGNMENT
from scry._runtime import copies, views
from scry._runtime.data.layouts import DType, describe
from scry._runtime.data.numbers import number_of
from scry._runtime.programs.builtin import builtin, run_over
from scry._runtime.views import View
from scry.errors import ArgumentError


def cast(view: View, dtype: DType) -> View:
    runtime, whole = view.runtime, view.span()
    if dtype == view.dtype:
        return copies.duplicate(view, runtime)
    old, new = number_of(view.dtype), number_of(dtype)
    if not (old and new):
        raise ArgumentError(
            f"astype converts between real numbers, not from {describe(view.dtype)} to "
            f"{describe(dtype)}. To keep the bytes, use .view(dtype)."
        )
    if whole.offset % old.size:
        return cast(copies.duplicate(view, runtime), dtype)
    types = {"SOURCE": old.stored, "TARGET": new.stored, "HELD": new.held}
    value = new.cast(old.load("source[first + i]"), old)
    programs = builtin("convert", **types, CAST=value, STORED=new.store("value"))
    programs.prepare(runtime)
    result = views.allocate(runtime, dtype, view.shape)
    room = min(runtime.info.limits.storage_binding_size, 1 << 31) - ALIGNMENT
    step, size = max(room // 8 & -ALIGNMENT, ALIGNMENT), whole.size // old.size
    for start in range(0, size, step):
        count, before = min(step, size - start), whole.offset % ALIGNMENT
        source = whole.part(start * old.size - before, before + count * old.size)
        target = result.span().part(start * new.size, count * new.size)
        push = struct.pack("<2I", count, before // old.size)
        run_over(runtime, programs, count, (source, target), push)
    return result
