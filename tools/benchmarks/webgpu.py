"""Dispatch, waits and transfers on the wgpu backend, beside the wgpu package used directly."""

from __future__ import annotations

import statistics

import scry
from benchmarks import kernels
from benchmarks.harness import Report
from benchmarks.overheads import per_call, transfer_rates
from benchmarks.peers import Contender, Scry, WgpuPy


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
    ratios = []
    for twin in kernels.everyday(devices["wgpu"].info, quick=report.quick):
        seconds = kernels.compare(report, twin, devices, wall_clock=True)
        ratios.append(seconds["wgpu"] / seconds["Vulkan"])
    mean = statistics.geometric_mean(ratios)
    report.target("wgpu: GLSL kernels, geometric mean of times Vulkan's time", mean, at_most=1.15)
