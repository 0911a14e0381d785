"""Actors: there and back from the host, one hop, many at once, and idling."""

from __future__ import annotations

import time
from functools import partial

import numpy as np

import scry
from benchmarks import peers
from benchmarks.harness import Report, medians

_SOURCE = """
struct Ball { left: u32, a: u32, b: u32, c: u32 }
struct Reply { sum: u32 }
fn player(me: u32, ball: Ball) {
    if ball.left == 0 { send_host(Reply(ball.a)); return; }
    send_player((me * 5 + 1) % COUNT, Ball(ball.left - 1, ball.a + 1, ball.b ^ me, ball.c));
}"""
_RATES = {"cuda": 200, "vulkan": 100}


def run(report: Report) -> None:
    report.section("Actors")
    for name in ("cuda", "vulkan", "cpu"):
        if device := report.optional(name, partial(scry.device, name)):
            with device:
                _measure(report, device, 1 if device.info.is_gpu and not report.quick else 20)


def _start(count: int) -> scry.RunningActors:
    return scry.Actors(_SOURCE, {"player": count}, capacity=16, defines={"COUNT": count}).start()


def _play(running: scry.RunningActors, players: object, hops: int, balls: int) -> None:
    running.send("player", players, {"left": hops, "a": 0, "b": 0, "c": 0})
    running.drain()
    np.testing.assert_array_equal(running.receive_all()["sum"], np.full(balls, hops))


def _measure(report: Report, device: scry.Device, shrink: int) -> None:
    name, plain, trips, hops = (
        device.info.backend,
        peers.Scry(device),
        2000 // shrink,
        50_000 // shrink,
    )
    with _start(2) as running:

        def echoes() -> None:
            for turn in range(trips):
                running.send("player", 0, {"left": 0, "a": turn, "b": 0, "c": 0})
                if running.receive()["sum"] != turn:
                    raise RuntimeError(f"A reply is wrong on {name}.")

        cases = {"actor": partial(echoes), "dispatch": partial(plain.read_trips, [1.0] * trips)}
        times = medians(cases, 5, before=running.drain)
        report.row(
            f"There and back on {name}", "µs", {w: t / trips * 1e6 for w, t in times.items()}
        )
        hop = medians({name: partial(_play, running, 0, hops, 1)}, 3)[name] / hops * 1e6
        report.row("One hop", "µs", {name: hop})
        before = time.process_time()
        with scry.profile() as profile:
            time.sleep(0.3)
        idle = {"CPU ms": (time.process_time() - before) * 1e3, "dispatches": len(profile.entries)}
        report.row(f"Idle for 0.3 s on {name}", "in all", idle)
    count, hops = 65_536, 1000 // shrink
    with _start(count) as running:
        seconds = medians({name: partial(_play, running, np.arange(count), hops, count)}, 3)[name]
    report.row(
        f"{count:,} actors", "million messages a second", {name: count * hops / seconds / 1e6}
    )
    if name in _RATES:
        rate = count * hops / seconds / 1e6
        report.target(f"Million messages a second on {name}", rate, at_least=_RATES[name])
    if name == "cuda":
        report.target(
            "There and back, speed of a dispatch", times["dispatch"] / times["actor"], at_least=2
        )
        report.target("µs for one hop on cuda", hop, at_most=2)
