"""What a call gives for its images and samplers, checked against what the shader declares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from scry._backends.images import ImagePart
from scry._compiler.spirv.images import ImageType, SamplerState
from scry._compiler.spirv.kinds import STORAGE_IMAGE
from scry._compiler.spirv.reflect import Resource
from scry._runtime.calls.host_arrays import HostArray, check_writable, overlap
from scry._runtime.data.convert import Array
from scry._runtime.data.layouts import describe
from scry._runtime.images import shapes, texels, transfers
from scry._runtime.images.samplers import NEAREST, HasSampler
from scry._runtime.images.views import HasImage, ImageView, allocate, texel_buffer
from scry._runtime.views import HasView, View
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._runtime.runtime import Runtime


@dataclass(eq=False)
class HostImage:
    """An array that stands for an image, with each binding that it was passed for."""

    resource: Resource
    original: Array
    stored: Array
    part: ImagePart
    channels: int | None
    written: bool
    view: ImageView | None = None

    def upload(self, runtime: Runtime) -> ImageView:
        if self.view is None:
            self.view = allocate(runtime, self.part.layout, self.channels)
            transfers.upload(self.view, self.stored)
        return self.view

    def write_back(self) -> None:
        if self.written and self.view is not None:
            data, format_ = transfers.download(self.view), self.part.layout.format
            data = data if self.channels else data[..., None]
            with np.errstate(all="ignore"):
                data = texels.convert_back(data, format_, self.original.dtype)
                np.copyto(self.original, data.reshape(self.original.shape), "unsafe")


class Handle(NamedTuple):
    """The argument of one binding that is no buffer, or of one element of an array of them."""

    image: ImageView | HostImage | None
    sampler: SamplerState | None
    """None for a sampled or a storage image."""


class ImageArguments:
    """Those of one call. Adding one checks it, and touches no device."""

    def __init__(self, kernel: str) -> None:
        self._kernel = kernel
        self.arrays: list[HostImage] = []

    def add(self, resource: Resource, value: object) -> Handle:
        kind = resource.kind
        if not kind.has_image:
            return Handle(None, self._sampler(resource, value))
        sampler = None
        if kind.has_sampler and isinstance(value, (tuple, list)) and len(value) == 2:
            value, sampler = value[0], self._sampler(resource, value[1])
        image = self._image(resource, value)
        format_, declared = image.part.layout.format, _types(resource)
        faults = [_mismatch(each, image.part) for each in declared]
        if all(faults):
            raise ArgumentError(
                f"{self._kernel}: {resource} is {' or '.join(map(str, declared))}, but the "
                f"{'array makes' if isinstance(image, HostImage) else 'argument is'} a "
                f"{image.part.kind} image of {format_}. {faults[0]}"
            )
        if kind is STORAGE_IMAGE and isinstance(image, ImageView):
            image = image.level(0)
        if kind.has_sampler and sampler is None:
            sampler = SamplerState() if format_.sample_type == "f32" else NEAREST
        return Handle(image, sampler)

    def check_overlap(self, others: Sequence[HostArray]) -> None:
        """`others` is the call's arrays for buffers."""
        for at, own in enumerate(self.arrays):
            earlier: tuple[HostImage | HostArray, ...] = (*self.arrays[:at], *others)
            for other in earlier:
                if (own.written or other.written) and overlap(own.original, other.original):
                    raise ArgumentError(
                        f"{self._kernel}: the arrays for {other.resource} and {own.resource} "
                        "overlap, and one is written. Pass a copy of one that is only read."
                    )

    def _sampler(self, resource: Resource, value: object) -> SamplerState:
        if not isinstance(value, HasSampler):
            raise self._wrong_sort(resource, value)
        return value.__scry__

    def _image(self, resource: Resource, value: object) -> ImageView | HostImage:
        declared = _types(resource)[0]
        if isinstance(value, HasImage):
            view = value.__scry__
        elif isinstance(value, HasView) and declared.kind == "buffer":
            view = self._texel_buffer(resource, declared, value.__scry__)
        elif isinstance(value, np.ndarray) or _is_on_host(value):
            return self._array(resource, declared, value)
        else:
            raise self._wrong_sort(resource, value)
        if view.lease.allocation is None:
            raise ArgumentError(f"{self._kernel}: the image for {resource} was freed.")
        return view

    def _array(self, resource: Resource, declared: ImageType, value: object) -> HostImage:
        array, what = texels.as_colours(value), f"{self._kernel}: the array for {resource}"
        size, channels = shapes.split(array.shape, declared.kind, what)
        format_ = texels.for_binding(declared, array.dtype, channels or 1, what)
        part = shapes.layout_of(format_, declared.kind, size).whole()
        if resource.stores:
            check_writable(self._kernel, resource, array)
            if not texels.can_convert_back(format_, array.dtype):
                raise ArgumentError(
                    f"{what} is written, but {describe(array.dtype)} can't hold every value of "
                    f"{format_}. Pass an array of {texels.dtype_of(format_)}."
                )
        for known in self.arrays:
            if known.original is array and known.part is part:
                known.written |= resource.stores
                return known
        stored = texels.encode(array if channels else array[..., None], format_, what)
        self.arrays.append(HostImage(resource, array, stored, part, channels, resource.stores))
        return self.arrays[-1]

    def _texel_buffer(self, resource: Resource, declared: ImageType, view: View) -> ImageView:
        what = f"{self._kernel}: the buffer for {resource}"
        channels = view.shape[-1] if len(view.shape) > 1 and 0 < view.shape[-1] <= 4 else 1
        format_ = texels.for_binding(declared, view.dtype, channels, what)
        dtype = texels.storage(format_, ()).dtype
        unknown = not view.typed and declared.format is None
        if unknown or (view.typed and view.dtype != dtype) or (channels == 3 and view.typed):
            raise ArgumentError(
                f"{what} is {view!r}, but {declared} takes texels of 1, 2 or 4 channels, "
                f"here of {describe(dtype)}."
            )
        if view.span().offset % format_.size:
            raise ArgumentError(f"{what} must start at a multiple of {format_.size} bytes.")
        return texel_buffer(view, format_)

    def _wrong_sort(self, resource: Resource, value: object) -> ArgumentError:
        kind, block = resource.kind, resource.blocks[0]
        holder = "a Buffer" if block.image and block.image.kind == "buffer" else "an Image"
        takes = f"{holder} or a NumPy array" if kind.has_image else "a Sampler"
        takes += ", alone or as (image, sampler)" * (kind.has_image and kind.has_sampler)
        convertible = kind.has_image and holder == "an Image" and hasattr(value, "__dlpack__")
        return ArgumentError(
            f"{self._kernel}: {resource} is {resource.type_of(block)}, which takes {takes}, "
            f"not {type(value).__name__}." + " Make one with scry.image()." * convertible
        )


def _types(resource: Resource) -> list[ImageType]:
    return list(dict.fromkeys(block.image for block in resource.blocks if block.image))


def _is_on_host(value: object) -> bool:
    """Whether it is another library's array that NumPy can see in place, as one of Pillow's is."""
    if hasattr(value, "__dlpack_device__"):
        return not isinstance(value, HasView) and value.__dlpack_device__()[0] == 1
    return hasattr(value, "__array_interface__") and not isinstance(value, np.generic)


def _mismatch(declared: ImageType, part: ImagePart) -> str:
    """What to do about it, if the image doesn't fit. WGSL can store to a cube only as layers."""
    format_, as_layers = part.layout.format, part.kind.startswith("cube")
    if part.kind != declared.kind and not (as_layers and declared.kind == "2d-array"):
        if declared.kind == "buffer":
            return "Pass a Buffer."
        return f"Make it with kind={declared.kind!r}."
    if declared.format not in (None, format_):
        return f"Make it with the format '{declared.format}'."
    if declared.depth and not format_.depth:
        return "Make it with the format 'depth32float'."
    if format_.sample_type != declared.sample_type:
        return f"A shader reads {format_.sample_type} from that format, not {declared.sample_type}."
    return ""
