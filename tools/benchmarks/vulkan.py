"""Dispatch, waits and transfers on Vulkan, beside every peer."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

import scry
from benchmarks.harness import Report, medians
from benchmarks.overheads import Figures, per_call, transfer_rates
from benchmarks.peers import Contender, CuPy, Hephaistos, Scry, SlangPy, WgpuPy


def run(report: Report) -> None:
    device = scry.device("vulkan")
    report.section(f"Vulkan on {device.info.name}, {device.info.driver}")
    ours = Scry(device)
    loaded = (report.optional(peer.name, peer) for peer in (WgpuPy, Hephaistos, SlangPy))
    vulkan_peers = [peer for peer in loaded if peer]
    cupy = report.optional(CuPy.name, CuPy)
    everyone: list[Contender] = [ours, *vulkan_peers, *filter(None, [cupy])]

    plain = per_call(report, "Plain dispatch in a loop", everyone, lambda c, a: c.issue(a), 2000)
    per_call(report, "Batched by hand", vulkan_peers, lambda c, a: c.issue_batched(a), 2000)
    waits = per_call(report, "Dispatch and wait", everyone, lambda c, a: c.round_trips(a), 300)
    reads = per_call(
        report, "Dispatch, 256-byte readback", everyone, lambda c, a: c.read_trips(a), 200
    )
    with _busy_thread():
        title = "Plain dispatch beside a busy Python thread"
        per_call(report, title, [ours], lambda c, a: c.issue(a), 5000, rounds=3)
        per_call(report, title, everyone[1:], lambda c, a: c.issue(a), 20, rounds=1)
    upload, into, new = transfer_rates(report, everyone)

    names = [peer.name for peer in vulkan_peers]
    if cupy:
        report.target("Plain dispatch, times CuPy's speed", _lead(plain, ["CuPy"]), at_least=1)
        report.target(
            "Readback into a new array, times CuPy", new["scry"] / new["CuPy"], at_least=4
        )
        _large_saxpy(report, ours, cupy)
    if WgpuPy.name in names:
        report.target(
            "Plain dispatch, times wgpu-py's speed", _lead(plain, ["wgpu-py"]), at_least=8
        )
    if names:
        report.target(
            "Dispatch and wait, times the best Vulkan peer", _lead(waits, names), at_least=1.6
        )
        report.target("Small readback, times the best Vulkan peer", _lead(reads, names), at_least=1)
    if len(everyone) > 1:
        for name, rates in (("Upload", upload), ("Readback with out=", into)):
            best = max(rate for who, rate in rates.items() if who != "scry")
            report.target(f"{name}, times the best peer", rates["scry"] / best, at_least=2.5)


def _lead(times: Figures, peers: Sequence[str]) -> float:
    return min(times[peer] for peer in peers) / times["scry"]


@contextmanager
def _busy_thread() -> Iterator[None]:
    running = [True]

    def spin() -> None:
        while running:
            pass

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield
    finally:
        running.clear()
        thread.join()


def _large_saxpy(report: Report, ours: Scry, peer: CuPy) -> None:
    count, repeats, rounds = 1 << (20 if report.quick else 26), 50, 9
    data = np.random.default_rng(0).integers(0, 100, count).astype(np.float32)
    x, y = ours.device.upload(data), ours.device.zeros(count, np.float32)
    their_x, their_y = peer.cupy.asarray(data), peer.cupy.zeros(count, np.float32)

    def with_scry() -> None:
        for _ in range(repeats):
            ours.kernel.dispatch(count, x, y, a=2.0, n=count)
        ours.wait()

    def with_cupy() -> None:
        for _ in range(repeats):
            peer.kernel(
                (count // 256,), (256,), (their_x, their_y, np.float32(2), np.uint32(count))
            )
        peer.wait()

    seconds = medians({"scry": with_scry, "CuPy": with_cupy}, rounds)
    for result in (y.download(), their_y.get()):
        if not np.array_equal(result, data * (2 * repeats * (1 + rounds))):
            raise AssertionError("The large saxpy is wrong")
    rates = {who: 12 * count * repeats / time / 1e9 for who, time in seconds.items()}
    report.row("Large saxpy", "GB/s", rates)
    report.target("Large saxpy, times CuPy", rates["scry"] / rates["CuPy"], at_least=0.95)
