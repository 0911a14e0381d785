"""The example's tokens a second, with random weights in the shapes of SmolLM2-135M."""

from __future__ import annotations

import runpy
from functools import partial
from pathlib import Path
from typing import Any

import scry
from benchmarks import llama
from benchmarks.harness import Report, medians

_EXAMPLE = Path(__file__).parents[2] / "examples" / "language_model.py"
_GOALS = {"cuda": 1200, "vulkan": 800}


def run(report: Report) -> None:
    config = llama.TINY if report.quick else llama.SMOLLM2
    weights, build = llama.random_weights(config), runpy.run_path(str(_EXAMPLE))["Model"]
    report.section("A language model")
    for name in ("cuda", "vulkan", "wgpu", "cpu"):
        device = report.optional(name, partial(scry.device, name))
        if not device or (device.info.kind == "software" and not report.quick):
            continue
        with device:
            model = build(config, weights)
        tokens = [1, *model.generate([1], 8)]
        if llama.logits(config, weights, tokens[:-1]).argmax(1).tolist() != tokens[1:]:
            raise RuntimeError(f"The tokens are wrong on {name}.")
        count = 256 if device.info.is_gpu else 64
        rate = count / medians({name: partial(_generate, model, count)}, 3)[name]
        report.row(f"{count} tokens on {device.info.name}", "a second", {name: rate})
        if name in _GOALS and device.info.is_gpu:
            report.target(f"tokens a second on {name}", rate, at_least=_GOALS[name])


def _generate(model: Any, count: int) -> list[int]:
    return list(model.generate([1], count))
