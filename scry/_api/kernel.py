"""`Kernel`: a compiled compute shader, and its dispatch."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, cast

import numpy as np

from scry._compiler.frontends import Shader, compile_file, compile_shader, languages, options
from scry._compiler.frontends.validation.cached import parse_untrusted
from scry._compiler.spirv.kinds import KindName
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.reflect import reflect
from scry._compiler.spirv.types import runtime_array
from scry._runtime.calls import grids
from scry._runtime.data.layouts import block_dtype, listed_dtype, push_dtype
from scry._runtime.programs import specialization
from scry._runtime.programs.specialization import Key, Value
from scry._support.pickles import Versioned, public
from scry.errors import ArgumentError, UnsupportedError

if TYPE_CHECKING:
    from scry._api.buffer import Buffer
    from scry._api.device import Device
    from scry._runtime.calls.grids import Grid
    from scry._runtime.calls.launch import Launcher
    from scry._runtime.calls.signature import Plan
    from scry._runtime.programs.hand_written import HandWrittenShader

GridLike = SupportsIndex | Sequence[SupportsIndex]
PathLike = str | os.PathLike[str]
Defines = Mapping[str, str | int | float | None]

_ONE = (1, 1, 1)
_MAX_VARIANTS = 64
_SMALL_GRID = 1 << 30  # Below this, ids surely fit.


@public
@dataclass(frozen=True)
class Binding(Versioned):
    """One slot of a kernel. `dtype` is that of an element, as `Kernel.dtype` gives it.

    It is uint8 for an element of 2 GiB or more, which NumPy can't describe: bind an untyped view.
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
    """A compute shader from GLSL or WGSL text, or SPIR-V bytes; or PTX or CUDA C, for CUDA.

    It is immutable and picklable, and belongs to no device.
    """

    __slots__ = (
        "__weakref__",
        "_interface",
        "_launcher_made",
        "_module",
        "_name",
        "_plans",
        "_shader",
        "_size",
        "_specialized",
        "_variants",
    )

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
    ) -> None:
        given: dict[str, Any] = {"entry": entry, "defines": defines, "include_dirs": include_dirs}
        self._load(_compile(source, None, language, workgroup_size, given), constants, name)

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
    ) -> Self:
        """The language comes from the extension, and includes resolve beside the file."""
        given: dict[str, Any] = {"entry": entry, "defines": defines, "include_dirs": include_dirs}
        options.path_text(path, "path")
        shader = _compile(None, path, language, workgroup_size, given)
        if name is None:
            stem = os.path.basename(os.fsdecode(path)).partition(".")[0]
            name = f"{stem}.{shader.entry}" if len(shader.entries) > 1 else stem
        return cls._from_shader(shader, constants, name)

    @property
    def name(self) -> str:
        """What errors, profiles and debuggers call it."""
        return self._name

    @property
    def entry(self) -> str:
        return self._interface.entry

    @property
    def language(self) -> str:
        return self._shader.language

    @property
    def bindings(self) -> tuple[Binding, ...]:
        """In (set, binding) order, which is the order of positional arguments."""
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
            for resource in self._interface.resources
        )

    @property
    def push_constants(self) -> np.dtype[np.void] | None:
        """The push-constant block, with offsets counted from byte 0."""
        return push_dtype(self._interface.push) if self._interface.push else None

    @property
    def workgroup_size(self) -> Grid:
        return self._size

    @property
    def constants(self) -> Mapping[Key, Value | None]:
        """Each constant's value, by name, or by id if it has no name. None if it is unset."""
        return MappingProxyType(self._specialized.values)

    @property
    def requires(self) -> frozenset[str]:
        """The features that a device needs, for `scry.device(requires=...)`."""
        return self._interface.requires

    @property
    def spirv(self) -> bytes:
        """The module, with this kernel's constants as its defaults."""
        if self._shader.traits.hand_written:
            raise UnsupportedError(f"{self._name} is written in {self.language}, so has no SPIR-V.")
        return self._specialized.spirv

    def ptx(self, arch: str = "sm_80") -> str:
        """The PTX that a CUDA device of this architecture would run. It needs no GPU."""
        from scry._runtime.programs import ptx_text

        return ptx_text.text(self, arch)

    def dtype(self, name: str, count: int | None = None) -> np.dtype[Any]:
        """The dtype of a binding's element, padded as in the shader.

        For a header followed by a runtime array, the whole block with `count` elements.
        """
        if not isinstance(name, str):
            raise ArgumentError(f"{self._name}: a binding's name is a str, not {name!r}.")
        blocks = [block for resource in self._interface.resources for block in resource.blocks]
        if named := [block for block in blocks if name in block.names]:
            if count is None:
                return block_dtype(named[0])
            # A block that ends in `T v[1]` has an alias that ends in a runtime array.
            block = max(named, key=lambda alias: runtime_array(alias.fields) is not None)
            return block_dtype(block, grids.count_of(count, f"{self._name}: count"))
        if self._interface.push and name in self._interface.push.names:
            return push_dtype(self._interface.push)
        known = ", ".join(block.names[0] for block in blocks) or "none"
        raise ArgumentError(f"{self._name}: there is no binding {name!r}. It has: {known}.")

    def specialize(self, constants: Mapping[Any, Any] | None = None, /, **named: Any) -> Self:
        """This kernel with other values for some constants. The mapping also takes ids."""
        declared = specialization.declared(self._shader, self._module)
        given = {
            **self._specialized.given,
            **specialization.check(self._name, declared, constants, named),
        }
        key = repr(sorted(given.items(), key=repr))
        variant = self._variants.get(key)
        if variant is None:
            variant = object.__new__(type(self))
            variant._apply(self._shader, self._module, given, self._name)
            if len(self._variants) >= _MAX_VARIANTS:
                self._variants.clear()
            self._variants[key] = variant
        return variant

    def prepare(self, device: Device | str | None = None) -> Self:
        """Build the pipeline now, rather than in the first dispatch."""
        from scry._api.selection import resolve

        self._launcher.programs.prepare(resolve(device))
        return self

    def dispatch(self, invocations: GridLike, /, *args: Any, **named: Any) -> None:
        """Run at least this many invocations, in whole workgroups. It returns before they end."""
        size = self._size
        if type(invocations) is int and 0 < invocations < _SMALL_GRID:
            self._run((-(-invocations // size[0]), 1, 1), args, named)
        else:
            self._run(grids.workgroups(self._name, invocations, size, size), args, named)

    def dispatch_groups(self, groups: GridLike, /, *args: Any, **named: Any) -> None:
        """Run this many workgroups."""
        if type(groups) is int and 0 < groups * self._size[0] < _SMALL_GRID:
            self._run((groups, 1, 1), args, named)
        else:
            self._run(grids.workgroups(self._name, groups, _ONE, self._size), args, named)

    def dispatch_indirect(self, buffer: Buffer[Any], /, *args: Any, **named: Any) -> None:
        """Run as many workgroups as the first three uint32 of `buffer` say when its turn comes."""
        from scry._runtime.calls.indirect import check_counts

        self._launch(check_counts(self._name, buffer), args, named)

    def __repr__(self) -> str:
        parts = [f"{r.name}: {r.blocks[0].content}" for r in self._interface.resources]
        if self._interface.push:
            parts += (f"{m.name}: {m.type}" for m in self._interface.push.fields.members)
        facts = [f"{self._name}({', '.join(parts)})", self.language, f"workgroup {self._size}"]
        facts += (f"{key}={value}" for key, value in self.constants.items())
        return f"<Kernel {', '.join(facts)}>"

    def __getstate__(self) -> dict[str, Any]:
        from scry._runtime.programs import pickled

        return pickled.encode(self._shader, self._specialized.given, self._name)

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        from scry._runtime.programs import pickled

        self._load(*pickled.decode(state))

    @classmethod
    def _from_shader(
        cls, shader: Shader, constants: object, name: str | None, module: Module | None = None
    ) -> Self:
        """`module` is the shader's SPIR-V, if the caller has parsed and validated it.

        Pickles from release 0.1.0 call this by name, with the first three arguments.
        """
        kernel = object.__new__(cls)
        kernel._load(shader, constants, name, module)
        return kernel

    def _load(
        self, shader: Shader, constants: object, name: str | None, module: Module | None = None
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise ArgumentError(f"A kernel's name is a str, not {name!r}.")
        name = name or (shader.entry if shader.entry not in (None, "main") else None) or "kernel"
        if module is None:
            module = (parse_untrusted if shader.traits.binary else Module.parse)(shader.spirv)
        if shader.ptx:
            from scry._compiler.codegen import ptx

            ptx.preload(shader.ptx)
        given = specialization.check(name, specialization.declared(shader, module), constants)
        self._apply(shader, module, given, name)

    def _apply(self, shader: Shader, module: Module, given: Mapping[Key, Value], name: str) -> None:
        self._name, self._shader, self._module = name, shader, module
        self._specialized = specialization.specialize(name, shader, module, given)
        if shader.traits.hand_written:
            self._interface = cast("HandWrittenShader", shader).interface()
        else:
            self._interface = reflect(
                self._specialized.frozen, shader.entry, list_unused=len(shader.entries) <= 1
            )
        self._size = self._interface.workgroup_size
        self._launcher_made: Launcher | None = None
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._variants: dict[str, Self] = {}

    @property
    def _launcher(self) -> Launcher:
        """Made on first use: making a kernel imports nothing that has to do with devices."""
        if self._launcher_made is None:
            from scry._runtime.calls.launch import Launcher

            specialization.check_frozen(self._name, self._specialized, self._interface)
            self._launcher_made = Launcher(self._name, self._specialized.shader, self._interface)
        return self._launcher_made

    def _run(self, groups: Grid, args: tuple[Any, ...], named: dict[str, Any]) -> None:
        # A call that was seen before is two dictionary look-ups and one `struct.pack`. Whatever
        # goes wrong with those, the general path handles or explains.
        try:
            plan = self._plans[len(args), *named]
            read, values = plan.recall, (*args, *named.values())
            key, device, push, blocks = read(*values)
            ready = plan.calls.get(key) or self._launcher.rebind(plan, read, key, device, values)
        except Exception:
            pass
        else:
            call, most_x, most_y, most_z, uniforms = ready
            x, y, z = groups
            if 0 < x <= most_x and 0 < y <= most_y and 0 < z <= most_z:
                if uniforms is None:
                    device._queue.dispatch(call, groups, push)
                    if device._queue is device._router:
                        device._router.catch_up()
                    return
                if uniforms.dispatch(device, call, groups, push, blocks):
                    return
        self._launch(groups, args, named)

    def _launch(
        self, grid: Grid | Buffer[Any], args: tuple[Any, ...], named: dict[str, Any]
    ) -> None:
        launcher, shape = self._launcher, (len(args), *named)
        plan = self._plans.get(shape)
        if plan is None:
            self._refuse_constants(named)
            plan = self._plans.setdefault(shape, launcher.signature.plan(len(args), list(named)))
        launcher.launch(plan, (*args, *named.values()), grid)

    def _refuse_constants(self, keywords: Iterable[str]) -> None:
        for keyword in keywords:
            if keyword in self.constants and not self._launcher.signature.takes(keyword):
                raise ArgumentError(
                    f"{self._name}: {keyword!r} is a constant, not an argument. "
                    f"Dispatch the kernel that kernel.specialize({keyword}=...) returns."
                )


def _compile(
    source: Any, path: Any, language: str | None, workgroup_size: object, given: dict[str, Any]
) -> Shader:
    chosen = languages.named(language) if language is not None else path and languages.of_path(path)
    if chosen and chosen.hand_written:
        from scry._runtime.programs import hand_written

        return hand_written.load(source, path, chosen, workgroup_size, given)
    if workgroup_size is not None:
        raise ArgumentError(
            "workgroup_size is for language='cuda' or 'ptx'. A shader declares its own."
        )
    if path is None:
        return compile_shader(source, language=language, **given)
    return compile_file(path, language=language, **given)
