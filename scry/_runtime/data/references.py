"""Buffers as the values of references, in push constants and uniform blocks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from scry._compiler.spirv.kinds import STORAGE
from scry._compiler.spirv.reflect import Block, Resource
from scry._compiler.spirv.types import Array, Reference
from scry._runtime.data import typecheck
from scry._runtime.data.convert import show
from scry._runtime.views import HasView, View
from scry.errors import ArgumentError

_given: ContextVar[list[View]] = ContextVar("scry.references")


class _Target(Resource):
    """What a reference points to, in the form that a buffer's type is checked against."""

    def __str__(self) -> str:
        return f"the target of {self.name}"


def target_of(type_: Reference, name: str) -> Resource:
    fields = type_.target()
    only = fields.members[0].type if len(fields.members) == 1 else None
    block = Block((name,), only if isinstance(only, Array) else fields, fields, frozenset())
    return _Target(0, 0, STORAGE, writable=True, used=True, stores=True, blocks=(block,))


@contextmanager
def collected() -> Iterator[list[View]]:
    """The views that blocks which are packed meanwhile refer to, however deep in their values."""
    given: list[View] = []
    token = _given.set(given)
    try:
        yield given
    finally:
        _given.reset(token)


def is_only_member(resource: Resource, view: View) -> bool:
    """Whether a view is meant for a uniform block's one reference, and not as the block itself."""
    members = resource.blocks[0].fields.members
    if not (
        resource.kind.by_value and len(members) == 1 and isinstance(members[0].type, Reference)
    ):
        return False
    return view.nbytes > 16 or (view.typed and not typecheck.fits(resource, view.dtype, view.shape))


def address_for(type_: Reference, value: object, what: str) -> object:
    """`what` is the kernel's name, a colon and the member's. A number is an address already."""
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return value
    if not isinstance(value, HasView):
        raise ArgumentError(
            f"{what} is {type_}, which takes a Buffer or an address, not {show(value)}. "
            "Upload the data with scry.upload, or pass 0 for a null reference."
        )
    view = value.__scry__
    if view.lease.allocation is None:
        raise ArgumentError(f"{what} was given a buffer that was freed.")
    kernel, _, member = what.rpartition(": ")
    if view.typed:
        typecheck.check(kernel, target_of(type_, member), view.dtype, view.shape, "buffer")
    _given.get([]).append(view)
    return view.address()
