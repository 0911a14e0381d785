"""wgpu's own textures and samplers.

Its C interface doesn't tell what a format can do on an adapter. So each use is tried once, where a
refusal does no harm, and a call that has one which was refused is emulated.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations
from typing import Any

from scry._backends.base import Images, ImageSpan, Program, Slot, Span
from scry._backends.images import ImageLayout, ImagePart
from scry._backends.wgpu.adapter import OPENGL
from scry._backends.wgpu.api import NULL, ffi, lib, new
from scry._backends.wgpu.gpu import Handle, RefusedError
from scry._backends.wgpu.pipeline import Builder, Pipeline, Use
from scry._compiler.codegen.wgsl.interface import TextureAccess, combined_sampler_binding
from scry._compiler.spirv.analysis.images import has_varying_offsets
from scry._compiler.spirv.formats import FORMATS, Format
from scry._compiler.spirv.images import SamplerState
from scry._compiler.spirv.kinds import STORAGE_IMAGE
from scry.errors import UnsupportedError

_USAGE = (
    lib.WGPUTextureUsage_TextureBinding
    | lib.WGPUTextureUsage_CopySrc
    | lib.WGPUTextureUsage_CopyDst
)
_DIMENSIONS = {
    "2d": lib.WGPUTextureViewDimension_2D,
    "3d": lib.WGPUTextureViewDimension_3D,
    "2d-array": lib.WGPUTextureViewDimension_2DArray,
    "cube": lib.WGPUTextureViewDimension_Cube,
    "cube-array": lib.WGPUTextureViewDimension_CubeArray,
}
_SAMPLE_TYPES = {
    "f32": lib.WGPUTextureSampleType_UnfilterableFloat,
    "u32": lib.WGPUTextureSampleType_Uint,
    "i32": lib.WGPUTextureSampleType_Sint,
}
_ADDRESSES = {
    "clamp": lib.WGPUAddressMode_ClampToEdge,
    "repeat": lib.WGPUAddressMode_Repeat,
    "mirror": lib.WGPUAddressMode_MirrorRepeat,
    "border": lib.WGPUNativeAddressMode_ClampToBorder,
}
_ACCESS = {
    "read": lib.WGPUStorageTextureAccess_ReadOnly,
    "write": lib.WGPUStorageTextureAccess_WriteOnly,
    "read_write": lib.WGPUStorageTextureAccess_ReadWrite,
}
_BORDERS = {
    (0, 0, 0, 0): lib.WGPUSamplerBorderColor_TransparentBlack,
    (0, 0, 0, 1): lib.WGPUSamplerBorderColor_OpaqueBlack,
    (1, 1, 1, 1): lib.WGPUSamplerBorderColor_OpaqueWhite,
}
_COMMONEST = {"f32": "rgba8unorm", "u32": "r32uint", "i32": "r32sint"}
_LAST_LEVEL = 32.0


@dataclass(eq=False)
class Texture:
    handle: Handle
    views: dict[tuple[str, range, range], Handle] = field(default_factory=dict)


class Textures(Images):
    opaque = True

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._gpu = builder.gpu
        self._samplers: dict[SamplerState, Handle] = {}
        # As the backend keeps its blocks, and for that reason.
        self._textures: set[Texture] = set()
        self._usages: dict[Format, int] = {}
        self._tried: dict[tuple[Use, Format], bool] = {}
        self._pipelines: weakref.WeakKeyDictionary[Program, Pipeline] = weakref.WeakKeyDictionary()

    def holds(self, layout: ImageLayout) -> bool:
        # Nothing copies into depth, and on OpenGL a texture can be seen as only one kind.
        if layout.kind not in _DIMENSIONS or layout.format.depth or self._gpu.adapter.api == OPENGL:
            return False
        return bool(self._usage(layout.format))

    def create(self, layout: ImageLayout) -> Texture:
        texture = self._create(layout, self._usage(layout.format))
        self._textures.add(texture)
        return texture

    def free(self, texture: Texture) -> None:
        self._textures.discard(texture)
        lib.wgpuTextureDestroy(texture.handle.raw)

    def runs(self, program: Program) -> bool:
        if not all(map(_is_in_wgsl, program.slots)) or has_varying_offsets(program.module):
            return False
        with suppress(UnsupportedError):
            self.pipeline(program)
            return True
        return False

    def pipeline(self, program: Program) -> Pipeline:
        """Its first variant is for the commonest formats."""
        if program not in self._pipelines:
            images = [slot.image for slot in program.slots]
            formats = [i and (i.format or FORMATS[_COMMONEST[i.sample_type]]) for i in images]
            is_linear = all(image.sample_type == "f32" for image in images if image)
            uses = self._uses(program.slots, formats, [is_linear] * len(images))
            self._pipelines[program] = Pipeline(self._builder, program, uses)
        return self._pipelines[program]

    def binds(self, program: Program, spans: Sequence[ImageSpan]) -> bool:
        slots = program.slots[len(program.slots) - len(spans) :]
        images = [(slot, span) for slot, span in zip(slots, spans, strict=True) if slot.image]
        for (first, a), (second, b) in combinations(images, 2):
            shared = a.allocation is b.allocation and a.image.meets(b.image)
            if shared and STORAGE_IMAGE in (first.kind, second.kind):
                return False  # wgpu would refuse the whole batch.
        for span in spans:
            for state in span.samplers:
                if state.compare or not self._has_border(state):
                    return False
        for _, span in images:
            format_ = span.image.layout.format
            if any(state.is_linear for state in span.samplers) and not self._filters(format_):
                return False
            if any("border" in s.address for s in span.samplers) and format_.sample_type != "f32":
                return False
        uses = self.uses(program.slots, [*[None] * (len(program.slots) - len(spans)), *spans])
        if not all(self._allows(use, use.format) for use in uses if use.format):
            return False
        with suppress(UnsupportedError):
            self.pipeline(program).variant(frozenset(), uses, sized=False)
            return True
        return False

    def uses(self, slots: Sequence[Slot], spans: Sequence[Any]) -> tuple[Use, ...]:
        """How a call's images and samplers are declared. There is a span for each slot."""
        pairs = list(zip(slots, spans, strict=True))
        formats = [span.image.layout.format if slot.image else None for slot, span in pairs]
        linear = [slot.kind.has_sampler and span.samplers[0].is_linear for slot, span in pairs]
        return self._uses(slots, formats, linear)

    def entries(self, slots: Sequence[Slot], spans: Sequence[Span]) -> list[dict[str, Any]]:
        """Of a bind group."""
        entries = []
        for at, (slot, span) in enumerate(zip(slots, spans, strict=True)):
            if isinstance(span, ImageSpan) and slot.image:
                view = self._view(span.allocation.block, span.image, slot.image.kind)
                entries.append({"binding": at, "textureView": view.raw})
            if isinstance(span, ImageSpan) and slot.kind.has_sampler:
                sampler = self._sampler(span.samplers[0])
                entries.append({"binding": _sampler_binding(slots, at), "sampler": sampler.raw})
        return entries

    def _uses(
        self, slots: Sequence[Slot], formats: Sequence[Format | None], linear: Sequence[bool]
    ) -> tuple[Use, ...]:
        """Where every texture filters, one declaration of a sampler serves both filters."""
        uses, all_filter = [], True
        for at, (slot, format_) in enumerate(zip(slots, formats, strict=True)):
            if slot.image and format_:
                dimension = _DIMENSIONS[slot.image.kind]
                if slot.kind is STORAGE_IMAGE:
                    uses.append(_storage(at, slot, format_, dimension))
                else:
                    uses.append(_sampled(at, format_, dimension, filters=self._filters(format_)))
                    all_filter &= self._filters(format_)
        for at, slot in enumerate(slots):
            if slot.kind.has_sampler:
                name = "Filtering" if all_filter or linear[at] else "NonFiltering"
                fields = (("type", getattr(lib, f"WGPUSamplerBindingType_{name}")),)
                uses.append(Use(_sampler_binding(slots, at), "sampler", fields))
        return tuple(uses)

    def _has_border(self, state: SamplerState) -> bool:
        return "border" not in state.address or "border" in self._gpu.adapter.flags

    def _filters(self, format_: Format) -> bool:
        use = _sampled(0, format_, _DIMENSIONS["2d"], filters=True)
        return format_.sample_type == "f32" and self._allows(use, format_)

    def _allows(self, use: Use, format_: Format) -> bool:
        fields = {**dict(use.fields), "viewDimension": _DIMENSIONS["2d"]}
        key = Use(0, use.layout, tuple(fields.items())), format_
        if key not in self._tried:
            layout, allowed = ImageLayout(format_, "2d", (1, 1, 1), 1), False
            with suppress(RefusedError):
                texture = self._create(layout, self._usage(format_) or _USAGE)
                view = self._view(texture, layout.whole(), "2d")
                entries = new("BindGroupEntry[]", items=[{"textureView": view.raw}])
                group = self._builder.layout([], [key[0]])
                self._gpu.create("BindGroup", layout=group.raw, entryCount=1, entries=entries)
                allowed = True
            self._tried[key] = allowed
        return self._tried[key]

    def _usage(self, format_: Format) -> int:
        """All that its textures can be for, or 0."""
        if format_ not in self._usages:
            found = 0
            for usage in (_USAGE, _USAGE | lib.WGPUTextureUsage_StorageBinding):
                with suppress(RefusedError):
                    self._create(ImageLayout(format_, "2d", (1, 1, 1), 1), usage)
                    found = usage
            self._usages[format_] = found
        return self._usages[format_]

    def _create(self, layout: ImageLayout, usage: int) -> Texture:
        is_3d = layout.kind == "3d"
        handle = self._gpu.create(
            "Texture",
            usage=usage,
            dimension=lib.WGPUTextureDimension_3D if is_3d else lib.WGPUTextureDimension_2D,
            size=layout.extent,
            format=_codes()[layout.format],
            mipLevelCount=layout.levels,
            sampleCount=1,
        )
        return Texture(handle)

    def _view(self, texture: Texture, part: ImagePart, kind: str) -> Handle:
        key, gpu = (kind, part.levels, part.layers), self._gpu
        if key not in texture.views:
            descriptor = new(
                "TextureViewDescriptor",
                dimension=_DIMENSIONS[kind],
                baseMipLevel=part.levels[0],
                mipLevelCount=len(part.levels),
                baseArrayLayer=part.layers[0],
                arrayLayerCount=len(part.layers),
            )
            with gpu.in_use():
                gpu.check()
                raw = lib.wgpuTextureCreateView(texture.handle.raw, descriptor)
                texture.views.setdefault(key, gpu.own("TextureView", raw))
        return texture.views[key]

    def _sampler(self, state: SamplerState) -> Handle:
        if state not in self._samplers:
            chain = {"sType": lib.WGPUSType_SamplerDescriptorExtras}
            extras = new(
                "SamplerDescriptorExtras", chain=chain, samplerBorderColor=_BORDERS[state.border]
            )
            filter_ = getattr(lib, f"WGPUFilterMode_{state.filter.title()}")
            made = self._gpu.create(
                "Sampler",
                nextInChain=ffi.addressof(extras, "chain") if "border" in state.address else NULL,
                addressModeU=_ADDRESSES[state.address[0]],
                addressModeV=_ADDRESSES[state.address[1]],
                addressModeW=_ADDRESSES[state.address[2]],
                magFilter=filter_,
                minFilter=filter_,
                mipmapFilter=getattr(lib, f"WGPUMipmapFilterMode_{state.level_filter.title()}"),
                lodMaxClamp=_LAST_LEVEL,
                maxAnisotropy=1,
            )
            self._samplers.setdefault(state, made)
        return self._samplers[state]


def _is_in_wgsl(slot: Slot) -> bool:
    image = slot.image
    if image is None:
        return True
    is_stored_cube = slot.kind is STORAGE_IMAGE and image.kind.startswith("cube")
    lacking = image.depth or image.atomic or is_stored_cube
    return image.kind in _DIMENSIONS and not lacking


def _sampler_binding(slots: Sequence[Slot], at: int) -> int:
    return combined_sampler_binding(len(slots), at) if slots[at].image else at


def _storage(binding: int, slot: Slot, format_: Format, dimension: int) -> Use:
    access: TextureAccess = "read" if not slot.stores else "read_write" if slot.loads else "write"
    fields = (
        ("access", _ACCESS[access]),
        ("format", _codes()[format_]),
        ("viewDimension", dimension),
    )
    return Use(binding, "storageTexture", fields, format_, access)


def _sampled(binding: int, format_: Format, dimension: int, *, filters: bool) -> Use:
    type_ = lib.WGPUTextureSampleType_Float if filters else _SAMPLE_TYPES[format_.sample_type]
    return Use(binding, "texture", (("sampleType", type_), ("viewDimension", dimension)))


@cache
def _codes() -> dict[Format, int]:
    named = {name.lower(): code for name, code in ffi.typeof("WGPUTextureFormat").relements.items()}
    return {f: named[f"wgputextureformat_{name.replace('-', '')}"] for name, f in FORMATS.items()}
