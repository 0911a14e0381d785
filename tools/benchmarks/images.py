"""Images: the cost of a call, a blur and a resize, and transfers, each beside its best peer."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

import scry
from benchmarks import image_peers
from benchmarks.harness import Report, medians
from benchmarks.image_peers import JOBS, REPEATS, Job, Pixels, Runner
from benchmarks.interpreter import software_vulkan

_CALLS = 2000
_PAUSE = 0.02  # Each CPU device's threads spin for a while after its work.
_WITH_BUFFERS = """
@group(0) @binding(0) var<storage, read> source: array<f32>;
@group(0) @binding(1) var<storage, read_write> result: array<f32>;
@compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) id: vec3u) {
    result[8 * id.y + id.x] = source[8 * id.y + id.x];
}
"""


def run(report: Report, backends: tuple[str, ...] = ("vulkan", "cuda", "wgpu", "cpu")) -> None:
    side = 256 if report.quick else 4096
    pixels = np.random.default_rng(0).integers(0, 256, (side, side, 4), np.uint8)
    wgpu_py = None
    for name in backends:
        device = report.optional(name, lambda name=name: scry.device(name))  # type: ignore[misc]
        if device is None or not (device.info.is_gpu or name == "cpu" or report.quick):
            continue
        report.section(f"Images of {side} x {side} on {device.info.id}, {device.info.name}")
        if name == "cpu":
            lavapipe = report.optional("lavapipe", software_vulkan)
            _kernels(report, device, pixels, "lavapipe", lavapipe and _Scry(lavapipe), 3)
            continue
        _calls(report, device)
        wgpu_py = wgpu_py or report.optional("wgpu-py", image_peers.WgpuPy)
        if name == "cuda":
            cuda_c = report.optional("CUDA C", image_peers.CudaC)
            _kernels(report, device, pixels, "CUDA C", cuda_c, 0.9)
        else:
            _kernels(report, device, pixels, "wgpu-py", wgpu_py, 0.97 if name == "vulkan" else None)
        _transfers(report, device, pixels, wgpu_py)


class _Scry:
    def __init__(self, device: scry.Device) -> None:
        self._device = device

    def prepare(self, job: Job, pixels: Pixels) -> Runner:
        device, sampler = self._device, scry.Sampler()
        kernels = [scry.Kernel(each.wgsl, name=job.name) for each in job.passes]
        size = job.size(len(pixels))
        images = [device.image(pixels), *(device.empty_image(size, "rgba8") for _ in kernels)]
        repeats = REPEATS if device.info.is_gpu else 1

        def issue(count: int) -> None:
            for _ in range(count):
                for kernel, source, result in zip(kernels, images, images[1:], strict=False):
                    kernel.dispatch(result.extent, source, sampler, result)

        def seconds() -> float:
            issue(1 if device.info.is_gpu else 0)  # So that the device never waits for Python.
            with device.timer() as timer:
                issue(repeats)
            return timer.seconds / repeats

        return Runner(seconds, images[-1].download)


def _kernels(
    report: Report, device: scry.Device, pixels: Pixels, name: str, peer: Any, goal: float | None
) -> None:
    for job in JOBS:
        runners = {"scry": _Scry(device).prepare(job, pixels)}
        if peer:
            runners[name] = peer.prepare(job, pixels)
        for runner in runners.values():
            runner.seconds()
            job.check(pixels, runner.result())
        cases = {who: runner.seconds for who, runner in runners.items()}
        pause = 0 if device.info.is_gpu else _PAUSE
        rounds = 1 if report.quick else 9 if device.info.is_gpu else 3
        seconds = medians(cases, rounds, self_timed=True, before=lambda: time.sleep(pause))  # noqa: B023
        report.row(job.name, "ms", {who: each * 1e3 for who, each in seconds.items()})
        if peer and goal:
            title = f"{device.info.backend}: {job.name}, times {name}'s speed"
            report.target(title, seconds[name] / seconds["scry"], at_least=goal)


def _calls(report: Report, device: scry.Device) -> None:
    """Dependent dispatches of one workgroup, with one wait at the end."""
    data, sampler = np.full((8, 8, 4), 7, np.uint8), scry.Sampler()
    source, result = device.image(data), device.empty_image((8, 8), "rgba8")
    x, y = device.zeros(64, np.float32), device.zeros(64, np.float32)
    on_images, on_buffers = scry.Kernel(JOBS[1].passes[0].wgsl), scry.Kernel(_WITH_BUFFERS)

    def images() -> None:
        for _ in range(_CALLS):
            on_images.dispatch((8, 8), source, sampler, result)
        device.synchronize()

    def buffers() -> None:
        for _ in range(_CALLS):
            on_buffers.dispatch((8, 8), x, y)
        device.synchronize()

    seconds = medians({"images": images, "buffers": buffers}, 1 if report.quick else 9)
    np.testing.assert_array_equal(result.download(), data)
    report.row("Plain call", "us", {who: each * 1e6 / _CALLS for who, each in seconds.items()})
    title = f"{device.info.backend}: call with two images and a sampler, times one with buffers"
    report.target(title, seconds["images"] / seconds["buffers"], at_most=1.3)


def _transfers(
    report: Report, device: scry.Device, pixels: Pixels, peer: image_peers.WgpuPy | None
) -> None:
    """From and to pageable arrays. A download makes a new one, as wgpu-py's does."""

    def upload(holder: scry.Image | scry.Buffer[Any]) -> Callable[[], None]:
        def run() -> None:
            holder.upload(pixels)
            device.synchronize()

        return run

    own = {"image": device.empty_image(pixels.shape[:2], "rgba8")}
    holders: dict[str, Any] = {**own, "buffer": device.empty(pixels.shape, np.uint8)}
    ups = {who: upload(holder) for who, holder in holders.items()}
    downs: dict[str, Callable[[], Pixels]] = {who: each.download for who, each in holders.items()}
    if peer:
        ups["wgpu-py"], downs["wgpu-py"] = peer.transfers(pixels)
    directions: dict[str, Mapping[str, Callable[[], object]]] = {"upload": ups, "download": downs}
    for what, cases in directions.items():
        timed = {who: partial(_second_run, case) for who, case in cases.items()}
        seconds = medians(timed, 1 if report.quick else 7, self_timed=True)
        report.row(
            f"rgba8 {what}", "GB/s", {k: pixels.nbytes / s / 1e9 for k, s in seconds.items()}
        )
        for other, goal in (("buffer", 0.8), ("wgpu-py", 2)):
            if other in seconds:
                title = f"{device.info.backend}: image {what}, times the {other} rate"
                report.target(title, seconds[other] / seconds["image"], at_least=goal)
    for download in downs.values():
        assert np.array_equal(download(), pixels)


def _second_run(case: Callable[[], object]) -> float:
    """Otherwise one case wakes the copying threads and the bus, and the next has the good of it."""
    case()
    start = time.perf_counter()
    case()
    return time.perf_counter() - start
