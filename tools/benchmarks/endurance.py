"""Long runs on each backend, after which memory, threads and open files must not have grown."""

from __future__ import annotations

import gc
import os
import random
import sys
import uuid
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import scry
from benchmarks.harness import Report
from benchmarks.peers import Scry

_BACKENDS = ("vulkan", "cuda", "wgpu", "cpu", "interpreter")
_VARIANT = """#version 450
layout(local_size_x = 1) in;
layout(binding = 0) buffer Y { uint y[]; };
void main() { y[0] = VALUE; }
"""


class Usage(NamedTuple):
    resident: int
    handles: int

    @classmethod
    def now(cls) -> Usage:
        gc.collect()
        with open("/proc/self/statm") as statm:
            pages = int(statm.read().split()[1])
        handles = len(os.listdir("/proc/self/fd")) + len(os.listdir("/proc/self/task"))
        return cls(pages * os.sysconf("SC_PAGE_SIZE"), handles)


def run(report: Report) -> None:
    if sys.platform != "linux":
        report.note("Skipped endurance: it reads /proc.")
        return
    chosen = os.environ.get("SCRY_DEVICE")
    for backend in [chosen] if chosen else _BACKENDS:
        device = report.optional(backend, lambda name=backend: scry.device(name))  # type: ignore[misc]
        if device is not None:
            report.section(f"Endurance on {device.info.id}")
            for name, count, job in (
                ("dispatches with no wait", 1_000_000, _dispatches),
                ("allocations", 100_000, _allocations),
                ("distinct kernels", 5000, _kernels),
                ("devices opened and closed", 200, _devices),
            ):
                measure(report, device, name, count // 20 if report.quick else count, job)


def measure(
    report: Report,
    device: scry.Device,
    name: str,
    count: int,
    job: Callable[[scry.Device, range], None],
) -> None:
    """The first fifth fills every pool and cache; the rest should add nothing."""
    job(device, range(count // 5))
    before = Usage.now()
    job(device, range(count // 5, count))
    after = Usage.now()
    title = f"{count:,} {name}"
    grown = {
        "MiB": (after.resident - before.resident) / 2**20,
        "handles": after.handles - before.handles,
    }
    report.row(title, "growth", grown)
    ratio = max(after.resident / before.resident, after.handles / before.handles)
    report.target(f"{title} on {device.info.backend}, use after over before", ratio, at_most=1.1)


def _dispatches(device: scry.Device, numbers: range) -> None:
    job = Scry(device)
    for _ in numbers[::100]:
        job.issue([1.0] * 100)
    np.testing.assert_array_equal(job.read(), len(numbers))


def _allocations(device: scry.Device, numbers: range) -> None:
    rng, live = random.Random(numbers.start), [device.zeros(1, np.uint32)] * 32
    for _ in numbers:
        live[rng.randrange(len(live))] = device.zeros(int(2 ** rng.uniform(0, 16)), np.uint32)
    if any(buffer.download().any() for buffer in live):
        raise AssertionError("A new buffer isn't zero")


def _kernels(device: scry.Device, numbers: range) -> None:
    y = device.zeros(1, np.uint32)
    source = f"{_VARIANT}// {uuid.uuid4()}"  # So that each is compiled, even with a warm cache.
    for number in numbers:
        scry.Kernel(source, defines={"VALUE": number}).dispatch(1, y)
    np.testing.assert_array_equal(y.download(), numbers[-1])


def _devices(device: scry.Device, numbers: range) -> None:
    for _ in numbers:
        job = Scry(scry.device(device.info.id, limits={}))
        job.issue([1.0])
        np.testing.assert_array_equal(job.read(), 1)
        job.device.close()
