"""Turns a function's statements into closures over frames, once for each pipeline.

All active lanes of a batch do each statement before any does the next, so a barrier has nothing
to wait for.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias, assert_never

from numpy import count_nonzero, ndarray

from scry._backends import printing
from scry._backends.base import Program
from scry._backends.interpreter import subgroups
from scry._backends.interpreter.arithmetic import operation
from scry._backends.interpreter.frames import Arrival, Frame
from scry._backends.interpreter.memory import MemoryStep, Step
from scry._backends.interpreter.registers import Registers
from scry._backends.interpreter.report import Culprit
from scry._compiler.ir.analysis.accesses import by_region
from scry._compiler.ir.nodes import (
    Atomic,
    Barrier,
    Block,
    Body,
    Compute,
    Control,
    Exit,
    Function,
    If,
    ImageAccess,
    Leaf,
    Load,
    Loop,
    Print,
    Store,
    Subgroup,
)
from scry._compiler.ir.operations import Space
from scry.errors import UnsupportedError

# Gives the lanes that go on to the next statement, or None if all have left.
Flow: TypeAlias = Callable[[Frame], Frame | None]


def translate(function: Function, registers: Registers, program: Program) -> Flow:
    return _Translator(function, registers, program).body(function.body)


class _Translator:
    def __init__(self, function: Function, registers: Registers, program: Program) -> None:
        self._program = replace(program)  # A copy, since its end is what releases this pipeline.
        self._registers = registers
        self._interleaved = {
            region
            for region, uses in by_region(function.body).items()
            if region.space is Space.LOCAL and len({use.type.size for use in uses}) == 1
        }

    def body(self, body: Body) -> Flow:
        stretches: list[tuple[list[Step], Flow]] = []
        steps: list[Step] = []
        for statement in body:
            if isinstance(statement, Control):
                stretches.append((steps, self._flow(statement)))
                steps = []
            else:
                steps.append(self._step(statement))
        if len(body) == len(stretches) == 1:
            return stretches[0][1]

        def run(frame: Frame) -> Frame | None:
            for before, flow in stretches:
                for step in before:
                    step(frame)
                going = flow(frame)
                if going is None:
                    return None
                frame = going
            for step in steps:
                step(frame)
            return frame

        return run

    def _flow(self, statement: Control) -> Flow:
        match statement:
            case If():
                return self._if(statement)
            case Block():
                return self._block(statement)
            case Exit():
                return self._exit(statement)
            case Loop():
                return self._loop(statement)
            case _:
                assert_never(statement)

    def _step(self, statement: Leaf) -> Step:
        match statement:
            case Compute():
                return self._compute(statement)
            case Barrier():
                return _barrier(statement)
            case Subgroup():
                return self._subgroup(statement)
            case ImageAccess():
                raise UnsupportedError("The interpreter runs only images that are emulated.")
            case Print():
                return self._print(statement)
            case Load() | Store() | Atomic():
                interleaved = statement.address.region in self._interleaved
                return MemoryStep(statement, self._registers, interleaved).run
            case _:
                assert_never(statement)

    def _compute(self, statement: Compute) -> Step:
        function, result = operation(statement), self._registers[statement.result]
        a, b, c = (*self._registers.each(statement.args), 0, 0)[:3]

        def unary(frame: Frame) -> None:
            frame[result] = function(frame[a])

        def binary(frame: Frame) -> None:
            frame[result] = function(frame[a], frame[b])

        def ternary(frame: Frame) -> None:
            frame[result] = function(frame[a], frame[b], frame[c])

        return (unary, binary, ternary)[len(statement.args) - 1]

    def _subgroup(self, statement: Subgroup) -> Step:
        args, results = map(self._registers.each, (statement.args, statement.results))

        def run(frame: Frame) -> None:
            values = subgroups.evaluate(statement, frame, [frame[arg] for arg in args])
            frame.update(zip(results, values, strict=True))

        return run

    def _print(self, statement: Print) -> Step:
        args = [self._registers.each(arg) for arg in statement.args]

        def run(frame: Frame) -> None:
            count = 1 if statement.finding else frame.count
            values = [[frame.spread(frame[part])[:count] for part in arg] for arg in args]
            text = "".join(printing.lines(statement.format, count, values))
            if statement.finding:
                group, local = Culprit(frame).invocation
                place = printing.unravel(group, frame.batch.launch.groups)
                who = printing.invocation(self._program, place, local)
                raise printing.finding(self._program, statement, text, who)
            if sys.stdout is not None:
                sys.stdout.write(text)

        return run

    def _if(self, statement: If) -> Flow:
        register = self._registers[statement.condition]
        then, otherwise = self.body(statement.then), self.body(statement.otherwise)
        one_sided = not statement.otherwise

        def run(frame: Frame) -> Frame | None:
            condition = frame[register]
            if type(condition) is not ndarray:
                return then(frame) if condition else otherwise(frame)
            taken = count_nonzero(condition)
            if taken == condition.size:
                return then(frame)
            if not taken:
                return otherwise(frame)
            chosen = frame.where(condition)
            first = then(chosen)
            if one_sided and first is chosen:
                return frame
            second = otherwise(frame.where(~condition))
            if first is None or second is None:
                return second if first is None else first
            return frame.merge([(first.within(frame), ()), (second.within(frame), ())], ())

        return run

    def _block(self, statement: Block) -> Flow:
        label, body = statement.label, self.body(statement.body)
        results = self._registers.each(label.results)

        def run(frame: Frame) -> Frame | None:
            arrivals: list[Arrival] = []
            blocks = frame.batch.blocks
            blocks[label] = (frame, arrivals)
            rest = body(frame)
            del blocks[label]
            if rest is not None:
                if not arrivals:
                    return rest
                arrivals.append((rest.within(frame), ()))
            return frame.merge(arrivals, results) if arrivals else None

        return run

    def _exit(self, statement: Exit) -> Flow:
        label, values = statement.label, self._registers.each(statement.values)

        def run(frame: Frame) -> None:
            entry, arrivals = frame.batch.blocks[label]
            arrivals.append((frame.within(entry), [frame[value] for value in values]))

        return run

    def _loop(self, statement: Loop) -> Flow:
        params, initial, following = map(
            self._registers.each, (statement.params, statement.initial, statement.next)
        )
        body = self.body(statement.body)

        def run(entry: Frame) -> None:
            batch, frame = entry.batch, entry
            check_open = batch.launch.check_open
            values = [entry[value] for value in initial]
            for observer in batch.observers:
                observer.enter(entry, statement)
            while True:
                frame.update(zip(params, values, strict=True))
                end = body(frame)
                if end is None:
                    return
                values = [end[value] for value in following]
                check_open()
                for observer in batch.observers:
                    observer.repeat(end, statement)
                if end is not frame:  # Hang the rest from the entry, so that no chain builds up.
                    frame = Frame(batch, end.within(entry), entry)

        return run


def _barrier(statement: Barrier) -> Step:
    def run(frame: Frame) -> None:
        for observer in frame.batch.observers:
            observer.barrier(frame, statement)

    return run
