"""The thread pool: machine code that shares a dispatch among threads, with no Python in between.

A dispatch begins on the calling thread, which keeps the GIL. Only if it burns its first small
ration of fuel (see `codegen.host.abi`) does it release the GIL and wake the workers. So nothing
has to guess how long a kernel will take. Each time its fuel runs out after that, it runs Python's
signal handlers, and if one raises, every thread stops at its next refuelling.

The routines here become LLVM text (see `routines.py`), so that nothing waits for the GIL and a
kernel from a bundle needs no compiler extension. `workers.py` loads them and starts the threads.
"""

from __future__ import annotations

import ctypes

from scry._backends.cpu.routines import Body, External, Pointer, Word, llvm_text, routine
from scry._compiler.codegen.host.target import Target

FIRST_FUEL = 1 << 14  # About 10 microseconds, which is what waking a thread costs.
FUEL = 1 << 25
_CHUNKS = 64  # For each thread, so that uneven workgroups even out.
_SPINS = 2000  # Before sleeping: the next dispatch often follows at once.
_NAP = 20_000  # Microseconds between two looks at the signals.
_NO_TIMEOUT = -1
_OPEN = 1 << 32
_MOST_GROUPS = 1 << 62

_WORD = ctypes.c_uint64
_GAP = _WORD * 16  # It keeps a word that threads write out of the cache lines of the rest.


class Thread(ctypes.Structure):
    _fields_ = (
        ("fuel", _WORD),  # A kernel uses these two.
        ("refuel", _WORD),
        ("team", _WORD),
        ("scratch", _WORD),
        ("lock", _WORD),  # Always taken, but for a moment when it wakes this thread.
        ("python", _WORD),  # The caller's thread state once it has released the GIL, or 0.
        ("gap0", _GAP),
        ("asleep", _WORD),  # A waker that changes this from 1 to 0 must release the lock.
        ("gap1", _GAP),
    )


class Team(ctypes.Structure):
    _fields_ = (
        ("threads", _WORD),  # An array, which begins with the caller's.
        ("size", _WORD),
        ("job", _WORD),
        ("push", _WORD),
        ("total", _WORD),  # Of workgroups.
        ("chunk", _WORD),  # How many a thread takes at a time.
        ("stopped", _WORD),  # A signal handler has raised.
        ("closed", _WORD),  # The device is closed.
        ("gap0", _GAP),
        ("next", _WORD),  # The first workgroup that nobody has taken.
        ("gap1", _GAP),
        ("gate", _WORD),  # How many workers are inside, plus _OPEN while they may help.
        ("gap2", _GAP),
        ("epoch", _WORD),  # Workers sleep until it changes.
        ("gap3", _GAP),
    )


class Job(ctypes.Structure):
    """A bound kernel. Its `Arguments` begin at `x`, and go on past the end of this."""

    _fields_ = tuple((name, _WORD) for name in ("kernel", "shared_size", "waits", "x", "y", "z"))


PYTHON_API = _RELEASE_GIL, _TAKE_GIL, _RUN_SIGNAL_HANDLERS, _TAKE_LOCK, _RELEASE_LOCK = (
    External("PyEval_SaveThread", "i64", 0),
    External("PyEval_RestoreThread", "void", 1),
    External("PyErr_CheckSignals", "i32", 0),
    External("PyThread_acquire_lock_timed", "i32", 3),
    External("PyThread_release_lock", "void", 1),
)


@routine(Team, Job, int, int, int, int)
def dispatch(f: Body, team: Pointer, job: Pointer, push: Word, x: Word, y: Word, z: Word) -> None:
    """Gives 0 if it was stopped. Python then raises the exception that a signal handler left."""
    job.x.store(x)
    job.y.store(y)
    job.z.store(z)
    total = (x * y).times_saturating(z).at_most(_MOST_GROUPS)
    team.job.store(job)
    team.push.store(push)
    team.total.store(total)
    team.chunk.store((total // (team.size.load() * _CHUNKS)).at_least(1))
    with f.when(job.waits.load()):  # A workgroup may wait for the one before it.
        team.chunk.store(1)
    team.stopped.store(0)
    team.next.store(0)

    caller = team.threads.load().to(Thread)
    caller.fuel.store(FIRST_FUEL)
    caller.refuel.store(_refuel_caller)
    caller.python.store(0)
    f.call(_work, team, caller)
    with f.when(caller.python.load()):
        f.call(_join, team, caller)
        f.call(_TAKE_GIL, caller.python.load())
    f.give(f.call(_ration, caller))


@routine(Team, Thread)
def serve(f: Body, team: Pointer, worker: Pointer) -> None:
    """A worker's whole life."""
    worker.refuel.store(_ration)
    with f.forever():
        epoch = team.epoch.atomic_load()
        with f.when(team.closed.atomic_load()):
            f.give()
        with f.unless(team.gate.atomic("add", 1) < _OPEN):
            worker.fuel.store(FUEL)
            f.call(_work, team, worker)
        with f.when(team.gate.atomic("sub", 1).equals(1)):  # The last to leave a shut gate.
            f.call(_wake, team.threads.load())
        f.call(_sleep, worker, team.epoch, epoch, _NO_TIMEOUT)


@routine(Team)
def disband(f: Body, team: Pointer) -> None:
    """End the dispatch that is running, and the workers."""
    team.closed.atomic_store(1)
    f.call(_wake_all, team)


@routine(Team, Thread)
def _work(f: Body, team: Pointer, thread: Pointer) -> None:
    """Take chunks in ascending order, so the earliest unfinished workgroup is always running."""
    job, push = team.job.load().to(Job), team.push.load()
    total, chunk = team.total.load(), team.chunk.load()
    kernel, shared = job.kernel.load(), thread.scratch.load()
    contexts = shared + job.shared_size.load()
    with f.forever():
        first = team.next.atomic("add", chunk)
        with f.unless(first < total):
            f.give()
        kernel.call(job.x, push, thread, shared, contexts, first, (total - first).at_most(chunk))
        with f.unless(thread.fuel.load() > 0):
            f.give()


@routine(Team, Thread)
def _join(f: Body, team: Pointer, caller: Pointer) -> None:
    """Shut the gate, and wait for the workers inside to leave."""
    team.gate.atomic("and", _OPEN - 1)
    with f.forever():
        inside = team.gate.atomic_load()
        with f.unless(inside):
            f.give()
        with f.unless(f.call(_sleep, caller, team.gate, inside, _NAP)):
            f.call(_refuel_caller, caller)  # Which looks at the signals.


@routine(Thread)
def _ration(f: Body, thread: Pointer) -> None:
    """More fuel, or none if the dispatch must end."""
    team = thread.team.load().to(Team)
    with f.unless(team.stopped.atomic_load() | team.closed.atomic_load()):
        f.give(FUEL)


@routine(Thread)
def _refuel_caller(f: Body, caller: Pointer) -> None:
    """The first time, call for help and release the GIL. After that, run the signal handlers."""
    team, python = caller.team.load().to(Team), caller.python.load()
    with f.unless(f.call(_ration, caller)):
        f.give(0)
    with f.unless(python), f.when(team.next.load() < team.total.load()):
        team.gate.atomic("or", _OPEN)
        f.call(_wake_all, team)
    with f.when(python):
        f.call(_TAKE_GIL, python)
        team.stopped.atomic_store(f.call(_RUN_SIGNAL_HANDLERS))
    caller.python.store(f.call(_RELEASE_GIL))
    f.give(f.call(_ration, caller))


@routine(Thread, int, int, int)
def _sleep(f: Body, thread: Pointer, watched: Word, seen: Word, microseconds: Word) -> None:
    """Wait while the word at `watched` holds `seen`. Gives 0 if the time passed instead."""
    with f.counting(_SPINS):
        with f.when(watched.atomic_load().differs(seen)):
            f.give(1)
        f.pause()
    # Announce, then look again: either this sees the change, or the waker sees the announcement.
    thread.asleep.atomic_store(1)
    changed, lock = watched.atomic_load().differs(seen), thread.lock.load()
    with f.unless(changed), f.when(f.call(_TAKE_LOCK, lock, microseconds, 0).equals(1)):
        f.give(1)
    with f.unless(thread.asleep.atomic("xchg", 0)):  # A waker was first, and releases the lock.
        f.call(_TAKE_LOCK, lock, _NO_TIMEOUT, 0)
        f.give(1)
    f.give(changed)


@routine(Thread)
def _wake(f: Body, thread: Pointer) -> None:
    with f.when(thread.asleep.atomic("xchg", 0)):
        f.call(_RELEASE_LOCK, thread.lock.load())


@routine(Team)
def _wake_all(f: Body, team: Pointer) -> None:
    team.epoch.atomic("add", 1)
    threads = team.threads.load()
    with f.counting(team.size.load()) as position:
        f.call(_wake, threads + position * ctypes.sizeof(Thread))


EXPORTS = (dispatch, serve, disband)


def source(target: Target) -> str:
    """LLVM text."""
    return llvm_text(EXPORTS, target.triple.partition("-")[0])
