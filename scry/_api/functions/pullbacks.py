"""Takes a call's gradients: derives the kernel, gives it a tape, and cuts up its output."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from scry._api.device import Device
from scry._api.functions.leaves import Kind, Path, Sort, flatten, kind_of
from scry._api.functions.libraries import Buffers, Library, Part
from scry._api.functions.plans import Plan, Runner, Source, raw
from scry._backends.info import DeviceInfo
from scry._compiler.ir import Hardware, lower
from scry._compiler.ir.derivation import REFERENCES, Reversal
from scry._compiler.ir.gradients import Adder, Wanted, tape
from scry._compiler.ir.lowering.elements import Place
from scry._compiler.ir.operations import Space, Type
from scry._compiler.spirv.reflect import free_set, plain_buffer
from scry._runtime.data.convert import fit
from scry._runtime.data.layouts import fields_of
from scry._runtime.runtime import Runtime
from scry._runtime.views import BYTE
from scry.errors import ArgumentError, LimitError, UnsupportedError

_WORD = np.dtype(np.int32)
_MOST_KEPT = 64


class _Kernel(NamedTuple):
    run: Runner
    spills: bool
    stored: Mapping[Place, int]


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


def seeds_of(plan: Plan, library: Library, cotangent: Any) -> dict[Path, Any]:
    """The user's cotangent, checked, as leaves."""
    name, given = plan.compiled.name, cotangent
    if plan.count == 1 or cotangent is None:
        given = [cotangent] * plan.count
    if not isinstance(given, tuple | list) or len(given) != plan.count:
        raise ArgumentError(
            f"{name} has {plan.count} results, so its cotangent is a tuple of as many."
        )
    seeds = {}
    for path, leaf in flatten(enumerate(given)).items():
        if leaf is None:
            continue
        found = [each for each in plan.results if each.path == path[: len(each.path)]]
        own, shape, dtype = found[0] if found else ((), (), np.dtype(object))
        for field in path[len(own) :]:
            inner = fields_of(dtype).get(field, (np.dtype(object),))[0]
            shape, dtype = shape + inner.shape, inner.base
        kind, what = kind_of(leaf), f"{name}: the cotangent of result {'.'.join(map(str, path))}"
        if dtype.kind == "O":
            raise ArgumentError(f"{what} doesn't mirror the result.")
        if dtype.kind != "f" and not dtype.names:
            continue
        if kind.sort is Sort.NUMBERS and kind.shape in ((), shape):
            leaf = library.adopt(np.broadcast_to(fit(leaf, dtype, what), shape), dtype)
        elif (
            kind.sort is not Sort.ARRAY
            or kind.shape != shape
            or (kind.dtype.names != dtype.names)
            or (kind.dtype != dtype and not dtype.names)
        ):
            raise ArgumentError(f"{what} must be {Kind(Sort.ARRAY, dtype, shape)}, not {kind}.")
        seeds[path] = leaf if library.owns(leaf) else library.adopt(leaf, kind_of(leaf).dtype)
    return seeds


def every_seed(plan: Plan) -> dict[Path, Kind]:
    kinds = {path: Kind(Sort.ARRAY, dtype, shape) for path, shape, dtype in plan.results}
    return {
        path: kind for path, kind in kinds.items() if kind.dtype.kind == "f" or kind.dtype.names
    }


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
        self._tape_size = tape.HEADER
        by_place: dict[Place, list[Source]] = {}
        for source in sources.values():
            by_place.setdefault(source.place, []).append(source)
        hows = {}
        for place, (first, *others) in by_place.items():
            parts = [part for source in (first, *others) for part in source.parts]
            halves = any(part.dtype.itemsize < 4 for part in parts) and not first.own
            hows[place] = Wanted(0, 1 + halves, first.bits, bool(first.own))
        self._kernel = self._derive(hows, seeds, adder)
        self._targets = [
            _Target(
                some[0].size,
                hows[place].scale,
                [part for source in some for part in source.parts],
                not some[0].own or self._kernel.stored.get(place) != some[0].own,
            )
            for place, some in by_place.items()
            if place != REFERENCES
        ]

    @property
    def parts(self) -> list[Part]:
        return [part for target in self._targets for part in target.parts]

    def run(
        self, library: Library, runtime: Runtime, leaves: Sequence[Any], seeds: Mapping[Path, Any]
    ) -> dict[Path, Any]:
        """The gradient of each of `parts`."""
        plan, (run, spills, _) = self._plan, self._kernel
        if spills:
            runtime.refuse_in_graph("A gradient through a loop of run-time length")
        scratch = Buffers(Device(runtime)) if not library.on_device else library
        while True:
            memory = [self._allocate(library, target) for target in self._targets]
            arrays, named = plan.reverse_arguments(library, leaves, seeds)
            added = [raw(library.bindable(each)) for each in memory]
            if spills:
                added.append(scratch.empty((self._tape_size // 4,), _WORD))
                scratch.assign(added[-1][:2], scratch.zeros((2,), _WORD))
            run(plan.groups, (*added, *arrays), named)
            if not spills or self._fitted(added[-1][:2], runtime):
                break
        gradients = {}
        for target, array in zip(self._targets, memory, strict=True):
            for part in target.parts:
                gradients[part.path] = (
                    array if target.is_plain else _cut(library, array, part, target.scale)
                )
        return gradients

    def _fitted(self, header: Any, runtime: Runtime) -> bool:
        """Whether the tape had room. The next one is a little larger than this one needed."""
        chunks, size = (header.download() if hasattr(header, "download") else header).tolist()
        needed = tape.HEADER + -(-(chunks % 2**32) // tape.ABREAST) * tape.ABREAST * size
        fitted, most = needed <= self._tape_size, runtime.info.limits.storage_binding_size
        if needed > most:
            raise LimitError(
                f"{self._plan.compiled.name}: the gradient must keep {needed:,} bytes of its "
                f"loops' steps, but the limit for one binding on {runtime.info.id} is {most:,}. "
                "Take it in smaller batches."
            )
        self._tape_size = min(needed + needed // 8, most) & -4
        return bool(fitted)

    def _allocate(self, library: Library, target: _Target) -> Any:
        make = library.zeros if target.cleared else library.empty
        if target.is_plain:
            return make(target.parts[0].shape, target.parts[0].dtype)
        return make((target.size * target.scale + 7 & -8,), BYTE)

    def _derive(
        self, hows: Mapping[Place, Wanted], seeds: Mapping[Path, Kind], adder: Adder
    ) -> _Kernel:
        plan = self._plan
        interface, derivation, seeded = plan.reverse(seeds)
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
            _, spills, stored = reversal.apply(function, slots)
        except UnsupportedError as error:
            raise UnsupportedError(f"{plan.compiled.name}: {error}") from None
        stored = {} if has_images else stored  # Other samplers make other code.
        sizes = {place: stored.get(slots.index(twin), 0) for place, twin in twins.items()}
        kernel = plan.shared[key] = _Kernel(Runner(derived(spills)), spills, sizes)
        return kernel


def _cut(library: Library, array: Any, part: Part, scale: int) -> Any:
    held = np.dtype(np.float32) if scale > 1 and part.dtype.itemsize < 4 else part.dtype
    strides = tuple(stride * scale for stride in part.strides)
    return library.cut(
        array, Part(part.path, held, part.offset * scale, part.shape, strides), part.dtype
    )
