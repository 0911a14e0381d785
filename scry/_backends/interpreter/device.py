"""The interpreter as a device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from scry._backends.base import Call, Grid, Program
from scry._backends.host import HostBackend, HostQueue, bytes_of
from scry._backends.info import DeviceInfo
from scry._backends.interpreter.batch import Launch
from scry._backends.interpreter.executor import Executor
from scry._backends.interpreter.frames import Observer
from scry._backends.interpreter.report import Reporter
from scry._backends.interpreter.watchdog import Watchdog
from scry._backends.window import Window

if TYPE_CHECKING:
    from scry._backends.base import Bytes


class InterpreterQueue(HostQueue):
    """Runs calls whose pipeline is an `Executor`."""

    def __init__(self, info: DeviceInfo, step_limit: int | None = None) -> None:
        super().__init__(info.id)
        self.subgroup_size = info.subgroup_size
        self.step_limit = step_limit

    def run(self, call: Call, groups: Grid, push: bytes) -> None:
        executor: Executor = call.pipeline
        observers: list[Observer] = []
        if self.step_limit is not None:
            observers.append(
                Watchdog(executor.loops, Reporter(call.program, groups), self.step_limit)
            )
        buffers = [bytes_of(span) for span in call.spans]
        window = Window(call.reached) if call.program.has_references else None
        buffers += window.buffers if window else ()
        executor.run(self.launch(call, groups, push, buffers), observers)

    def launch(self, call: Call, groups: Grid, push: bytes, buffers: Sequence[Bytes]) -> Launch:
        size = call.program.workgroup_size
        return Launch(groups, size, self.lanes(call), buffers, push, self.check_open)

    def lanes(self, call: Call) -> int:
        return call.program.subgroup_size or self.subgroup_size


class Interpreter(HostBackend):
    def __init__(self, info: DeviceInfo, step_limit: int | None) -> None:
        super().__init__(info, InterpreterQueue(info, step_limit))

    def build(self, program: Program) -> Executor:
        return Executor(program, self.info.subgroup_size)
