"""A kernel as the backends take it."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from scry._backends.base import Call, Grid, Program, Slot, Span
from scry._compiler.spirv.kinds import UNIFORM
from scry._runtime import grids
from scry._runtime.pipelines import CallCache
from scry._runtime.programs.hand_written import HandWrittenShader
from scry._runtime.programs.limits import check_limits
from scry._support import cache
from scry.errors import ArgumentError, UnsupportedError

if TYPE_CHECKING:
    from scry._compiler.frontends import Shader
    from scry._compiler.spirv.reflect import Interface
    from scry._runtime.runtime import Runtime


class Programs:
    """A kernel's own program, and the variant of it for a piece of a grid."""

    def __init__(self, name: str, shader: Shader, interface: Interface) -> None:
        self.name = name
        self._shader = shader
        self._interface = interface
        self._prepared: weakref.WeakKeyDictionary[Runtime, Grid] = weakref.WeakKeyDictionary()
        self._calls: CallCache[tuple[object, ...], Call] = CallCache()

    def prepare(self, runtime: Runtime) -> Program:
        """Check that the device can run the kernel, and build its pipeline."""
        program = self.plain
        if runtime not in self._prepared:
            check_limits(self.name, self._interface, runtime.info)
            runtime.pool.tidy()
            runtime.pipelines.get(program, runtime.pool.unwanted)
            most = grids.most_groups(runtime.info.limits.workgroup_count, program.workgroup_size)
            self._prepared[runtime] = most
        return program

    def most_groups(self, runtime: Runtime) -> Grid:
        """The largest grid that is one launch, on a device that it has been prepared for."""
        return self._prepared[runtime]

    def bind(self, runtime: Runtime, program: Program, spans: Sequence[Span]) -> Call:
        """One of the two programs, with a span for each slot."""
        key = (program, *spans)
        call = self._calls.get(key)
        if call is None:
            pipeline = runtime.pipelines.get(program, runtime.pool.unwanted)
            call = runtime.backend.bind(program, pipeline, spans)
            if spans:  # Without any, the key doesn't tell one device from another.
                runtime.pipelines.remember(self._calls, key, call)
        return call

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
                Slot(r.name, r.set, r.binding, r.kind, r.writable, r.stores, r.loads)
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
