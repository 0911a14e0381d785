"""Dispatch, waits and transfers on the wgpu backend, beside the wgpu package used directly."""

from __future__ import annotations

from collections.abc import Callable

import scry
from benchmarks import twins
from benchmarks.harness import Report, medians
from benchmarks.overheads import per_call, transfer_rates
from benchmarks.peers import Contender, Scry, WgpuPy

_REPEATS = 10


def run(report: Report) -> None:
    device = scry.device("wgpu")
    report.section(f"wgpu on {device.info.name}, {device.info.driver}")
    peer = report.optional(WgpuPy.name, WgpuPy)
    both: list[Contender] = [Scry(device), *filter(None, [peer])]

    plain = per_call(report, "Plain dispatch in a loop", both, lambda c, a: c.issue(a), 2000)
    batched = per_call(report, "Batched by hand", both, lambda c, a: c.issue_batched(a), 2000)
    per_call(report, "Dispatch and wait", both, lambda c, a: c.round_trips(a), 300)
    per_call(report, "Dispatch, 256-byte readback", both, lambda c, a: c.read_trips(a), 200)
    upload, into, _ = transfer_rates(report, both)
    vulkan = report.optional("Vulkan", lambda: scry.device("vulkan"))
    if vulkan:
        _kernels(report, {"wgpu": device, "Vulkan": vulkan})
    if peer is None:
        return
    lead, lag = plain[peer.name] / plain["scry"], batched["scry"] / batched[peer.name]
    report.target("wgpu: plain dispatch, times wgpu-py's speed", lead, at_least=4)
    report.target("wgpu: plain dispatch, times wgpu-py's batched time", lag, at_most=1.4)
    for name, rates in (("upload", upload), ("readback with out=", into)):
        ratio = rates["scry"] / rates[f"{peer.name} staged"]
        report.target(f"wgpu: {name}, times wgpu-py's hand-staged", ratio, at_least=1)


def _kernels(report: Report, devices: dict[str, scry.Device]) -> None:
    """What it costs a GLSL kernel to reach the driver as WGSL."""
    on_gpu = devices["wgpu"].info.is_gpu and not report.quick
    for make in (twins.saxpy, twins.tiled_matmul, twins.histogram, twins.nbody, twins.stencil):
        twin = make(2 if on_gpu else 16)
        cases = {name: _repeated(twin, device) for name, device in devices.items()}
        seconds = medians(cases, 3)
        report.row(twin.name, "ms", {name: 1e3 * each / _REPEATS for name, each in seconds.items()})


def _repeated(twin: twins.Twin, device: scry.Device) -> Callable[[], None]:
    arrays = [array for _, array in twin.arrays.values()]
    kernel, buffers = scry.Kernel(twin.glsl, name=twin.name), list(map(device.upload, arrays))

    def run_all(repeats: int = _REPEATS) -> None:
        for _ in range(repeats):
            kernel.dispatch_groups(twin.groups, *buffers, **twin.scalars)
        device.synchronize()

    run_all(1)
    twin.check(buffers[-1].download(), *arrays)
    return run_all
