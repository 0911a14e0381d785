"""`ImageView`: a part of an image on a device, and the ways to get one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scry._backends.base import Allocation, ImageSpan, Span
from scry._backends.images import ImageLayout, ImagePart
from scry._compiler.spirv.images import SamplerState
from scry._runtime.images import shapes
from scry.errors import ArgumentError, OutOfMemoryError

if TYPE_CHECKING:
    from scry._backends.pool import Lease
    from scry._compiler.spirv.formats import Format
    from scry._runtime.runtime import Runtime
    from scry._runtime.views import View


class ImageView:
    __slots__ = ("base", "channels", "lease", "offset", "opaque", "part", "runtime")

    def __init__(
        self, runtime: Runtime, lease: Lease, part: ImagePart, channels: int | None, opaque: bool
    ) -> None:
        self.runtime = runtime
        self.lease = lease
        self.part = part
        self.channels = channels
        """The length of the last axis of its arrays, unless they have none for channels."""
        self.opaque = opaque
        """Whether only `Queue.copy_image` reaches its bytes."""
        self.offset = 0
        """In its allocation. Only a texel buffer has one."""
        self.base: object = None
        """What was allocated, unless this is it."""

    @property
    def shape(self) -> tuple[int, ...]:
        size = shapes.size_of(self.part)
        return (*size, self.channels) if self.channels else size

    def __repr__(self) -> str:
        part, state = self.part, ", freed" * (self.lease.allocation is None)
        levels = f", {len(part.levels)} levels" * (len(part.levels) > 1)
        facts = f"{part.kind} {part.layout.format}, shape {self.shape}{levels}"
        return f"<Image {facts}, on {self.runtime.info.id}{state}>"

    def allocation(self) -> Allocation:
        """Its memory, if that can still be used."""
        allocation = self.lease.allocation
        self.runtime.check()
        if allocation is None:
            raise ArgumentError(f"{self!r} was used after free().")
        return allocation

    def span(self, samplers: tuple[SamplerState, ...] = ()) -> ImageSpan:
        return ImageSpan.of(self.allocation(), self.part, samplers)

    def linear(self) -> Span:
        """The bytes of one that isn't opaque."""
        return self.span().part(self.offset, self.part.end - self.part.starts[0])

    def derive(self, part: ImagePart) -> ImageView:
        self.allocation()
        view = ImageView(self.runtime, self.lease, part, self.channels, self.opaque)
        view.offset, view.base = self.offset, self.base or self
        return view

    def level(self, index: int) -> ImageView:
        return self.derive(self.part.level(index))

    def levels(self) -> list[ImageView]:
        return [self.level(index) for index in range(len(self.part.levels))]


class HasImage:
    """What users hold for a view. It is how this layer knows an `Image` when it is given one."""

    __slots__ = ("__scry__",)

    def __init__(self, view: ImageView) -> None:
        self.__scry__ = view


def texel_buffer(buffer: View, format_: Format) -> ImageView:
    """A buffer's own memory, which starts at a multiple of the size of a texel."""
    part = shapes.layout_of(format_, "buffer", (buffer.nbytes // format_.size,)).whole()
    image = ImageView(buffer.runtime, buffer.lease, part, None, opaque=False)
    image.offset, image.base = buffer.layout[0], buffer
    return image


def allocate(runtime: Runtime, layout: ImageLayout, channels: int | None) -> ImageView:
    """A new image, which may hold old data."""
    runtime.check()
    shapes.check_limits(layout, runtime.info)
    images, most = runtime.backend.images, runtime.info.limits.buffer_size
    if layout.nbytes > most:
        raise OutOfMemoryError(
            f"{runtime.info.id}: can't allocate {layout.nbytes:,} bytes; "
            f"the limit for one image is {most:,}."
        )
    own = images.holds(layout)
    lease = runtime.pool.allocate_image(layout) if own else runtime.pool.allocate(layout.nbytes)
    view = ImageView(runtime, lease, layout.whole(), channels, own and images.opaque)
    if view.opaque:
        runtime.router.current()[0].prepare_image(view.span())
        runtime.router.claim(view.span())
    return view
