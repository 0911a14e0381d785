"""Vulkan's own images and samplers.

An image stays in the general layout for all its life, so the barriers that order buffers order it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from scry._backends.base import Images, ImageSpan, Program, Slot
from scry._backends.images import ImageLayout, ImagePart
from scry._backends.vulkan import features
from scry._backends.vulkan.api import NULL, ffi, new, vk
from scry._backends.vulkan.gpu import Gpu
from scry._backends.vulkan.instance import instance
from scry._backends.vulkan.memory import allocate_memory
from scry._compiler.spirv.analysis.images import has_varying_offsets
from scry._compiler.spirv.formats import Format
from scry._compiler.spirv.images import SamplerState
from scry._compiler.spirv.kinds import STORAGE_IMAGE
from scry._support import locks

GENERAL = vk.VK_IMAGE_LAYOUT_GENERAL

_COLOUR = vk.VK_IMAGE_ASPECT_COLOR_BIT
_OPTIMAL = vk.VK_IMAGE_TILING_OPTIMAL
_STORAGE = vk.VK_FORMAT_FEATURE_STORAGE_IMAGE_BIT
_BASIC_FEATURES = (
    vk.VK_FORMAT_FEATURE_SAMPLED_IMAGE_BIT
    | vk.VK_FORMAT_FEATURE_2_TRANSFER_SRC_BIT  # The package lacks the older names of these.
    | vk.VK_FORMAT_FEATURE_2_TRANSFER_DST_BIT
)
_BASIC_USAGE = (
    vk.VK_IMAGE_USAGE_SAMPLED_BIT
    | vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT
    | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT
)
_PACKED = {
    "rgb10a2unorm": "A2B10G10R10_UNORM_PACK32",
    "rgb10a2uint": "A2B10G10R10_UINT_PACK32",
    "rg11b10ufloat": "B10G11R11_UFLOAT_PACK32",
    "rgb9e5ufloat": "E5B9G9R9_UFLOAT_PACK32",
}
_ADDRESSES = {
    "clamp": vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
    "repeat": vk.VK_SAMPLER_ADDRESS_MODE_REPEAT,
    "mirror": vk.VK_SAMPLER_ADDRESS_MODE_MIRRORED_REPEAT,
    "border": vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER,
}
_BORDERS = {
    (0, 0, 0, 0): vk.VK_BORDER_COLOR_FLOAT_TRANSPARENT_BLACK,
    (0, 0, 0, 1): vk.VK_BORDER_COLOR_FLOAT_OPAQUE_BLACK,
    (1, 1, 1, 1): vk.VK_BORDER_COLOR_FLOAT_OPAQUE_WHITE,
}


@dataclass(eq=False)
class ImageBlock:
    image: Any
    memory: Any = NULL
    prepared: bool = False
    """Whether it has left the undefined layout."""
    views: dict[tuple[str, range, range], Any] = field(default_factory=dict)


class VulkanImages(Images):
    opaque = True

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._lock = locks.lock()
        self._blocks: set[ImageBlock] = set()
        self._samplers: dict[SamplerState, Any] = {}
        self._format_features: dict[Format, int] = {}

    def holds(self, layout: ImageLayout) -> bool:
        adapter, format_ = self._gpu.adapter, layout.format
        # Only a graphics queue copies depth. Without robustness, a stray access is undefined.
        if format_.depth or layout.kind == "buffer" or features.ROBUST_IMAGES not in adapter.flags:
            return False
        if layout.kind == "cube-array" and "imageCubeArray" not in adapter.flags:
            return False
        if self._features(format_) & _BASIC_FEATURES != _BASIC_FEATURES:
            return False
        most, (width, height, _) = ffi.new("VkImageFormatProperties *"), layout.extent
        ask = instance().functions.vkGetPhysicalDeviceImageFormatProperties
        kind = _format(format_), _image_type(layout), _OPTIMAL
        if ask(adapter.handle, *kind, self._usage(format_), _flags(layout), most):
            return False
        return bool(
            width <= most.maxExtent.width
            and height <= most.maxExtent.height
            and layout.levels <= most.maxMipLevels
            and layout.layers <= most.maxArrayLayers
            and layout.nbytes <= most.maxResourceSize
        )

    def create(self, layout: ImageLayout) -> ImageBlock:
        return self._gpu.guarded(self._create, layout)

    def runs(self, program: Program) -> bool:
        adapter, slots = self._gpu.adapter, program.slots
        images = [slot.image for slot in slots if slot.image]
        if any(
            i.kind == "buffer" or i.depth or (i.atomic and i.sample_type == "f32") for i in images
        ):
            return False
        counts = Counter(name for slot in slots for name in _counted_as(slot))
        return (
            features.ROBUST_IMAGES in adapter.flags
            and not features.missing_for_images(program.module, adapter.flags)
            and all(count <= adapter.descriptor_limits[name] for name, count in counts.items())
            and not has_varying_offsets(program.module)
        )

    def binds(self, program: Program, spans: Sequence[ImageSpan]) -> bool:
        slots = [slot for slot in program.slots if slot.kind.opaque]
        return all(map(self._binds, slots, spans))

    def describe(self, slot: Slot, span: Any) -> tuple[Any, Any, int]:
        """A VkDescriptorImageInfo."""
        with self._lock:
            sampler = self._sampler(span.samplers[0]) if slot.kind.has_sampler else NULL
            if slot.image is None:
                return sampler, NULL, GENERAL
            return sampler, self._view(span.allocation.block, span.image, slot.image.kind), GENERAL

    def free(self, block: ImageBlock) -> None:
        gpu = self._gpu
        self._blocks.discard(block)
        with self._lock:
            while block.views:
                gpu.destroy("ImageView", block.views.popitem()[1])
        gpu.destroy("Image", block.image)
        gpu.functions.vkFreeMemory(gpu.handle, block.memory, NULL)

    def close(self) -> None:
        for block in list(self._blocks):
            self.free(block)

    def _binds(self, slot: Slot, span: ImageSpan) -> bool:
        if any(state.compare for state in span.samplers):
            return False
        if slot.image is None:
            return True
        format_, needed = span.image.layout.format, 0
        if slot.kind is STORAGE_IMAGE:
            if not format_.spirv:  # Only those that a shader can name work without being named.
                return False
            needed = _STORAGE | vk.VK_FORMAT_FEATURE_STORAGE_IMAGE_ATOMIC_BIT * slot.image.atomic
        for state in span.samplers:
            if "border" in state.address and format_.sample_type != "f32":
                return False  # It would need a sampler of its own, with a border of integers.
            if state.is_linear:
                needed |= vk.VK_FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT
        return bool(self._features(format_) & needed == needed)

    def _create(self, layout: ImageLayout) -> ImageBlock:
        gpu, functions, (width, height, depth) = self._gpu, self._gpu.functions, layout.extent
        info = new(
            "VkImageCreateInfo",
            flags=_flags(layout),
            imageType=_image_type(layout),
            format=_format(layout.format),
            extent=(width, height, depth // layout.layers),
            mipLevels=layout.levels,
            arrayLayers=layout.layers,
            samples=vk.VK_SAMPLE_COUNT_1_BIT,
            tiling=_OPTIMAL,
            usage=self._usage(layout.format),
        )
        block, needs = ImageBlock(gpu.create("Image", info)), ffi.new("VkMemoryRequirements *")
        self._blocks.add(block)
        try:
            functions.vkGetImageMemoryRequirements(gpu.handle, block.image, needs)
            local = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
            types = gpu.adapter.best_memory(
                needs.memoryTypeBits, lambda each: (each.flags & local, each.heap_size)
            )
            dedicated = new("VkMemoryDedicatedAllocateInfo", image=block.image)
            block.memory, _ = allocate_memory(gpu, needs.size, types, dedicated)
            result = functions.vkBindImageMemory(gpu.handle, block.image, block.memory, 0)
            gpu.check(result, "vkBindImageMemory")
        except BaseException:
            self.free(block)
            raise
        return block

    def _view(self, block: ImageBlock, part: ImagePart, kind: str) -> Any:
        key = kind, part.levels, part.layers
        if key not in block.views:
            info = new(
                "VkImageViewCreateInfo",
                image=block.image,
                viewType=getattr(vk, f"VK_IMAGE_VIEW_TYPE_{kind.upper().replace('-', '_')}"),
                format=_format(part.layout.format),
                subresourceRange=subresources(part),
            )
            block.views[key] = self._gpu.create("ImageView", info)
        return block.views[key]

    def _sampler(self, state: SamplerState) -> Any:
        if state not in self._samplers:
            filter_ = getattr(vk, f"VK_FILTER_{state.filter.upper()}")
            info = new(
                "VkSamplerCreateInfo",
                magFilter=filter_,
                minFilter=filter_,
                mipmapMode=getattr(vk, f"VK_SAMPLER_MIPMAP_MODE_{state.level_filter.upper()}"),
                addressModeU=_ADDRESSES[state.address[0]],
                addressModeV=_ADDRESSES[state.address[1]],
                addressModeW=_ADDRESSES[state.address[2]],
                maxLod=vk.VK_LOD_CLAMP_NONE,
                borderColor=_BORDERS[state.border],
            )
            self._samplers[state] = self._gpu.create("Sampler", info)
        return self._samplers[state]

    def _features(self, format_: Format) -> int:
        if format_ not in self._format_features:
            found = ffi.new("VkFormatProperties *")
            ask = instance().functions.vkGetPhysicalDeviceFormatProperties
            ask(self._gpu.adapter.handle, _format(format_), found)
            self._format_features[format_] = found.optimalTilingFeatures
        return self._format_features[format_]

    def _usage(self, format_: Format) -> int:
        stores = bool(format_.spirv and self._features(format_) & _STORAGE)
        return int(_BASIC_USAGE | vk.VK_IMAGE_USAGE_STORAGE_BIT * stores)


def subresources(part: ImagePart) -> tuple[int, ...]:
    """A VkImageSubresourceRange."""
    return _COLOUR, part.levels[0], len(part.levels), part.layers[0], len(part.layers)


def copy_region(span: ImageSpan, buffer_offset: int) -> Any:
    """Between one level, or a band of it, and its texels in a buffer."""
    (x, y, z), (width, height, depth) = span.box()
    is_3d = span.image.kind == "3d"
    return new(
        "VkBufferImageCopy",
        bufferOffset=buffer_offset,
        imageSubresource=(_COLOUR, span.image.levels[0], *((0, 1) if is_3d else (z, depth))),
        imageOffset=(x, y, z if is_3d else 0),
        imageExtent=(width, height, depth if is_3d else 1),
    )


def _counted_as(slot: Slot) -> list[str]:
    """The ends of the names of the limits `maxPerStageDescriptor...` that it counts against."""
    image = "StorageImages" if slot.kind is STORAGE_IMAGE else "SampledImages"
    return [image] * slot.kind.has_image + ["Samplers"] * slot.kind.has_sampler


def _format(format_: Format) -> int:
    order = zip("BGRA" if format_.bgra else "RGBA", format_.bits, strict=False)
    number = "srgb" if format_.srgb else "sfloat" if format_.number == "float" else format_.number
    plain = f"{''.join(f'{channel}{bits}' for channel, bits in order)}_{number.upper()}"
    return int(getattr(vk, f"VK_FORMAT_{_PACKED.get(format_.name, plain)}"))


def _image_type(layout: ImageLayout) -> int:
    name = "2D" if layout.kind.startswith("cube") else layout.kind[:2].upper()
    return int(getattr(vk, f"VK_IMAGE_TYPE_{name}"))


def _flags(layout: ImageLayout) -> int:
    return int(vk.VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT * layout.kind.startswith("cube"))
