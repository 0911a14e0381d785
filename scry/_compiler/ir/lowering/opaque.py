"""Images and samplers, which are no values: the lowering follows each back to its variable."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.branching import over_elements
from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.building.flow import FlowBuilder
from scry._compiler.ir.emulation.images import Emulator
from scry._compiler.ir.lowering.pointers import ZERO
from scry._compiler.ir.lowering.shapes import Lacking
from scry._compiler.ir.operations import ImageOp
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.analysis.images import element_type
from scry._compiler.spirv.handles import read_handle
from scry._compiler.spirv.images import Emulation, SamplerState
from scry._compiler.spirv.kinds import STORAGE_IMAGE
from scry._compiler.spirv.module import Module


@dataclass(frozen=True, slots=True)
class Element:
    """A variable, or one element of it if it is an array."""

    variable: int
    index: n.Value = ZERO


@dataclass(frozen=True, slots=True)
class Opaque:
    """An image, a sampler, a pair of them, or a pointer to any of those or to a texel."""

    image: Element
    sampler: Element
    texel: Scalars = ()

    def map(self, change: Callable[[n.Value], n.Value]) -> Opaque:
        image, sampler = (replace(e, index=change(e.index)) for e in (self.image, self.sampler))
        return Opaque(image, sampler, tuple(map(change, self.texel)))


class Images:
    """Make it at the start of the function."""

    def __init__(
        self,
        module: Module,
        b: FlowBuilder,
        slots: Sequence[tuple[int, int]],
        emulation: Emulation | None,
    ) -> None:
        self._module = module
        self._b = b
        self._slots: dict[tuple[int, int], list[int]] = defaultdict(list)
        for index, place in enumerate(slots):
            self._slots[place].append(index)
        self._emulation = emulation
        self._emulator = Emulator(b, emulation, self._names()) if emulation else None

    def declared(self, opaque: Opaque) -> n.Image:
        """With the slot of its first element."""
        module, variable = self._module, opaque.image.variable
        name = module.names.get(variable) or f"%{variable}"
        kind, type = read_handle(module, name, element_type(module, module.defs[variable]))
        if type is None:
            raise ValueError("a sampler is used as an image")
        return n.Image(name, self._bound(variable)[0], type, storage=kind is STORAGE_IMAGE)

    def access(self, opaque: Opaque, s: n.ImageAccess) -> Scalars:
        """Do `s`, whose image is `declared`, to the elements that `opaque` names."""
        marks = self._module.decorations(opaque.image.variable)
        if spv.Decoration.Volatile in marks or spv.Decoration.Coherent in marks:
            s = replace(s, volatile=True)
        if s.op not in (ImageOp.SAMPLE, ImageOp.GATHER):
            return self._each(opaque, lambda image: self._do(s, image, SamplerState()))
        variable, index = opaque.sampler.variable, opaque.sampler.index
        samplers: Sequence[SamplerState | int] = (
            self._emulation.samplers[self._place(variable)]
            if self._emulation
            else self._bound(variable)
        )

        def with_sampler(image: n.Image) -> Scalars:
            if opaque.sampler == opaque.image:
                return self._do(s, image, samplers[image.slot - s.image.slot])
            count = len(samplers) if len(set(samplers)) > 1 else 1
            return over_elements(self._b, index, count, lambda at: self._do(s, image, samplers[at]))

        return self._each(opaque, with_sampler)

    def atomic(
        self, opaque: Opaque, missing: Scalars, action: Callable[[n.Address], Scalars]
    ) -> Scalars:
        """Do `action` at the texel that `opaque` points to."""
        emulator = self._emulator
        if emulator is None:
            raise Lacking("atomics on a device's own images")

        def at_texel(image: n.Image) -> Scalars:
            address = emulator.atomic_address(image, opaque.texel)
            return action(address) if address else missing

        return self._each(opaque, at_texel)

    def _each(self, opaque: Opaque, action: Callable[[n.Image], Scalars]) -> Scalars:
        first, slots = self.declared(opaque), self._bound(opaque.image.variable)
        return over_elements(
            self._b,
            opaque.image.index,
            len(slots),
            lambda at: action(first._replace(slot=slots[at])),
        )

    def _do(self, s: n.ImageAccess, image: n.Image, sampler: SamplerState | int) -> Scalars:
        """`sampler` is a slot, unless the images are emulated."""
        results = tuple(n.Value(result.type) for result in n.results(s))
        s = replace(s, results=results, image=image)
        if self._emulator and isinstance(sampler, SamplerState):
            return self._emulator.run(s, sampler)
        self._b.emit(replace(s, sampler=sampler) if isinstance(sampler, int) else s)
        return results

    def _names(self) -> dict[int, str]:
        names = {}
        for inst in self._module.find(spv.Op.Variable):
            if inst.args[0] == spv.StorageClass.UniformConstant:
                name, slots = self._module.names.get(inst.id), self._slots[self._place(inst.id)]
                for element, slot in enumerate(slots):
                    names[slot] = (name or f"%{inst.id}") + f"[{element}]" * (len(slots) > 1)
        return names

    def _bound(self, variable: int) -> list[int]:
        group, binding = place = self._place(variable)
        if not self._slots[place]:
            raise ValueError(f"set {group}, binding {binding} is used but has no slot")
        return self._slots[place]

    def _place(self, variable: int) -> tuple[int, int]:
        marks = self._module.decorations(variable)
        (group,) = marks.get(spv.Decoration.DescriptorSet, (0,))
        return group, marks.get(spv.Decoration.Binding, (0,))[0]
