"""The same GLSL kernels on several of scry's devices."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping

import scry
from benchmarks import twins
from benchmarks.harness import Report, medians

_REPEATS = 10


def everyday(info: scry.DeviceInfo, *, quick: bool) -> Iterator[twins.Twin]:
    """At sizes that suit the device."""
    shrink = 2 if info.is_gpu and not quick else 16
    for make in (*twins.TARGETS, *twins.OTHERS, twins.mandelbrot):
        if make is twins.reduction:
            yield twins.reduction(shrink, warps=info.subgroup_size == 32)
        else:
            yield make(shrink)


def compare(
    report: Report, twin: twins.Twin, devices: Mapping[str, scry.Device], *, wall_clock: bool
) -> dict[str, float]:
    """The seconds of one dispatch on each device, whose result is first checked against NumPy."""
    cases = {name: timed(twin, device, wall_clock=wall_clock) for name, device in devices.items()}
    seconds = medians(cases, 3 if report.quick else 7, self_timed=True)
    report.row(twin.name, "ms", {name: 1e3 * each for name, each in seconds.items()})
    return seconds


def timed(twin: twins.Twin, device: scry.Device, *, wall_clock: bool) -> Callable[[], float]:
    arrays = [array for _, array in twin.arrays.values()]
    kernel, buffers = scry.Kernel(twin.glsl, name=twin.name), list(map(device.upload, arrays))

    def dispatch(times: int) -> None:
        for _ in range(times):
            kernel.dispatch_groups(twin.groups, *buffers, **twin.scalars)

    def by_wall() -> float:
        start = time.perf_counter()
        dispatch(_REPEATS)
        device.synchronize()
        return (time.perf_counter() - start) / _REPEATS

    def by_device() -> float:
        dispatch(1)  # So that the device is busy when its clock starts.
        with device.timer() as timer:
            dispatch(_REPEATS)
        return timer.seconds / _REPEATS

    dispatch(1)
    twin.check(buffers[-1].download(), *arrays)
    return by_wall if wall_clock else by_device
