"""The time from a fresh interpreter to a kernel out of the cache."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.harness import Report, medians, with_bytecode
from benchmarks.peers import WGSL

_TIMED = """
import sys, time
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""
_CASES = {
    "import numpy": "import numpy",
    "import scry and a cached Kernel": "import scry; scry.Kernel(sys.argv[1])",
}


def run(report: Report) -> None:
    report.section("Start-up")
    with tempfile.TemporaryDirectory() as folder:
        environment = {**with_bytecode(folder), "XDG_CACHE_HOME": folder}
        environment.pop("SCRY_CACHE_DIR", None)

        def timed(statement: str) -> float:
            command = [sys.executable, "-c", _TIMED.format(statement), WGSL]
            return float(subprocess.check_output(command, env=environment))

        cases = {name: partial(timed, statement) for name, statement in _CASES.items()}
        seconds = medians(cases, 3 if report.quick else 11, self_timed=True)
    report.row("Import", "ms", {name: time * 1e3 for name, time in seconds.items()})
    numpy, ours = seconds.values()
    report.target("import scry and a cached Kernel, times import numpy", ours / numpy, at_most=1.5)
