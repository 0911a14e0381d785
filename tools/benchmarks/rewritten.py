"""Vulkan kernels as scry writes them from its IR, beside the same ones as they were compiled."""

from __future__ import annotations

import scry
from benchmarks import kernels
from benchmarks.harness import Report


def run(report: Report) -> None:
    devices = {
        "direct": scry.device("vulkan", _through_ir=False),
        "through the IR": scry.device("vulkan", _through_ir=True),
    }
    info = devices["direct"].info
    report.section(f"SPIR-V from the IR on {info.name}, {info.driver}")
    for twin in kernels.everyday(info, quick=report.quick):
        seconds = kernels.compare(report, twin, devices, wall_clock=False)
        ratio = seconds["through the IR"] / seconds["direct"]
        report.target(f"Through the IR: {twin.name}, times the direct time", ratio, at_most=1.05)
