"""The kinds of binding, and what differs between them.

A kind is a row here, and a row in each backend's table of its own descriptor or binding types.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

KindName = Literal[
    "storage", "uniform", "storage_image", "sampled_image", "combined_image", "sampler"
]


@dataclass(frozen=True)
class Kind:
    """The fields that end in `_limit` hold the name of a field of `Limits`."""

    name: KindName
    """As `Binding.kind` gives it."""
    by_value: bool
    """Whether a call may give it as plain values. Then it is read-only, and of a fixed size."""
    count_limit: str = ""
    """How many a kernel may have, with each element of an array counted."""
    size_limit: str = ""
    """How many bytes one may hold."""
    alignment_limit: str = ""
    """At which offsets of a buffer one may start."""
    has_image: bool = False
    has_sampler: bool = False

    @property
    def opaque(self) -> bool:
        """Whether it is no buffer. Such a kind has no limits: past a device's, it is emulated."""
        return self.has_image or self.has_sampler

    def __reduce__(self) -> str:
        return self.name.upper()  # Kinds are compared by identity.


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
STORAGE_IMAGE = Kind("storage_image", by_value=False, has_image=True)
SAMPLED_IMAGE = Kind("sampled_image", by_value=False, has_image=True)
COMBINED_IMAGE = Kind("combined_image", by_value=False, has_image=True, has_sampler=True)
SAMPLER = Kind("sampler", by_value=False, has_sampler=True)
BUFFER_KINDS = (STORAGE, UNIFORM)
