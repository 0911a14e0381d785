"""Data and comparisons for the tests of scry.ops."""

import numpy as np

DTYPES = [np.float32, np.int32, np.uint32]
SPECIAL = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42, -1e-42], np.float32)


def sample(shape, dtype=np.float32, seed=0):
    """Floats around zero, or integers of the whole range."""
    rng = np.random.default_rng(seed)
    if dtype == np.float32:
        return rng.standard_normal(shape, np.float32)
    return rng.integers(0, 1 << 32, shape, np.uint32).view(dtype)


def summable(shape, dtype=np.float32, seed=0):
    """Numbers whose sums and products are the same in any order."""
    if dtype == np.float32:
        return np.random.default_rng(seed).integers(-8, 9, shape).astype(dtype)
    return sample(shape, dtype, seed)


def same(buffer, expected, dtype=None):
    expected = np.atleast_1d(expected)
    expected = expected if dtype is None else expected.astype(dtype)
    np.testing.assert_array_equal(buffer.download(), expected, strict=True)


def close(buffer, expected, rtol=1e-5, atol=1e-6):
    assert (buffer.dtype, buffer.shape) == (np.float32, expected.shape)
    np.testing.assert_allclose(buffer.download(), expected, rtol=rtol, atol=atol)


def correlate(grid, weights, edge, value=0):
    pads = [(n // 2, (n - 1) // 2) for n in weights.shape]
    options = {"constant_values": value} if edge == "constant" else {}
    padded = np.pad(grid, pads, "edge" if edge == "clamp" else edge, **options)
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape)
    return np.tensordot(windows, weights, weights.ndim)
