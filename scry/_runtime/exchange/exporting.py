"""Buffers for other libraries: `__dlpack__` and `__cuda_array_interface__`."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from scry._backends import sharing
from scry._backends.base import CUDA, HOST, Home, Shared
from scry._runtime.exchange import capsules
from scry._runtime.exchange.capsules import Tensor
from scry.errors import ArgumentError, ExchangeError

if TYPE_CHECKING:
    from scry._api.buffer import Buffer

DEFAULT_STREAM = 1  # CUDA's, in both protocols.

_ON_HOST = Home(HOST, 0)
_NO_ORDERING = -1

# A consumer of the CUDA array interface holds only the Buffer, which must then outlast `free`.
_kept: weakref.WeakKeyDictionary[Buffer[Any], object] = weakref.WeakKeyDictionary()


def home(buffer: Buffer[Any]) -> Home:
    """A buffer that can't be shared goes to the host, as a copy."""
    shared = _share(buffer)
    return shared.home if shared else _ON_HOST


def capsule(
    buffer: Buffer[Any],
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    capsules.check_dtype(buffer.dtype)
    shared = _share(buffer)
    target = home(buffer) if dl_device is None else Home(*map(int, dl_device))
    _check_stream(stream, target)
    in_place = shared is not None and shared.home == target
    if copy is False and not in_place:
        raise ExchangeError(
            f"Memory of {buffer.device.info.id} can't be shared with {target}, and copy=False "
            "forbids a copy."
        )
    if in_place:
        tensor = _lend(buffer.copy() if copy else buffer, stream)
    elif target == _ON_HOST:
        array = buffer.download()
        tensor = Tensor(_ON_HOST, array.ctypes.data, array.dtype, array.shape, None, False, array)
    elif name := sharing.device_at(target):
        tensor = _lend(buffer.to(name), stream)
    else:
        raise ExchangeError(f"scry can't put a tensor on {target}.")
    versioned = max_version is not None and max_version[0] >= capsules.VERSION[0]
    return capsules.write(tensor, versioned=versioned, copied=bool(copy or not in_place))


def cuda_array_interface(buffer: Buffer[Any]) -> dict[str, Any]:
    if buffer._lease.allocation is None or home(buffer).kind != CUDA:
        raise AttributeError(f"CUDA can't reach {buffer!r}, so it has no __cuda_array_interface__.")
    stream = buffer.device._router.current()[0].stream
    tensor = _lend(buffer, stream)
    _kept[buffer] = tensor.owner
    return {
        "version": 3,
        "data": (tensor.address if buffer.nbytes else 0, False),
        "shape": buffer.shape,
        "strides": None,
        "typestr": buffer.dtype.str,
        "descr": buffer.dtype.descr,
        "stream": stream,
    }


def _share(buffer: Buffer[Any]) -> Shared | None:
    return sharing.share(buffer.device._backend, buffer._lease, buffer._span())


def _lend(buffer: Buffer[Any], stream: int | None) -> Tensor:
    """The buffer's own memory, with the work on it ordered before that of `stream`."""
    device, lease, shared = buffer.device, buffer._lease, _share(buffer)
    if shared is None:
        raise ExchangeError(f"{buffer!r} can't be shared.")
    device._refuse_in_graph("An export")
    span = buffer._span()
    span.allocation.base = shared.address - span.offset
    queue = device._router.claim(span)
    if stream != _NO_ORDERING:
        queue.precede(stream or DEFAULT_STREAM)
    lease.exported = True
    owner = (lease, shared.keeper)
    return Tensor(shared.home, shared.address, buffer.dtype, buffer.shape, None, False, owner)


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
