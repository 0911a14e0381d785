"""The thread pool by itself, with small routines in place of compiled shaders."""

import ctypes
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from scry._backends.cpu.linker import Library
from scry._backends.cpu.routines import llvm_text, routine
from scry._backends.cpu.scheduler import FIRST_FUEL, Thread
from scry._backends.cpu.workers import Workers, load_scheduler
from scry._compiler.codegen import host
from scry._compiler.codegen.host.target import this_cpu

pytest.importorskip("llvmlite")


class Arguments(ctypes.Structure):
    """`runs` counts each workgroup's runs, `owners` notes its thread, `begun` counts them all."""

    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in ("x", "y", "z", "runs", "owners", "begun", "cost", "needed")
    )


def burn(f, thread, cost):
    """As a compiled kernel does."""
    thread.fuel.store(thread.fuel.load() - cost)
    with f.unless(thread.fuel.load() > 0):
        refuel = f.value(f"inttoptr i64 {thread.refuel.load()} to ptr")
        thread.fuel.store(f.value(f"call i64 {refuel}(i64 {thread})"))
        with f.unless(thread.fuel.load()):
            f.give()


@routine(Arguments, Thread)
def wait_for_others(f, arguments, thread):
    with f.forever():
        burn(f, thread, arguments.cost.load())
        with f.unless(arguments.begun.atomic_load() < arguments.needed.load()):
            f.give(1)


@routine(Arguments, int, Thread, int, int, int, int)
def kernel(f, arguments, push, thread, shared, contexts, first, count):
    """Each workgroup signs, and then burns fuel until `needed` workgroups have begun."""
    with f.counting(count) as number:
        offset = (first + number) * 8
        (arguments.runs.load() + offset).atomic("add", 1)
        (arguments.owners.load() + offset).store(thread)
        arguments.begun.atomic("add", 1)
        with f.unless(f.call(wait_for_others, arguments, thread)):
            f.give()


@pytest.fixture(scope="module")
def library():
    text = llvm_text([kernel], this_cpu().triple.partition("-")[0])
    return Library(host.assemble(text, this_cpu()), ["kernel"], {})


class Pool:
    def __init__(self, library, size, start):
        self.entry, self.workers = library["kernel"], Workers(size)
        before = set(threading.enumerate())
        if start:
            self.workers.start()
        self.started = set(threading.enumerate()) - before
        self.begun = np.zeros(1, np.uint64)

    def run(self, grid, *, cost=FIRST_FUEL, needed=0, waits=False):
        """Whether it finished. There is a spare entry, for a workgroup too many."""
        self.runs, self.owners = np.zeros((2, np.prod(grid) + 1), np.uint64)
        addresses = [array.ctypes.data for array in (self.runs, self.owners)]
        job = np.array([self.entry, 0, waits, 0, 0, 0, *addresses, 0, cost, needed], np.uint64)
        self.begun = job[8:9]
        return bool(load_scheduler().dispatch(self.workers.address, job.ctypes.data, b"", *grid))

    def each_ran_once(self):
        return (self.runs[:-1] == 1).all() and not self.runs[-1]

    def asleep(self):
        return all(thread.asleep for thread in self.workers.threads[1:])

    def ended(self):
        return not any(thread.is_alive() for thread in self.started)


@pytest.fixture
def pool(library):
    made = []

    def make(size, start=True):
        made.append(Pool(library, size, start))
        return made[-1]

    yield make
    for each in made:
        each.workers.disband()
        assert eventually(each.ended)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)
    return condition()


@pytest.mark.parametrize("size", [1, 2, 5, 64])
@pytest.mark.parametrize("waits", [False, True])
def test_every_workgroup_runs_exactly_once(pool, size, waits):
    team = pool(size)
    for grid in [(1, 1, 1), (2, 1, 1), (3, 5, 7), (64 * size + 1, 1, 1), (7, 1, 30011)]:
        assert team.run(grid, waits=waits)
        assert team.each_ran_once()


def test_no_workgroup_is_lost_between_dispatches_that_follow_at_once(pool):
    team, rng = pool(4), np.random.default_rng(0)
    for count in rng.integers(1, 300, 1500).tolist():
        assert team.run((count, 1, 1))
        assert team.each_ran_once()


def test_the_caller_does_all_if_no_worker_could_start(pool):
    team = pool(8, start=False)
    assert team.run((5000, 1, 1))
    assert team.each_ran_once()


def test_a_short_dispatch_wakes_nobody(pool):
    team = pool(3)
    assert eventually(team.asleep)
    assert team.run((FIRST_FUEL - 1, 1, 1), cost=1)
    assert set(team.owners[:-1].tolist()) == {ctypes.addressof(team.workers.threads)}
    assert not team.workers.threads[0].python  # It never released the GIL.


@pytest.mark.parametrize("size", [2, 16])
def test_idle_workers_sleep_and_all_wake_for_a_long_dispatch(pool, size):
    team = pool(size)
    for _ in range(3):
        assert eventually(team.asleep)
        assert team.run((size, 1, 1), needed=size)
        assert len(set(team.owners[:-1].tolist())) == size


def test_disbanding_ends_a_dispatch_and_starts_no_more_workgroups(pool):
    team = pool(3)
    with ThreadPoolExecutor() as executor:
        running = executor.submit(team.run, (100, 1, 1), needed=101)
        assert eventually(lambda: team.begun[0] == 3)
        team.workers.disband()
        assert running.result(30) is False
    assert team.runs.nonzero()[0].tolist() == [0, 1, 2]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_handler_that_raises_stops_every_thread_and_the_pool_goes_on(pool):
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("handlers run only on the main thread")
    team = pool(3)

    def interrupt():
        eventually(lambda: team.begun[0] == 3)
        signal.raise_signal(signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, lambda *_: 1 / 0)
    try:
        with ThreadPoolExecutor() as executor, pytest.raises(ZeroDivisionError):
            executor.submit(interrupt)
            team.run((100, 1, 1), needed=101)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert team.runs.sum() == 3
    assert team.run((3, 1, 1), needed=3)
    assert team.each_ran_once()
