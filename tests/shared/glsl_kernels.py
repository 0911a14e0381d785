"""GLSL kernels for the tests of the shading language itself."""

import numpy as np
import pytest

import scry

GLSL_TYPES = {
    np.int8: "int8_t",
    np.uint8: "uint8_t",
    np.int16: "int16_t",
    np.uint16: "uint16_t",
    np.int32: "int",
    np.uint32: "uint",
    np.int64: "int64_t",
    np.uint64: "uint64_t",
    np.float16: "float16_t",
    np.float32: "float",
    np.float64: "double",
}


def glsl_kernel(device, text, *extensions, size=64):
    """A kernel of `text`. Skips the test if the device lacks a feature that it needs."""
    names = ("EXT_shader_explicit_arithmetic_types", *extensions)
    header = "".join(f"#extension GL_{name} : require\n" for name in names)
    x, y, z = size if isinstance(size, tuple) else (size, 1, 1)
    layout = f"layout(local_size_x = {x}, local_size_y = {y}, local_size_z = {z}) in;\n"
    return supported(device, scry.Kernel("#version 460\n" + header + layout + text))


def supported(device, kernel):
    if missing := kernel.requires - device.info.features:
        pytest.skip(f"{device.info.id} lacks {', '.join(sorted(missing))}")
    try:
        kernel.prepare(device)
    except scry.UnsupportedError as error:
        # scry's own code generators must take everything. A driver may lack the finer points.
        if device.info.backend not in ("vulkan", "wgpu"):
            raise
        pytest.skip(str(error))
    return kernel


def evaluate(device, expressions, inputs, result=None, extensions=()):
    """Each expression of x, y and z, on its own row of `inputs` (expression, 3, count)."""
    given = GLSL_TYPES[inputs.dtype.type]
    wanted = GLSL_TYPES[result or inputs.dtype.type]
    count = inputs.shape[2]
    rows = "\n".join(
        f"x = data[{3 * row * count} + i]; y = data[{(3 * row + 1) * count} + i];"
        f"z = data[{(3 * row + 2) * count} + i]; results[{row * count} + i] = {wanted}({text});"
        for row, text in enumerate(expressions)
    )
    kernel = glsl_kernel(
        device,
        f"""
        #define T {given}
        layout(binding = 0) readonly buffer Data {{ T data[]; }};
        layout(binding = 1) buffer Results {{ {wanted} results[]; }};
        void main() {{
            uint i = gl_GlobalInvocationID.x;
            T x, y, z, t, u;
            int e;
            {rows}
        }}
        """,
        *extensions,
    )
    results = device.zeros((len(expressions), count), result or inputs.dtype)
    kernel.dispatch(count, device.upload(inputs), results)
    return results.download()


def random_integers(rng, dtype, shape):
    """Integers of every magnitude, with the extremes among them."""
    info = np.iinfo(dtype)
    values = rng.integers(info.min, info.max, shape, dtype, endpoint=True)
    values >>= rng.integers(0, info.bits, shape).astype(dtype) * (rng.random(shape) < 0.5)
    edges = np.array([0, 1, 2, info.min, info.min + 1, info.max, info.max - 1], dtype)
    return np.where(rng.random(shape) < 0.15, rng.choice(edges, shape), values)
