"""What code is generated from: a program, and the generator itself."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache as memoize
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from scry._support import cache

if TYPE_CHECKING:
    from scry._compiler.spirv.module import Module


class Slot(Protocol):
    @property
    def set(self) -> int: ...
    @property
    def binding(self) -> int: ...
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


@memoize
def generator_stamp() -> str:
    """Changes with the generators, so that the cache never outlives a fix."""
    package = Path(__file__).parents[1]
    files = sorted(path for part in ("codegen", "ir") for path in (package / part).rglob("*.py"))
    return cache.key(*(path.read_bytes() for path in files))
