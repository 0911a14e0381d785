"""Loops of scry.ops by the wall clock, as a user sees them: each call allocates its result."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import scry
from benchmarks.harness import Report, medians
from benchmarks.ops import load, place
from scry import ops

_SAXPY = """#version 450
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform Push { float a; uint n; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) y[i] += a * x[i];
}"""
_UNSUBMITTED = 24  # So few calls are recorded before the device starts on any.


class Case(NamedTuple):
    """Each takes x and y."""

    ours: Callable[[Any, Any], scry.Buffer[Any]]
    torch: Callable[[Any, Any], object]
    numpy: Callable[[Any, Any], Any]


CASES = {
    "elementwise": Case(
        lambda x, y: ops.elementwise("x + y", x=x, y=y), lambda x, y: x + y, lambda x, y: x + y
    ),
    "sum": Case(lambda x, _: ops.sum(x), lambda x, _: x.sum(), lambda x, _: x.sum(dtype=float)),
    "cumsum": Case(
        lambda x, _: ops.cumsum(x), lambda x, _: x.cumsum(0), lambda x, _: x.cumsum(dtype=float)
    ),
    "sort": Case(lambda x, _: ops.sort(x), lambda x, _: x.sort(), lambda x, _: np.sort(x)),
}


def run(report: Report) -> None:
    found = [report.optional(name, partial(scry.device, name)) for name in ("vulkan", "cuda")]
    devices = [device for device in found if device]
    if not devices:
        raise scry.DeviceError("there is neither a Vulkan nor a CUDA device.")
    report.section(f"scry.ops by the wall clock on {devices[0].info.name}")
    for device in devices:
        _host_cost(report, device)
    real = all(device.info.is_gpu for device in devices) and not report.quick
    torch = report.optional("torch", partial(load, "torch"))
    sizes = [(1000, 2000, ["elementwise", "sum"], 1.0), (1 << 20, 200, [*CASES], 1.15)]
    for size, calls, names, goal in sizes if real else [(1000, 20, [*CASES], 1.0)]:
        for name, times in _measure(report, devices, torch, names, size, calls).items():
            for backend in sorted(times.keys() - {"torch"}) if torch else ():
                title = f"{name} of {size:,} on {backend}, time beside torch"
                report.target(title, times[backend] / times["torch"], at_most=goal)
    if real and len(devices) == 2:
        for name, times in _measure(report, devices, torch, [*CASES], 1 << 26, 20).items():
            title = f"{name} of {1 << 26:,} on vulkan, time beside cuda"
            report.target(title, times["vulkan"] / times["cuda"], at_most=1.1)


def _measure(
    report: Report, devices: list[scry.Device], torch: Any, names: list[str], size: int, calls: int
) -> dict[str, dict[str, float]]:
    arrays = np.random.default_rng(0).random((2, size), np.float32)
    buffers = {device: [device.upload(array) for array in arrays] for device in devices}
    tensors = [place(torch, array) for array in arrays] if torch else []
    figures = {}
    for name in names:
        case, loops = CASES[name], {}
        expected = case.numpy(*arrays)
        for device, (x, y) in buffers.items():
            _loop(case.ours, x, y, 2, device.synchronize)  # So that a planned call is checked.
            if not np.allclose(case.ours(x, y).download(), expected, 1e-4, 0):
                raise RuntimeError(f"{name} is wrong on {device.info.id}.")
            loops[device.info.backend] = partial(_loop, case.ours, x, y, calls, device.synchronize)
        if torch:
            x, y = tensors
            loops["torch"] = partial(_loop, case.torch, x, y, calls, torch.cuda.synchronize)
        figures[name] = {who: taken / calls * 1e6 for who, taken in medians(loops).items()}
        report.row(f"{name} of {size:,}", "µs", figures[name])
    return figures


def _loop(
    call: Callable[[Any, Any], object], x: Any, y: Any, calls: int, wait: Callable[[], None]
) -> None:
    for _ in range(calls):
        call(x, y)
    wait()


def _host_cost(report: Report, device: scry.Device) -> None:
    """The wait is left out, since a driver that emulates a GPU takes far longer than the host."""
    x, y = device.zeros(1000, np.float32), device.zeros(1000, np.float32)
    saxpy = scry.Kernel(_SAXPY)

    def seconds(call: Callable[[], object]) -> float:
        device.synchronize()
        call()
        start = time.perf_counter()
        for _ in range(_UNSUBMITTED):
            call()
        return (time.perf_counter() - start) / _UNSUBMITTED

    cases = {
        "dispatch": partial(seconds, lambda: saxpy.dispatch(1000, x, y, a=2.0, n=1000)),
        "elementwise": partial(seconds, lambda: ops.elementwise("x + y", x=x, y=y)),
    }
    times, backend = medians(cases, 9 if report.quick else 99, self_timed=True), device.info.backend
    report.row(f"The host's part on {backend}", "µs", {who: t * 1e6 for who, t in times.items()})
    ratio = times["elementwise"] / times["dispatch"]
    report.target(f"elementwise on {backend}, host time beside a dispatch", ratio, at_most=2)
