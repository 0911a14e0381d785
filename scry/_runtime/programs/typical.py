"""The images and samplers that a kernel is likeliest to be given, where it doesn't declare them."""

from __future__ import annotations

from collections.abc import Sequence

from scry._compiler.spirv.formats import FORMATS, Format
from scry._compiler.spirv.images import SamplerState, may_be_texture
from scry._compiler.spirv.reflect import Resource

_FORMATS = {"f32": "rgba8unorm", "u32": "r32uint", "i32": "r32sint"}


def arguments(
    used: Sequence[Resource], *, textures: bool
) -> tuple[
    tuple[tuple[Format, bool, bool], ...],
    tuple[tuple[tuple[int, int], tuple[SamplerState, ...]], ...],
]:
    """For `Programs.emulated`."""
    states = {(r.set, r.binding): SamplerState() for r in used if r.kind.has_sampler}
    images = [(r, image) for r in used if (image := r.blocks[0].image)]
    for resource, image in images:
        own = [(resource.set, resource.binding, False)] * resource.kind.has_sampler
        for set_, binding, compares in (*own, *resource.samplers):
            if compares:
                states[set_, binding] = SamplerState(compare="less-equal")
            elif image.sample_type != "f32":
                states[set_, binding] = SamplerState("nearest", "nearest")
    forms = []
    for resource, image in images:
        format_ = (
            image.format or FORMATS["depth32float" if image.depth else _FORMATS[image.sample_type]]
        )
        samplers = {states[set_, binding] for set_, binding, _ in resource.samplers}
        texture = (
            textures and not resource.is_array and may_be_texture(image.kind, format_, samplers)
        )
        forms += [(format_, False, texture)] * (resource.count or 1)
    counts = {(r.set, r.binding): r.count or 1 for r in used}
    return tuple(forms), tuple((place, (state,) * counts[place]) for place, state in states.items())
