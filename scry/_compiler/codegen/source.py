"""What code is generated from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from scry._compiler.ir.derivation import Derivation
    from scry._compiler.spirv.images import Emulation
    from scry._compiler.spirv.kinds import Kind
    from scry._compiler.spirv.module import Module


class Slot(Protocol):
    @property
    def set(self) -> int: ...
    @property
    def binding(self) -> int: ...
    @property
    def kind(self) -> Kind: ...
    @property
    def stores(self) -> bool: ...


class Source(Protocol):
    """What is needed of a backend's `Program`."""

    @property
    def key(self) -> str: ...
    @property
    def module(self) -> Module: ...
    @property
    def slots(self) -> Sequence[Slot]: ...
    @property
    def push_size(self) -> int: ...
    @property
    def has_references(self) -> bool: ...
    @property
    def emulation(self) -> Emulation | None: ...
    @property
    def derivation(self) -> Derivation | None: ...
