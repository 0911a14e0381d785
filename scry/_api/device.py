"""`Device`: an open device, and the ways to get one."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NoReturn, Self, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scry._api.buffer import Buffer, KnownType, ShapeLike, U, as_shape
from scry._api.event import Event
from scry._api.graph import Graph
from scry._api.memory import Memory
from scry._api.stream import Stream
from scry._api.timer import Timer
from scry._runtime import host_memory, selection, views
from scry._runtime.data.convert import NUMBERS, as_array, checked_dtype, convert
from scry._runtime.runtime import HasRuntime, Runtime
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._api.image import Image
    from scry._backends.info import DeviceInfo

_shared: dict[str, Device] = {}  # By id, so that a name gives the same object each time.


def devices() -> list[DeviceInfo]:
    """Every device of every backend that works here. A card shows once for each backend."""
    return selection.all_devices()


def gpu_count() -> int:
    """How many real GPUs there are, each counted once however many backends see it."""
    return selection.count_gpus()


def device(
    name: str | DeviceInfo | None = None,
    *,
    requires: Iterable[str] = (),
    prefer: Iterable[str] | str | None = None,
    **options: Any,
) -> Device:
    """The device of this name, or the default one. With options, a device of its own."""
    return Device(selection.select(name, requires, prefer, **options))


def default_device() -> Device:
    runtime = selection.default_runtime()
    return runtime.handle() or Device(runtime)


class Device(HasRuntime):
    """An open device. Get one from `scry.device()`; `with device:` makes it the default."""

    def __new__(cls, runtime: Runtime) -> Self:
        """The one object that stands for a runtime."""
        if not isinstance(runtime, Runtime):
            raise ArgumentError(f"Call scry.device({runtime!r}), not scry.Device, to open one.")
        with runtime.lock:
            self: Self | None = runtime.handle()
            if self is None:
                self = super().__new__(cls)
                self.__scry__, runtime.handle = runtime, weakref.ref(self)
                if selection.is_shared(runtime):
                    _shared[runtime.info.id] = self
        return self

    @property
    def info(self) -> DeviceInfo:
        return self.__scry__.info

    @property
    def memory(self) -> Memory:
        return Memory(self.__scry__)

    def __repr__(self) -> str:
        closed = ", closed" if self.__scry__.refusal else ""
        return f"<Device {self.info.id}: {self.info.name}{closed}>"

    @overload
    def upload(self, data: NDArray[U], dtype: None = None) -> Buffer[U]: ...
    @overload
    def upload(self, data: NDArray[np.generic], dtype: None = None) -> Buffer[np.generic]: ...  # type: ignore[overload-cannot-match]
    @overload
    def upload(self, data: object, dtype: type[U] | np.dtype[U]) -> Buffer[U]: ...
    @overload
    def upload(self, data: object, dtype: KnownType) -> Buffer[np.generic]: ...  # type: ignore[overload-cannot-match]
    @overload
    def upload(self, data: object, dtype: DTypeLike | None = None) -> Buffer[Any]: ...
    def upload(self, data: object, dtype: DTypeLike | None = None) -> Buffer[Any]:
        """A new buffer holding `data`. With a `dtype` it is cast, repacked by name and padded."""
        if dtype is None:
            data = as_array(data)
            dtype = data.dtype
        array = convert(data, checked_dtype(dtype), cast=True)
        return Buffer(self, views.upload(self.__scry__, array))

    @overload
    def empty(self, shape: ShapeLike, dtype: type[U] | np.dtype[U]) -> Buffer[U]: ...
    @overload
    def empty(self, shape: ShapeLike, dtype: KnownType) -> Buffer[np.generic]: ...  # type: ignore[overload-cannot-match]
    @overload
    def empty(self, shape: ShapeLike, dtype: DTypeLike) -> Buffer[Any]: ...
    def empty(self, shape: ShapeLike, dtype: DTypeLike) -> Buffer[Any]:
        """A new buffer, which may hold old data."""
        lengths = (shape,) if type(shape) is int and shape >= 0 else as_shape(shape)
        if type(dtype) is type and dtype in NUMBERS:
            return Buffer(self, views.allocate(self.__scry__, NUMBERS[dtype], lengths))
        element = checked_dtype(dtype)
        return Buffer(self, views.allocate(self.__scry__, element.base, lengths + element.shape))

    @overload
    def zeros(self, shape: ShapeLike, dtype: type[U] | np.dtype[U]) -> Buffer[U]: ...
    @overload
    def zeros(self, shape: ShapeLike, dtype: KnownType) -> Buffer[np.generic]: ...  # type: ignore[overload-cannot-match]
    @overload
    def zeros(self, shape: ShapeLike, dtype: DTypeLike) -> Buffer[Any]: ...
    def zeros(self, shape: ShapeLike, dtype: DTypeLike) -> Buffer[Any]:
        """A new buffer of zeros."""
        buffer = self.empty(shape, dtype)
        view, runtime = buffer.__scry__, self.__scry__
        if view.nbytes:  # The allocation always has room for the rest of the last word.
            runtime.queue.fill(view.span().part(0, (view.nbytes + 3) & -4), 0)
            runtime.router.catch_up()
        return buffer

    @overload
    def host_array(self, shape: ShapeLike, dtype: type[U] | np.dtype[U]) -> NDArray[U]: ...
    @overload
    def host_array(self, shape: ShapeLike, dtype: DTypeLike) -> NDArray[Any]: ...
    def host_array(self, shape: ShapeLike, dtype: DTypeLike) -> NDArray[Any]:
        """A NumPy array, which may hold old data, that this device uploads and downloads directly.

        It stays valid after the device is closed.
        """
        element = checked_dtype(dtype)
        return host_memory.allocate(self.__scry__, element.base, as_shape(shape) + element.shape)

    def image(
        self, data: object, format: str | None = None, *, kind: str = "2d", levels: int | str = 1
    ) -> Image:
        """A new image from an array, a tensor or a buffer. Further levels are generated."""
        from scry._api.image import Image
        from scry._runtime.images import sources

        return Image(self, sources.create(self.__scry__, data, format, kind, levels))

    def empty_image(
        self, size: ShapeLike, format: str, *, kind: str = "2d", levels: int | str = 1
    ) -> Image:
        """A new image, which may hold old data. `size` is in NumPy's order, without channels."""
        from scry._api.image import Image
        from scry._runtime.images import sources

        return Image(self, sources.empty(self.__scry__, as_shape(size), format, kind, levels))

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait for all work so far, on every stream. Past `timeout` seconds, raise TimeoutError."""
        self.__scry__.synchronize(timeout)

    def record(self) -> Graph:
        """`with device.record() as graph:` captures work, to run with `graph.replay()`."""
        return Graph(self.__scry__)

    def stream(self) -> Stream:
        """`with device.stream() as stream:` holds work that may overlap other streams' work."""
        return Stream(self.__scry__)

    def timer(self) -> Timer:
        """`with device.timer() as timer:` measures the work inside by the device's clock."""
        return Timer(self.__scry__)

    def event(self) -> Event:
        """The point after the work so far on the current stream."""
        runtime = self.__scry__
        runtime.refuse_in_graph("An event")
        return Event(runtime, runtime.queue.mark())

    def close(self) -> None:
        """Wait for all work and release the device. Its buffers raise from then on."""
        self.__scry__.close()

    def __enter__(self) -> Self:
        self.__scry__.check()
        selection.entered.enter(self, self.__scry__)
        return self

    def __exit__(self, *exception: object) -> None:
        selection.entered.leave(self)

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(
            f"A Device belongs to its process. Call scry.device({self.info.id!r}) in the other one."
        )
