"""The interpreter against NumPy and a software Vulkan driver, and the sanitizer against it."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import scry

from .harness import Report, medians

_HEADER = """#version 450
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
"""
_SAXPY = """
layout(local_size_x = 256) in;
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < y.length()) y[i] += 2.0 * x[i];
}"""
_REDUCTION = """
layout(local_size_x = 256) in;
shared float partial[256];
void main() {
    uint lane = gl_LocalInvocationID.x;
    partial[lane] = x[gl_GlobalInvocationID.x];
    for (uint reach = 128; reach > 0; reach >>= 1) {
        barrier();
        if (lane < reach) partial[lane] += partial[lane + reach];
    }
    if (lane == 0) y[gl_WorkGroupID.x] = partial[0];
}"""
_MATMUL = """
layout(local_size_x = 16, local_size_y = 16) in;
shared float a[16][16], b[16][16];
void main() {
    uvec2 at = gl_GlobalInvocationID.xy, lane = gl_LocalInvocationID.xy;
    uint n = 16 * gl_NumWorkGroups.x;
    float sum = 0.0;
    for (uint tile = 0; tile < n; tile += 16) {
        a[lane.y][lane.x] = x[at.y * n + tile + lane.x];
        b[lane.y][lane.x] = x[(n + tile + lane.y) * n + at.x];
        barrier();
        for (uint k = 0; k < 16; k++) sum += a[lane.y][k] * b[k][lane.x];
        barrier();
    }
    y[at.y * n + at.x] = sum;
}"""
_SCATTER = """
layout(local_size_x = 256) in;
void main() {
    uint i = gl_GlobalInvocationID.x;
    y[i * 7919u & uint(y.length() - 1)] += x[i];
}"""


@dataclass(frozen=True)
class _Case:
    name: str
    source: str
    invocations: int | tuple[int, int]
    x: NDArray[Any]
    expected: NDArray[Any]

    def on(self, device: scry.Device) -> Callable[[], None]:
        """A run, once its result has been checked."""
        kernel = scry.Kernel(_HEADER + self.source)
        x, y = device.upload(self.x), device.zeros(self.expected.shape, np.float32)

        def run() -> None:
            kernel.dispatch(self.invocations, x, y)
            device.synchronize()

        run()
        np.testing.assert_allclose(y.download(), self.expected, rtol=1e-4)
        return run


def _cases(quick: bool) -> list[_Case]:
    random = np.random.default_rng(0).random
    long = random(1 << (18 if quick else 24), np.float32)
    short, side = long[: len(long) // 4], 64 if quick else 256
    matrices = random((2, side, side), np.float32)
    scattered = np.empty_like(short)
    scattered[np.arange(len(short)) * 7919 % len(short)] = short
    sums = short.reshape(-1, 256).sum(axis=1)
    return [
        _Case(f"saxpy of {len(long):,}", _SAXPY, len(long), long, 2 * long),
        _Case(f"reduction of {len(short):,}", _REDUCTION, len(short), short, sums),
        _Case(f"matmul of {side}³", _MATMUL, (side, side), matrices, matrices[0] @ matrices[1]),
        _Case(f"scattered update of {len(short):,}", _SCATTER, len(short), short, scattered),
    ]


def software_vulkan() -> scry.Device:
    for info in scry.devices():
        if info.backend == "vulkan" and info.kind == "software":
            return scry.device(info.id)
    raise scry.DeviceError("no software Vulkan driver is installed")


def _working_memory(dispatch: Callable[[], None]) -> float:
    tracemalloc.start()
    try:
        dispatch()
        return tracemalloc.get_traced_memory()[1] / (1 << 20)
    finally:
        tracemalloc.stop()


def run(report: Report) -> None:
    report.section("Interpreter and sanitizer")
    devices = {name: scry.device(name) for name in ("interpreter", "sanitizer")}
    if lavapipe := report.optional("lavapipe", software_vulkan):
        devices["lavapipe"] = lavapipe
    cases = _cases(report.quick)
    x, y = cases[0].x, np.zeros_like(cases[0].x)
    peaks = []
    for case in cases:
        runs: dict[str, Callable[[], object]] = {name: case.on(d) for name, d in devices.items()}
        if case is cases[0]:
            runs["NumPy"] = lambda: np.add(y, np.float32(2) * x, out=y)
        times = medians(runs, rounds=2 if report.quick else 5)
        report.row(case.name, "ms", {name: 1e3 * seconds for name, seconds in times.items()})
        own = times["interpreter"]
        if "NumPy" in times:
            report.target(f"{case.name}, interpreter / NumPy", own / times["NumPy"], at_most=15)
        report.target(f"{case.name}, sanitizer / interpreter", times["sanitizer"] / own, at_most=10)
        peaks.append(_working_memory(case.on(devices["interpreter"])))
    report.target("interpreter's working memory, MiB", max(peaks), at_most=256)
