"""`Buffer`: typed memory on a device."""

from __future__ import annotations

import operator
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from math import prod
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, SupportsIndex, TypeVar, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scry._api.event import Event
from scry._runtime import casts, copies, selection, strided, views
from scry._runtime.data.convert import checked_dtype, convert, number_bytes, raw, show
from scry._runtime.data.layouts import describe
from scry._runtime.exchange import exporting
from scry._runtime.queues.profiler import download_name
from scry._runtime.views import BYTE, HasView, Layout, View
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._api.device import Device

T_co = TypeVar("T_co", bound=np.generic, covariant=True)
U = TypeVar("U", bound=np.generic)
# Where a caller expects another scalar, mypy moves on to the next overload. Those that take this
# and give `Buffer[np.generic]` keep it from reaching `Buffer[Any]`, which would pass unnoticed.
KnownType = type[np.generic] | np.dtype[np.generic]
ShapeLike = SupportsIndex | Sequence[SupportsIndex]

_MAX_AXES = 32


class Buffer(HasView, Generic[T_co]):
    """Contiguous, typed memory on a device. Make one with `upload`, `empty` or `zeros`."""

    __slots__ = ("__weakref__", "_device")
    __iter__ = None

    def __init__(self, device: Device, view: View) -> None:
        self._device = device
        self.__scry__ = view

    @property
    def device(self) -> Device:
        return self._device

    @property
    def dtype(self) -> np.dtype[T_co]:
        return self.__scry__.layout[1]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.__scry__.layout[2]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.__scry__.nbytes

    @property
    def address(self) -> int:
        """An integer that a shader can use as a buffer reference, for storing inside data.

        From now on, every kernel that uses references is ordered with this buffer's work. The
        address doesn't keep the buffer alive.
        """
        return self.__scry__.address()

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentError("A buffer of shape () has no length.")
        return self.shape[0]

    def __repr__(self) -> str:
        return repr(self.__scry__)

    def download(self, out: NDArray[T_co] | None = None) -> NDArray[T_co]:
        """Wait for the work on this buffer, and give its contents: in `out`, or in a new array."""
        view = self.__scry__
        if out is None:
            return view.download()
        view.span()
        self._check_out(out)
        if out.flags.c_contiguous and out.dtype == view.dtype:
            return view.download(out)
        out[...] = view.download().reshape(out.shape)
        return out

    def item(self) -> Any:
        """Wait, and give the only element as a Python value."""
        if self.size != 1:
            raise ArgumentError(f"{self!r} has {self.size} elements, not one. Use download().")
        return self.download().item()

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def download_async(self, out: NDArray[T_co] | None = None) -> Awaitable[NDArray[T_co]]:
        """Like `download`, for `await`. It gives the contents as of this call."""
        if out is not None:
            self._check_out(out)
        self.__scry__.runtime.refuse_in_graph("A download")
        snapshot = self.copy()  # Later calls may change this buffer before the read begins.
        return _download_after(self._device.event(), snapshot, out)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[T_co]:
        if copy is False:
            raise ArgumentError("A Buffer can't become an array without a copy.")
        token = download_name.set("download by NumPy")
        try:
            array = self.download()
        finally:
            download_name.reset(token)
        return array if dtype is None else array.astype(dtype, copy=False)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """For another library's `from_dlpack`: this memory where it can be shared, else a copy."""
        return exporting.capsule(self.__scry__, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, number = exporting.home(self.__scry__)
        return kind, number

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return exporting.cuda_array_interface(self.__scry__)

    def upload(self, data: object) -> None:
        """Replace the contents. An array must have this dtype; numbers and lists must fit it."""
        span = self.__scry__.span()
        if isinstance(data, Buffer):
            self.copy_from(data)
            return
        if isinstance(data, np.ndarray) and not self.__scry__.typed:
            data = raw(convert(data, checked_dtype(data.dtype), cast=False))
        array = convert(data, self.dtype, cast=False)
        self._check_shape(array.shape, "the data")
        self.__scry__.runtime.write(span, raw(array))

    def fill(self, value: object) -> None:
        """Set each element to a number or record, or each row to a sequence of them."""
        span = self.__scry__.span()
        if isinstance(value, np.number | np.bool_):
            value = value.item()
        copies.fill(
            self.__scry__.runtime, span, number_bytes(value, self.dtype) or self._pattern(value)
        )

    def copy(self, index: object = None) -> Buffer[T_co]:
        """A new buffer on the same device, with all the contents or what `array[index]` picks."""
        view = self.__scry__
        if index is None:
            return Buffer(self._device, copies.duplicate(view, view.runtime))
        view.span()
        part = strided.pick(view, index)
        result = views.allocate(view.runtime, part.dtype, part.shape, view.typed)
        strided.copy(strided.whole(result), part)
        return Buffer(self._device, result)

    @overload
    def astype(self, dtype: type[U] | np.dtype[U]) -> Buffer[U]: ...
    @overload
    def astype(self, dtype: DTypeLike) -> Buffer[Any]: ...
    def astype(self, dtype: DTypeLike) -> Buffer[Any]:
        """A new buffer with the same values as another type of number."""
        return Buffer(self._device, casts.cast(self.__scry__, checked_dtype(dtype)))

    def to(self, device: Device | str) -> Buffer[T_co]:
        """A copy on `device`."""
        self.__scry__.span()
        runtime = selection.resolve(device)
        return Buffer(type(self._device)(runtime), copies.duplicate(self.__scry__, runtime))

    def copy_from(self, other: Buffer[Any]) -> None:
        """Take the contents of a buffer of this dtype and shape, from any device."""
        if not isinstance(other, Buffer):
            raise ArgumentError(
                f"copy_from takes a Buffer, not {type(other).__name__}. For host data, use upload."
            )
        target, source = self.__scry__.span(), other.__scry__.span()
        if self.__scry__.typed and other.__scry__.typed:
            if other.dtype != self.dtype:
                raise ArgumentError(
                    f"Can't copy {describe(other.dtype)} into a buffer of {describe(self.dtype)}. "
                    "To copy the bytes, use .view(dtype) or .untyped()."
                )
            self._check_shape(other.shape, "the source")
        elif source.size != target.size:
            raise ArgumentError(f"Can't copy {source.size} bytes into {target.size}.")
        copies.transfer(self.__scry__, other.__scry__)

    def __getitem__(self, index: object) -> Buffer[T_co]:
        """A view of elements that lie together, such as a range of rows."""
        offset, dtype, shape, typed = self.__scry__.layout
        if type(index) is slice and shape and index.step is None:  # The usual case, done quickly.
            with suppress(TypeError):
                rows, row_size = range(shape[0])[index], self.nbytes // (shape[0] or 1)
                layout = (offset + rows.start * row_size, dtype, (len(rows), *shape[1:]), typed)
                return self._derive(layout, len(rows) * row_size)
        part = strided.pick(self.__scry__, index)
        if not part.contiguous:
            raise ArgumentError(
                f"A view is contiguous, and [{show(index)}] of shape {shape} is not: it has a "
                "step, or gaps. To read those elements, use buffer.copy(index=np.s_[...])."
            )
        if shape and not part.shape:
            at = part.offset // dtype.itemsize
            flat = ".reshape(-1)" * (len(shape) > 1)
            raise ArgumentError(f"To read one element, use buffer{flat}[{at}:{at + 1}].")
        layout = (offset + part.offset, part.dtype, part.shape, typed)
        return self._derive(layout, prod(part.shape) * part.dtype.itemsize)

    def __setitem__(self, index: object, value: object) -> None:
        """Set what `array[index]` picks. The value broadcasts, and converts as in `upload`."""
        view = self.__scry__
        view.span()
        part = strided.pick(view, index)
        if isinstance(value, np.number | np.bool_):
            value = value.item()
        if not isinstance(value, Buffer):
            array = convert(value, part.dtype, cast=False, what="the value")
            if array.size > 1:
                view.runtime.refuse_in_graph("Setting elements from the host")
            source = views.constant(view.runtime, raw(array).tobytes() or b"\0")
            source = source.derive((0, part.dtype, array.shape, True), array.nbytes)
        elif value.dtype != part.dtype:
            raise ArgumentError(
                f"Can't set elements of {describe(part.dtype)} from {describe(value.dtype)}. "
                "Convert the values with .astype(dtype), or keep their bytes with .view(dtype)."
            )
        else:
            source = (value if value.device is self._device else value.to(self._device)).__scry__
        strided.copy(part, strided.broadcast(strided.whole(source), part.shape))

    @overload
    def view(self, dtype: type[U] | np.dtype[U]) -> Buffer[U]: ...
    @overload
    def view(self, dtype: DTypeLike) -> Buffer[Any]: ...
    def view(self, dtype: DTypeLike) -> Buffer[Any]:
        """The same bytes as another dtype. As in NumPy, the last axis makes up the difference."""
        new, shape = checked_dtype(dtype), self.shape
        if new != np.dtype(dtype):
            raise ArgumentError(
                f"A buffer is in this machine's byte order, so can't be viewed as {dtype!r}."
            )
        if new.itemsize != self.dtype.itemsize:
            row_size = prod(shape[-1:]) * self.dtype.itemsize
            if row_size % new.itemsize:
                raise ArgumentError(
                    f"Can't view rows of {row_size} bytes as {describe(new)}, "
                    f"which has {new.itemsize}."
                )
            shape = (*shape[:-1], row_size // new.itemsize)
        if new.shape and len(shape) > 1 and shape[-1] == 1:  # Each row is one vector already.
            shape = shape[:-1]
        return self._derive(
            (self.__scry__.layout[0], new.base, shape + new.shape, True), self.nbytes
        )

    def reshape(self, shape: ShapeLike, *more: SupportsIndex) -> Buffer[T_co]:
        """A view with another shape, in which one length may be -1."""
        lengths = as_shape((shape, *more) if more else shape, allow_unknown=True)
        known = prod(length for length in lengths if length != -1)
        new = tuple(self.size // (known or 1) if length == -1 else length for length in lengths)
        if lengths.count(-1) > 1 or prod(new) != self.size:
            raise ArgumentError(f"Can't reshape a buffer of shape {self.shape} to {lengths}.")
        return self._derive(
            (self.__scry__.layout[0], self.dtype, new, self.__scry__.typed), self.nbytes
        )

    def untyped(self) -> Buffer[np.uint8]:
        """A view of the bytes, which any binding accepts."""
        return self._derive((self.__scry__.layout[0], BYTE, (self.nbytes,), False), self.nbytes)

    def overlaps(self, other: Buffer[Any]) -> bool:
        """Whether the two share any byte."""
        if not isinstance(other, Buffer):
            raise ArgumentError(f"overlaps takes a Buffer, not {type(other).__name__}.")
        return self.__scry__.span().overlaps(other.__scry__.span()) and bool(
            self.nbytes and other.nbytes
        )

    def free(self) -> None:
        """Give the memory back now. Work that already uses it is unaffected."""
        if self.__scry__.base is not None:
            raise ArgumentError("This buffer is a view. Free the buffer that it was made from.")
        self.__scry__.free()

    def __enter__(self) -> Self:
        self.__scry__.span()
        if self.__scry__.base is not None:
            raise ArgumentError("This buffer is a view, so `with` can't free it.")
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def __copy__(self) -> Buffer[T_co]:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Buffer[T_co]:
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("A Buffer lives on its device. Pickle buffer.download() instead.")

    def _derive(self, layout: Layout, nbytes: int) -> Buffer[Any]:
        return Buffer(self._device, self.__scry__.derive(layout, nbytes))

    def _pattern(self, value: object) -> bytes:
        """The bytes that `fill` repeats."""
        if self.dtype.names is not None and type(value) is int and not value:
            value = np.zeros((), self.dtype)
        pattern = convert(value, self.dtype, cast=False, what="the fill value")
        if pattern.ndim and pattern.shape != self.shape[-pattern.ndim :]:
            raise ArgumentError(
                f"A fill value of shape {pattern.shape} doesn't repeat over shape {self.shape}."
            )
        return raw(pattern).tobytes()

    def _check_shape(self, shape: tuple[int, ...], what: str) -> None:
        """Either side may be flat, but a transposed shape is surely a mistake."""
        if shape != self.shape and (prod(shape) != self.size or min(len(shape), self.ndim) > 1):
            raise ArgumentError(f"The buffer has shape {self.shape}, but {what} has shape {shape}.")

    def _check_out(self, out: object) -> None:
        if not isinstance(out, np.ndarray):
            raise ArgumentError(f"out must be a NumPy array, not {type(out).__name__}.")
        if out.dtype != self.dtype and not np.can_cast(self.dtype, out.dtype, "equiv"):
            raise ArgumentError(
                f"The buffer holds {describe(self.dtype)}, but out holds {describe(out.dtype)}."
            )
        self._check_shape(out.shape, "out")
        if not out.flags.writeable:
            raise ArgumentError("out is read-only.")


async def _download_after(ready: Event, buffer: Buffer[U], out: NDArray[U] | None) -> NDArray[U]:
    import asyncio

    await ready
    result = np.empty(buffer.shape, buffer.dtype) if out is None else out
    return await asyncio.to_thread(buffer.download, result)


def as_shape(shape: Any, *, allow_unknown: bool = False) -> tuple[int, ...]:
    try:
        items = shape if isinstance(shape, (tuple, list)) or np.ndim(shape) else (shape,)
        lengths = tuple(map(operator.index, items))
    except (TypeError, ValueError):
        raise ArgumentError(f"A shape is an int or a sequence of ints, not {shape!r}.") from None
    if lengths and min(lengths) < -allow_unknown:
        raise ArgumentError(f"A shape can't have a negative length: {lengths}.")
    if len(lengths) > _MAX_AXES or (0 in lengths and prod(filter(None, lengths)) >> 48 > 0):
        raise ArgumentError(f"No array can have the shape {lengths}.")
    return lengths
