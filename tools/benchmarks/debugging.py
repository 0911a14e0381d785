"""What `debug=True` costs the benchmark's kernels, and `scry.watch` a call."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

import scry
from benchmarks import kernels, peers
from benchmarks.harness import Report
from benchmarks.overheads import per_call


def run(report: Report) -> None:
    report.section("Debugging")
    for name in ("vulkan", "cuda"):
        if not (plain := report.optional(name, partial(scry.device, name))):
            continue
        devices = {name: plain, "debug": scry.device(name, debug=True)}
        for twin in kernels.everyday(plain.info, quick=report.quick):
            seconds = kernels.compare(report, twin, devices, wall_clock=False)
            report.target(
                f"Debug on {name}: {twin.name}", seconds["debug"] / seconds[name], at_most=2
            )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "saxpy.wgsl").write_text(peers.WGSL)
        fixed, watched = peers.Scry(scry.device()), peers.Scry(scry.device())
        watched.name, watched.kernel = "watched", scry.watch(Path(folder, "saxpy.wgsl"))
        times = per_call(report, "Plain dispatch", [fixed, watched], lambda c, a: c.issue(a), 5000)
        del watched
    report.target("µs that watching adds to a call", times["watched"] - times["scry"], at_most=1)
