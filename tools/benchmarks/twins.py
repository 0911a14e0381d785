"""Kernels whose one body compiles as GLSL and as CUDA C, so that the algorithm is the same."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_GLSL = """#version 460
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_shader_subgroup_shuffle : require
#define UNROLL [[unroll]]
#define LOCAL gl_LocalInvocationID
#define GROUP gl_WorkGroupID
#define GROUPS gl_NumWorkGroups
"""
_CUDA = """
typedef unsigned uint;
typedef float4 vec4;
#define UNROLL _Pragma("unroll")
#define LOCAL threadIdx
#define GROUP blockIdx
#define GROUPS gridDim
#define shared __shared__ __align__(16)
#define barrier __syncthreads
#define inversesqrt rsqrtf
#define atomicAdd(place, value) atomicAdd(&(place), value)
#define subgroupShuffleXor(value, mask) __shfl_xor_sync(0xffffffff, value, mask)
"""
_OPENCL = """
typedef float4 vec4;
#define UNROLL _Pragma("unroll")
#define LOCAL ((uint2)(get_local_id(0), get_local_id(1)))
#define GROUP ((uint2)(get_group_id(0), get_group_id(1)))
#define GROUPS ((uint2)(get_num_groups(0), get_num_groups(1)))
#define inversesqrt rsqrt
#define atomicAdd(place, value) atomic_add(&(place), value)
"""


@dataclass(frozen=True)
class Twin:
    """The last array is the result. `check` is given it, and the arrays as they began."""

    name: str
    size: tuple[int, int]
    groups: tuple[int, int]
    arrays: dict[str, tuple[str, Array]]
    scalars: dict[str, Any]
    body: str
    check: Callable[..., None]
    shared: list[str] = field(default_factory=list)

    @property
    def glsl(self) -> str:
        lines = [f"{_GLSL}layout(local_size_x = {self.size[0]}, local_size_y = {self.size[1]}) in;"]
        for index, (name, (kind, _)) in enumerate(self.arrays.items()):
            lines.append(f"layout(binding = {index}) buffer B{index} {{ {kind} {name}[]; }};")
        lines.append(f"layout(push_constant) uniform P {{ {'; '.join(self._scalars)}; }};")
        lines += (f"shared {variable};" for variable in self.shared)
        return "\n".join([*lines, f"void main() {{{self.body}}}"])

    @property
    def cuda(self) -> str:
        pointers = [f"{kind}* __restrict__ {name}" for name, (kind, _) in self.arrays.items()]
        parameters = [*(f"const {pointer}" for pointer in pointers[:-1]), pointers[-1]]
        bounds = f"__launch_bounds__({self.size[0] * self.size[1]})"
        head = f'extern "C" __global__ void {bounds} twin({", ".join(parameters + self._scalars)})'
        shared = "".join(f"shared {variable};" for variable in self.shared)
        return f"{_CUDA}{head} {{{shared}{self.body}}}"

    @property
    def opencl(self) -> str:
        pointers = [f"global {kind}* restrict {name}" for name, (kind, _) in self.arrays.items()]
        parameters = [*(f"const {pointer}" for pointer in pointers[:-1]), pointers[-1]]
        size = f"__attribute__((reqd_work_group_size({self.size[0]}, {self.size[1]}, 1)))"
        shared = "".join(f"local {each} __attribute__((aligned(16)));" for each in self.shared)
        body = re.sub(r"\b(int|float)\(", r"(\1)(", self.body)
        body = body.replace("barrier()", "barrier(CLK_LOCAL_MEM_FENCE)")
        head = f"kernel {size} void twin({', '.join(parameters + self._scalars)})"
        return f"{_OPENCL}{head} {{{shared}{body}}}"

    @property
    def _scalars(self) -> list[str]:
        kinds = {np.float32: "float", np.int32: "int"}
        return [f"{kinds[type(value)]} {name}" for name, value in self.scalars.items()]


def _random(*shape: int) -> Array:
    return np.random.default_rng(shape).random(shape, np.float32)


def saxpy(shrink: int) -> Twin:
    n = (1 << 26) // shrink**2
    body = """
    int i = int(GROUP.x * 256 + LOCAL.x);
    if (i < n) y[i] += a * x[i];
    """

    def check(result: Array, x: Array, y: Array) -> None:
        np.testing.assert_allclose(result[::97], y[::97] + 2 * x[::97], 1e-6)

    arrays = {"x": ("float", _random(n)), "y": ("float", _random(n, 1)[:, 0])}
    scalars = {"a": np.float32(2), "n": np.int32(n)}
    return Twin("saxpy", (256, 1), (n // 256, 1), arrays, scalars, body, check)


def reduction(shrink: int, *, warps: bool = True) -> Twin:
    """With `warps` it ends in shuffles, which need subgroups of 32."""
    n, groups = (1 << 26) // shrink**2, 2048
    shuffles = """
    if (t < 32) {
        sum = partial[t];
        for (int step = 16; step > 0; step >>= 1) sum += subgroupShuffleXor(sum, step);
        if (t == 0) sums[GROUP.x] = sum;
    }
    """
    body = f"""
    int t = int(LOCAL.x);
    float sum = 0.0f;
    for (int i = int(GROUP.x) * 256 + t; i < n; i += int(GROUPS.x) * 256) sum += x[i];
    partial[t] = sum;
    barrier();
    for (int step = 128; step >= {32 if warps else 1}; step >>= 1) {{
        if (t < step) partial[t] += partial[t + step];
        barrier();
    }}
    {shuffles if warps else "if (t == 0) sums[GROUP.x] = partial[0];"}
    """

    def check(result: Array, x: Array, _: Array) -> None:
        np.testing.assert_allclose(result.sum(dtype=np.float64), x.sum(dtype=np.float64), 1e-6)

    arrays = {"x": ("float", _random(n)), "sums": ("float", np.zeros(groups, np.float32))}
    scalars, shared = {"n": np.int32(n)}, ["float partial[256]"]
    return Twin("reduction", (256, 1), (groups, 1), arrays, scalars, body, check, shared)


def _matmul(name: str, n: int, size: tuple[int, int], tile: int, body: str, *shared: str) -> Twin:
    def check(result: Array, a: Array, b: Array, _: Array) -> None:
        np.testing.assert_allclose(result[::127], a[::127] @ b, 1e-4)

    a, c = _random(n, n), np.zeros((n, n), np.float32)
    arrays = {"a": ("float", a), "b": ("float", a[::-1].copy()), "c": ("float", c)}
    return Twin(name, size, (n // tile,) * 2, arrays, {"n": np.int32(n)}, body, check, [*shared])


def tiled_matmul(shrink: int) -> Twin:
    body = """
    int t = int(LOCAL.x), tx = t % 16, ty = t / 16;
    int row = int(GROUP.y) * 128, column = int(GROUP.x) * 128;
    float sum[8][8];
    UNROLL for (int i = 0; i < 8; i++) UNROLL for (int j = 0; j < 8; j++) sum[i][j] = 0.0f;
    for (int start = 0; start < n; start += 16) {
        UNROLL for (int i = 0; i < 8; i++) {
            left[tx][ty + 16 * i] = a[(row + ty + 16 * i) * n + start + tx];
            right[t / 128 + 2 * i][t % 128] = b[(start + t / 128 + 2 * i) * n + column + t % 128];
        }
        barrier();
        UNROLL for (int k = 0; k < 16; k++) {
            float u[8], v[8];
            UNROLL for (int i = 0; i < 8; i++) {
                u[i] = left[k][ty * 8 + i];
                v[i] = right[k][tx * 4 + i % 4 + i / 4 * 64];
            }
            UNROLL for (int i = 0; i < 8; i++) UNROLL for (int j = 0; j < 8; j++)
                sum[i][j] += u[i] * v[j];
        }
        barrier();
    }
    UNROLL for (int i = 0; i < 8; i++) UNROLL for (int j = 0; j < 8; j++)
        c[(row + ty * 8 + i) * n + column + tx * 4 + j % 4 + j / 4 * 64] = sum[i][j];
    """
    shared = ("float left[16][132]", "float right[16][128]")
    return _matmul("tiled matmul, 8 × 8 a thread", 4096 // shrink, (256, 1), 128, body, *shared)


def small_tiled_matmul(shrink: int) -> Twin:
    body = """
    int x = int(LOCAL.x), y = int(LOCAL.y);
    int row = int(GROUP.y) * 16 + y, column = int(GROUP.x) * 16 + x;
    float sum = 0.0f;
    for (int start = 0; start < n; start += 16) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        barrier();
        for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
        barrier();
    }
    c[row * n + column] = sum;
    """
    shared = ("float left[16][16]", "float right[16][16]")
    return _matmul("tiled matmul, one a thread", 2048 // shrink, (16, 16), 16, body, *shared)


def naive_matmul(shrink: int) -> Twin:
    body = """
    int row = int(GROUP.y * 16 + LOCAL.y), column = int(GROUP.x * 16 + LOCAL.x);
    float sum = 0.0f;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
    """
    return _matmul("naive matmul", 2048 // shrink, (16, 16), 16, body)


def histogram(shrink: int) -> Twin:
    n = (1 << 26) // shrink**2
    body = """
    int t = int(LOCAL.x);
    bins[t] = 0u;
    barrier();
    for (int i = int(GROUP.x) * 256 + t; i < n; i += int(GROUPS.x) * 256)
        atomicAdd(bins[x[i] & 255u], 1u);
    barrier();
    atomicAdd(counts[t], bins[t]);
    """

    def check(result: Array, x: Array, _: Array) -> None:
        np.testing.assert_array_equal(result, np.bincount(x & 255, minlength=256))

    x = np.random.default_rng(0).integers(0, 1 << 32, n, np.uint32)
    arrays = {"x": ("uint", x), "counts": ("uint", np.zeros(256, np.uint32))}
    scalars = {"n": np.int32(n)}
    return Twin("histogram", (256, 1), (2048, 1), arrays, scalars, body, check, ["uint bins[256]"])


def _nbody(name: str, n: int, loop: str, *shared: str) -> Twin:
    pull = """
        float dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
        float inverse = inversesqrt(dx * dx + dy * dy + dz * dz + 0.01f);
        float strength = other.w * inverse * inverse * inverse;
        sum.x += dx * strength; sum.y += dy * strength; sum.z += dz * strength;
    """
    body = f"""
    int i = int(GROUP.x * 256 + LOCAL.x);
    vec4 own = bodies[i], sum = {{0.0f, 0.0f, 0.0f, 0.0f}};
    {loop.replace("PULL", pull)}
    forces[i] = sum;
    """

    def check(result: Array, bodies: Array, _: Array) -> None:
        apart = bodies[None, :, :3].astype(np.float64) - bodies[:: n // 16, None, :3]
        strength = bodies[:, 3] * ((apart**2).sum(2) + 0.01) ** -1.5
        expected = (apart * strength[..., None]).sum(1)
        np.testing.assert_allclose(result[:: n // 16, :3], expected, atol=1e-4 * n)

    arrays = {"bodies": ("vec4", _random(n, 4)), "forces": ("vec4", np.zeros((n, 4), np.float32))}
    return Twin(name, (256, 1), (n // 256, 1), arrays, {"n": np.int32(n)}, body, check, [*shared])


def nbody(shrink: int) -> Twin:
    loop = """
    for (int start = 0; start < n; start += 256) {
        tile[LOCAL.x] = bodies[start + int(LOCAL.x)];
        barrier();
        for (int j = 0; j < 256; j++) { vec4 other = tile[j]; PULL }
        barrier();
    }
    """
    return _nbody("n-body", 65536 // shrink, loop, "vec4 tile[256]")


def naive_nbody(shrink: int) -> Twin:
    loop = "for (int j = 0; j < n; j++) { vec4 other = bodies[j]; PULL }"
    return _nbody("naive n-body", 65536 // shrink, loop)


def stencil(shrink: int) -> Twin:
    n = 8192 // shrink
    body = """
    int x = int(GROUP.x * 32 + LOCAL.x), y = int(GROUP.y * 8 + LOCAL.y), i = y * n + x;
    if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
    after[i] = 0.2f * (before[i] + before[i - 1] + before[i + 1] + before[i - n] + before[i + n]);
    """

    def check(result: Array, g: Array, _: Array) -> None:
        g = g[:300]
        total = g[1:-1, 1:-1] + g[1:-1, :-2] + g[1:-1, 2:] + g[:-2, 1:-1] + g[2:, 1:-1]
        np.testing.assert_allclose(result[1 : len(g) - 1, 1:-1], 0.2 * total, 1e-5)

    arrays = {"before": ("float", _random(n, n)), "after": ("float", np.zeros((n, n), np.float32))}
    return Twin("2D stencil", (32, 8), (n // 32, n // 8), arrays, {"n": np.int32(n)}, body, check)


def mandelbrot(shrink: int) -> Twin:
    n, most = 4096 // shrink, 256
    body = """
    int x = int(GROUP.x * 16 + LOCAL.x), y = int(GROUP.y * 16 + LOCAL.y), count = 0;
    float cx = float(x) * 3.0f / float(n) - 2.0f, cy = float(y) * 3.0f / float(n) - 1.5f;
    float zx = 0.0f, zy = 0.0f;
    while (count < most && zx * zx + zy * zy <= 4.0f) {
        float next = zx * zx - zy * zy + cx;
        zy = 2.0f * zx * zy + cy;
        zx = next;
        count++;
    }
    counts[y * n + x] = count;
    """

    def check(result: Array, _: Array) -> None:
        steps = np.arange(0, n, 7) * 3 / n
        c = (steps - 2)[None, :] + 1j * (steps - 1.5)[:, None]
        z, expected = np.zeros_like(c), np.zeros(c.shape, np.int32)
        for _count in range(most):
            inside = abs(z) <= 2
            z = np.where(inside, z * z + c, z)
            expected += inside
        # Near the set's edge, rounding decides.
        np.testing.assert_array_less(np.mean(result[::7, ::7] != expected), 0.01)

    arrays = {"counts": ("int", np.zeros((n, n), np.int32))}
    scalars = {"n": np.int32(n), "most": np.int32(most)}
    return Twin("Mandelbrot", (16, 16), (n // 16,) * 2, arrays, scalars, body, check)


TARGETS = (saxpy, reduction, tiled_matmul, small_tiled_matmul, histogram, nbody, stencil)
OTHERS = (naive_matmul, naive_nbody)
