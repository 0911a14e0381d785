"""`Kernel`: a compiled compute shader, and its dispatch."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, SupportsIndex

import numpy as np

from scry._compiler.spirv.kinds import KindName
from scry._compiler.spirv.types import runtime_array
from scry._runtime import grids
from scry._runtime.data.layouts import block_dtype, listed_dtype, push_dtype
from scry._runtime.programs.compiled import Compiled
from scry._runtime.programs.specialization import Key, Value
from scry._support.pickles import Versioned, public
from scry.errors import ArgumentError, UnsupportedError

if TYPE_CHECKING:
    from scry._api.buffer import Buffer
    from scry._api.device import Device
    from scry._api.function import Function
    from scry._compiler.frontends import Shader
    from scry._runtime.calls.launch import Launcher
    from scry._runtime.calls.shortcuts import Shortcut
    from scry._runtime.grids import Grid
    from scry._runtime.views import View

GridLike = SupportsIndex | Sequence[SupportsIndex]
PathLike = str | os.PathLike[str]
Defines = Mapping[str, str | int | float | None]

_ONE = (1, 1, 1)
_INTS = {int}
_MAX_VARIANTS = 64
_SMALL_GRID = 1 << 30  # Below this, ids surely fit.


@public
@dataclass(frozen=True)
class Binding(Versioned):
    """One slot of a kernel. `dtype` is that of an element, as `Kernel.dtype` gives it.

    It is uint8 for an element of 2 GiB or more, which NumPy can't describe: bind an untyped view.
    An image's is that of a texel, as the shader reads it. `count` is the length of an array of
    resources, or 0 if each call decides that.
    """

    name: str
    set: int
    binding: int
    kind: KindName
    writable: bool
    dtype: np.dtype[Any]
    count: int = 1


@public
class Kernel:
    """A compute shader from GLSL, WGSL, HLSL or Slang text, or SPIR-V; or PTX or CUDA C.

    It is immutable and picklable, and belongs to no device.
    """

    __slots__ = (
        "__scry__",
        "__weakref__",
        "_last_grid",
        "_launcher",
        "_shortcut",
        "_size",
        "_variants",
    )
    _last_grid: tuple[object, tuple[int, int, int]]

    def __init__(
        self,
        source: str | bytes,
        *,
        language: str | None = None,
        entry: str | None = None,
        defines: Defines | None = None,
        include_dirs: Iterable[PathLike] = (),
        constants: Mapping[Any, Any] | None = None,
        name: str | None = None,
        workgroup_size: GridLike | None = None,
        subgroup_size: SupportsIndex | None = None,
    ) -> None:
        given: dict[str, Any] = {"entry": entry, "defines": defines, "include_dirs": include_dirs}
        given |= {"language": language, "workgroup_size": workgroup_size}
        given |= {"subgroup_size": subgroup_size}
        self._hold(Compiled.from_source(source, constants, name, **given))

    @classmethod
    def from_file(
        cls,
        path: PathLike,
        *,
        language: str | None = None,
        entry: str | None = None,
        defines: Defines | None = None,
        include_dirs: Iterable[PathLike] = (),
        constants: Mapping[Any, Any] | None = None,
        name: str | None = None,
        workgroup_size: GridLike | None = None,
        subgroup_size: SupportsIndex | None = None,
    ) -> Self:
        """The language comes from the extension, and includes resolve beside the file."""
        given: dict[str, Any] = {"entry": entry, "defines": defines, "include_dirs": include_dirs}
        given |= {"language": language, "workgroup_size": workgroup_size}
        given |= {"subgroup_size": subgroup_size}
        return cls.__from_scry__(Compiled.from_file(path, constants, name, **given))

    @property
    def name(self) -> str:
        """What errors, profiles and debuggers call it."""
        return self.__scry__.name

    @property
    def entry(self) -> str:
        return self.__scry__.interface.entry

    @property
    def language(self) -> str:
        return self.__scry__.shader.language

    @property
    def bindings(self) -> tuple[Binding, ...]:
        """In (set, binding) order, which is the order of positional arguments.

        Where a source leaves a slot out, or uses two kinds of resource at one, scry numbers them
        all as they are declared.
        """
        return tuple(
            Binding(
                resource.name,
                resource.set,
                resource.binding,
                resource.kind.name,
                resource.writable,
                listed_dtype(resource.blocks[0]),
                resource.count,
            )
            for resource in self.__scry__.interface.resources
        )

    @property
    def push_constants(self) -> np.dtype[np.void] | None:
        """The push-constant block, with offsets counted from byte 0."""
        return push_dtype(self.__scry__.interface.push) if self.__scry__.interface.push else None

    @property
    def workgroup_size(self) -> Grid:
        return self._size

    @property
    def subgroup_size(self) -> int | None:
        """The size that it requires, if any."""
        return self.__scry__.shader.subgroup_size

    @property
    def constants(self) -> Mapping[Key, Value | None]:
        """Each constant's value, by name, or by id if it has no name. None if it is unset."""
        return MappingProxyType(self.__scry__.specialized.values)

    @property
    def requires(self) -> frozenset[str]:
        """The features that a device needs, for `scry.device(requires=...)`."""
        return self.__scry__.interface.requires

    @property
    def spirv(self) -> bytes:
        """The module, with this kernel's constants as its defaults."""
        if self.__scry__.shader.traits.hand_written:
            raise UnsupportedError(f"{self.name} is written in {self.language}, so has no SPIR-V.")
        return self.__scry__.specialized.spirv

    def ptx(self, arch: str = "sm_80") -> str:
        """The PTX that a CUDA device of this architecture would run. It needs no GPU."""
        from scry._runtime.programs import ptx_text

        return ptx_text.text(self.__scry__.programs, arch)

    def dtype(self, name: str, count: int | None = None) -> np.dtype[Any]:
        """The dtype of a binding's element, padded as in the shader.

        For a header followed by a runtime array, the whole block with `count` elements.
        """
        if not isinstance(name, str):
            raise ArgumentError(f"{self.name}: a binding's name is a str, not {name!r}.")
        blocks = [
            block for resource in self.__scry__.interface.resources for block in resource.blocks
        ]
        if named := [block for block in blocks if name in block.names]:
            if count is None:
                return block_dtype(named[0])
            # A block that ends in `T v[1]` has an alias that ends in a runtime array.
            block = max(named, key=lambda alias: runtime_array(alias.fields) is not None)
            return block_dtype(block, grids.count_of(count, f"{self.name}: count"))
        if self.__scry__.interface.push and name in self.__scry__.interface.push.names:
            return push_dtype(self.__scry__.interface.push)
        known = ", ".join(block.names[0] for block in blocks) or "none"
        raise ArgumentError(f"{self.name}: there is no binding {name!r}. It has: {known}.")

    def specialize(self, constants: Mapping[Any, Any] | None = None, /, **named: Any) -> Self:
        """This kernel with other values for some constants. The mapping also takes ids."""
        own = self.__scry__
        given = own.with_constants(constants, named)
        key = repr(sorted(given.items(), key=repr))
        variant = self._variants.get(key)
        if variant is None:
            variant = self.__from_scry__(Compiled(own.name, own.shader, own.module, given))
            if len(self._variants) >= _MAX_VARIANTS:
                self._variants.clear()
            self._variants[key] = variant
        return variant

    def prepare(self, device: Device | str | None = None) -> Self:
        """Build the pipeline now, rather than in the first dispatch."""
        from scry._runtime.selection import resolve

        self.__scry__.programs.prepare(resolve(device))
        return self

    def dispatch(self, invocations: GridLike, /, *args: Any, **named: Any) -> None:
        """Run at least this many invocations, in whole workgroups. It returns before they end."""
        last, groups = self._last_grid  # Only one that can't change is remembered.
        if invocations is not last:
            size = self._size
            if type(invocations) is int and 0 < invocations < _SMALL_GRID:
                groups = ((invocations - 1) // size[0] + 1, 1, 1)
                self._last_grid = invocations, groups
            else:
                groups = grids.workgroups(self.__scry__.name, invocations, size, size)
                if type(invocations) is tuple and _INTS.issuperset(map(type, invocations)):
                    self._last_grid = invocations, groups
        shortcut = self._shortcut
        if not shortcut(groups, args, named):
            self._launch(groups, args, named)

    def dispatch_groups(self, groups: GridLike, /, *args: Any, **named: Any) -> None:
        """Run this many workgroups."""
        if type(groups) is int and 0 < groups * self._size[0] < _SMALL_GRID:
            counts = (groups, 1, 1)
        else:
            counts = grids.workgroups(self.__scry__.name, groups, _ONE, self._size)
        shortcut = self._shortcut
        if not shortcut(counts, args, named):
            self._launch(counts, args, named)

    def dispatch_indirect(self, buffer: Buffer[Any], /, *args: Any, **named: Any) -> None:
        """Run as many workgroups as the first three uint32 of `buffer` say when its turn comes."""
        from scry._runtime.calls.indirect import check_counts

        self._launch(check_counts(self.name, buffer), args, named)

    def function(
        self, outputs: Mapping[str, str | Callable[..., Any]], invocations: Any = None
    ) -> Function:
        """This kernel as a `Function`, which allocates and returns the bindings in `outputs`.

        Each maps to the name of an argument to be shaped like, or to a callable from the arguments,
        by name, to a shape. `invocations` is a grid or such a callable. By default there is one
        for each element of the first output.
        """
        from scry._api.function import Function
        from scry._api.functions.whole import WholeKernel

        return Function.__from_scry__(WholeKernel(self.__scry__, outputs, invocations))

    def __repr__(self) -> str:
        parts = [f"{r.name}: {r.type_of(r.blocks[0])}" for r in self.__scry__.interface.resources]
        if self.__scry__.interface.push:
            parts += (f"{m.name}: {m.type}" for m in self.__scry__.interface.push.fields.members)
        facts = [f"{self.name}({', '.join(parts)})", self.language, f"workgroup {self._size}"]
        facts += (f"{key}={value}" for key, value in self.constants.items())
        return f"<Kernel {', '.join(facts)}>"

    def __getstate__(self) -> dict[str, Any]:
        from scry._runtime.programs import pickled

        return pickled.encode(self.__scry__.shader, self.__scry__.specialized.given, self.name)

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        from scry._runtime.programs import pickled

        self._hold(Compiled.of(*pickled.decode(state)))

    @classmethod
    def __from_scry__(cls, compiled: Compiled) -> Self:
        kernel = object.__new__(cls)
        kernel._hold(compiled)
        return kernel

    @classmethod
    def _from_shader(cls, shader: Shader, constants: object, name: str | None) -> Self:
        """Pickles from release 0.1.0 call this by name."""
        return cls.__from_scry__(Compiled.of(shader, constants, name))

    def _hold(self, compiled: Compiled) -> None:
        self.__scry__ = compiled
        self._size = compiled.interface.workgroup_size
        self._last_grid = 1, _ONE
        self._launcher: Launcher | None = None
        self._shortcut: Shortcut = _miss
        self._variants: dict[str, Self] = {}

    def _launch(self, grid: Grid | View, args: tuple[Any, ...], named: dict[str, Any]) -> None:
        if self._launcher is None:  # Making a kernel imports nothing that has to do with devices.
            from scry._runtime.calls.launch import Launcher

            self._launcher = Launcher(self.__scry__)
        self._shortcut = self._launcher.launch(grid, args, named, self._shortcut)


def _miss(groups: Grid, args: tuple[Any, ...], named: Mapping[str, Any], /) -> bool:
    """The shortcut of a kernel that has none yet."""
    return False
