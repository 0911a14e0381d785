"""Runs a kernel over a grid, in batches that suit the cache and bound the memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from scry._backends.base import Program
from scry._backends.interpreter.arithmetic import scalar
from scry._backends.interpreter.batch import Launch, padded_size
from scry._backends.interpreter.frames import Frame, Observer, RunningBatch
from scry._backends.interpreter.lanes import GROUP, LOCAL, Selection
from scry._backends.interpreter.registers import Registers
from scry._backends.interpreter.steps import translate
from scry._compiler.ir import Hardware, lower
from scry._compiler.ir.analysis import structure, waiting
from scry._compiler.ir.analysis.cooperation import is_workgroup_barrier
from scry._compiler.ir.checks.faults import explain_assertions
from scry._compiler.ir.nodes import Const, Input, Length, walk
from scry._compiler.ir.operations import Space
from scry.errors import OutOfMemoryError

_LANES = 1 << 16  # Enough to hide Python's cost for an operation, and few enough for the cache.
_RIVAL_LANES = 1 << 10  # A contended retry loop takes time in the square of the lanes.
_MEMORY = 96 << 20

# glibc hands free heap back to the system above a threshold, which follows the largest block yet
# freed. Left low, each batch faults its arrays in anew and takes three times as long.
np.empty(16 << 20, np.uint8)


class Executor:
    """A kernel, translated once. It may run on several threads at a time.

    `shadow` is how many bytes its observers need for each byte of workgroup memory.
    """

    def __init__(self, program: Program, subgroup_size: int, shadow: int = 0) -> None:
        hardware = Hardware(program.subgroup_size or subgroup_size)
        function = lower(
            program.module,
            program.slots,
            emulation=program.emulation,
            derivation=program.derivation,
            hardware=hardware,
            passes=[explain_assertions],
        )
        self.function = function
        self.loops = structure.loops(function.body)
        self.registers = registers = Registers(function)
        self._body = translate(function, registers, program)
        self._inputs = [(registers[v], v.builtin) for v in function.inputs if isinstance(v, Input)]
        uniforms = registers.uniforms.items()
        self._constants = {n: scalar(value) for value, n in uniforms if isinstance(value, Const)}
        self._lengths = [(n, value) for value, n in uniforms if isinstance(value, Length)]

        sizes = dict.fromkeys(Space, 0)
        for region in function.regions:
            sizes[region.space] += padded_size(region)
        # Each level of branching may hold its own copy of a register.
        per_lane = sizes[Space.LOCAL] + 8 * registers.count * (
            2 + structure.branch_depth(function.body)
        )
        self._width = prod(function.workgroup_size)
        per_group = self._width * per_lane + sizes[Space.WORKGROUP] * (1 + shadow)
        lanes = _RIVAL_LANES if waiting.retries(function.body) else _LANES
        self._height = max(min(lanes // self._width, _MEMORY // per_group), 1)
        if self.loops and waiting.waits_for_other_workgroups(function.body):
            self._height = 1
        cooperates = sizes[Space.WORKGROUP] or any(map(is_workgroup_barrier, walk(function.body)))
        self._most_columns = self._width if cooperates else _MEMORY // per_lane

    def run(self, launch: Launch, observers: Sequence[Observer]) -> None:
        """With observers, the first workgroup runs alone, so that a loop without end is cheap."""
        uniforms = dict(self._constants)
        for register, length in self._lengths:
            uniforms[register] = np.uint32(length.of(len(launch.buffers[length.region.slot])))
        try:
            with np.errstate(all="ignore"):
                for rows, columns in self._batches(launch, bool(observers and self.loops)):
                    launch.check_open()
                    self._run_batch(RunningBatch(launch, uniforms, rows, columns, observers))
        except MemoryError:
            raise OutOfMemoryError(
                f"The host ran out of memory while interpreting {self.function.name}."
            ) from None

    def _batches(self, launch: Launch, scout: bool) -> Iterator[tuple[range, range]]:
        total, start = prod(launch.groups), 0
        # A workgroup too large for the memory is cut between subgroups, if they are independent.
        columns = self._width
        if self._most_columns < columns:
            columns = max(self._most_columns // launch.subgroup_size, 1) * launch.subgroup_size
        while start < total:
            stop = min(start + (1 if scout and not start else self._height), total)
            for first in range(0, self._width, columns):
                yield range(start, stop), range(first, min(first + columns, self._width))
            start = stop

    def _run_batch(self, batch: RunningBatch) -> None:
        frame = Frame(batch, Selection(batch.shape))
        frame[GROUP], frame[LOCAL] = batch.groups, batch.locals
        for register, builtin in self._inputs:
            frame[register] = batch.builtin(builtin)
        for observer in batch.observers:
            observer.begin(batch)
        try:
            self._body(frame)
        finally:
            batch.blocks.clear()  # After an error they form a cycle, which would hold the buffers.
