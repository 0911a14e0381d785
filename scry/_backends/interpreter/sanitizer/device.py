"""The sanitizer as a device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from scry._backends.base import Call, Grid, Program, Span
from scry._backends.host import HostBackend, bytes_of
from scry._backends.info import DeviceInfo
from scry._backends.interpreter.device import InterpreterQueue
from scry._backends.interpreter.executor import Executor
from scry._backends.interpreter.report import Reporter
from scry._backends.interpreter.sanitizer.barriers import BarrierChecker
from scry._backends.interpreter.sanitizer.bounds import BoundsChecker
from scry._backends.interpreter.sanitizer.races import RaceChecker
from scry._backends.interpreter.sanitizer.references import packed
from scry._backends.interpreter.sanitizer.sites import Sites
from scry._backends.interpreter.sanitizer.uninitialized import TrackedBlock, UninitializedChecker
from scry._backends.interpreter.watchdog import Watchdog

if TYPE_CHECKING:
    from scry._backends.base import Bytes

_SHADOW = 8  # The usual bytes of records for a byte of workgroup memory.


class _Pipeline(NamedTuple):
    executor: Executor
    sites: Sites


class _Queue(InterpreterQueue):
    def write(self, target: Span, data: Bytes) -> None:
        with self.lock:
            super().write(target, data)
            target.allocation.block.mark(target)

    def fill(self, target: Span, word: int) -> None:
        with self.lock:
            super().fill(target, word)
            target.allocation.block.mark(target)

    def copy(self, target: Span, source: Span) -> None:
        with self.lock:
            super().copy(target, source)
            if source.allocation.block.is_written(source):
                target.allocation.block.mark(target)
            else:
                target.allocation.block.marks(target)[:] = source.allocation.block.marks(source)

    def run(self, call: Call, groups: Grid, push: bytes) -> None:
        if call.program.has_references:
            with packed(self, call) as spans:
                self._check(call, groups, push, spans)
        else:
            self._check(call, groups, push, call.spans)

    def _check(self, call: Call, groups: Grid, push: bytes, spans: Sequence[Span]) -> None:
        executor, sites = call.pipeline
        emulation = call.program.emulation
        table = bytes_of(call.spans[emulation.table]).tobytes() if emulation else b""
        reporter = Reporter(call.program, groups, table)
        observers = [
            BoundsChecker(sites, reporter),
            BarrierChecker(reporter),
            RaceChecker(sites, reporter, spans, self.lanes(call)),
            UninitializedChecker(sites, reporter, spans),
            Watchdog(executor.loops, reporter, self.step_limit),
        ]
        executor.run(self.launch(call, groups, push, [*map(bytes_of, spans)]), observers)


class Sanitizer(HostBackend):
    block_type = TrackedBlock
    sanitizes = True
    recycles = False  # So that a buffer from `empty` has never been written.

    def __init__(self, info: DeviceInfo, step_limit: int | None) -> None:
        super().__init__(info, _Queue(info, step_limit))

    def build(self, program: Program) -> _Pipeline:
        executor = Executor(program, self.info.subgroup_size, _SHADOW)
        return _Pipeline(executor, Sites(executor))

    def unwritten(self, span: Span) -> Bytes | None:
        block = span.allocation.block
        return None if block.is_written(span) else (block.marks(span) == 0).view("u1")
