"""A kernel as the backends take it."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from scry._backends.base import Call, Grid, Program, Slot, Span
from scry._compiler.spirv.formats import Format
from scry._compiler.spirv.images import Emulated, Emulation, SamplerState
from scry._compiler.spirv.kinds import SAMPLER, STORAGE, UNIFORM
from scry._compiler.spirv.reflect import free_set, plain_buffer
from scry._runtime import grids
from scry._runtime.pipelines import CallCache
from scry._runtime.programs import typical
from scry._runtime.programs.hand_written import HandWrittenShader
from scry._runtime.programs.limits import check_limits, check_subgroup_size
from scry._support import cache
from scry.errors import ArgumentError, LimitError, UnsupportedError

if TYPE_CHECKING:
    from scry._compiler.frontends import Shader
    from scry._compiler.ir.checks.options import Checks
    from scry._compiler.ir.derivation import Derivation
    from scry._compiler.spirv.reflect import Interface, Resource
    from scry._runtime.runtime import Runtime


_MAX_VARIANTS = 64
_MAX_RESOURCES = 1 << 16

ImageForm = tuple[Format, bool, bool]
"""The fields of `Emulated`, after its slot."""
Samplers = tuple[tuple[tuple[int, int], tuple[SamplerState, ...]], ...]
"""The items of `Emulation.samplers`."""


class Programs:
    """A kernel's own program, and the variant of it for a piece of a grid.

    Its slots are those of its buffers, and then those of its images and samplers. Where the
    arguments of a call decide the code, `sized` and `emulated` give another such object.
    """

    def __init__(
        self,
        name: str,
        shader: Shader,
        interface: Interface,
        emulation: tuple[tuple[ImageForm, ...], Samplers] | None = None,
        derivation: Derivation | None = None,
    ) -> None:
        self.name = name
        self._shader = shader
        self._interface = interface
        self._emulation = emulation
        self._derivation = derivation
        self._used = sorted((r for r in interface.resources if r.used), key=lambda r: r.kind.opaque)
        self._prepared: weakref.WeakKeyDictionary[Runtime, Grid] = weakref.WeakKeyDictionary()
        self._runs: weakref.WeakKeyDictionary[Runtime, bool] = weakref.WeakKeyDictionary()
        self._calls: CallCache[tuple[object, ...], Call] = CallCache()
        self._variants: dict[object, Programs] = {}

    def prepare(self, runtime: Runtime) -> Program:
        """Check that the device can run the kernel, and build its pipeline."""
        program = self.plain
        if runtime not in self._prepared:
            if not self.runs_on(runtime):
                return self.typical(textures=runtime.backend.images.textures).prepare(runtime)
            check_limits(self.name, self._interface, program.slots, runtime.info)
            check_subgroup_size(self.name, self._interface, program.subgroup_size, runtime.info)
            runtime.pool.tidy()
            runtime.pipelines.get(program, runtime.pool.unwanted)
            most = grids.most_groups(runtime.info.limits.workgroup_count, program.workgroup_size)
            self._prepared[runtime] = most
        return program

    def runs_on(self, runtime: Runtime) -> bool:
        """False if the device can only emulate its images."""
        if runtime not in self._runs:
            is_plain = not any(slot.kind.opaque for slot in self.plain.slots)
            has_atomics = any(slot.image and slot.image.atomic for slot in self.plain.slots)
            reads_texels = self._derivation and (self._derivation.reversal or has_atomics)
            self._runs[runtime] = is_plain or (
                not reads_texels and runtime.backend.images.runs(self.plain)
            )
        return self._runs[runtime]

    def sized(self, lengths: tuple[int, ...]) -> Programs:
        """With these lengths for the arrays of resources that it uses and that declare none."""
        if not lengths:
            return self
        left, interface = iter(lengths), self._interface
        resources = (
            replace(r, count=next(left)) if r.used and not r.count else r
            for r in interface.resources
        )
        return self._variants.get(lengths) or self._add(
            lengths,
            Programs(
                self.name,
                self._shader,
                interface._replace(resources=(*resources,)),
                None,
                self._derivation,
            ),
        )

    def emulated(self, images: tuple[ImageForm, ...], samplers: Samplers) -> Programs:
        """With its images as storage slots, and after them a slot for their table."""
        key = images, samplers
        return self._variants.get(key) or self._add(
            key, Programs(self.name, self._shader, self._interface, key, self._derivation)
        )

    def checked(self, checks: Checks, *, logs: bool) -> Programs:
        """With debug checks. If it `logs`, one more slot comes after those of its buffers."""
        from scry._compiler.ir.derivation import Derivation

        if self._shader.traits.hand_written:
            return self
        if (checks, logs) not in self._variants:
            interface, place = self._interface, (free_set(self._interface), 0)
            added = [plain_buffer("log", place, stores=True, loads=True)] * logs
            interface = interface._replace(resources=(*interface.resources, *added))
            derivation = (self._derivation or Derivation())._replace(
                checks=checks._replace(log=place if logs else None), logged=logs
            )
            self._add(
                (checks, logs), Programs(self.name, self._shader, interface, None, derivation)
            )
        return self._variants[checks, logs]

    def typical(self, *, textures: bool) -> Programs:
        """For building ahead of any call: its images are emulated, as the commonest would be."""
        if not any(slot.kind.opaque for slot in self.plain.slots):
            return self
        return self.emulated(*typical.arguments(self._used, textures=textures))

    def most_groups(self, runtime: Runtime) -> Grid:
        """The largest grid that is one launch, on a device that it has been prepared for."""
        return self._prepared[runtime]

    def bind(self, runtime: Runtime, program: Program, spans: Sequence[Span]) -> Call:
        """One of the two programs, with a span for each slot."""
        reach = runtime.addresses.reach() if program.has_references else None
        key = (program, reach, *spans)
        call = self._calls.get(key)
        if call is None:
            pipeline = runtime.pipelines.get(program, runtime.pool.unwanted)
            call = runtime.backend.bind(
                program, pipeline, [*spans, *reach.spans] if reach else spans
            )
            if spans or reach:  # Without either, the key doesn't tell one device from another.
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
        if (count := sum(resource.count for resource in self._used)) > _MAX_RESOURCES:
            raise LimitError(
                f"{self.name} has {count:,} resources, with each element of an array counted, but "
                f"the limit is {_MAX_RESOURCES:,}. Declare a long array with no length."
            )
        module, slots = interface.module, [slot for each in self._used for slot in _slots(each)]
        if lengths := {(r.set, r.binding): r.count or 1 for r in self._used if r.is_array}:
            from scry._compiler.spirv.passes.resource_arrays import size_arrays

            module = size_arrays(module, lengths)
        emulation = None
        if self._emulation:
            slots, emulation = _emulating(slots, *self._emulation)
            texts.append(repr(emulation))
        texts += [f"subgroups of {shader.subgroup_size}"] if shader.subgroup_size else []
        texts += [repr((self._derivation, slots))] if self._derivation else []
        return Program(
            name=self.name,
            # Released bundles name their PTX by this key, so its parts must stay as they are.
            key=cache.key(module.to_bytes(), shader.wgsl or "", *texts),
            module=module,
            entry=interface.entry,
            slots=tuple(slots),
            push_size=interface.push_size,
            workgroup_size=interface.workgroup_size,
            language=shader.language,
            sources=shader.sources,
            native=native,
            emulation=emulation,
            subgroup_size=shader.subgroup_size,
            derivation=self._derivation,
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
        binding = _free_binding(self._used, plain.slots)
        return replace(
            plain,
            key=cache.key(plain.key, "offset"),
            module=plain.module if plain.derivation else offset_grid(plain.module, 0, binding),
            derivation=plain.derivation and plain.derivation._replace(grid=(0, binding)),
            slots=(*plain.slots, Slot("grid", 0, binding, UNIFORM, False, False)),
        )

    def _add(self, key: object, variant: Programs) -> Programs:
        if len(self._variants) >= _MAX_VARIANTS:
            self._variants.clear()
        return self._variants.setdefault(key, variant)


def _slots(r: Resource) -> list[Slot]:
    facts = r.name, r.set, r.binding, r.kind, r.writable, r.stores, r.loads
    return [Slot(*facts, element, r.blocks[0].image) for element in range(r.count or 1)]


def _emulating(
    slots: Sequence[Slot], images: Sequence[ImageForm], samplers: Samplers
) -> tuple[list[Slot], Emulation]:
    kept = [replace(s, kind=STORAGE) if s.image else s for s in slots if s.kind is not SAMPLER]
    places = [at for at, slot in enumerate(kept) if slot.image]
    emulated = tuple(Emulated(at, *form) for at, form in zip(places, images, strict=True))
    table = Slot("images", 0, _free_binding(slots), UNIFORM, False, False)
    return [*kept, table], Emulation(emulated, dict(samplers), len(kept))


def _free_binding(*groups: Sequence[Resource | Slot]) -> int:
    """One of set 0."""
    taken = {each.binding for group in groups for each in group if each.set == 0}
    return min(set(range(len(taken) + 1)) - taken)
