"""Texture objects over images in ordinary memory.

Loads, stores, copies and graphs then need nothing that a buffer doesn't, and only sampling goes
through the texture unit.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from scry._backends.base import Images, ImageSpan
from scry._backends.cuda.driver import Context, api
from scry._backends.cuda.memory import Block, address_of
from scry._backends.images import ImageLayout
from scry._compiler.spirv.images import SamplerState, may_be_texture
from scry._support import locks

# Of every GPU that scry generates code for.
_ADDRESS_ALIGNMENT = 512
_PITCH_ALIGNMENT = 32

_ELEMENTS = {"unorm": "UNSIGNED_INT{}", "snorm": "SIGNED_INT{}", "float": "FLOAT"}
_ADDRESSES = {"clamp": "CLAMP", "repeat": "WRAP", "mirror": "MIRROR", "border": "BORDER"}


class Textures(Images):
    textures = True

    def __init__(self, context: Context, allocate: Callable[[int], Block]) -> None:
        self._context = context
        self._allocate = allocate
        self._lock = locks.lock()
        self._made: dict[Block, dict[tuple[int, SamplerState], Any]] = {}

    def holds(self, layout: ImageLayout) -> bool:
        """A block of its own is aligned enough, and its textures can end with it."""
        is_aligned = layout.extent[0] * layout.format.size % _PITCH_ALIGNMENT == 0
        return is_aligned and may_be_texture(layout.kind, layout.format, [SamplerState()])

    def create(self, layout: ImageLayout) -> Block:
        block = self._allocate(layout.nbytes + 255 & -256)
        self._made[block] = {}
        return block

    def texture(self, span: ImageSpan) -> int:
        made, address = self._made.get(span.allocation.block), address_of(span)
        pitch = span.image.extent[0] * span.image.layout.format.size
        if made is None or address % _ADDRESS_ALIGNMENT or pitch % _PITCH_ALIGNMENT:
            return 0
        key = address, span.samplers[0]
        with self._lock:
            if key not in made:
                described = _resource(span, pitch), _sampling(span), None
                made[key] = self._context.call("cuTexObjectCreate", *described)
            return int(made[key])

    def forget(self, block: Block) -> None:
        """Destroy the textures over a block that no work uses any more."""
        for texture in self._made.pop(block, {}).values():
            self._context.destroy("cuTexObjectDestroy", texture)


def _resource(span: ImageSpan, pitch: int) -> Any:
    driver, format_ = api(), span.image.layout.format
    is_half = (format_.number, format_.bits[0]) == ("float", 16)
    element = "HALF" if is_half else _ELEMENTS[format_.number].format(format_.bits[0])
    resource = driver.CUDA_RESOURCE_DESC()
    resource.resType = driver.CUresourcetype.CU_RESOURCE_TYPE_PITCH2D
    rows = resource.res.pitch2D
    rows.devPtr, rows.pitchInBytes = address_of(span), pitch
    rows.format = getattr(driver.CUarray_format, f"CU_AD_FORMAT_{element}")
    rows.numChannels = format_.channels
    rows.width, rows.height, _ = span.image.extent
    return resource


def _sampling(span: ImageSpan) -> Any:
    driver, (state,) = api(), span.samplers
    modes, filters = driver.CUaddress_mode, driver.CUfilter_mode
    sampling = driver.CUDA_TEXTURE_DESC()
    sampling.addressMode = [
        getattr(modes, f"CU_TR_ADDRESS_MODE_{_ADDRESSES[each]}") for each in state.address
    ]
    is_linear = state.filter == "linear"
    sampling.filterMode = getattr(
        filters, f"CU_TR_FILTER_MODE_{'LINEAR' if is_linear else 'POINT'}"
    )
    srgb = driver.CU_TRSF_SRGB if span.image.layout.format.srgb else 0
    sampling.flags = driver.CU_TRSF_NORMALIZED_COORDINATES | srgb
    sampling.borderColor = [float(each) for each in state.border]
    return sampling
