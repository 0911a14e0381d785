"""`Image`: texels on a device."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any, NoReturn, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scry._api.buffer import Buffer
from scry._backends.images import part_of
from scry._compiler.spirv.images import ImageKind
from scry._runtime import selection
from scry._runtime.data.convert import show
from scry._runtime.images import levels, sources, texels, transfers
from scry._runtime.images.views import HasImage, ImageView
from scry.errors import ArgumentError

if TYPE_CHECKING:
    from scry._api.device import Device

_LAYER_KINDS: dict[ImageKind, ImageKind] = {
    "1d-array": "1d",
    "2d-array": "2d",
    "cube": "2d",
    "cube-array": "2d",
}


class Image(HasImage):
    """Texels of one format on a device. Make one with `scry.image` or `scry.empty_image`.

    Its arrays and buffers are those of its first level. For another, use `level`.
    """

    __slots__ = ("__weakref__", "_device")

    def __init__(self, device: Device, view: ImageView) -> None:
        super().__init__(view)
        self._device = device

    @property
    def device(self) -> Device:
        return self._device

    @property
    def format(self) -> str:
        """By WebGPU's name."""
        return self.__scry__.part.layout.format.name

    @property
    def kind(self) -> str:
        return self.__scry__.part.kind

    @property
    def levels(self) -> int:
        return len(self.__scry__.part.levels)

    @property
    def shape(self) -> tuple[int, ...]:
        """As `download` gives it."""
        return self.__scry__.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """As `download` gives it."""
        return texels.dtype_of(self.__scry__.part.layout.format)

    @property
    def extent(self) -> tuple[int, int, int]:
        """The grid with one invocation a texel: width, height, and depth or layers."""
        return self.__scry__.part.extent

    def __repr__(self) -> str:
        return repr(self.__scry__)

    def download(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Wait for the work on this image, and give its texels: in `out`, or in a new array."""
        if out is not None:
            if not isinstance(out, np.ndarray):
                raise ArgumentError(f"out must be a NumPy array, not {type(out).__name__}.")
            if out.shape != self.shape or not np.can_cast(self.dtype, out.dtype, "equiv"):
                raise ArgumentError(
                    f"The image gives {self.dtype} of shape {self.shape}, "
                    f"but out is {out.dtype} of shape {out.shape}."
                )
            if not out.flags.writeable:
                raise ArgumentError("out is read-only.")
        return transfers.download(self.__scry__, out)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("An Image can't become an array without a copy.")
        array = self.download()
        return array if dtype is None else array.astype(dtype, copy=False)

    def upload(self, data: object) -> None:
        """Replace the texels, converting as `scry.image` does. Further levels stay as they are."""
        if isinstance(data, Image):
            self.copy_from(data)
        else:
            sources.store(self.__scry__, sources.taken(data))

    def fill(self, value: object) -> None:
        """Set each texel of each level to what a shader is to read: a number, or one a channel."""
        sources.fill(self.__scry__, value)

    def copy(self) -> Image:
        """A new image on the same device, with the same contents."""
        return Image(self._device, transfers.duplicate(self.__scry__, self.__scry__.runtime))

    def to(self, device: Device | str) -> Image:
        """A copy on `device`."""
        runtime = selection.resolve(device)
        return Image(type(self._device)(runtime), transfers.duplicate(self.__scry__, runtime))

    def copy_from(self, other: Image | Buffer[Any]) -> None:
        """Take a buffer's contents, or the levels that both images have, from any device."""
        if isinstance(other, Buffer):
            sources.store(self.__scry__, other.__scry__)
        elif not isinstance(other, Image):
            raise ArgumentError(
                f"copy_from takes an Image or a Buffer, not {type(other).__name__}. "
                "For host data, use upload."
            )
        elif (other.format, other.extent) != (self.format, self.extent):
            raise ArgumentError(f"Can't copy {other!r} into {self!r}: format and size must match.")
        else:
            transfers.copy(self.__scry__, other.__scry__)

    def to_buffer(self) -> Buffer[Any]:
        """A new buffer on the same device, holding what `download` gives."""
        return Buffer(self._device, sources.to_buffer(self.__scry__))

    def generate_levels(self) -> None:
        """Make each further level from the one before it, as the mean of the texels it covers."""
        levels.generate(self.__scry__)

    def level(self, index: SupportsIndex) -> Image:
        """A view of one level. Each is half the size of the one before it."""
        view = self.__scry__
        return Image(self._device, view.level(self._pick("level", index, self.levels)))

    def layer(self, index: SupportsIndex) -> Image:
        """A view of one layer of an array, or of one face of a cube, with all its levels."""
        view, part = self.__scry__, self.__scry__.part
        if part.kind not in _LAYER_KINDS:
            raise ArgumentError(f"{self!r} has no layers. Only arrays and cubes do.")
        at, kind = self._pick("layer", index, len(part.layers)), _LAYER_KINDS[part.kind]
        picked = part_of(part.layout, kind, part.levels, part.layers[at : at + 1])
        return Image(self._device, view.derive(picked))

    def free(self) -> None:
        """Give the memory back now. Work that already uses it is unaffected."""
        if self.__scry__.base is not None:
            raise ArgumentError("This image is a view. Free the image that it was made from.")
        self.__scry__.lease.release()

    def __enter__(self) -> Self:
        self.__scry__.allocation()
        if self.__scry__.base is not None:
            raise ArgumentError("This image is a view, so `with` can't free it.")
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def __copy__(self) -> Image:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Image:
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("An Image lives on its device. Pickle image.download() instead.")

    def _repr_png_(self) -> bytes | None:
        """A notebook shows the picture. Without Pillow, or once it is freed, it shows the text."""
        from scry._runtime.images import pictures

        view = self.__scry__
        if not (pictures.have_pillow() and view.lease.allocation and view.runtime.usable):
            return None
        pictures.preview(view).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    def _pick(self, what: str, index: SupportsIndex, count: int) -> int:
        try:
            return range(count)[index.__index__()]
        except (AttributeError, TypeError, IndexError):
            raise ArgumentError(
                f"{self!r} has the {what}s 0 to {count - 1}, and no {what} {show(index)}."
            ) from None
