"""The libraries whose CUDA tensors scry reads through their own attributes.

A DLPack capsule costs several times what a launch does. So the general path takes a tensor by
capsule once, and the fast path then only compares these few facts with those that it had.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class Library(NamedTuple):
    """The texts are Python expressions of a tensor `{0}`. They may raise RuntimeError."""

    tensor: type
    address: str
    usable: str
    """Whether it is fit to bind, as far as `likeness` doesn't decide that."""
    likeness: str
    """All else that the general path checks, as the parts of a key."""
    current_stream: Callable[[int], int]
    """For a GPU's number, the handle of the stream that the library would use."""


def library_of(value: Any) -> Library | None:
    """Only a library's own classes count, as a subclass may keep its data anywhere."""
    kind, torch, cupy = type(value), sys.modules.get("torch"), sys.modules.get("cupy")
    # A complex tensor may be conjugated in name only.
    if torch and kind in (torch.Tensor, torch.nn.Parameter) and not value.is_complex():
        return Library(
            kind,
            "{0}.data_ptr()",
            "{0}.is_contiguous() and not {0}.requires_grad",
            "{0}.get_device(), {0}.dtype, {0}.shape",
            torch._C._cuda_getCurrentRawStream,  # The public way takes as long as a launch.
        )
    if cupy and kind is cupy.ndarray:
        likeness = "{0}.data.device_id, {0}.dtype, {0}.shape, {0}.strides"
        return Library(kind, "{0}.data.ptr", "True", likeness, _cupy_stream)
    return None


def _cupy_stream(number: int) -> int:
    return int(sys.modules["cupy"].cuda.get_current_stream(number).ptr)
