"""The machine code that shares a dispatch among threads, without Python in between.

A dispatch begins on the calling thread, which keeps the GIL. Only if it burns its first small
ration of fuel (see `codegen.host.abi`) does it release the GIL and wake the workers. So nothing
has to guess how long a kernel will take. Each time its fuel runs out after that, it runs Python's
signal handlers, and if one raises, every thread stops at its next refuelling.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from scry._backends.cpu.linker import Library, compiling
from scry._compiler.codegen import host
from scry._compiler.codegen.host.target import Target, this_cpu

_WORD = ctypes.c_uint64
_LINE = 16  # Words that keep what one thread writes out of the others' cache lines.


def _fields(names: str) -> list[tuple[str, type]]:
    """Each name is a word. A dash leaves a gap."""
    return [
        (name, _WORD) if name != "-" else (f"gap{position}", _WORD * _LINE)
        for position, name in enumerate(names.split())
    ]


class Thread(ctypes.Structure):
    _fields_ = _fields("fuel refuel team scratch lock python - asleep -")


class Team(ctypes.Structure):
    """`threads` begins with the caller's. `gate` counts the workers inside, and has an OPEN bit."""

    _fields_ = _fields("threads size job push total chunk stopped closed - next - gate - epoch -")


class Job(ctypes.Structure):
    """A bound kernel. The rest of its `Arguments` follow `x`, `y` and `z`."""

    _fields_ = _fields("kernel shared_size waits x y z")


_NUMBERS = {
    "FIRST_FUEL": 1 << 14,  # About 10 microseconds, which is what waking a thread costs.
    "FUEL": 1 << 25,
    "CHUNKS": 64,  # For each thread, so that uneven workgroups even out.
    "SPINS": 2000,  # Before sleeping: the next dispatch often follows at once.
    "NAP": 20_000,  # Microseconds between two looks at the signals.
    "OPEN": 1 << 32,
    "MOST": 1 << 62,
    "THREAD_SIZE": ctypes.sizeof(Thread),
}
_PAUSES = {
    "x86_64": "call void @llvm.x86.sse2.pause()",
    "aarch64": "call void @llvm.aarch64.isb(i32 15)",
    "arm64": "call void @llvm.aarch64.isb(i32 15)",
}
_PYTHON = {
    "PyEval_SaveThread": "ptr @{}()",
    "PyEval_RestoreThread": "void @{}(ptr)",
    "PyErr_CheckSignals": "i32 @{}()",
    "PyThread_acquire_lock_timed": "i32 @{}(ptr, i64, i32)",
    "PyThread_release_lock": "void @{}(ptr)",
}

# `%team.next` stands for the address of that field of `%team`, and `$NAME` for a number above.
_SOURCE = """
; Returns 0 if it was stopped. Python raises the exception that a signal handler left.
define i64 @dispatch(ptr %team, ptr %job, ptr %push, i32 %x, i32 %y, i32 %z) nounwind {
  %x64 = zext i32 %x to i64
  %y64 = zext i32 %y to i64
  %z64 = zext i32 %z to i64
  store i64 %x64, ptr %job.x
  store i64 %y64, ptr %job.y
  store i64 %z64, ptr %job.z
  %area = mul i64 %x64, %y64
  %volume = call i64 @llvm.umul.fix.sat.i64(i64 %area, i64 %z64, i32 0)
  %total = call i64 @llvm.umin.i64(i64 %volume, i64 $MOST)
  %size = load i64, ptr %team.size
  %chunks = mul i64 %size, $CHUNKS
  %share = udiv i64 %total, %chunks
  %waits = load i64, ptr %job.waits
  %alone = icmp ne i64 %waits, 0
  %wanted = select i1 %alone, i64 1, i64 %share
  %chunk = call i64 @llvm.umax.i64(i64 %wanted, i64 1)
  store ptr %job, ptr %team.job
  store ptr %push, ptr %team.push
  store i64 %total, ptr %team.total
  store i64 %chunk, ptr %team.chunk
  store i64 0, ptr %team.stopped
  store i64 0, ptr %team.next
  %thread = load ptr, ptr %team.threads
  store i64 $FIRST_FUEL, ptr %thread.fuel
  store ptr @refuel_caller, ptr %thread.refuel
  store ptr null, ptr %thread.python
  call void @work(ptr %team, ptr %thread)
  %released = load ptr, ptr %thread.python
  %small = icmp eq ptr %released, null
  br i1 %small, label %done, label %shut
shut:
  atomicrmw and ptr %team.gate, i64 u0xFFFFFFFF seq_cst
  br label %join
join:
  %inside = load atomic i64, ptr %team.gate seq_cst, align 8
  %empty = icmp eq i64 %inside, 0
  br i1 %empty, label %joined, label %wait
wait:
  %woken = call i1 @sleep(ptr %thread, ptr %team.gate, i64 %inside, i64 $NAP)
  br i1 %woken, label %join, label %look
look:
  call i64 @refuel_caller(ptr %thread)
  br label %join
joined:
  %python = load ptr, ptr %thread.python
  call void @PyEval_RestoreThread(ptr %python)
  br label %done
done:
  %fuel = call i64 @refuel_worker(ptr %thread)
  ret i64 %fuel
}

; A worker's whole life.
define void @serve(ptr %team, ptr %thread) nounwind {
  store ptr @refuel_worker, ptr %thread.refuel
  br label %look
look:
  %epoch = load atomic i64, ptr %team.epoch seq_cst, align 8
  %closed = load atomic i64, ptr %team.closed seq_cst, align 8
  %ends = icmp ne i64 %closed, 0
  br i1 %ends, label %end, label %enter
enter:
  %gate = atomicrmw add ptr %team.gate, i64 1 seq_cst
  %open = icmp uge i64 %gate, $OPEN
  br i1 %open, label %help, label %leave
help:
  store i64 $FUEL, ptr %thread.fuel
  call void @work(ptr %team, ptr %thread)
  br label %leave
leave:
  %before = atomicrmw sub ptr %team.gate, i64 1 seq_cst
  %last = icmp eq i64 %before, 1
  br i1 %last, label %tell, label %rest
tell:
  %caller = load ptr, ptr %team.threads
  call void @wake(ptr %caller)
  br label %rest
rest:
  call i1 @sleep(ptr %thread, ptr %team.epoch, i64 %epoch, i64 -1)
  br label %look
end:
  ret void
}

; Ends the dispatch that is running, and the workers.
define void @disband(ptr %team) nounwind {
  store atomic i64 1, ptr %team.closed seq_cst, align 8
  call void @wake_all(ptr %team)
  ret void
}

; Chunks are taken in ascending order, so the earliest unfinished workgroup is always running.
define internal void @work(ptr %team, ptr %thread) noinline nounwind {
  %job = load ptr, ptr %team.job
  %push = load ptr, ptr %team.push
  %total = load i64, ptr %team.total
  %chunk = load i64, ptr %team.chunk
  %kernel = load ptr, ptr %job.kernel
  %shared = load ptr, ptr %thread.scratch
  %shared_size = load i64, ptr %job.shared_size
  %contexts = getelementptr i8, ptr %shared, i64 %shared_size
  br label %take
take:
  %first = atomicrmw add ptr %team.next, i64 %chunk monotonic
  %some = icmp ult i64 %first, %total
  br i1 %some, label %run, label %end
run:
  %left = sub i64 %total, %first
  %count = call i64 @llvm.umin.i64(i64 %left, i64 %chunk)
  call void %kernel(ptr %job.x, ptr %push, ptr %thread, ptr %shared, ptr %contexts,
                    i64 %first, i64 %count)
  %fuel = load i64, ptr %thread.fuel
  %going = icmp sgt i64 %fuel, 0
  br i1 %going, label %take, label %end
end:
  ret void
}

define internal i64 @refuel_worker(ptr %thread) nounwind {
  %team = load ptr, ptr %thread.team
  %stopped = load atomic i64, ptr %team.stopped monotonic, align 8
  %closed = load atomic i64, ptr %team.closed monotonic, align 8
  %either = or i64 %stopped, %closed
  %going = icmp eq i64 %either, 0
  %fuel = select i1 %going, i64 $FUEL, i64 0
  ret i64 %fuel
}

define internal i64 @refuel_caller(ptr %thread) noinline nounwind {
  %team = load ptr, ptr %thread.team
  %allowed = call i64 @refuel_worker(ptr %thread)
  %going = icmp ne i64 %allowed, 0
  br i1 %going, label %choose, label %end
choose:
  %python = load ptr, ptr %thread.python
  %first = icmp eq ptr %python, null
  br i1 %first, label %grow, label %signals
grow:
  %next = load i64, ptr %team.next
  %total = load i64, ptr %team.total
  %more = icmp ult i64 %next, %total
  br i1 %more, label %open, label %release
open:
  atomicrmw or ptr %team.gate, i64 $OPEN seq_cst
  call void @wake_all(ptr %team)
  br label %release
signals:
  call void @PyEval_RestoreThread(ptr %python)
  %status = call i32 @PyErr_CheckSignals()
  %raised = zext i32 %status to i64
  store atomic i64 %raised, ptr %team.stopped monotonic, align 8
  br label %release
release:
  %saved = call ptr @PyEval_SaveThread()
  store ptr %saved, ptr %thread.python
  br label %end
end:
  %fuel = call i64 @refuel_worker(ptr %thread)
  ret i64 %fuel
}

; Waits while `word` holds `seen`. Returns false if the microseconds passed instead.
define internal i1 @sleep(ptr %thread, ptr %word, i64 %seen, i64 %timeout) noinline nounwind {
start:
  %lock = load ptr, ptr %thread.lock
  br label %spin
spin:
  %spins = phi i32 [0, %start], [%spun, %pause]
  %now = load atomic i64, ptr %word monotonic, align 8
  %same = icmp eq i64 %now, %seen
  br i1 %same, label %pause, label %end
pause:
  $PAUSE
  %spun = add i32 %spins, 1
  %tired = icmp eq i32 %spun, $SPINS
  br i1 %tired, label %announce, label %spin
announce:
  store atomic i64 1, ptr %thread.asleep seq_cst, align 8
  %again = load atomic i64, ptr %word seq_cst, align 8
  %still = icmp eq i64 %again, %seen
  br i1 %still, label %block, label %retract
block:
  %status = call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 %timeout, i32 0)
  %woken = icmp eq i32 %status, 1
  br i1 %woken, label %end, label %retract
retract:
  %asleep = atomicrmw xchg ptr %thread.asleep, i64 0 seq_cst
  %claimed = icmp eq i64 %asleep, 0
  br i1 %claimed, label %consume, label %unwoken
consume:
  call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 -1, i32 0)
  br label %end
unwoken:
  %changed = xor i1 %still, true
  ret i1 %changed
end:
  ret i1 true
}

define internal void @wake(ptr %thread) nounwind {
  %asleep = atomicrmw xchg ptr %thread.asleep, i64 0 seq_cst
  %sleeps = icmp ne i64 %asleep, 0
  br i1 %sleeps, label %release, label %end
release:
  %lock = load ptr, ptr %thread.lock
  call void @PyThread_release_lock(ptr %lock)
  br label %end
end:
  ret void
}

define internal void @wake_all(ptr %team) noinline nounwind {
start:
  atomicrmw add ptr %team.epoch, i64 1 seq_cst
  %threads = load ptr, ptr %team.threads
  %size = load i64, ptr %team.size
  br label %each
each:
  %position = phi i64 [0, %start], [%following, %each]
  %one = getelementptr [$THREAD_SIZE x i8], ptr %threads, i64 %position
  call void @wake(ptr %one)
  %following = add i64 %position, 1
  %more = icmp ult i64 %following, %size
  br i1 %more, label %each, label %end
end:
  ret void
}
"""
_STRUCTURES = {"team": Team, "thread": Thread, "job": Job}


class Runtime(NamedTuple):
    library: Library
    dispatch: Callable[[int, int, bytes, int, int, int], int]
    serve: Callable[[int, int], None]
    disband: Callable[[int], None]


def source(target: Target) -> str:
    """LLVM text."""
    words = {**_NUMBERS, "PAUSE": _PAUSES.get(target.triple.partition("-")[0], "")}
    lines = [f"declare {form.format(name)}" for name, form in _PYTHON.items()]
    for line in re.sub(r"\$(\w+)", lambda word: str(words[word[1]]), _SOURCE).splitlines():
        if field := re.search(r"%(team|thread|job)\.(\w+)", line):
            offset = getattr(_STRUCTURES[field[1]], field[2]).offset
            name = f"%field{len(lines)}"
            lines.append(f"{name} = getelementptr i8, ptr %{field[1]}, i64 {offset}")
            line = line.replace(field[0], name)
        lines.append(line)
    return "\n".join(lines)


@cache
def runtime() -> Runtime:
    pointer, count = ctypes.c_void_p, ctypes.c_uint32
    python = {name: ctypes.cast(ctypes.pythonapi[name], pointer).value or 0 for name in _PYTHON}
    with compiling:
        image = host.assemble(source(this_cpu()), this_cpu())
        library = Library(image, Runtime._fields[1:], python)
    # A PYFUNCTYPE keeps the GIL, and raises the exception that is set when it returns.
    dispatch = ctypes.PYFUNCTYPE(ctypes.c_int64, pointer, pointer, ctypes.c_char_p, *[count] * 3)
    return Runtime(
        library,
        dispatch(library["dispatch"]),
        ctypes.CFUNCTYPE(None, pointer, pointer)(library["serve"]),
        ctypes.PYFUNCTYPE(None, pointer)(library["disband"]),
    )
