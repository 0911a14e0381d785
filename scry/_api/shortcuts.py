"""The functions that act on the default device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scry._api.buffer import Buffer, KnownType, ShapeLike, U
from scry._api.device import Device, default_device
from scry._runtime.exchange import importing
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._api.image import Image
    from scry._api.profile import Profile


@overload
def upload(data: NDArray[U], dtype: None = None) -> Buffer[U]: ...
@overload
def upload(data: NDArray[np.generic], dtype: None = None) -> Buffer[np.generic]: ...  # type: ignore[overload-cannot-match]
@overload
def upload(data: object, dtype: type[U] | np.dtype[U]) -> Buffer[U]: ...
@overload
def upload(data: object, dtype: KnownType) -> Buffer[np.generic]: ...  # type: ignore[overload-cannot-match]
@overload
def upload(data: object, dtype: DTypeLike | None = None) -> Buffer[Any]: ...
def upload(data: object, dtype: DTypeLike | None = None) -> Buffer[Any]:
    """A new buffer holding `data`. With a `dtype` it is cast, repacked by name and padded."""
    return default_device().upload(data, dtype)


@overload
def empty(shape: ShapeLike, dtype: type[U] | np.dtype[U]) -> Buffer[U]: ...
@overload
def empty(shape: ShapeLike, dtype: KnownType) -> Buffer[np.generic]: ...  # type: ignore[overload-cannot-match]
@overload
def empty(shape: ShapeLike, dtype: DTypeLike) -> Buffer[Any]: ...
def empty(shape: ShapeLike, dtype: DTypeLike) -> Buffer[Any]:
    """A new buffer, which may hold old data."""
    return default_device().empty(shape, dtype)


@overload
def zeros(shape: ShapeLike, dtype: type[U] | np.dtype[U]) -> Buffer[U]: ...
@overload
def zeros(shape: ShapeLike, dtype: KnownType) -> Buffer[np.generic]: ...  # type: ignore[overload-cannot-match]
@overload
def zeros(shape: ShapeLike, dtype: DTypeLike) -> Buffer[Any]: ...
def zeros(shape: ShapeLike, dtype: DTypeLike) -> Buffer[Any]:
    """A new buffer of zeros."""
    return default_device().zeros(shape, dtype)


def empty_like(like: Buffer[Any] | NDArray[Any], dtype: DTypeLike | None = None) -> Buffer[Any]:
    """A new buffer of this shape, on a buffer's own device. It may hold old data."""
    if not isinstance(like, Buffer | np.ndarray):
        raise ArgumentError(f"Expected a Buffer or a NumPy array, not {type(like).__name__}.")
    device = like.device if isinstance(like, Buffer) else default_device()
    return device.empty(like.shape, like.dtype if dtype is None else dtype)


def zeros_like(like: Buffer[Any] | NDArray[Any], dtype: DTypeLike | None = None) -> Buffer[Any]:
    """A new buffer of zeros of this shape, on a buffer's own device."""
    buffer = empty_like(like, dtype)
    buffer.untyped().fill(0)
    return buffer


def image(
    data: object, format: str | None = None, *, kind: str = "2d", levels: int | str = 1
) -> Image:
    """A new image from an array, a tensor or a buffer, whose axes are (height, width, channels).

    Without a `format`, the dtype decides. Further levels are generated: `levels="all"` is all.
    """
    return default_device().image(data, format, kind=kind, levels=levels)


def empty_image(size: ShapeLike, format: str, *, kind: str = "2d", levels: int | str = 1) -> Image:
    """A new image, which may hold old data. `size` is in NumPy's order, without channels."""
    return default_device().empty_image(size, format, kind=kind, levels=levels)


def from_dlpack(
    x: object, /, *, device: Device | str | None = None, copy: bool | None = None
) -> Buffer[Any]:
    """A buffer over another library's array, on the device that has its memory.

    It is a copy if `copy` is true, or the array is strided, read-only or not on `device`; where one
    is needed, `copy=False` raises BufferError.
    """
    view = importing.from_dlpack(x, device, copy)
    return Buffer(Device(view.runtime), view)


def profile(*, graphs: bool = False) -> Profile:
    """`with scry.profile() as profile:` times each dispatch and transfer on every device.

    With `graphs`, a replay runs its commands one by one, and each is an entry.
    """
    from scry._api.profile import Profile

    return Profile(bool(graphs))
