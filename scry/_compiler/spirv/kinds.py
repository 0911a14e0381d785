"""The kinds of binding, and what differs between them.

A kind is a row here, and a row in each backend's table of its own descriptor or binding types.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

KindName = Literal["storage", "uniform"]


@dataclass(frozen=True)
class Kind:
    """The fields that end in `_limit` hold the name of a field of `Limits`."""

    name: KindName
    """As `Binding.kind` gives it."""
    by_value: bool
    """Whether a call may give it as plain values. Then it is read-only, and of a fixed size."""
    count_limit: str
    """How many a kernel may have, with each element of an array counted."""
    size_limit: str
    """How many bytes one may hold."""
    alignment_limit: str
    """At which offsets of a buffer one may start."""


STORAGE = Kind(
    "storage",
    by_value=False,
    count_limit="storage_bindings",
    size_limit="storage_binding_size",
    alignment_limit="storage_alignment",
)
UNIFORM = Kind(
    "uniform",
    by_value=True,
    count_limit="uniform_bindings",
    size_limit="uniform_binding_size",
    alignment_limit="uniform_alignment",
)
KINDS = (STORAGE, UNIFORM)
