"""The cost of calls and transfers, for any set of contenders, with their results checked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from benchmarks.harness import Report, medians
from benchmarks.peers import Contender

Figures = dict[str, float]


def changing(count: int) -> list[float]:
    """Values of `a` that differ from call to call, and whose sums stay exact."""
    return [float(1 + i % 3) for i in range(count)]


def per_call(
    report: Report,
    name: str,
    contenders: Sequence[Contender],
    run: Callable[[Contender, list[float]], object],
    count: int,
    rounds: int = 9,
) -> Figures:
    """Microseconds a dispatch, when `run` makes `count` of them and a wait follows."""
    steps = changing(count // 20 + 1 if report.quick else count)
    before = {contender.name: contender.read().copy() for contender in contenders}

    def case(contender: Contender) -> None:
        run(contender, steps)
        contender.wait()

    seconds = medians({c.name: partial(case, c) for c in contenders}, rounds)
    for contender in contenders:
        expected = before[contender.name] + (1 + rounds) * sum(steps)
        np.testing.assert_array_equal(contender.read(), expected, f"{name}: {contender.name}")
    figures = {who: time / len(steps) * 1e6 for who, time in seconds.items()}
    report.row(name, "µs", figures)
    return figures


def transfer_rates(report: Report, contenders: Sequence[Contender]) -> tuple[Figures, ...]:
    """GB/s of upload, of readback into an array, and of readback into a new one."""
    count = (8 if report.quick else 256) << 18
    data = np.random.default_rng(0).random(count, np.float32)
    out = np.empty_like(data)
    ways = {who: way for c in contenders for who, way in c.transfers(count).items()}
    for who, way in ways.items():
        data[0] += 1
        way.upload(data)
        way.read_into(out)
        if not (np.array_equal(out, data) and np.array_equal(way.read_new(), data)):
            raise AssertionError(f"{who} didn't read back what it uploaded")

    jobs: dict[str, dict[str, Callable[[], object]]] = {
        "Upload": {who: partial(way.upload, data) for who, way in ways.items()},
        "Readback with out=": {who: partial(way.read_into, out) for who, way in ways.items()},
        "Readback into a new array": {who: way.read_new for who, way in ways.items()},
    }
    rates = []
    for name, cases in jobs.items():
        rates.append({who: data.nbytes / time / 1e9 for who, time in medians(cases, 5).items()})
        report.row(f"{name}, {data.nbytes >> 20} MiB", "GB/s", rates[-1])
    return tuple(rates)
