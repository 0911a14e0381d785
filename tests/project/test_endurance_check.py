"""The endurance benchmark's check can fail."""

import os
import sys
from importlib import import_module
from pathlib import Path

import pytest

import scry

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.mark.parametrize(
    ("leak", "verdict"), [("", "met"), ("memory", "MISSED"), ("files", "MISSED")]
)
def test_a_planted_leak_is_found(monkeypatch, capsys, leak, verdict):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools")
    endurance = import_module("benchmarks.endurance")
    start, kept, files = endurance.Usage.now(), [], []

    def job(device, numbers):
        for _ in numbers:
            if leak == "memory":
                kept.append(device.upload(b"x" * (start.resident // 20)))
            elif leak == "files":
                files.extend(
                    os.open(os.devnull, os.O_RDONLY) for _ in range(start.handles // 10 + 1)
                )
            else:
                device.zeros(100, "u4").download()

    report, device = endurance.Report(quick=True), scry.device("interpreter", limits={})
    try:
        endurance.measure(report, device, "rounds", 10, job)
    finally:
        device.close()
        for file in files:
            os.close(file)
    report.summarize()
    assert capsys.readouterr().out.splitlines()[-1].startswith(verdict)
