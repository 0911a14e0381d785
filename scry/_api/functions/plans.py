"""A plan is all that a call does with leaves of certain kinds. This is what both sorts share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from scry._api.buffer import Buffer
from scry._api.functions.leaves import Kind, Path, Shape, Sort, nest
from scry._api.functions.libraries import Library, Part
from scry._compiler.ir.derivation import REFERENCES, Derivation
from scry._compiler.ir.gradients import Seed
from scry._compiler.ir.lowering.elements import PUSH, Place
from scry._compiler.spirv.reflect import Interface, Resource
from scry._compiler.spirv.types import Struct, Type, extent
from scry._runtime.calls.host_arrays import HostArrays
from scry._runtime.calls.launch import Launcher
from scry._runtime.calls.shortcuts import Shortcut
from scry._runtime.calls.signature import Signature
from scry._runtime.data import typecheck
from scry._runtime.data.layouts import DType, dtype_of, fields_of
from scry._runtime.grids import Grid
from scry._runtime.programs.compiled import Compiled
from scry._runtime.views import HasView
from scry.errors import UnsupportedError

Quick = Callable[[tuple[Any, ...]], Buffer[Any] | None]
"""A whole call, given its leaves. With None it has done nothing, as they aren't of its kinds."""


class Result(NamedTuple):
    path: Path
    """Its position among the results, and then its fields if a struct has been split."""
    shape: Shape
    dtype: DType


class Source(NamedTuple):
    """Where a leaf's floats are when the shader reads them."""

    place: Place
    size: int
    """Of all the memory at that place."""
    parts: tuple[Part, ...]
    bits: bool = False
    """See `Wanted`."""
    own: int = 0
    """The size of an element, if each invocation reads just its own."""


class Reversed(NamedTuple):
    """The kernel that a gradient is taken of, with the results' gradients in their place."""

    interface: Interface
    derivation: Derivation
    seeds: tuple[tuple[Place, Seed], ...]


class Runner:
    """What `Kernel` is to a user."""

    def __init__(self, compiled: Compiled) -> None:
        self._launcher = Launcher(compiled)
        self.shortcut: Shortcut = lambda groups, args, named: False

    def __call__(self, groups: Grid, args: tuple[Any, ...], named: dict[str, Any]) -> None:
        if not self.shortcut(groups, args, named):
            self.shortcut = self._launcher.launch(groups, args, named, self.shortcut)


class Plan(ABC):
    compiled: Compiled
    groups: Grid
    results: tuple[Result, ...]
    count: int
    """Of the results, before any is split."""
    shared: dict[object, Any]
    """Derived kernels, which serve the plans of many shapes."""

    def __init__(self, paths: Sequence[Path], kinds: Sequence[Kind]) -> None:
        self.kinds = kinds
        self.paths = list(paths)
        """With names in place of positions."""
        self.keywords: dict[int, tuple[Resource | None, bool]] = {}
        """The leaves that go to the shader's own blocks, with what `Signature.locate` says."""
        self.gradients: dict[object, Any] = {}

    @abstractmethod
    def forward(
        self, library: Library, leaves: Sequence[Any], outs: Sequence[Any] = ()
    ) -> list[Any]:
        """The results, in `outs` if those are given. They overlap no leaf."""

    def arranged(self, results: Sequence[Any]) -> Any:
        """As the user gets them."""
        whole = nest(zip((each.path for each in self.results), results, strict=True))
        return whole[0] if self.count == 1 else tuple(whole.values()) or None

    def quick(self, leaves: Sequence[Any]) -> Quick | None:
        """For leaves that are buffers and numbers, if those need no more than a dispatch."""
        return None

    @abstractmethod
    def reverse(self, seeds: Mapping[Path, Kind]) -> Reversed: ...

    @abstractmethod
    def reverse_arguments(
        self, library: Library, leaves: Sequence[Any], seeds: Mapping[Path, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """For that kernel. The positionals are the resources that its interface starts with."""

    def add_keywords(self, indexes: Sequence[int]) -> None:
        signature = Signature(self.compiled.name, self.compiled.interface)
        self.keywords = {at: signature.locate(self.paths[at][0]) for at in indexes}

    def leaves_at(self, place: Place) -> list[int]:
        located = self.keywords.items()
        return [at for at, (r, _) in located if ((r.set, r.binding) if r else PUSH) == place]

    def is_fixed(self, place: Place) -> bool:
        """Whether the plan itself says what is there, where no leaf does."""
        return False

    def writes(self) -> list[str]:
        """The arguments that a call changes."""
        return [self.paths[at][0] for at, (r, _) in self.keywords.items() if r and r.stores]

    def named(self, library: Library, leaves: Sequence[Any]) -> dict[str, Any]:
        given = []
        for at, (resource, whole) in self.keywords.items():
            leaf, path = leaves[at], self.paths[at]
            if library.owns(leaf) and not library.has_records:
                is_bound = resource and whole and len(path) == 1 and not resource.kind.by_value
                leaf = leaf if resource and resource.stores else library.bindable(leaf)
                leaf = leaf if is_bound else np.asarray(leaf.tolist(), self.kinds[at].dtype)
            given.append((path, leaf))
        return nest(given)

    def source(self, index: int, leaf: Any) -> Source | None:
        """None if the leaf holds no floats."""
        (resource, whole), kind, path = self.keywords[index], self.kinds[index], self.paths[index]
        if resource and resource.kind.opaque:
            return None
        if resource and resource.is_array:
            raise UnsupportedError(
                f"{self.compiled.name}: {resource} is an array of buffers, which has no gradient."
            )
        place = (resource.set, resource.binding) if resource else PUSH
        block = resource.blocks[0] if resource else self.compiled.interface.push
        assert block
        if resource and whole and len(path) == 1:
            on_device = kind.sort is Sort.ARRAY and not isinstance(leaf, np.ndarray)
            dtype, shape = kind.dtype, kind.shape
            if not (on_device or resource.kind.by_value):
                packed = HostArrays(self.compiled.name).add(resource, leaf).packed
                dtype, shape, on_device = packed.dtype, packed.shape, True
            if on_device or (kind.sort is Sort.ARRAY and typecheck.fits(resource, dtype, shape)):
                found = tuple(floats(path, dtype, 0, shape, kind))
                bits = dtype.kind == "f" or not block.typed
                return Source(place, prod(shape) * dtype.itemsize, found, bits) if found else None
        if isinstance(leaf, HasView):
            return Source(REFERENCES, 0, ())
        is_only = whole and len(path) == 1 and len(block.fields.members) == 1
        keys = [block.fields.members[0].name] if is_only else path[whole:]
        type_, offset = _member(block.fields, keys)
        found = tuple(floats(path, dtype_of(type_), offset, (), kind))
        return Source(place, extent(block.fields), found) if found else None


def _member(type_: Type, keys: Sequence[str]) -> tuple[Type, int]:
    offset = 0
    for key in keys:
        assert isinstance(type_, Struct)
        member = next(each for each in type_.members if each.name == key)
        type_, offset = member.type, offset + member.offset
    return type_, offset


def floats(
    path: Path, dtype: DType, offset: int, shape: Shape, given: Kind, strides: Shape | None = None
) -> Iterator[Part]:
    """The floats of an array of `dtype`, without any padding beyond the `given` value's shape."""
    if strides is None:
        strides = tuple(dtype.itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape)))
    base, inner = dtype.base, dtype.shape
    strides += tuple(base.itemsize * prod(inner[axis + 1 :]) for axis in range(len(inner)))
    shape += inner
    for name, (field, start) in fields_of(base).items():
        own = given.dtype[name] if name in (given.dtype.names or ()) else field
        kind = given._replace(dtype=own.base, shape=shape + own.shape)
        yield from floats((*path, name), field, offset + start, shape, kind, strides)
    if base.kind == "f" and given.dtype.kind in "fO" + "iub" * (given.sort is Sort.NUMBERS):
        if len(given.shape) <= len(shape) and given.sort is not Sort.OTHER:
            padded = shape[len(given.shape) :]
            if not padded or prod(given.shape) != prod(shape):
                shape, strides = given.shape, strides[: len(given.shape)]
            else:  # It was given flat.
                shape, strides = given.shape, (base.itemsize,)
        yield Part(path, base, offset, shape, strides)


def raw(array: Any) -> Any:
    """What a `plain_buffer` takes for it: a dispatch would repack NumPy's records."""
    if isinstance(array, np.ndarray):
        return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return array
