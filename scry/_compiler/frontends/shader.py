"""What a compile produces."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from scry._compiler.frontends.languages import LANGUAGES, Language


@dataclass(frozen=True)
class Override:
    """A WGSL `override` declaration."""

    name: str
    id: int | None
    dtype: str  # NumPy's name for the type
    value: bool | int | float | None  # given, or the evaluated default; None while unset
    required: bool  # it has no value, and the entry needs one


@dataclass(frozen=True)
class Shader:
    """A compiled shader. It is self-contained: nothing rereads a file."""

    language: str  # a key of `LANGUAGES`
    file: str  # the main file, as errors and OpLine name it
    spirv: bytes = field(repr=False)  # little-endian; stand-ins take the place of unset overrides
    entry: str | None
    entries: tuple[str, ...] = ()
    # The text of the main file, then of each include, by the name in OpLine.
    sources: Mapping[str, str] = field(default_factory=dict, repr=False)
    wgsl: str | None = field(default=None, repr=False)  # preprocessed, in naga's dialect
    overrides: tuple[Override, ...] = ()
    # For each line of `wgsl`: the position of its file in `sources`, and its line there.
    lines: tuple[tuple[int, int], ...] = field(default=(), repr=False)
    applied: Mapping[str, float] = field(default_factory=dict)  # the overrides set in `spirv`
    ptx: Mapping[str, str] = field(default_factory=dict, repr=False)  # from a bundle, by key
    subgroup_size: int | None = None  # what the source or the user requires

    @property
    def traits(self) -> Language:
        """Its language's row in the table."""
        return LANGUAGES[self.language]
