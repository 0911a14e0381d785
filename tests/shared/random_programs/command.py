"""Runs seeded random programs on devices, and lists those that disagree with plain Python."""

import argparse
import faulthandler
import os
import re
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager
from multiprocessing import get_context

import scry

from . import compile_program, evaluate, generate, run_on
from .generator import FEATURES
from .printers import source
from .shrinker import shrink

PATIENCE = 120  # Seconds, after which a program counts as hung.


def parse():
    parser = argparse.ArgumentParser("tools/fuzz", description=__doc__)
    add = parser.add_argument
    add("--language", choices=["glsl", "wgsl"], help="by default, both")
    add("--devices", type=lambda text: text.split(","), default="cpu", help="such as vulkan,cpu")
    add("--seeds", type=seeds, default="0:100", help="such as 0:10000, or 7,19")
    add("--jobs", type=int, default=os.cpu_count())
    add("--seconds", type=float, default=float("inf"), help="start no program after this long")
    add("--statements", type=int, default=8, help="in a program's main function")
    add("--without", action="append", default=[], choices=FEATURES, help="leave a feature out")
    add("--show", action="store_true", help="print the programs, and run nothing")
    add("--shrink", action="store_true", help="print the programs, cut down to their faults")
    return parser.parse_args()


def seeds(text):
    return range(*map(int, text.split(":"))) if ":" in text else list(map(int, text.split(",")))


def check(program, devices):
    """What went wrong at each stage, and the seconds that each took."""
    faults, seconds = {}, {}

    @contextmanager
    def stage(name):
        start = time.perf_counter()
        try:
            yield
        except Exception as error:
            faults[name] = f"{type(error).__name__}: {' '.join(str(error).split())[:240]}"
        seconds[name] = time.perf_counter() - start

    with stage("python"):
        expected = evaluate(program)
    if not faults:
        with stage("compile"):
            kernel = compile_program(program)
    for name in () if faults else devices:
        with stage(name):
            found = run_on(scry.device(name), kernel, program)
            pairs = zip(expected._fields, expected, found, strict=True)
            if wrong := [field for field, a, b in pairs if a != b]:
                faults[name] = f"wrong answer: {' and '.join(wrong)}"
    return faults, seconds


def check_in_time(program, devices):
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    outcome = check(program, devices)
    faulthandler.cancel_dump_traceback_later()
    return outcome


class Checker:
    """Checks programs in a process, which is replaced if one ends it."""

    def __init__(self, devices):
        self.devices, self.process = devices, None

    def check(self, program):
        self.process = self.process or ProcessPoolExecutor(1, get_context("spawn"))
        try:
            return self.process.submit(check_in_time, program, self.devices).result()
        except BrokenProcessPool:
            self.process = None
            return {"process": "crashed or hung"}, {}

    def close(self):
        if self.process:
            self.process.shutdown()


def show(program, options):
    def kinds():
        """The start of each message, which stays the same while lines and names change."""
        faults, _ = checker.check(program)
        texts = (re.sub(r"\d|(?<=answer):.*", "", text)[:56] for text in faults.values())
        return list(zip(faults, texts, strict=True))

    with closing(Checker(options.devices)) as checker:
        if options.shrink and (first := kinds()):
            shrink(program, lambda: kinds() == first)
            print(f"// {checker.check(program)[0]}")
    print(f"{source(program)}// Constants: {program.overrides}")


def work(cases, options, deadline):
    """All workers share `cases`."""
    outcomes = []
    with closing(Checker(options.devices)) as checker:
        for case in cases:
            faults, seconds = checker.check(generate(*case, options.without, options.statements))
            for stage, fault in faults.items():
                print(f"{case[0]} {case[1]} {stage}: {fault}", flush=True)
            outcomes.append((case[0], faults, seconds))
            if time.monotonic() > deadline:
                break
    return outcomes


def main():
    options, start = parse(), time.monotonic()
    languages = [options.language] if options.language else ["glsl", "wgsl"]
    cases = [(language, seed) for seed in options.seeds for language in languages]
    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(options.jobs) as threads:
        os.environ["SCRY_CACHE_DIR"] = cache
        if options.show or options.shrink:
            for case in cases:
                show(generate(*case, options.without, options.statements), options)
            return 0
        arguments = (iter(cases), options, start + options.seconds)
        workers = [threads.submit(work, *arguments) for _ in range(options.jobs)]
        outcomes = [outcome for worker in workers for outcome in worker.result()]
    for language in languages:
        own = [outcome for outcome in outcomes if outcome[0] == language]
        failed = Counter(stage for _, faults, _ in own for stage in faults)
        spent = sum((Counter(seconds) for *_, seconds in own), Counter())
        agreed = sum(not faults for _, faults, _ in own)
        print(f"{language}: {agreed} of {len(own)} programs agree; failures: {dict(failed)}")
        print("  ms each:", ", ".join(f"{k} {1e3 * v / len(own):.0f}" for k, v in spent.items()))
    print(f"{len(outcomes)} of {len(cases)} run in {time.monotonic() - start:.0f} s")
    return int(len(outcomes) < len(cases) or any(faults for _, faults, _ in outcomes))
