"""Loads, stores and atomics: from an address to a `Place`, within bounds."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy import ndarray

from scry._backends.interpreter import atomics
from scry._backends.interpreter.arithmetic import SCALARS
from scry._backends.interpreter.batch import padded_size
from scry._backends.interpreter.frames import Frame
from scry._backends.interpreter.lanes import GROUP, LOCAL, Lanes
from scry._backends.interpreter.places import Place, Repeated, Run, Scattered
from scry._backends.interpreter.registers import Registers
from scry._compiler.ir.nodes import Access, Atomic, Load, Store, results
from scry._compiler.ir.operations import Space

Step: TypeAlias = Callable[[Frame], None]


class MemoryStep:
    """One access. With `interleaved`, a local region keeps all lanes' copies of an element side
    by side, so that an index which they share is a slice. Its scalars must all be of one size.
    """

    def __init__(self, statement: Access, registers: Registers, interleaved: bool) -> None:
        address, size = statement.address, statement.type.size
        self._statement = statement
        self._region = address.region
        self._dtype = SCALARS[statement.type]
        self._offset = address.offset // size
        self._length = padded_size(address.region) // size
        self._interleaved = interleaved
        self._indices = [
            (registers[index.value], registers[index.length], index.stride // size)
            for index in address.indices
        ]
        self._results = registers.each(results(statement))
        self._locate = {Space.WORKGROUP: self._in_workgroup, Space.LOCAL: self._in_local}.get(
            address.region.space, self._in_region
        )
        if isinstance(statement, Load):
            self._parts = [(n, registers[v]) for n, v in enumerate(statement.results) if v]
            self._do = self._load
        elif isinstance(statement, Store):
            self._parts = list(enumerate(registers.each(statement.values)))
            self._do = self._store
        else:
            self._parts = list(enumerate(registers.each(statement.args)))
            self._do = self._atomic

    def run(self, frame: Frame) -> None:
        place = self._locate(frame)
        if place is None:
            self._run_inside(frame)
            return
        batch = frame.batch
        for observer in batch.observers:
            observer.access(frame, self._statement, place)
        self._do(frame, place, batch.elements(self._region, self._dtype))

    def _run_inside(self, frame: Frame) -> None:
        """Do the access for the lanes that are in bounds, and give the others zeros."""
        inside: Lanes = np.True_
        for value, length, _ in self._indices:
            inside = inside & (frame[value] < frame[length])
        for observer in frame.batch.observers:
            observer.out_of_bounds(frame, self._statement, inside)
        if not inside.any():
            frame.update(dict.fromkeys(self._results, self._dtype(0)))
            return
        part = frame.where(inside)
        self.run(part)
        for register in self._results:
            frame[register] = np.zeros(frame.shape, self._dtype)
            part.selection.put(frame[register], part[register])

    def _in_region(self, frame: Frame) -> Run | Scattered | None:
        """The place in one copy of the region, or None if any lane is out of bounds."""
        start: Lanes = self._offset
        varying = []
        for register, length, stride in self._indices:
            value = frame[register]
            if type(value) is ndarray:
                varying.append((value, frame[length], stride))
            elif value < frame[length]:
                start += int(value) * stride
            else:
                return None
        if len(varying) == 1:
            value, length, stride = varying[0]
            step = frame.batch.spacing(value) * stride
            if step:
                inside = value.item(-1) < length
                return Run(start + value.item(0) * stride, step, value.shape) if inside else None
        for value, length, stride in varying:
            if np.maximum.reduce(value, None) >= length:
                return None
            term = value.astype(np.intp)
            if stride != 1:
                term *= stride
            start = start + term if type(start) is ndarray or start else term
        return Scattered(start)

    def _in_workgroup(self, frame: Frame) -> Place | None:
        place, batch = self._in_region(frame), frame.batch
        if place is None or batch.shape[0] == 1:
            return place
        group = frame[GROUP]
        if group is batch.groups:
            shape = place.shape if isinstance(place, Run) else np.shape(place.index)
            if not shape or shape[0] == 1:
                return Repeated(place, batch.shape[0], self._length)
        return Scattered(group * self._length + place.positions())

    def _in_local(self, frame: Frame) -> Place | None:
        place, (height, width) = self._in_region(frame), frame.batch.shape
        if place is None or height * width == 1:
            return place
        element = place.positions()
        between_lanes = 1 if self._interleaved else self._length
        if self._interleaved:
            element = element * (height * width)
        if frame.count == height * width and type(element) is not ndarray:
            return Run(int(element), between_lanes, frame.shape)
        return Scattered(element + (frame[GROUP] * width + frame[LOCAL]) * between_lanes)

    def _next_part(self, frame: Frame) -> int:
        """The distance between a vector's components."""
        height, width = frame.batch.shape
        return height * width if self._interleaved else 1

    def _load(self, frame: Frame, place: Place, elements: Lanes) -> None:
        for part, register in self._parts:
            value = (place.moved(part * self._next_part(frame)) if part else place).peek(elements)
            frame[register] = value if value.base is None else value.copy()

    def _store(self, frame: Frame, place: Place, elements: Lanes) -> None:
        for part, register in self._parts:
            target = place.moved(part * self._next_part(frame)) if part else place
            target.put(elements, frame[register])

    def _atomic(self, frame: Frame, place: Place, elements: Lanes) -> None:
        statement: Atomic = self._statement  # type: ignore[assignment]
        args = [frame[register] for _, register in self._parts]
        old = atomics.apply(statement, frame, place, elements, args)
        if self._results:
            frame[self._results[0]] = old
