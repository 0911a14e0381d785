"""A kernel as the backends take it."""

from __future__ import annotations

import weakref
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from scry._backends.base import Program, Slot
from scry._compiler.spirv.kinds import UNIFORM
from scry._runtime.programs.hand_written import HandWrittenShader
from scry._runtime.programs.pipelines import check_limits
from scry._support import cache
from scry.errors import ArgumentError, UnsupportedError

if TYPE_CHECKING:
    from scry._api.device import Device
    from scry._compiler.frontends import Shader
    from scry._compiler.spirv.reflect import Interface


class Programs:
    def __init__(self, name: str, shader: Shader, interface: Interface) -> None:
        self.name = name
        self._shader = shader
        self._interface = interface
        self._prepared: weakref.WeakSet[Device] = weakref.WeakSet()

    def prepare(self, device: Device) -> Program:
        """Check that the device can run the kernel, and build its pipeline."""
        program = self.plain
        if device not in self._prepared:
            check_limits(self.name, self._interface, device.info)
            device._pool.tidy()
            device._pipelines.get(program, device._pool.unwanted)
            self._prepared.add(device)
        return program

    @cached_property
    def plain(self) -> Program:
        shader, interface = self._shader, self._interface
        unset = [override.name for override in shader.overrides if override.required]
        if unset:
            raise ArgumentError(
                f"{self.name}: {', '.join(map(repr, unset))} has no default and no value. "
                f"Set it with constants= or kernel.specialize({unset[0]}=...)."
            )
        texts = [text for pair in sorted(shader.sources.items()) for text in pair]
        native = shader.native() if isinstance(shader, HandWrittenShader) else None
        texts += [native.key] if native else []
        return Program(
            name=self.name,
            # Released bundles name their PTX by this key, so its parts must stay as they are.
            key=cache.key(interface.module.to_bytes(), shader.wgsl or "", *texts),
            module=interface.module,
            entry=interface.entry,
            slots=tuple(
                Slot(r.name, r.set, r.binding, r.kind, r.writable, r.stores, r.loads, r.count)
                for r in interface.resources
                if r.used
            ),
            push_size=interface.push_size,
            workgroup_size=interface.workgroup_size,
            language=shader.language,
            sources=shader.sources,
            native=native,
        )

    @cached_property
    def offset(self) -> Program:
        """For a piece of a grid: one more slot tells it where it is in the whole."""
        from scry._compiler.spirv.passes.grid import offset_grid

        plain = self.plain
        if plain.native:
            raise UnsupportedError(
                f"{self.name}: the grid is past limits.workgroup_count, and scry can't split that "
                "of a hand-written kernel."
            )
        taken = {slot.binding for slot in plain.slots if slot.set == 0}
        binding = min(set(range(len(taken) + 1)) - taken)
        return replace(
            plain,
            key=cache.key(plain.key, "offset"),
            module=offset_grid(plain.module, 0, binding),
            slots=(*plain.slots, Slot("grid", 0, binding, UNIFORM, False, False)),
        )
