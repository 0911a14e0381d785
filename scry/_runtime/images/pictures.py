"""Images as pictures for people, through Pillow."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from scry._compiler.spirv.formats import Format
from scry._runtime.data.convert import Array
from scry._runtime.images import texels, transfers
from scry._runtime.images.views import ImageView

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

_MOST_LAYERS = 8
_PREVIEW_SIZE = 1024


def have_pillow() -> bool:
    return find_spec("PIL") is not None


def picture(data: Array, format_: Format) -> Picture:
    """Eight bits a channel, from (height, width, channels) as `download` gives them.

    What a shader reads as 0 to 1 is black to white. Integers run from their least to their most.
    """
    from PIL.Image import fromarray

    if data.dtype != np.uint8:
        if format_.sample_type != "f32":
            least, most = min(float(data.min()), 0), max(float(data.max()), 1)
            data = np.rint((data - least) * (255 / (most - least)))
        else:
            data = texels.convert_back(data, format_, np.dtype(np.uint8))
        data = data.astype(np.uint8)
    if data.shape[-1] == 2:  # Red and green, not grey and alpha.
        data = np.pad(data, ((0, 0), (0, 0), (0, 1)))
    return fromarray(data[..., 0] if data.shape[-1] == 1 else data)


def preview(image: ImageView) -> Picture:
    """Layers and slices stand side by side: all, or some that are evenly spaced."""
    width, height, depth = image.part.extent
    data = transfers.download(image).reshape(depth, height, width, image.channels or 1)
    shown = data[:: -(-depth // _MOST_LAYERS)]
    whole = picture(np.concatenate(list(shown), axis=1), image.part.layout.format)
    whole.thumbnail((_PREVIEW_SIZE, _PREVIEW_SIZE))
    return whole
