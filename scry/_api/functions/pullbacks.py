"""Takes a call's gradients: derives the kernel, gives it a tape, and cuts up its output."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from scry._api.device import Device
from scry._api.functions.leaves import Kind, Path
from scry._api.functions.libraries import Buffers, Library, Part
from scry._api.functions.patterns import Reads, Tally, key_of, reads_in
from scry._api.functions.plans import Plan, Runner, Source, raw
from scry._backends.info import DeviceInfo
from scry._compiler.ir import Hardware, lower
from scry._compiler.ir.derivation import REFERENCES, Reversal
from scry._compiler.ir.gradients import PUSHED, WINDOW, Adder, Wanted, tape
from scry._compiler.ir.lowering.elements import PUSH, Place
from scry._compiler.ir.operations import Space, Type
from scry._compiler.spirv.reflect import free_set, plain_buffer
from scry._runtime.runtime import Runtime
from scry._runtime.views import BYTE
from scry.errors import LimitError, UnsupportedError

_WORD = np.dtype(np.int32)
_MOST_KEPT = 64
_WORTH_MEASURING = 1 << 30
"""Bytes of gradients, over calls that are alike. Measuring costs two more pipelines."""


class _Kernel(NamedTuple):
    run: Runner
    spills: bool
    stored: Mapping[Place, int]
    tape_causes: frozenset[Place] | None
    read_causes: Mapping[Place, frozenset[Place]]


class _Call(NamedTuple):
    library: Library
    runtime: Runtime
    leaves: Sequence[Any]
    seeds: Mapping[Path, Any]


class _Target(NamedTuple):
    """The memory for the gradients of one place."""

    size: int
    scale: int
    parts: list[Part]
    cleared: bool

    @property
    def is_plain(self) -> bool:
        """Whether it is just one array, which then needs no copy."""
        (first, *others), size = self.parts, self.size
        return not others and self.scale == 1 and prod(first.shape) * first.dtype.itemsize == size


def pullback_of(
    plan: Plan,
    leaves: Sequence[Any],
    wanted: Sequence[int],
    seeds: Mapping[Path, Kind],
    info: DeviceInfo,
) -> Pullback:
    """It raises if the leaves that are `wanted` can't have gradients."""
    adder = _adder(info, plan.compiled.shader.subgroup_size)
    key = tuple(wanted), tuple(seeds.items()), adder
    if key not in plan.gradients:
        if len(plan.gradients) >= _MOST_KEPT:
            plan.gradients.clear()
        sources = {at: source for at in wanted if (source := plan.source(at, leaves[at]))}
        plan.gradients[key] = Pullback(plan, sources, seeds, adder)
    pullback: Pullback = plan.gradients[key]
    return pullback


def _adder(info: DeviceInfo, required: int | None) -> Adder:
    lanes = required or info.subgroup_size
    shuffles = info.properties.get("subgroupSupportedOperations", 0b10101) & 0b10101 == 0b10101
    certain = "subgroups" in info.features and shuffles and lanes in info.subgroup_sizes
    certain = certain and not info.properties.get("emulated_subgroups")
    atomics = {(Space.BUFFER, Type.F32)} if "atomic_float" in info.features else set()
    if atomics and info.backend not in ("vulkan", "wgpu"):  # There the feature promises no more.
        atomics = {(s, t) for s in (Space.BUFFER, Space.WORKGROUP) for t in (Type.F32, Type.F64)}
    return Adder(lanes if certain else 1, tuple(sorted(atomics, key=str)))


class Pullback:
    def __init__(
        self, plan: Plan, sources: Mapping[int, Source], seeds: Mapping[Path, Kind], adder: Adder
    ) -> None:
        self._plan = plan
        self.leaves = [at for at, source in sources.items() if source.parts]
        """Those that get gradients."""
        by_place: dict[Place, list[Source]] = {}
        for source in sources.values():
            by_place.setdefault(source.place, []).append(source)
        hows = {}
        for place, (first, *others) in by_place.items():
            parts = [part for source in (first, *others) for part in source.parts]
            halves = any(part.dtype.itemsize < 4 for part in parts) and not first.own
            hows[place] = Wanted(0, 1 + halves, first.bits, bool(first.own))
        self._hows, self._seeds, self._adder = hows, seeds, adder
        self._kernel = self._derive(hows)
        self._targets = {
            place: _Target(
                some[0].size,
                hows[place].scale,
                [part for source in some for part in source.parts],
                not some[0].own or self._kernel.stored.get(place) != some[0].own,
            )
            for place, some in by_place.items()
            if place != REFERENCES
        }
        self._measurable = {
            place: causes
            for place, causes in self._kernel.read_causes.items()
            if not hows[place].alone and self._targets[place].size % 4 == 0
        }
        self._read_causes = frozenset[Place]().union(*self._measurable.values())
        self._tally = Tally()
        self._tape: tuple[object, int] = None, tape.HEADER
        """The key of calls that need as much as the last did, and a size with a little to spare."""

    @property
    def parts(self) -> list[Part]:
        return [part for target in self._targets.values() for part in target.parts]

    def run(
        self, library: Library, runtime: Runtime, leaves: Sequence[Any], seeds: Mapping[Path, Any]
    ) -> dict[Path, Any]:
        """The gradient of each of `parts`."""
        call = _Call(library, runtime, leaves, seeds)
        kernel, targets = self._choose(call) if self._measurable else (self._kernel, self._targets)
        memory = self._launch(
            call, kernel, lambda: [self._allocate(library, each) for each in targets.values()]
        )
        gradients = {}
        for target, array in zip(targets.values(), memory, strict=True):
            for part in target.parts:
                gradients[part.path] = (
                    array if target.is_plain else _cut(library, array, part, target.scale)
                )
        return gradients

    def _choose(self, call: _Call) -> tuple[_Kernel, dict[Place, _Target]]:
        """An input whose words are each read once needs no atomics, and perhaps no clearing."""
        tally, key = self._tally, key_of(self._plan, call.leaves, self._read_causes)
        if key is None or key != tally.key:
            tally = self._tally = Tally(key)
        tally.calls += 1
        if tally.found is None:
            size = sum(self._targets[place].size for place in self._measurable)
            is_routed = call.runtime.queue is call.runtime.router  # A graph can't wait.
            if tally.calls == 1 or tally.calls * size < _WORTH_MEASURING or is_routed:
                return self._kernel, self._targets
            tally.found = self._measure(call)
        chosen: tuple[_Kernel, dict[Place, _Target]] = tally.found
        return chosen

    def _measure(self, call: _Call) -> tuple[_Kernel, dict[Place, _Target]]:
        hows, targets, device = dict(self._hows), dict(self._targets), Device(call.runtime)
        marking = self._derive({at: hows[at]._replace(marked=True) for at in self._measurable})
        marks = self._launch(
            call,
            marking,
            lambda: [device.zeros(targets[at].size // 4, _WORD) for at in self._measurable],
        )
        for place, reads in zip(self._measurable, map(reads_in, marks), strict=True):
            if reads is not Reads.MORE:
                hows[place] = hows[place]._replace(alone=True)
                targets[place] = targets[place]._replace(cleared=reads is not Reads.ONCE)
        return self._derive(hows), targets

    def _launch(self, call: _Call, kernel: _Kernel, allocate: Callable[[], list[Any]]) -> list[Any]:
        """The memory of its gradients. It runs again with more if the tape had no room."""
        plan, (library, runtime, leaves, seeds) = self._plan, call
        key = key_of(plan, leaves, kernel.tape_causes) if kernel.spills else None
        key = None if key is None else (key, kernel.run)
        known_key, tape_size = self._tape
        is_sure = not kernel.spills or (key is not None and key == known_key)
        if not is_sure:
            runtime.refuse_in_graph("A gradient through a loop of run-time length")
        scratch = Buffers(Device(runtime)) if not library.on_device else library
        while True:
            memory = allocate()
            arrays, named = plan.reverse_arguments(library, leaves, seeds)
            added = [raw(library.bindable(x) if library.owns(x) else x) for x in memory]
            if kernel.spills:
                added.append(scratch.empty((tape_size // 4,), _WORD))
                if not is_sure or tape_size > tape.HEADER:
                    scratch.assign(added[-1][:2], scratch.zeros((2,), _WORD))
            kernel.run(plan.groups, (*added, *arrays), named)
            if is_sure:
                return memory
            needed = self._tape_needed(added[-1][:2], runtime)
            fitted, most = needed <= tape_size, runtime.info.limits.storage_binding_size
            tape_size = min(needed + needed // 8, most) & -4
            self._tape = key, tape_size
            if fitted:
                return memory

    def _tape_needed(self, header: Any, runtime: Runtime) -> int:
        chunks, size = (header.download() if hasattr(header, "download") else header).tolist()
        needed = tape.HEADER + -(-(chunks % 2**32) // tape.ABREAST) * tape.ABREAST * size
        if needed > (most := runtime.info.limits.storage_binding_size):
            raise LimitError(
                f"{self._plan.compiled.name}: the gradient must keep {needed:,} bytes of its "
                f"loops' steps, but the limit for one binding on {runtime.info.id} is {most:,}. "
                "Take it in smaller batches."
            )
        return int(needed)

    def _allocate(self, library: Library, target: _Target) -> Any:
        make = library.zeros if target.cleared else library.empty
        if target.is_plain:
            return make(target.parts[0].shape, target.parts[0].dtype)
        return make((target.size * target.scale + 7 & -8,), BYTE)

    def _derive(self, hows: Mapping[Place, Wanted]) -> _Kernel:
        plan, adder = self._plan, self._adder
        interface, derivation, seeded = plan.reverse(self._seeds)
        own = free_set(interface)
        places = [place for place in hows if place != REFERENCES]
        twins = {place: (own, at) for at, place in enumerate(places)}
        wanted = tuple((place, twins.get(place, place), how) for place, how in hows.items())
        has_images = any(each.kind.opaque and each.used for each in interface.resources)
        reversal = Reversal(wanted, seeded, (own, len(twins)), adder, has_images)
        key = derivation._replace(reversal=reversal), interface.push
        if key in plan.shared:
            kernel: _Kernel = plan.shared[key]
            return kernel
        added = [
            plain_buffer(f"gradient {twin[1]}", twin, stores=True, loads=True)
            for twin in (*twins.values(), reversal.tape)
        ]
        name, lanes = f"{plan.compiled.name} (gradient)", adder.lanes * (adder.lanes > 1)

        def derived(spills: bool) -> Any:
            resources = (*added[: len(twins) + spills], *interface.resources)
            return plan.compiled.derived(
                name, interface._replace(resources=resources), key[0], lanes
            )

        # Lowered once here, to learn what it needs, and to refuse it before anything has run.
        program = derived(True).programs.typical(textures=False).plain
        slots = [(slot.set, slot.binding) for slot in program.slots]
        function = lower(
            program.module,
            program.slots,
            emulation=program.emulation,
            derivation=derivation,
            whole_blocks=True,
            hardware=Hardware(lanes or 32, slopes=True),
        )
        try:
            gradient = reversal.apply(function, slots)
        except UnsupportedError as error:
            raise UnsupportedError(f"{plan.compiled.name}: {error}") from None
        # Other samplers make other code.
        stored, causes = ({}, {}) if has_images else (gradient.stored, gradient.read_causes)
        at = {place: slots.index(twin) for place, twin in twins.items()}

        def places_of(some: frozenset[int]) -> frozenset[Place]:
            return frozenset({PUSHED: PUSH, WINDOW: REFERENCES}.get(x) or slots[x] for x in some)

        kernel = plan.shared[key] = _Kernel(
            Runner(derived(gradient.spills)),
            gradient.spills,
            {place: stored.get(slot, 0) for place, slot in at.items()},
            None if gradient.tape_causes is None else places_of(gradient.tape_causes),
            {place: places_of(causes[slot]) for place, slot in at.items() if slot in causes},
        )
        return kernel


def _cut(library: Library, array: Any, part: Part, scale: int) -> Any:
    held = np.dtype(np.float32) if scale > 1 and part.dtype.itemsize < 4 else part.dtype
    strides = tuple(stride * scale for stride in part.strides)
    return library.cut(
        array, Part(part.path, held, part.offset * scale, part.shape, strides), part.dtype
    )
