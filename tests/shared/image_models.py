"""NumPy models of the formulas in the Vulkan specification's chapter "Image Operations"."""

import itertools
import re

import numpy as np

PLAIN = [
    f"{channels}{bits}{number}"
    for channels in ("r", "rg", "rgba")
    for bits, numbers in (
        (8, "unorm snorm uint sint"),
        (16, "unorm snorm uint sint float"),
        (32, "uint sint float"),
    )
    for number in numbers.split()
]
PACKED = ["rgb10a2unorm", "rgb10a2uint", "rg11b10ufloat", "rgb9e5ufloat"]
FORMATS = [*PLAIN, *PACKED, "rgba8unorm-srgb", "bgra8unorm", "bgra8unorm-srgb", "depth32float"]


def prefix(format):
    """Of GLSL's types for it."""
    return "u" if format.endswith("uint") else "i" if format.endswith("sint") else ""


def random_texels(format, size, seed=0):
    """An array that the format holds exactly, and the four channels that a shader reads from it."""
    rng = np.random.default_rng(seed)
    if format in PACKED:
        data = read = _packed(format, size, rng).astype(np.float32)
    else:
        names, bits, number = re.match(r"(\D+)(\d+)([a-z]+)", format).groups()
        shape = (*size, 1 if names == "depth" else len(names))
        if number == "float":
            data = read = rng.normal(size=shape).astype(f"f{int(bits) // 8}")
        else:
            dtype = np.dtype(f"{'i' if number[0] == 's' else 'u'}{int(bits) // 8}")
            limits = np.iinfo(dtype)
            data = read = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
            data.flat[0], data.flat[-1] = limits.min, limits.max
            if number.endswith("norm"):
                read = np.maximum(data / limits.max, -1)
    whole = np.zeros((*size, 4)) + np.array([0, 0, 0, 1])
    whole[..., : data.shape[-1]] = read
    if format.endswith("srgb"):
        whole[..., :3] = from_srgb(whole[..., :3])
    return data, whole


def from_srgb(stored):
    return np.where(stored <= 0.04045, stored / 12.92, ((stored + 0.055) / 1.055) ** 2.4)


def _packed(format, size, rng):
    if format.startswith("rgb10a2"):
        most = np.array([1023, 1023, 1023, 3])
        return rng.integers(0, most + 1, (*size, 4)) / (most if format.endswith("norm") else 1)
    if format == "rgb9e5ufloat":
        return rng.integers(0, 512, (*size, 3)) * 2.0 ** rng.integers(-12, -6, (*size, 1))
    steps = np.array([64, 64, 32])
    mantissas = 1 + rng.integers(0, steps, (*size, 3)) / steps
    return mantissas * 2.0 ** rng.integers(-4, 3, (*size, 3))


def wrapped(index, length, mode):
    if mode == "repeat":
        return index % length
    if mode == "mirror":
        shifted = index % (2 * length) - length
        return length - 1 - np.where(shifted >= 0, shifted, -(1 + shifted))
    return np.clip(index, -1, length) if mode == "border" else np.clip(index, 0, length - 1)


def texel(texels, indexes, sampler):
    """`indexes` is x, y and z, as many as `texels` has axes before its channels."""
    lengths = texels.shape[-2::-1]
    inside = [wrapped(*each) for each in zip(indexes, lengths, sampler.address, strict=False)]
    outside = np.any([(i < 0) | (i >= n) for i, n in zip(inside, lengths, strict=True)], axis=0)
    found = texels[tuple(i % n for i, n in zip(inside, lengths, strict=True))[::-1]]
    return np.where(outside[:, None], np.array(sampler.border[: texels.shape[-1]]), found)


def sample(texels, points, sampler, offset=0):
    """One level at normalized points, of shape (n, axes)."""
    places = points.astype(float) * texels.shape[-2::-1] + offset
    if sampler.filter == "nearest":
        return texel(texels, np.floor(places).astype(int).T, sampler)
    first, fraction = np.divmod(places - 0.5, 1)
    total = 0
    for corner in itertools.product((0, 1), repeat=points.shape[1]):
        weight = np.where(corner, fraction, 1 - fraction).prod(axis=1, keepdims=True)
        total = total + weight * texel(texels, (first + corner).astype(int).T, sampler)
    return total


def sample_levels(levels, points, lods, sampler):
    each = np.array([sample(level, points, sampler) for level in levels])
    lods, at = np.clip(lods, 0, len(levels) - 1), np.arange(len(points))
    if sampler.level_filter == "nearest":
        return each[np.ceil(lods + 0.5).astype(int) - 1, at]
    low, fraction = np.floor(lods).astype(int), (lods % 1)[:, None]
    return (1 - fraction) * each[low, at] + fraction * each[
        np.minimum(low + 1, len(levels) - 1), at
    ]


def gather(texels, points, sampler, channel, offset=0):
    first = np.floor(points.astype(float) * texels.shape[-2::-1] - 0.5).astype(int) + offset
    corners = (0, 1), (1, 1), (1, 0), (0, 0)
    return np.stack([texel(texels, (first + each).T, sampler)[:, channel] for each in corners], 1)


def cube_point(directions):
    """The face, and the point on it."""
    x, y, z = directions.T.astype(float)
    axis = np.abs(directions).argmax(axis=1)
    major = directions[np.arange(len(directions)), axis]
    face = 2 * axis + (major < 0)
    s, t = np.choose(face, [-z, z, x, x, x, -x]), np.choose(face, [-y, -y, z, -z, -y, -y])
    return face, np.stack([s, t], 1) / (2 * np.abs(major))[:, None] + 0.5


def halved(texels):
    """The next level: each texel is the mean of the area that it covers."""
    for axis, length in enumerate(texels.shape[:-1]):
        fine = np.moveaxis(np.repeat(texels, max(length // 2, 1), axis), axis, 0)
        texels = np.moveaxis(fine.reshape(-1, length, *fine.shape[1:]).mean(axis=1), 0, axis)
    return texels


def safe_points(size, count=64, reach=1.5, seed=1):
    """Inside and outside an image, a whole number of 16ths of a texel from its edges and centres.

    So hardware's 8-bit weights are exact, and no rounding decides which texel is taken.
    """
    lengths, rng = np.array(size[::-1]), np.random.default_rng(seed)
    eighths = rng.integers(-8 * reach * lengths, 8 * (1 + reach) * lengths, (count, len(size)))
    return ((eighths + 0.5) / (8 * lengths)).astype(np.float32)
