"""Where other libraries can reach a backend's memory, and which device can reach theirs."""

from __future__ import annotations

import os
import weakref

from scry._backends.base import CUDA, HOST, Backend, Home, Shared, Span
from scry._backends.pool import Lease
from scry.errors import DeviceError

_DEVICES = {HOST: "cpu", CUDA: "cuda:{}"}

# What was mapped into CUDA for a lease: its home, the block's address there, and the mapping.
_mapped: weakref.WeakKeyDictionary[Lease, Shared | None] = weakref.WeakKeyDictionary()


def share(backend: Backend, lease: Lease, span: Span) -> Shared | None:
    """The span in the backend's own terms, or else mapped into CUDA, or else None."""
    if shared := backend.share(span):
        return shared
    if lease not in _mapped:
        _mapped[lease] = _map(backend, span)
    block = _mapped[lease]
    return block and block._replace(address=block.address + span.offset)


def device_at(home: Home) -> str | None:
    """The name of the device that can use memory there in place."""
    name = _DEVICES.get(home.kind)
    return name and name.format(home.number)


def home_of_cuda_pointer(address: int) -> Home:
    from scry._backends.cuda.driver import api, call

    attribute = api().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return Home(CUDA, int(call("cuPointerGetAttribute", attribute, address)) if address else 0)


def _map(backend: Backend, span: Span) -> Shared | None:
    exported = backend.export(span.allocation.block)
    if exported is None:
        return None
    from scry._backends.cuda.memory import Imported
    from scry._backends.cuda.properties import ordinal_of

    try:
        ordinal = ordinal_of(exported.device_uuid)
        if ordinal is None:
            return None
        imported = Imported(ordinal, exported)
        return Shared(Home(CUDA, ordinal), imported.address, imported)
    except DeviceError:  # No CUDA here, or none that takes this memory.
        return None
    finally:
        os.close(exported.fd)
