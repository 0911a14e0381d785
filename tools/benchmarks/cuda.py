"""The CUDA backend beside CUDA C under CuPy: kernels, calls, transfers and compile time."""

from __future__ import annotations

import statistics
import uuid
from typing import Any

import scry
from benchmarks import twins
from benchmarks.harness import Report, medians
from benchmarks.overheads import per_call, transfer_rates
from benchmarks.peers import Contender, CuPy, Scry

_REPEATS = 10


def run(report: Report) -> None:
    device = scry.device("cuda")
    report.section(f"CUDA on {device.info.name}, {device.info.driver}")
    peer = report.optional(CuPy.name, CuPy)
    cupy = peer and peer.cupy
    shrink = 8 if report.quick else 1
    ratios = [_kernel(report, device, cupy, make(shrink)) for make in twins.TARGETS]
    for make in twins.OTHERS:
        _kernel(report, device, cupy, make(shrink))

    contenders: list[Contender] = [Scry(device), *([peer] if peer else [])]
    plain = per_call(report, "Plain dispatch", contenders, lambda c, a: c.issue(a), 5000)
    trip = per_call(report, "Dispatch and wait", contenders, lambda c, a: c.round_trips(a), 1000)
    per_call(report, "Dispatch and small readback", contenders, lambda c, a: c.read_trips(a), 1000)
    upload, _, readback = transfer_rates(report, contenders)
    compiling = _compile_times(report, device, cupy)
    if peer is None:
        return
    for name, ratio in ratios:
        report.target(f"CUDA {name}, times CUDA C's speed", ratio, at_least=0.9)
    mean = statistics.geometric_mean(ratio for _, ratio in ratios)
    report.target("CUDA kernels, geometric mean", mean, at_least=0.97)
    for name, figures, goal in (
        ("plain dispatch, times CuPy's time", plain, {"at_most": 0.8}),
        ("dispatch and wait, times CuPy's time", trip, {"at_most": 1.15}),
        ("upload, times CuPy's speed", upload, {"at_least": 2.5}),
        ("readback, times CuPy's speed", readback, {"at_least": 4.0}),
        ("first compile, times CuPy's time", compiling, {"at_most": 1.0}),
    ):
        report.target(f"CUDA {name}", figures["scry"] / figures["CuPy"], **goal)


def _kernel(report: Report, device: scry.Device, cupy: Any, twin: twins.Twin) -> tuple[str, float]:
    """Checks both forms against NumPy, then times them on the same memory."""
    arrays = [array for _, array in twin.arrays.values()]
    buffers = [device.upload(array) for array in arrays]
    kernel = scry.Kernel(twin.glsl, name=twin.name)

    # Each launches once before its clock starts, so that the device never waits for Python.
    def ours(repeats: int = _REPEATS) -> float:
        kernel.dispatch_groups(twin.groups, *buffers, **twin.scalars)
        with device.timer() as timer:
            for _ in range(repeats):
                kernel.dispatch_groups(twin.groups, *buffers, **twin.scalars)
        return timer.seconds / _REPEATS

    cases = {"scry": ours}
    if cupy:
        raw = cupy.RawKernel(twin.cuda, "twin")
        arguments = (*map(cupy.from_dlpack, buffers), *twin.scalars.values())

        def theirs(repeats: int = _REPEATS) -> float:
            start, end = cupy.cuda.Event(), cupy.cuda.Event()
            raw(twin.groups, twin.size, arguments)
            start.record()
            for _ in range(repeats):
                raw(twin.groups, twin.size, arguments)
            end.record()
            end.synchronize()
            return float(cupy.cuda.get_elapsed_time(start, end)) / 1000 / _REPEATS

        cases["CUDA C"] = theirs
    for case in cases.values():
        buffers[-1].upload(arrays[-1])
        device.synchronize()
        case(0)
        twin.check(buffers[-1].download(), *arrays)
    seconds = medians(cases, self_timed=True)
    report.row(twin.name, "ms", {who: time * 1e3 for who, time in seconds.items()})
    return twin.name, seconds.get("CUDA C", 0) / seconds["scry"]


def _compile_times(report: Report, device: scry.Device, cupy: Any) -> dict[str, float]:
    """From source to PTX, and for CuPy through NVRTC. Each source is new to every cache."""
    twin, found = twins.saxpy(64), device.info.properties
    arch = f"{found['compute_capability_major']}{found['compute_capability_minor']}"

    def fresh(source: str) -> str:
        return source.replace("i < n", f"i < n + {uuid.uuid4().int % 10**9}")

    cases = {"scry": lambda: scry.Kernel(fresh(twin.glsl)).ptx(arch=f"sm_{arch}")}
    if cupy:
        cases["CuPy"] = lambda: cupy.cuda.compiler.compile_using_nvrtc(fresh(twin.cuda), arch=arch)
    figures = {who: time * 1e3 for who, time in medians(cases).items()}
    report.row("First compile of saxpy", "ms", figures)
    return figures
