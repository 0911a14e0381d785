"""Graph replay, pooled allocation and overlapped streams, on each GPU backend."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import numpy as np

import scry
from benchmarks.harness import Report, medians
from benchmarks.overheads import changing
from benchmarks.peers import Contender, CuPy, Hephaistos, Scry

_ROUNDS = 15

# Each step depends on the last, so the time grows with `steps` and nothing can be skipped.
_CHURN = """
struct Params { steps: u32 }
var<immediate> params: Params;
@group(0) @binding(0) var<storage, read_write> data: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    var value = data[id.x];
    for (var i = 0u; i < params.steps; i++) { value = (value ^ (value >> 7u)) * 1664525u + i; }
    data[id.x] = value;
}
"""


def run(report: Report) -> None:
    cupy = report.optional(CuPy.name, CuPy)
    for backend in ("vulkan", "cuda"):
        device = report.optional(backend, lambda name=backend: scry.device(name))  # type: ignore[misc]
        if device is not None:
            report.section(f"Graphs, allocation and streams on {device.info.id}")
            peer = cupy if backend == "cuda" else report.optional(Hephaistos.name, Hephaistos)
            _replay(report, Scry(device), peer)
            _allocation(report, device, cupy)
            _streams(report, device)


def _replay(report: Report, ours: Scry, peer: CuPy | Hephaistos | None) -> None:
    steps = changing(1000)
    with ours.device.record() as graph:
        ours.issue(steps)

    def replay() -> None:
        graph.replay()
        ours.wait()

    cases: dict[Contender, Callable[[], object]] = {ours: replay}
    if peer is not None:
        cases[peer] = _cupy_graph(peer, steps) if isinstance(peer, CuPy) else peer.replayable(steps)
    before = {contender: contender.read().copy() for contender in cases}
    seconds = medians({contender.name: case for contender, case in cases.items()}, _ROUNDS)
    for contender, start in before.items():
        np.testing.assert_array_equal(contender.read(), start + (1 + _ROUNDS) * sum(steps))
    report.row(
        "Replay of 1,000 dependent dispatches", "µs each", {w: t * 1e3 for w, t in seconds.items()}
    )
    if isinstance(peer, CuPy):
        report.target(
            "CUDA replay, times a CuPy graph's time", seconds["scry"] / seconds["CuPy"], at_most=0.8
        )
    elif peer is not None:
        report.target(
            "Vulkan replay, times hephaistos", seconds[peer.name] / seconds["scry"], at_least=2.3
        )


def _cupy_graph(peer: CuPy, steps: list[float]) -> Callable[[], None]:
    stream = peer.cupy.cuda.Stream(non_blocking=True)
    peer.issue([0.0])  # Compiles the kernel, which can't happen during a capture.
    peer.wait()
    with stream:
        stream.begin_capture()
        peer.issue(steps)
        graph = stream.end_capture()

    def replay() -> None:
        graph.launch(stream)
        stream.synchronize()

    return replay


def _allocation(report: Report, device: scry.Device, cupy: CuPy | None) -> None:
    count = 10_000

    def churn(empty: Callable[[int, type[np.float32]], object]) -> Callable[[], None]:
        def case() -> None:
            for _ in range(count):
                empty(100_000, np.float32)

        return case

    cases = {"scry": churn(device.empty)}
    if cupy:
        cases["CuPy"] = churn(cupy.cupy.empty)
    seconds = medians(cases)
    report.row("Allocate and free", "µs", {who: t / count * 1e6 for who, t in seconds.items()})
    if cupy:
        ratio = seconds["CuPy"] / seconds["scry"]
        report.target(f"Allocation on {device.info.backend}, times CuPy's speed", ratio, at_least=1)


def _streams(report: Report, device: scry.Device) -> None:
    chunks, count = 16, 1 << (16 if report.quick or not device.info.is_gpu else 24)
    kernel = scry.Kernel(_CHURN, name="churn")
    data = np.random.default_rng(0).integers(0, 1 << 32, (chunks, count), np.uint32)
    out = np.zeros_like(data)
    buffers = [device.empty(count, np.uint32) for _ in range(2)]
    streams = [device.stream(), device.stream()]

    def process(lanes: Sequence[AbstractContextManager[object]], steps: int) -> None:
        """Each chunk is read back after the next has been started, on one stream or on two."""
        for index in range(chunks + 1):
            if index < chunks:
                with lanes[index % len(lanes)]:
                    buffers[index % 2].upload(data[index])
                    kernel.dispatch(count, buffers[index % 2], steps=steps)
            if index:
                with lanes[(index - 1) % len(lanes)]:
                    buffers[(index - 1) % 2].download(out=out[index - 1])

    def compute(steps: int) -> float:
        with device.timer() as timer:
            kernel.dispatch(count, buffers[0], steps=steps)
        return timer.seconds * chunks

    transfer = medians({"": lambda: process(streams[:1], 0)}, 3)[""]
    steps = 100
    for _ in range(3):
        steps = max(1, round(steps * transfer / compute(steps)))
    report.row(
        "In chunks, apart", "ms", {"transfers": transfer * 1e3, "compute": compute(steps) * 1e3}
    )
    cases: dict[str, Callable[[], object]] = {
        "one stream": lambda: process(streams[:1], steps),
        "two streams": lambda: process(streams, steps),
    }
    seconds = medians(cases, 5)
    expected = data[:, :: count // 64].copy()
    for step in range(steps):
        expected = (expected ^ (expected >> 7)) * np.uint32(1664525) + np.uint32(step)
    np.testing.assert_array_equal(out[:, :: count // 64], expected)
    report.row("In chunks, together", "ms", {who: time * 1e3 for who, time in seconds.items()})
    if device.info.is_gpu:
        ratio = seconds["one stream"] / seconds["two streams"]
        report.target(f"Two streams on {device.info.backend}, times one", ratio, at_least=1.4)
