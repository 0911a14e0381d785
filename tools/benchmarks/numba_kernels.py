"""Some of the twins as one would write them for Numba. Each takes its arrays, then its scalars."""

from __future__ import annotations

import math
from collections.abc import Callable

import numba
import numpy as np

from benchmarks.twins import Array


def _saxpy(x: Array, y: Array, a: np.float32, n: int) -> None:
    for i in numba.prange(n):
        y[i] += a * x[i]


def _nbody(bodies: Array, forces: Array, n: int) -> None:
    # An array for each coordinate lets LLVM vectorize the inner loop without shuffles.
    x, y, z = bodies[:, 0].copy(), bodies[:, 1].copy(), bodies[:, 2].copy()
    mass = bodies[:, 3].copy()
    for i in numba.prange(n):
        fx = fy = fz = np.float32(0)
        for j in range(n):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            inverse = np.float32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + np.float32(0.01))
            strength = mass[j] * inverse * inverse * inverse
            fx += dx * strength
            fy += dy * strength
            fz += dz * strength
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz


def _mandelbrot(counts: Array, n: int, most: int) -> None:
    step = np.float32(3 / n)
    for y in numba.prange(n):
        for x in range(n):
            cx, cy = np.float32(x) * step - np.float32(2), np.float32(y) * step - np.float32(1.5)
            zx = zy = np.float32(0)
            count = 0
            while count < most and zx * zx + zy * zy <= np.float32(4):
                zx, zy = zx * zx - zy * zy + cx, np.float32(2) * zx * zy + cy
                count += 1
            counts[y, x] = count


def _stencil(before: Array, after: Array, n: int) -> None:
    for y in numba.prange(1, n - 1):
        above, row, below, out = before[y - 1], before[y], before[y + 1], after[y]
        for x in range(n - 2):
            total = row[x + 1] + row[x] + row[x + 2] + above[x + 1] + below[x + 1]
            out[x + 1] = np.float32(0.2) * total


_compile = numba.njit(parallel=True, fastmath=True, error_model="numpy")
KERNELS: dict[str, Callable[..., None]] = {
    "saxpy": _compile(_saxpy),
    "n-body": _compile(_nbody),
    "Mandelbrot": _compile(_mandelbrot),
    "2D stencil": _compile(_stencil),
}
