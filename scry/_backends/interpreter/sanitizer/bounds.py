"""Finds an index that is out of range."""

from __future__ import annotations

from scry._backends.interpreter.frames import Frame, Observer
from scry._backends.interpreter.lanes import Lanes
from scry._backends.interpreter.report import Culprit, Reporter, Side, subscripted, verb
from scry._backends.interpreter.sanitizer.references import explain
from scry._backends.interpreter.sanitizer.sites import Sites
from scry._compiler.ir.nodes import Access, Const
from scry._compiler.ir.operations import Space
from scry._compiler.spirv.references import REFUSED


class BoundsChecker(Observer):
    def __init__(self, sites: Sites, reporter: Reporter) -> None:
        self._registers = sites.registers
        self._reporter = reporter

    def out_of_bounds(self, frame: Frame, statement: Access, inside: Lanes) -> None:
        if self._reporter.is_image(statement.address.region):
            return  # Outside an image, what happens is defined.
        address, culprit = statement.address, Culprit(frame, ~inside)
        subscripts, faults = [], []
        for index in address.indices:
            value = culprit.pick(frame[self._registers[index.value]])
            length = culprit.pick(frame[self._registers[index.length]])
            if index.stride:
                subscripts.append(value - (value >> 31 << 32) if index.signed else value)
                if value >= length:
                    faults.append(f"index {subscripts[-1]} is outside a length of {length}")
            elif value >= length and isinstance(index.length, Const):
                faults.append(f"index {value} is outside an array of {length} buffers")
        name = subscripted(address, subscripts)
        advice = "Check the index first."
        if address.region.slot == len(self._reporter.program.slots):
            table = frame.batch.launch.buffers[address.region.slot + 1]
            if subscripts[0] & REFUSED:
                faults[0], advice = explain(subscripts[0], subscripts[1], table)
        elif address.region.space is Space.BUFFER:
            size = len(frame.batch.launch.buffers[address.region.slot])
            advice = (
                f"The bound buffer has {size:,} bytes. "
                "Check the index first: a grid is rounded up to whole workgroups."
            )
        raise self._reporter.error(
            "out-of-bounds",
            f"{name}: {faults[0] if faults else 'it lies past the end of the buffer'}",
            [Side(culprit.invocation, f"{verb(statement)} {name}", statement)],
            advice,
        )
