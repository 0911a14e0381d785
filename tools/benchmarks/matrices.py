"""Matrix products and normalizations by the wall clock: beside PyTorch, and on the CPU, NumPy."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
from ml_dtypes import bfloat16

import scry
from benchmarks.harness import Report, medians
from benchmarks.ops import load, place
from scry import ops

_CALLS = 100
_NAMES = {np.float32: "float32", np.float16: "float16", bfloat16: "bfloat16"}
# Each subgroup makes 64 × 64 results straight from the buffers, as a first attempt would.
_COOPERATIVE = """#version 460
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = 32, local_size_y = 2, local_size_z = 2) in;
layout(binding = 0) readonly buffer A { float16_t a[]; };
layout(binding = 1) readonly buffer B { float16_t b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
#define EACH(i) [[unroll]] for (uint i = 0u; i < 4u; i++)
#define OF(type, use) coopmat<type, gl_ScopeSubgroup, 16, 16, gl_MatrixUse##use>
void main() {
    uvec2 at = (gl_WorkGroupID.xy * 2u + gl_LocalInvocationID.yz) * 64u;
    OF(float, Accumulator) sums[4][4];
    EACH(i) EACH(j) sums[i][j] = OF(float, Accumulator)(0.0);
    for (uint k = 0u; k < N; k += 16u) {
        OF(float16_t, A) left[4];
        OF(float16_t, B) right[4];
        EACH(i) coopMatLoad(left[i], a, (at.y + 16u * i) * N + k, N, 0);
        EACH(j) coopMatLoad(right[j], b, k * N + at.x + 16u * j, N, 0);
        EACH(i) EACH(j) sums[i][j] = coopMatMulAdd(left[i], right[j], sums[i][j]);
    }
    EACH(i) EACH(j) coopMatStore(sums[i][j], c, (at.y + 16u * i) * N + at.x + 16u * j, N, 0);
}"""


class Case(NamedTuple):
    name: str
    dtype: Any
    shapes: tuple[tuple[int, ...], ...]
    goal: float
    ours: Callable[..., scry.Buffer[Any]] = ops.matmul
    theirs: Callable[..., Any] = lambda torch, a, b: a @ b


def run(report: Report) -> None:
    _on_the_cpu(report)
    found = [report.optional(name, partial(scry.device, name)) for name in ("vulkan", "cuda")]
    devices = [device for device in found if device and device.info.is_gpu]
    if not devices or not (torch := report.optional("torch", partial(load, "torch"))):
        raise scry.DeviceError("the other cases need a GPU, and PyTorch on it.")
    report.section(f"Matrices on {devices[0].info.name}")
    singles: dict[str, list[float]] = {device.info.backend: [] for device in devices}
    for case in cases():
        times = _measure(case, devices, torch)
        report.row(case.name, "µs", {who: taken * 1e6 for who, taken in times.items()})
        for backend, ratios in singles.items():
            ratio = times["torch"] / times[backend]
            report.target(f"{case.name} on {backend}, speed of torch", ratio, at_least=case.goal)
            ratios += [ratio] * (case.goal == 0.75)
    for backend, ratios in singles.items():
        title = f"float32 products on {backend}, geometric mean"
        report.target(title, geometric_mean(ratios), at_least=0.9)
    if len(devices) == 2:
        _cooperative(report, devices)


def cases() -> Iterator[Case]:
    square, vector = (4096, 4096), (4096,)
    for dtype in (np.float16, bfloat16):
        yield Case(f"{_NAMES[dtype]} 4096³", dtype, (square, square), 0.6)
    for dtype in (np.float32, np.float16):
        yield Case(f"{_NAMES[dtype]} matrix by vector", dtype, (square, vector), 0.95)
        yield Case(f"{_NAMES[dtype]} vector by matrix", dtype, (vector, square), 0.95)
    for m, n, k in (256, 256, 256), (1024, 1024, 1024), (16, 4096, 4096), (1001, 1003, 1005):
        yield Case(f"float32 {m} × {n} × {k}", np.float32, ((m, k), (k, n)), 0.75)
    yield Case("float32 512 of 64³", np.float32, ((512, 64, 64),) * 2, 0.75)
    yield Case("softmax", np.float32, (square,), 0.95, ops.softmax, lambda t, x: x.softmax(-1))
    yield Case(
        "layer_norm",
        np.float32,
        (square, vector, vector),
        0.95,
        ops.layer_norm,
        lambda torch, x, weight, bias: torch.layer_norm(x, vector, weight, bias),
    )


def _measure(case: Case, devices: list[scry.Device], torch: Any) -> dict[str, float]:
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, np.float32).astype(case.dtype) for shape in case.shapes]
    kind = getattr(torch, _NAMES[case.dtype])
    tensors = [place(torch, array.astype(np.float32)).to(kind) for array in arrays]
    expected = case.theirs(torch, *(each.double() for each in tensors)).cpu().numpy()
    tolerance = abs(expected).max() * (1e-5 if case.dtype == np.float32 else 1e-2)
    loops = {"torch": partial(_loop, partial(case.theirs, torch, *tensors), torch.cuda.synchronize)}
    for device in devices:
        call = partial(case.ours, *(device.upload(array) for array in arrays))
        if not np.allclose(call().download().astype(float), expected, 0, tolerance):
            raise RuntimeError(f"{case.name} is wrong on {device.info.id}.")
        loops[device.info.backend] = partial(_loop, call, device.synchronize)
    return {who: taken / _CALLS for who, taken in medians(loops, 5).items()}


def _loop(call: Callable[[], object], wait: Callable[[], object], calls: int = _CALLS) -> None:
    for _ in range(calls):
        call()
    wait()


def _cooperative(report: Report, devices: list[scry.Device], side: int = 4096) -> None:
    kernel, loops = scry.Kernel(_COOPERATIVE, defines={"N": f"{side}u"}), {}
    a, b = np.random.default_rng(0).integers(-2, 3, (2, side, side)).astype(np.float16)
    for device in devices:
        c = device.empty((side, side), np.float32)
        grid = side // 128, side // 128
        call = partial(kernel.dispatch_groups, grid, device.upload(a), device.upload(b), c)
        call()
        if not np.array_equal(c.download()[::97], a[::97].astype(float) @ b.astype(float)):
            raise RuntimeError(f"The cooperative shader is wrong on {device.info.id}.")
        loops[device.info.backend] = partial(_loop, call, device.synchronize)
    times = medians(loops, 5)
    report.row("A cooperative shader", "µs", {who: t / _CALLS * 1e6 for who, t in times.items()})
    ratio = times["vulkan"] / times["cuda"]
    report.target("A cooperative shader on cuda, speed of vulkan", ratio, at_least=0.9)


def _on_the_cpu(report: Report) -> None:
    device, rng = scry.device("cpu"), np.random.default_rng(0)
    report.section(f"Matrices on {device.info.name}")
    side, long = (64, 256) if report.quick else (1024, 4096)
    for name, shapes in {
        f"{side}³": ((side, side), (side, side)),
        "matrix by vector": ((long, long), (long,)),
        "vector by matrix": ((long,), (long, long)),
    }.items():
        a, b = (rng.standard_normal(shape, np.float32) for shape in shapes)
        ours = partial(ops.matmul, device.upload(a), device.upload(b))
        if not np.allclose(ours().download(), a @ b, 0, 1e-2):
            raise RuntimeError(f"{name} is wrong on the CPU.")
        loops = {
            "cpu": partial(_loop, ours, device.synchronize, 10),
            "numpy": partial(_loop, partial(np.matmul, a, b), device.synchronize, 10),
        }
        # NumPy's threads spin for a while after a call, and would take the cores from scry's.
        times = medians(loops, 5, before=partial(time.sleep, 0 if report.quick else 0.2))
        report.row(name, "ms", {who: taken * 100 for who, taken in times.items()})
        report.target(f"{name} on cpu, speed of NumPy", times["numpy"] / times["cpu"], at_least=0.6)
