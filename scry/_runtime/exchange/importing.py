"""Other libraries' arrays as buffers: `scry.from_dlpack`, and tensors as a kernel's arguments."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from scry._backends import sharing
from scry._backends.base import HOST, Home
from scry._runtime import copies, selection, views
from scry._runtime.data.convert import checked_dtype
from scry._runtime.exchange import capsules
from scry._runtime.exchange.capsules import Tensor
from scry._runtime.exchange.exporting import DEFAULT_STREAM
from scry._runtime.runtime import Runtime
from scry._runtime.views import BYTE, HasView, View
from scry.errors import ArgumentError, ExchangeError


def from_dlpack(x: object, target: object, copy: bool | None) -> View:
    wanted = None if target is None else selection.resolve(target)
    if isinstance(x, HasView):
        view, obstacle = x.__scry__.derive(x.__scry__.layout, x.__scry__.nbytes), ""
    else:
        owner, tensor = _take(x, wanted)
        obstacle = "read-only" if tensor.read_only else "" if tensor.contiguous else "strided"
        if tensor.contiguous:
            view = _borrow(owner, tensor)
        elif copy is not False:
            return views.upload(wanted or owner, _gather(owner, tensor))
    if not obstacle and wanted not in (None, view.runtime):
        obstacle = f"in the memory of {view.runtime.info.id}"
    if obstacle and copy is False:
        raise ExchangeError(
            f"The array is {obstacle}, so it needs the copy that copy=False forbids."
        )
    return copies.duplicate(view, wanted or view.runtime) if obstacle or copy else view


def device_of(tensor: object) -> Runtime | None:
    """The one that a call on this tensor runs on. None for a tensor on the host."""
    home = _home(tensor)
    return None if home.kind == HOST else _device_at(home, None)


def borrow_interface(runtime: Runtime, array: Any) -> View:
    """A contiguous array on this GPU, whose work the caller orders."""
    interface = array.__cuda_array_interface__
    dtype, shape, home = np.dtype(array.dtype), tuple(array.shape), _home(array)
    return _borrow(runtime, Tensor(home, interface["data"][0], dtype, shape, None, False, array))


def is_tensor(value: object) -> bool:
    return hasattr(value, "__dlpack_device__") or hasattr(value, "__cuda_array_interface__")


class Tensors:
    """The arguments of one call that belong to other libraries."""

    def __init__(self, kernel: str, values: tuple[object, ...]) -> None:
        self._kernel = kernel
        self._values = values
        self._views: dict[tuple[object, ...], View] = {}
        self._streams: set[tuple[Runtime, int | None]] = set()

    def add(self, what: object, value: Any, written: bool) -> View | np.ndarray[Any, Any]:
        """A buffer over a tensor's own memory, or for one on the host, an array."""
        start = f"{self._kernel}: the tensor for {what}"
        try:
            if _home(value).kind == HOST:
                return np.from_dlpack(value)
            given = (each.__scry__.runtime for each in self._values if isinstance(each, HasView))
            wanted = next(given, None)
            owner, tensor = _take(value, wanted)
        except (BufferError, RuntimeError) as error:
            raise ArgumentError(f"{start} can't be shared: {error}") from error
        owner.refuse_in_graph("A tensor as an argument (unlike scry.from_dlpack(tensor))")
        if not tensor.contiguous:
            back = ", and copy the result back" * written
            raise ArgumentError(f"{start} isn't contiguous. Pass a contiguous copy{back}.")
        stream, immutable = _habits(value, tensor.home)
        if written and (tensor.read_only or immutable):
            raise ArgumentError(
                f"{start} is written, but is read-only. "
                "Pass scry.from_dlpack(tensor, copy=True), and take the result from that."
            )
        if not immutable:
            self._streams.add((owner, stream))
        key = (tensor.address, tensor.dtype, tensor.shape)
        if key not in self._views:
            self._views[key] = _borrow(owner, tensor)
        return self._views[key]

    def hand_back(self) -> None:
        """Make each tensor's own stream wait for the call."""
        for owner, stream in self._streams:
            owner.router.current()[0].precede(stream)


def _home(x: Any) -> Home:
    if hasattr(x, "__dlpack_device__"):
        return capsules.home(x.__dlpack_device__())
    if hasattr(x, "__cuda_array_interface__"):
        return sharing.home_of_cuda_pointer(x.__cuda_array_interface__["data"][0])
    raise ArgumentError(
        f"from_dlpack takes an array that has __dlpack__, not {type(x).__name__}. "
        "For other data, use scry.upload."
    )


def _take(x: Any, wanted: Runtime | None) -> tuple[Runtime, Tensor]:
    """An array's description, and the device whose current queue now follows the work on it."""
    home = _home(x)
    owner = _device_at(home, wanted)
    queue = owner.router.current()[0]
    if not hasattr(x, "__dlpack_device__"):
        interface = x.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise ExchangeError("A masked array can't be shared.")
        if interface.get("stream"):
            queue.follow(interface["stream"])
        address, read_only = interface["data"]
        dtype = checked_dtype(interface["typestr"])
        shape, strides = tuple(interface["shape"]), interface.get("strides")
        return owner, Tensor(home, address, dtype, shape, strides, read_only, x)
    try:
        capsule = x.__dlpack__(stream=queue.stream, max_version=capsules.VERSION)
    except TypeError:  # A producer from before DLPack 1.
        capsule = x.__dlpack__(stream=queue.stream)
    return owner, capsules.read(capsule)


def _device_at(home: Home, wanted: Runtime | None) -> Runtime:
    name = sharing.device_at(home)
    if name is None:
        raise ExchangeError(f"scry can't reach memory on {home}.")
    chosen = selection.chosen_runtime()
    fits = (
        each for each in (wanted, chosen) if each and not each.refusal and each.backend.home == home
    )
    return next(fits, None) or selection.resolve(name)


def _borrow(owner: Runtime, tensor: Tensor) -> View:
    if not tensor.nbytes:
        return views.allocate(owner, tensor.dtype, tensor.shape)
    view = views.borrow(owner, tensor.address, tensor.dtype, tensor.shape, tensor.owner)
    owner.router.claim(view.span())
    return view


def _gather(owner: Runtime, tensor: Tensor) -> np.ndarray[Any, Any]:
    """The elements of a strided tensor, on the host."""
    reaches = [(n - 1) * step for n, step in zip(tensor.shape, tensor.strides or (), strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    size = sum(map(abs, reaches)) + tensor.dtype.itemsize
    whole = replace(tensor, address=tensor.address - before, dtype=BYTE, shape=(size,))
    data = _borrow(owner, whole).download()
    return np.array(np.ndarray(tensor.shape, tensor.dtype, data, before, tensor.strides), order="C")


def _habits(value: Any, home: Home) -> tuple[int | None, bool]:
    """The stream that a tensor's library will use next, if it says, and whether it is immutable."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):  # Neither protocol carries PyTorch's stream.
        return torch.cuda.current_stream(home.number).cuda_stream or DEFAULT_STREAM, False
    interface = getattr(value, "__cuda_array_interface__", None)
    return (interface.get("stream"), interface["data"][1]) if interface else (None, False)
