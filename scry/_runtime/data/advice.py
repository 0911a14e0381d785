"""What to tell a user whose data is not what a shader or a buffer takes.

A cast keeps values and a view keeps bits, and each destroys what the other keeps. So where the
dtype doesn't show which is meant, the advice says when each applies.
"""

from __future__ import annotations

import sys
import warnings
from math import prod
from types import FrameType

import numpy as np

from scry._runtime.data.layouts import DType, fields_of

_TYPED_MODULE = "Typed functions for the kernels of a bundle."  # How their docstrings begin.


def castable(given: DType, wanted: DType) -> bool:
    """Whether a cast means one thing. To integers, that of bfloat16 might be meant as its bits."""
    if _is_other_float(wanted):  # Likewise, unsigned integers of its size.
        return given.kind in "fib" or _is_other_float(given) or given.name in ("uint32", "uint64")
    if _is_other_float(given):
        return wanted.kind in "fc"
    return given.kind in ("fiubc" if wanted.kind == "c" else "fiub") and wanted.kind in "fiubc"


def for_dtype(
    given: DType, shape: tuple[int, ...], wanted: DType, convert: str, bits_of: str = ""
) -> str:
    """`convert` is how to cast here. `bits_of` names the float whose bits `wanted` stands for."""
    if wanted.names:
        return "Fill in the fields by name."
    view = _view(given, shape, wanted)
    if bits_of:
        return (
            f"It takes {bits_of}, or the bits of that in {wanted}. For values in an array, pass "
            f"data.astype(ml_dtypes.{bits_of})."
        )
    if _is_other_float(given) and not castable(given, wanted):
        return f"To pass its bits, use {view}. For its values, use .astype(np.{wanted})."
    if not castable(given, wanted):
        if _scalars(given) == {wanted}:
            return f"Reinterpret it with {view}."
        if _is_other_float(wanted) and given.kind == "u":
            return f"If these are its bits, use .view({wanted}). For values, use .astype({wanted})."
        return f"Make an array of {wanted} from the fields or parts that are meant."
    narrower = given.itemsize < wanted.itemsize
    if narrower and wanted.kind in "iu" and given.kind != "b":
        return (
            f"If several are packed in each {wanted}, keep the bytes with {view}. "
            f"Only if each is a whole element, widen them to {wanted} first."
        )
    if narrower and given.kind == "u":
        bits = (
            f"the bytes of {wanted} values, keep them with {view}"
            if given.itemsize == 1
            else "the bits of other floats, such as bfloat16, view them as those and convert that"
        )
        return f"If these are {bits}. If they are whole numbers, {convert}."
    if given.itemsize == wanted.itemsize and {given.kind, wanted.kind} in ({"f", "u"}, {"f", "i"}):
        return f"To keep the bits, use {view}. To round the values instead, {convert}."
    if wanted.kind in "iub" and not np.can_cast(given, wanted):
        return f"If {wanted} can hold the values, {convert}."
    return f"{convert[0].upper()}{convert[1:]}."


def warn(message: str) -> None:
    """Warn at the user's line. The built-in kernels regroup their data on purpose."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None:
        module, doc = (str(frame.f_globals.get(name)) for name in ("__name__", "__doc__"))
        if module.startswith("scry.ops."):
            return
        if not (module.startswith("scry.") or doc.startswith(_TYPED_MODULE)):
            break
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def _is_other_float(dtype: DType) -> bool:
    """Such as the bfloat16 of ml_dtypes."""
    return dtype.isbuiltin == 2 and "float" in dtype.name


def _view(given: DType, shape: tuple[int, ...], wanted: DType) -> str:
    view = f".view(np.{wanted})"
    if prod(shape[-1:]) * given.itemsize % wanted.itemsize == 0:
        return view
    if prod(shape) * given.itemsize % wanted.itemsize == 0:
        return f".reshape(-1){view}"
    return f".reshape(-1){view}, once it is padded to a multiple of {wanted.itemsize} bytes"


def _scalars(dtype: DType) -> set[DType]:
    if dtype.names is None:
        return {np.finfo(dtype).dtype if dtype.kind == "c" else dtype.base}
    return {scalar for field, _ in fields_of(dtype).values() for scalar in _scalars(field.base)}
