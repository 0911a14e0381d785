"""The compiled CPU device beside lavapipe, on the same shaders and cores, and beside Numba."""

from __future__ import annotations

import statistics
import time
import uuid
from collections.abc import Callable, Mapping
from functools import partial

import scry
from benchmarks import twins
from benchmarks.harness import Report, medians
from benchmarks.interpreter import software_vulkan

# Each with how much smaller it is than on a GPU. lavapipe binds at most 128 MiB.
_KERNELS: list[tuple[Callable[[int], twins.Twin], int]] = [
    (twins.saxpy, 2),
    (partial(twins.reduction, warps=False), 2),
    (twins.tiled_matmul, 4),
    (twins.small_tiled_matmul, 4),
    (twins.histogram, 2),
    (twins.nbody, 8),
    (twins.mandelbrot, 2),
    (twins.stencil, 2),
]
_TRIPS = 500
_PAUSE = 0.02  # Each contender's threads spin for a while after its work, on the next one's cores.

Peers = Mapping[str, Callable[..., None]]


def run(report: Report) -> None:
    devices = {"scry": scry.device("cpu")}
    info = devices["scry"].info
    if not info.driver.startswith("LLVM"):
        raise scry.DeviceError(f"cpu is the {info.name}")
    report.section(f"{info.name}, {info.driver}")
    if lavapipe := report.optional("lavapipe", software_vulkan):
        devices["lavapipe"] = lavapipe
        report.note(f"lavapipe is {lavapipe.info.name}, {lavapipe.info.driver}")
    numba = report.optional("Numba", _numba) or {}

    ratios: dict[str, dict[str, float]] = {"lavapipe": {}, "Numba": {}}
    for make, shrink in _KERNELS:
        twin = make(shrink * (4 if report.quick else 1))
        seconds = _times(twin, devices, numba, rounds=1 if report.quick else 9)
        report.row(twin.name, "ms", {who: time * 1e3 for who, time in seconds.items()})
        for peer in ratios.keys() & seconds.keys():
            ratios[peer][twin.name] = seconds[peer] / seconds["scry"]
    trips = _round_trips(devices)
    report.row("One workgroup and wait", "µs", {who: time * 1e6 for who, time in trips.items()})
    report.row("Compiling saxpy", "ms", {"scry": _compile_time(devices["scry"]) * 1e3})

    for name, ratio in ratios["lavapipe"].items():
        report.target(f"CPU {name}, times lavapipe's speed", ratio, at_least=1)
    for peer, goal in (("lavapipe", 3), ("Numba", 1)):
        if ratios[peer]:
            mean = statistics.geometric_mean(ratios[peer].values())
            report.target(f"CPU kernels, times {peer}'s speed, geometric mean", mean, at_least=goal)
    if lavapipe:
        ratio = trips["lavapipe"] / trips["scry"]
        report.target("CPU one workgroup and wait, times lavapipe's speed", ratio, at_least=5)


def _numba() -> Peers:
    from benchmarks.numba_kernels import KERNELS

    return KERNELS


def _dispatcher(twin: twins.Twin, device: scry.Device) -> Callable[[], None]:
    """A dispatch and wait, once its result has been checked."""
    arrays = [array for _, array in twin.arrays.values()]
    kernel, buffers = scry.Kernel(twin.glsl, name=twin.name), list(map(device.upload, arrays))

    def dispatch() -> None:
        kernel.dispatch_groups(twin.groups, *buffers, **twin.scalars)
        device.synchronize()

    dispatch()
    twin.check(buffers[-1].download(), *arrays)
    return dispatch


def _times(
    twin: twins.Twin, devices: Mapping[str, scry.Device], numba: Peers, rounds: int
) -> dict[str, float]:
    cases = {who: _dispatcher(twin, device) for who, device in devices.items()}
    if twin.name in numba:
        arrays = [array for _, array in twin.arrays.values()]
        copies = [array.copy() for array in arrays]
        cases["Numba"] = partial(numba[twin.name], *copies, *twin.scalars.values())
        cases["Numba"]()
        twin.check(copies[-1], *arrays)
    return medians(cases, rounds, before=partial(time.sleep, _PAUSE))


def _round_trips(devices: Mapping[str, scry.Device]) -> dict[str, float]:
    def repeat(dispatch: Callable[[], None]) -> None:
        for _ in range(_TRIPS):
            dispatch()

    twin = twins.saxpy(512)
    cases = {who: partial(repeat, _dispatcher(twin, device)) for who, device in devices.items()}
    return {who: seconds / _TRIPS for who, seconds in medians(cases).items()}


def _compile_time(device: scry.Device) -> float:
    """From SPIR-V to loaded machine code. Each source is new to the cache."""

    def prepare() -> float:
        kernel = scry.Kernel(f"{twins.saxpy(512).glsl}\n// {uuid.uuid4()}")
        start = time.perf_counter()
        kernel.prepare(device)
        return time.perf_counter() - start

    return medians({"scry": prepare}, self_timed=True)["scry"]
