"""Texels on the host: which format data has, and its conversion to and from what is stored."""

from __future__ import annotations

from functools import cache
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from scry._compiler.spirv.formats import BY_GLSL, FORMATS, Format, SampleType
from scry._compiler.spirv.images import ImageType
from scry._runtime.data.convert import Array, as_array, fit, show
from scry._runtime.data.layouts import DType, describe
from scry.errors import ArgumentError

_CHANNELS = {1: "r", 2: "rg", 3: "rgba", 4: "rgba"}
_KINDS = {"unorm": "u", "uint": "u", "snorm": "i", "sint": "i", "float": "f"}
# Pillow's modes whose numbers are no colours, and the modes that have them as such.
_PILLOW_MODES = {"P": "RGBA", "PA": "RGBA", "CMYK": "RGB", "YCbCr": "RGB", "HSV": "RGB", "1": "L"}
_EXPONENT_BIAS = 15
_SHARED_BITS = 9


def as_colours(data: Any) -> Array:
    if type(data).__module__.startswith("PIL.") and getattr(data, "mode", "") in _PILLOW_MODES:
        data = data.convert(_PILLOW_MODES[data.mode])
    return as_array(data)


def named(name: object) -> Format:
    found = (FORMATS.get(name) or BY_GLSL.get(name)) if isinstance(name, str) else None
    if found is None:
        from difflib import get_close_matches

        close = get_close_matches(name[:40].lower(), FORMATS, 1) if isinstance(name, str) else []
        hint = "".join(f" Did you mean {each!r}?" for each in close)
        raise ArgumentError(
            f"There is no format {show(name)}.{hint} The formats are: {', '.join(FORMATS)}."
        )
    return found


def natural(dtype: DType, channels: int, sample_type: SampleType | None = None) -> Format:
    """The format of data for which none is named. A binding that reads integers says so."""
    kind, bits = ("u" if dtype.kind == "b" else dtype.kind), 8 * dtype.itemsize
    if kind == "f":
        number, bits = "float", min(bits, 32)
    else:
        is_whole = bits > 16 or sample_type in ("u32", "i32")
        number = ("u" if kind == "u" else "s") + ("int" if is_whole else "norm")
    found = FORMATS.get(f"{_CHANNELS[channels]}{bits}{number}") if kind in "fiu" else None
    if found is None:
        raise ArgumentError(
            f"No image format holds {describe(dtype)}. Name a format, or convert the data to "
            "uint8, uint16, float16, float32, int32 or uint32."
        )
    return found


def for_binding(declared: ImageType, dtype: DType, channels: int, what: str) -> Format:
    """The format that data has when it stands for an image in a call."""
    if declared.format or declared.depth:
        return declared.format or FORMATS["depth32float"]
    try:
        return natural(dtype, channels, declared.sample_type)
    except ArgumentError as error:
        raise ArgumentError(f"{what}: {error}") from None


@cache
def dtype_of(format_: Format) -> DType:
    """Of the arrays that users get."""
    if format_.packed:
        return np.dtype(np.float32)
    return np.dtype(f"{_KINDS[format_.number]}{format_.bits[0] // 8}")


def is_stored(dtype: DType, channels: int, format_: Format) -> bool:
    """Whether such data is, byte for byte, what an image of the format stores."""
    as_given = not (format_.packed or format_.bgra) and channels == format_.channels
    return as_given and dtype == dtype_of(format_)


def check(dtype: DType, channels: int, format_: Format, what: str) -> None:
    """Raise unless `encode` takes such data."""
    if dtype.kind not in "fiub":
        raise ArgumentError(f"{what} holds {describe(dtype)}, but an image holds real numbers.")
    if channels != format_.channels and (channels, format_.channels) != (3, 4):
        raise ArgumentError(
            f"{what} has {channels} channel{'s' * (channels != 1)}, "
            f"but {format_} has {format_.channels}."
        )


def encode(data: Array, format_: Format, what: str = "The data") -> Array:
    """Contiguous texels as they are stored. The last axis of `data` is its channels."""
    check(data.dtype, data.shape[-1], format_, what)
    if is_stored(data.dtype, data.shape[-1], format_):
        return np.ascontiguousarray(data)
    if format_.packed or data.dtype.newbyteorder("=") != dtype_of(format_):
        with np.errstate(all="ignore"):
            data = _fields(data, format_, what)
    if format_.packed:
        return _pack(data, format_)
    texels = np.empty((*data.shape[:-1], format_.channels), dtype_of(format_))
    for channel, place in zip(range(data.shape[-1]), _order(format_), strict=False):
        texels[..., place] = data[..., channel]  # Several times faster than all channels at once.
    if data.shape[-1] < format_.channels:
        texels[..., 3] = _one(format_, 3)
    return texels


def storage(format_: Format, shape: tuple[int, ...]) -> Array:
    """An empty array for the stored texels of this shape, which has no axis of channels."""
    if format_.packed:
        return np.empty(shape, np.uint32)
    return np.empty((*shape, format_.channels), dtype_of(format_))


def decode(texels: Array, format_: Format, channels: int) -> Array:
    """From `storage`: the first `channels` in RGBA order, as `dtype_of` the format."""
    if format_.packed:
        return _unpack(texels, format_, channels)
    if is_stored(texels.dtype, channels, format_):
        return texels
    data = np.empty((*texels.shape[:-1], channels), texels.dtype)
    for channel, place in zip(range(channels), _order(format_), strict=False):
        data[..., channel] = texels[..., place]
    return data


def can_convert_back(format_: Format, dtype: DType) -> bool:
    """Whether an array of `dtype` loses no more than by rounding, or by clamping to 0 to 1."""
    own = dtype_of(format_)
    if format_.sample_type != "f32":
        return bool(np.can_cast(own, dtype))
    return dtype.kind == "f" or _is_unorm(dtype) or dtype.newbyteorder("=") == own


def convert_back(data: Array, format_: Format, dtype: DType) -> Array:
    """What `decode` gave, as `encode` understands an array of `dtype`."""
    if dtype.newbyteorder("=") == data.dtype or format_.sample_type != "f32":
        return data
    if data.dtype.kind in "iu":
        data = np.maximum(data / np.float32(np.iinfo(data.dtype).max), -1)
        if format_.srgb:
            data[..., :3] = _from_srgb(data[..., :3])
    if _is_unorm(dtype):
        data = np.clip(np.nan_to_num(data.astype(np.float32)), 0, 1) * np.iinfo(dtype).max
    return data if dtype.kind == "f" else np.rint(data)


def _order(format_: Format) -> tuple[int, ...]:
    return (2, 1, 0, 3) if format_.bgra else (0, 1, 2, 3)


def _is_unorm(dtype: DType) -> bool:
    return dtype.kind == "u" and dtype.itemsize <= 2


def _one(format_: Format, channel: int) -> int:
    """What is stored where a shader reads 1."""
    bits = {"unorm": format_.bits[channel], "snorm": format_.bits[channel] - 1}
    return (1 << bits.get(format_.number, 1)) - 1


def _fields(data: Array, format_: Format, what: str) -> Array:
    """Each channel as the number that is stored, from the value that a shader is to read."""
    if format_.sample_type != "f32":
        whole = fit(data, np.dtype(np.uint16) if format_.packed else dtype_of(format_), what)
        if format_.packed and (whole >> np.array(format_.bits[: data.shape[-1]])).any():
            raise ArgumentError(f"{what} doesn't fit {format_}, whose bits are {format_.bits}.")
        return whole
    if _is_unorm(data.dtype):
        data = data / np.float32(np.iinfo(data.dtype).max)
    if format_.number in ("float", "ufloat"):
        return data
    least = -1 if format_.number == "snorm" else 0
    if data.dtype.kind in "iu" and data.size and not least <= data.min() <= data.max() <= 1:
        raise ArgumentError(
            f"{what} holds {data.dtype} from {data.min()} to {data.max()}, but a shader reads "
            f"{least} to 1 from {format_}. Give floats in that range, or {dtype_of(format_)}."
        )
    values = np.clip(data, least, 1, dtype=np.promote_types(data.dtype, np.float32))
    values[np.isnan(values)] = 0
    if format_.srgb:
        values[..., :3] = _to_srgb(values[..., :3])
    values *= np.array([_one(format_, at) for at in range(data.shape[-1])], values.dtype)
    rounded: Array = np.rint(values, out=values)
    return rounded


def _to_srgb(linear: Array) -> Array:
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def _from_srgb(stored: Array) -> Array:
    return np.where(stored <= 0.04045, stored / 12.92, ((stored + 0.055) / 1.055) ** 2.4)


def _pack(data: Array, format_: Format) -> Array:
    fields = list(np.moveaxis(data.reshape(prod(data.shape[:-1]), data.shape[-1]), -1, 0))
    if format_.shared_exponent:
        fields = _share_exponent(np.array(fields, np.float64))
    elif format_.number == "ufloat":
        fields = [_to_ufloat(f, bits - 5) for f, bits in zip(fields, format_.bits, strict=True)]
    elif len(fields) < format_.channels:
        fields.append(np.array(_one(format_, 3)))
    words = np.zeros(len(fields[0]), np.uint32)
    for field, shift in zip(fields, accumulate(format_.bits, initial=0), strict=False):
        words |= field.astype(np.uint32) << np.uint32(shift)
    return words.reshape(data.shape[:-1])


def _unpack(words: Array, format_: Format, channels: int) -> Array:
    data = np.empty((*words.shape, channels), np.float32)
    shifts = accumulate(format_.bits, initial=0)
    for channel, bits, shift in zip(range(channels), format_.bits, shifts, strict=False):
        field = words >> shift & (1 << bits) - 1
        if format_.shared_exponent:
            exponent = (words >> 3 * _SHARED_BITS).astype(np.int32) - _EXPONENT_BIAS - _SHARED_BITS
            field = np.ldexp(field.astype(np.float32), exponent)
        elif format_.number == "ufloat":  # It is a half without its sign and its last bits.
            field = (field << 15 - bits).astype(np.uint16).view(np.float16)
        elif format_.number == "unorm":
            field = field / _one(format_, channel)
        data[..., channel] = field
    return data


def _to_ufloat(values: Array, mantissa: int) -> Array:
    """The nearest, where a negative number is 0 and a finite one stays finite."""
    largest, infinity = 2.0**15 * (2 - 2.0**-mantissa), 31 << mantissa
    finite = np.clip(np.nan_to_num(values.astype(np.float64)), 0, largest)
    exponent = np.frexp(np.maximum(finite, 2.0 ** (1 - _EXPONENT_BIAS)))[1] - 1
    # The leading 1 of a normal number carries into the exponent's field.
    steps = np.rint(np.ldexp(finite, mantissa - exponent)).astype(np.int32)
    bits = (exponent + _EXPONENT_BIAS - 1 << mantissa) + steps
    return np.where(np.isnan(values), infinity | 1, np.where(values == np.inf, infinity, bits))


def _share_exponent(colours: Array) -> list[Array]:
    """By Vulkan's "RGB to Shared Exponent Conversion": three mantissas, and the exponent."""
    colours = np.clip(np.nan_to_num(colours), 0, (1 - 2.0**-_SHARED_BITS) * 2.0**16)
    largest = colours.max(axis=0)
    exponent = np.frexp(np.maximum(largest, 2.0 ** (-1 - _EXPONENT_BIAS)))[1]
    exponent += np.floor(np.ldexp(largest, _SHARED_BITS - exponent) + 0.5) == 1 << _SHARED_BITS
    return [*np.floor(np.ldexp(colours, _SHARED_BITS - exponent) + 0.5), exponent + _EXPONENT_BIAS]
