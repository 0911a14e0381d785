"""The OpenCL backend beside the same kernels in OpenCL C under PyOpenCL, by the wall clock."""

from __future__ import annotations

import statistics
from functools import partial
from typing import Any

import numpy as np

import scry
from benchmarks import twins
from benchmarks.harness import Report, medians

_REPEATS = 10


def run(report: Report) -> None:
    device = scry.device("opencl")
    import pyopencl as cl

    report.section(f"OpenCL on {device.info.name}, {device.info.driver}")
    found = (each for platform in cl.get_platforms() for each in platform.get_devices())
    same = next(each for each in found if each.name.strip() == device.info.name)
    queue = cl.CommandQueue(cl.Context([same]))
    shrink, ratios = 1 if device.info.is_gpu and not report.quick else 16, []
    for make in twins.TARGETS:
        twin = twins.reduction(shrink, warps=False) if make is twins.reduction else make(shrink)
        times = _race(device, cl, queue, twin, _REPEATS)
        report.row(twin.name, "ms", {who: taken * 1e3 for who, taken in times.items()})
        ratios.append(times["OpenCL C"] / times["scry"])
    report.target(
        "OpenCL kernels, geometric mean", statistics.geometric_mean(ratios), at_least=0.95
    )
    times = _race(device, cl, queue, twins.saxpy(512), 50 if report.quick else 5000)
    report.row(
        "Plain dispatch", "µs", {"scry": times["scry"] * 1e6, "PyOpenCL": times["OpenCL C"] * 1e6}
    )
    report.target("OpenCL call, times PyOpenCL's", times["scry"] / times["OpenCL C"], at_most=1)


def _race(
    device: scry.Device, cl: Any, queue: Any, twin: twins.Twin, count: int
) -> dict[str, float]:
    arrays, flags = [array for _, array in twin.arrays.values()], cl.mem_flags.COPY_HOST_PTR
    kernel, buffers = scry.Kernel(twin.glsl, name=twin.name), list(map(device.upload, arrays))
    own = [cl.Buffer(queue.context, flags, hostbuf=np.ascontiguousarray(each)) for each in arrays]
    raw = cl.Kernel(cl.Program(queue.context, twin.opencl).build(), "twin")
    raw.set_scalar_arg_dtypes([None] * len(own) + [type(each) for each in twin.scalars.values()])
    size = tuple(count * length for count, length in zip(twin.groups, twin.size, strict=True))
    numbers, groups = {name: each.item() for name, each in twin.scalars.items()}, twin.groups
    invocations, values = size if groups[1] > 1 else size[0], (*own, *numbers.values())

    def ours(repeats: int) -> None:
        for _ in range(repeats):
            kernel.dispatch(invocations, *buffers, **numbers)
        device.synchronize()

    def theirs(repeats: int) -> None:
        for _ in range(repeats):
            raw(queue, size, twin.size, *values)
        queue.finish()

    ours(1)
    twin.check(buffers[-1].download(), *arrays)
    theirs(1)
    cl.enqueue_copy(queue, result := np.empty(arrays[-1].shape, arrays[-1].dtype), own[-1])
    twin.check(result, *arrays)
    times = medians({"scry": partial(ours, count), "OpenCL C": partial(theirs, count)}, 5)
    return {who: taken / count for who, taken in times.items()}
