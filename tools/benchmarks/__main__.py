"""Check and time scry beside whichever peers are installed. All ratios are from this one run."""

from __future__ import annotations

import argparse
import sys
import traceback
from importlib import import_module

import scry
from benchmarks.harness import Report

SUITES = [
    "vulkan",
    "rewritten",
    "cuda",
    "webgpu",
    "calls",
    "startup",
    "graphs",
    "endurance",
    "ops",
    "images",
    "small_ops",
    "matrices",
    "language_model",
    "functions",
    "debugging",
    "opencl",
    "actors",
    "cpu",
    "interpreter",
    "build",
    "scaling",
]


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of: {', '.join(SUITES)}")
    parser.add_argument("--quick", action="store_true", help="small sizes: check, hardly time")
    options = parser.parse_args()
    for unknown in set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown!r}")

    report, broken = Report(quick=options.quick), []
    for suite in options.suites or SUITES:
        try:
            import_module(f"benchmarks.{suite}").run(report)
        except scry.DeviceError as error:
            report.note(f"Skipped {suite}: {error}")
        except Exception:
            traceback.print_exc()
            broken.append(suite)
    report.summarize()
    if broken:
        print(f"Failed: {', '.join(broken)}")
    return int(bool(broken))


if __name__ == "__main__":
    sys.exit(main())
