"""Timing and reporting for the suites."""

from __future__ import annotations

import gc
import os
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def medians(
    cases: Mapping[str, Callable[[], object]],
    rounds: int = 9,
    *,
    self_timed: bool = False,
    before: Callable[[], object] | None = None,
) -> dict[str, float]:
    """The median seconds of each case. They take turns, so that drift touches all alike.

    Each runs once unmeasured first. With `self_timed`, a case returns its own seconds.
    `before` is called ahead of every run, outside its time.
    """
    samples: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(1 + rounds):
        for name, case in cases.items():
            gc.collect(1)
            if before:
                before()
            start = time.perf_counter()
            result = case()
            seconds = time.perf_counter() - start
            samples[name].append(result if self_timed and isinstance(result, float) else seconds)
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def with_bytecode(folder: str | Path) -> dict[str, str]:
    """An environment in which a checkout keeps its bytecode, as every installed package does."""
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(folder)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return environment


class Report:
    """Prints figures as they come, and the targets at the end."""

    def __init__(self, *, quick: bool) -> None:
        self.quick = quick
        self._targets: list[str] = []

    def section(self, title: str) -> None:
        print(f"\n## {title}", flush=True)

    def note(self, text: str) -> None:
        print(text, flush=True)

    def row(self, name: str, unit: str, values: Mapping[str, float]) -> None:
        cells = ", ".join(f"{who} {value:.4g}" for who, value in values.items())
        print(f"{name}, {unit}: {cells}", flush=True)

    def target(
        self,
        name: str,
        ratio: float,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        met = (at_least is None or ratio >= at_least) and (at_most is None or ratio <= at_most)
        goal = f"at least {at_least:g}" if at_most is None else f"at most {at_most:g}"
        self._targets.append(f"{'met   ' if met else 'MISSED'}  {name}: {ratio:.2f} ({goal})")

    def optional(self, name: str, load: Callable[[], T]) -> T | None:
        """A peer, or None where it isn't installed or finds no device."""
        try:
            return load()
        except Exception as error:
            self.note(f"Without {name}: {type(error).__name__}: {str(error).strip()[:200]}")
            return None

    def summarize(self) -> None:
        if self._targets:
            self.section("Targets" + " (--quick: these ratios mean little)" * self.quick)
            print("\n".join(self._targets))
