"""The registers of the lanes that are active at a statement, and those who watch them run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray

from scry._backends.interpreter.batch import Batch, Launch
from scry._backends.interpreter.lanes import Lanes, Selection, Shape
from scry._backends.interpreter.places import Place
from scry._compiler.ir.nodes import Access, Barrier, Label, Loop

Arrival: TypeAlias = tuple[Selection, Sequence[Lanes]]
"""Lanes that have left a block, and the values that they give it."""


class Frame(dict[int, Lanes]):
    """The registers of some active lanes, of which there is at least one.

    Negative registers are the same for a whole dispatch, and are kept by the batch.
    """

    __slots__ = ("batch", "count", "parent", "selection", "shape")

    def __init__(
        self, batch: RunningBatch, selection: Selection, parent: Frame | None = None
    ) -> None:
        self.batch = batch
        self.selection = selection
        self.parent: Any = parent  # None for the whole batch.
        self.shape = selection.shape
        self.count = self.shape[0] * self.shape[1]

    def __missing__(self, register: int) -> Lanes:
        if register < 0:
            value = self[register] = self.batch.uniforms[register]
            return value
        chain = [self]
        source = self.parent
        while register not in source:
            chain.append(source)
            source = source.parent
        value = source[register]
        for frame in reversed(chain):
            if type(value) is ndarray:
                value = frame.selection.take(value)
            frame[register] = value
        return value

    def where(self, mask: Lanes) -> Frame:
        """The lanes for which an array is true."""
        return Frame(self.batch, Selection.where(self.shape, mask), self)

    def within(self, ancestor: Frame) -> Selection:
        """These lanes, as a selection of those of a frame that this one derives from."""
        if self is ancestor:
            return Selection(self.shape)
        selection, frame = self.selection, self.parent
        while frame is not ancestor:
            selection, frame = frame.selection.then(selection), frame.parent
        return selection

    def spread(self, value: Lanes) -> Lanes:
        """A value as a 1-D array with an element for each lane."""
        if value.shape == self.shape:
            return value.ravel()
        table = np.empty(self.shape, value.dtype)
        table[...] = value
        return table.ravel()

    def merge(self, arrivals: Sequence[Arrival], registers: Sequence[int]) -> Frame:
        """The frame in which disjoint parts of this one meet, with their values in `registers`."""
        parts = [part for part, _ in arrivals]
        complete = sum(part.shape[0] * part.shape[1] for part in parts) == self.count
        if len(parts) == 1:
            frame = self if complete else Frame(self.batch, parts[0], self)
            frame.update(zip(registers, arrivals[0][1], strict=True))
            return frame
        if complete and not registers:
            return self
        height = (
            self.shape[0] if any(p.rows is not None or p.flat is not None for p in parts) else 1
        )
        width = (
            self.shape[1] if any(p.columns is not None or p.flat is not None for p in parts) else 1
        )
        frame = self
        if not complete:
            present = np.zeros((height, width), np.bool_)
            for part in parts:
                part.put(present, True)
            frame = self.where(present)
        for position, register in enumerate(registers):
            values = [given[position] for _, given in arrivals]
            value = _combine(parts, values, (height, width))
            if not complete and type(value) is ndarray:
                value = frame.selection.take(value)
            frame[register] = value
        return frame


class RunningBatch(Batch):
    """A batch, with what all its frames share."""

    def __init__(
        self,
        launch: Launch,
        uniforms: Mapping[int, Lanes],
        rows: range,
        columns: range,
        observers: Sequence[Observer],
    ) -> None:
        super().__init__(launch, uniforms, rows, columns)
        self.observers = observers
        # For each open block, the frame that entered it and the lanes that have left it.
        self.blocks: dict[Label, tuple[Frame, list[Arrival]]] = {}


class Observer:
    """Watches one dispatch, and may stop it by raising.

    Each event comes before the lanes of `frame` do the statement.
    """

    def begin(self, batch: Batch) -> None:
        """All earlier batches have ended."""

    def access(self, frame: Frame, statement: Access, place: Place) -> None:
        """`place` is that of the first scalar, among elements of the scalar's size."""

    def out_of_bounds(self, frame: Frame, statement: Access, inside: Lanes) -> None:
        """The lanes for which `inside` is false will read zeros and write nothing."""

    def barrier(self, frame: Frame, statement: Barrier) -> None:
        pass

    def enter(self, frame: Frame, statement: Loop) -> None:
        pass

    def repeat(self, frame: Frame, statement: Loop) -> None:
        """These lanes have finished an iteration, and will begin another."""


def _combine(parts: Sequence[Selection], values: Sequence[Lanes], least: Shape) -> Lanes:
    first = values[0]
    if type(first) is not ndarray and all(value is first for value in values):
        return first
    height, width = least
    for value in values:
        if type(value) is ndarray and least != parts[0].base:
            height, width = max(height, value.shape[0]), max(width, value.shape[1])
    table = np.empty((height, width), first.dtype)
    for part, value in zip(parts, values, strict=True):
        part.put(table, value)
    return table
