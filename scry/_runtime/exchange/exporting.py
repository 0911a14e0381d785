"""Buffers for other libraries: `__dlpack__` and `__cuda_array_interface__`."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from scry._backends import sharing
from scry._backends.base import CUDA, HOST, Home, Shared
from scry._runtime import copies, selection
from scry._runtime.exchange import capsules
from scry._runtime.exchange.capsules import Tensor
from scry.errors import ArgumentError, ExchangeError

if TYPE_CHECKING:
    from scry._runtime.views import View

DEFAULT_STREAM = 1  # CUDA's, in both protocols.

_ON_HOST = Home(HOST, 0)
_NO_ORDERING = -1

# A consumer of the CUDA array interface holds only the Buffer, which must then outlast `free`.
_kept: weakref.WeakKeyDictionary[View, object] = weakref.WeakKeyDictionary()


def home(view: View) -> Home:
    """A buffer that can't be shared goes to the host, as a copy."""
    shared = _share(view)
    return shared.home if shared else _ON_HOST


def capsule(
    view: View,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    capsules.check_dtype(view.dtype)
    shared = _share(view)
    target = home(view) if dl_device is None else Home(*map(int, dl_device))
    _check_stream(stream, target)
    in_place = shared is not None and shared.home == target
    if copy is False and not in_place:
        raise ExchangeError(
            f"Memory of {view.runtime.info.id} can't be shared with {target}, and copy=False "
            "forbids a copy."
        )
    if in_place:
        tensor = _lend(copies.duplicate(view, view.runtime) if copy else view, stream)
    elif target == _ON_HOST:
        array = view.download()
        tensor = Tensor(_ON_HOST, array.ctypes.data, array.dtype, array.shape, None, False, array)
    elif name := sharing.device_at(target):
        tensor = _lend(copies.duplicate(view, selection.resolve(name)), stream)
    else:
        raise ExchangeError(f"scry can't put a tensor on {target}.")
    versioned = max_version is not None and max_version[0] >= capsules.VERSION[0]
    return capsules.write(tensor, versioned=versioned, copied=bool(copy or not in_place))


def cuda_array_interface(view: View) -> dict[str, Any]:
    if view.lease.allocation is None or home(view).kind != CUDA:
        raise AttributeError(f"CUDA can't reach {view!r}, so it has no __cuda_array_interface__.")
    stream = view.runtime.router.current()[0].stream
    tensor = _lend(view, stream)
    _kept[view] = tensor.owner
    return {
        "version": 3,
        "data": (tensor.address if view.nbytes else 0, False),
        "shape": view.shape,
        "strides": None,
        "typestr": view.dtype.str,
        "descr": view.dtype.descr,
        "stream": stream,
    }


def _share(view: View) -> Shared | None:
    return sharing.share(view.runtime.backend, view.lease, view.span())


def _lend(view: View, stream: int | None) -> Tensor:
    """The buffer's own memory, with the work on it ordered before that of `stream`."""
    runtime, lease, shared = view.runtime, view.lease, _share(view)
    if shared is None:
        raise ExchangeError(f"{view!r} can't be shared.")
    runtime.refuse_in_graph("An export")
    span = view.span()
    span.allocation.base = shared.address - span.offset
    queue = runtime.router.claim(span)
    if stream != _NO_ORDERING:
        queue.precede(stream or DEFAULT_STREAM)
    lease.exported = True
    owner = (lease, shared.keeper)
    return Tensor(shared.home, shared.address, view.dtype, view.shape, None, False, owner)


def _check_stream(stream: object, target: Home) -> None:
    if stream is None or stream == _NO_ORDERING:
        return
    if target.kind != CUDA:
        raise ArgumentError(f"{target} has no streams, so stream must be None, not {stream!r}.")
    if not isinstance(stream, int) or not 0 < stream < 1 << 64:
        raise ArgumentError(
            f"stream is a CUDA stream's handle, 1 for the default stream, 2 for the thread's own, "
            f"or -1 for no ordering; not {stream!r}."
        )
