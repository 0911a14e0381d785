"""`Compiled`: a shader with values for its constants, and the interface that follows from them."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

from scry._compiler.frontends import Shader, compile_file, compile_shader, languages, options
from scry._compiler.frontends.validation.cached import parse_untrusted
from scry._compiler.spirv.module import Module
from scry._compiler.spirv.reflect import Interface, reflect
from scry._runtime.programs import specialization
from scry._runtime.programs.specialization import Key, Value
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._compiler.ir.derivation import Derivation
    from scry._runtime.programs.hand_written import HandWrittenShader
    from scry._runtime.programs.programs import Programs


class Compiled:
    """All that a kernel is before it meets a device."""

    def __init__(
        self, name: str, shader: Shader, module: Module, given: Mapping[Key, Value]
    ) -> None:
        self.name = name
        self.shader = shader
        """As it was compiled, with `module` as its SPIR-V."""
        self.module = module
        self.specialized = specialization.specialize(name, shader, module, given)
        self.parameter_order: tuple[str, ...] = ()
        if shader.traits.hand_written:
            written = cast("HandWrittenShader", shader)
            self.interface = written.interface()
            self.parameter_order = tuple(each.name for each in written.kernel.signature)
        else:
            alone = len(shader.entries) <= 1 or not shader.traits.several_entries
            self.interface = reflect(self.specialized.frozen, shader.entry, list_unused=alone)

    @classmethod
    def of(
        cls,
        shader: Shader,
        constants: object,
        name: str | None,
        module: Module | None = None,
        workgroup_size: object = None,
        subgroup_size: object = None,
    ) -> Self:
        """`module` is the shader's SPIR-V, if the caller has parsed and validated it."""
        if name is not None and not isinstance(name, str):
            raise ArgumentError(f"A kernel's name is a str, not {name!r}.")
        name = name or (shader.entry if shader.entry not in (None, "main") else None) or "kernel"
        if lanes := options.subgroup_size(subgroup_size):
            if shader.subgroup_size not in (None, lanes):
                raise ArgumentError(
                    f"{name}: subgroup_size is {lanes}, but the shader states "
                    f"{shader.subgroup_size}."
                )
            shader = replace(shader, subgroup_size=lanes)
        if module is None:
            module = (parse_untrusted if shader.traits.binary else Module.parse)(shader.spirv)
        if shader.ptx:
            from scry._compiler.codegen import ptx

            ptx.preload(shader.ptx)
        given = specialization.check(name, specialization.declared(shader, module), constants)
        if shader.traits.hand_written or not (size := options.workgroup_size(workgroup_size)):
            return cls(name, shader, module, given)
        from scry._runtime.programs import workgroup_size as sizes

        shader, module = sizes.where_unstated(shader, module, size)
        made = cls(name, shader, module, sizes.with_constants(name, shader, module, size, given))
        sizes.check_agrees(name, size, made.interface.workgroup_size)
        return made

    @classmethod
    def from_source(cls, source: Any, constants: object, name: str | None, **given: Any) -> Self:
        """`given` has the rest of `Kernel`'s options."""
        lanes = given.pop("subgroup_size", None)
        shader = _compile(source, None, **given)
        return cls.of(shader, constants, name, None, given.get("workgroup_size"), lanes)

    @classmethod
    def from_file(cls, path: Any, constants: object, name: str | None, **given: Any) -> Self:
        options.path_text(path, "path")
        lanes = given.pop("subgroup_size", None)
        shader = _compile(None, path, **given)
        if name is None:
            stem = os.path.basename(os.fsdecode(path)).partition(".")[0]
            name = f"{stem}.{shader.entry}" if len(shader.entries) > 1 else stem
        return cls.of(shader, constants, name, None, given.get("workgroup_size"), lanes)

    @property
    def declared(self) -> list[specialization.Declared]:
        """Its constants."""
        return list(specialization.declared(self.shader, self.module))

    @property
    def unset(self) -> list[str]:
        """The overrides that need a value before it can run."""
        return [each.name for each in self.specialized.shader.overrides if each.required]

    def with_constants(self, *mappings: object) -> dict[Key, Value]:
        """Its own constants, with the user's new values checked and put over them."""
        return {
            **self.specialized.given,
            **specialization.check(self.name, self.declared, *mappings),
        }

    def derived(
        self, name: str, interface: Interface, derivation: Derivation, lanes: int | None = None
    ) -> Self:
        """A kernel that the IR makes of this one. It may need subgroups of `lanes`."""
        from scry._runtime.programs.programs import Programs

        specialization.check_frozen(self.name, self.specialized, self.interface)
        other, shader = copy.copy(self), self.specialized.shader
        shader = replace(shader, subgroup_size=lanes or shader.subgroup_size)
        other.name, other.interface = name, interface
        other.programs = Programs(name, shader, interface, None, derivation)
        return other

    @cached_property
    def programs(self) -> Programs:
        """Made on first use: making a kernel imports nothing that has to do with devices."""
        from scry._runtime.programs.programs import Programs

        specialization.check_frozen(self.name, self.specialized, self.interface)
        return Programs(self.name, self.specialized.shader, self.interface)


def _compile(
    source: Any,
    path: Any,
    language: str | None = None,
    workgroup_size: object = None,
    entry: str | None = None,
    defines: Any = None,
    include_dirs: Any = (),
    probes: Any = None,
) -> Shader:
    given: dict[str, Any] = {"entry": entry, "defines": defines, "include_dirs": include_dirs}
    chosen = languages.named(language) if language is not None else path and languages.of_path(path)
    if chosen and chosen.hand_written:
        from scry._runtime.programs import hand_written

        return hand_written.load(source, path, chosen, workgroup_size, given)
    given["workgroup_size"] = options.workgroup_size(workgroup_size)
    if path is None:
        return compile_shader(source, language=language, **given)
    return compile_file(path, language=language, probes=probes, **given)
