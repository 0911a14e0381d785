"""Seeded random shaders give what the same program gives in plain Python."""

import functools

import numpy as np
import pytest
from glsl_kernels import supported
from random_shaders import ROW, Generator, run_in_python

import scry

SIZES = (64, 24, 35)  # Whole SIMD vectors and subgroups, and ragged ones.


@functools.cache
def generate(language, seed):
    size = SIZES[seed % len(SIZES)]
    program = Generator(f"{language} {seed}", fallthrough=language == "glsl").program(size)
    data = np.random.default_rng(seed).integers(0, 2**32, 3 * size, np.uint32)
    data[1::3] &= 7
    return scry.Kernel(getattr(program, language)), data, run_in_python(program, data.tolist())


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("language", ["glsl", "wgsl"])
def test_generated_shader(device, language, seed):
    kernel, data, (expected, expected_total) = generate(language, seed)
    results, total = device.zeros(ROW * len(data), np.uint32), device.zeros(1, np.uint32)
    supported(device, kernel).dispatch(len(data), device.upload(data), results, total)
    np.testing.assert_array_equal(results.download(), expected)
    assert total.download()[0] == expected_total
