"""Where an access falls in a flat array of elements, in the form that NumPy reads fastest."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from numpy import ndarray

from scry._backends.interpreter.lanes import Lanes, Shape


class Place(ABC):
    """An element for each lane. Of lanes that write to one element, the last wins."""

    __slots__ = ()

    @abstractmethod
    def peek(self, elements: Lanes) -> Lanes:
        """The lanes' elements, perhaps as a view that a later write would change."""

    @abstractmethod
    def put(self, elements: Lanes, value: Lanes) -> None: ...

    @abstractmethod
    def moved(self, distance: int) -> Place: ...

    @abstractmethod
    def positions(self) -> Lanes:
        """Each lane's index in the array."""

    def distinct(self, count: int) -> bool:
        """Whether `count` lanes are known to have an element each."""
        return count == 1


class Run(Place):
    """Evenly spaced elements, which fill `shape` row by row."""

    __slots__ = ("shape", "size", "start", "step")

    def __init__(self, start: int, step: int, shape: Shape) -> None:
        self.start = start
        self.step = step
        self.shape = shape
        self.size = shape[0] * shape[1]

    def peek(self, elements: Lanes) -> Lanes:
        stop = self.start + self.size * self.step
        return elements[self.start : stop : self.step].reshape(self.shape)

    def put(self, elements: Lanes, value: Lanes) -> None:
        self.peek(elements)[...] = _winners(value, self.shape)

    def moved(self, distance: int) -> Run:
        return Run(self.start + distance, self.step, self.shape)

    def positions(self) -> Lanes:
        stop = self.start + self.size * self.step
        return np.arange(self.start, stop, self.step).reshape(self.shape)

    def distinct(self, count: int) -> bool:
        return self.size == count


class Scattered(Place):
    """Any elements. `index` is an array, or one integer for all lanes."""

    __slots__ = ("index",)

    def __init__(self, index: Lanes) -> None:
        self.index = index

    def peek(self, elements: Lanes) -> Lanes:
        if type(self.index) is ndarray and elements.flags.carray:
            return elements.take(self.index, mode="wrap")  # Faster, but it would copy any other.
        return elements[self.index]

    def put(self, elements: Lanes, value: Lanes) -> None:
        if type(self.index) is ndarray:
            elements[self.index] = _winners(value, self.index.shape)
        else:
            elements[self.index] = value[-1, -1] if type(value) is ndarray else value

    def moved(self, distance: int) -> Scattered:
        return Scattered(self.index + distance)

    def positions(self) -> Lanes:
        return self.index if type(self.index) is ndarray else np.intp(self.index)


class Repeated(Place):
    """The same place, `row`, in the memory of each of a batch's workgroups."""

    __slots__ = ("groups", "length", "row")

    def __init__(self, row: Run | Scattered, groups: int, length: int) -> None:
        self.row = row
        self.groups = groups
        self.length = length

    def _key(self) -> Lanes:
        row = self.row
        if isinstance(row, Run):
            return slice(row.start, row.start + row.size * row.step, row.step)
        return row.index[0] if type(row.index) is ndarray else slice(row.index, row.index + 1)

    def peek(self, elements: Lanes) -> Lanes:
        table, key = elements.reshape(self.groups, -1), self._key()
        # The indices are already checked, and this mode is the fastest.
        return table[:, key] if type(key) is slice else table.take(key, 1, mode="wrap")

    def put(self, elements: Lanes, value: Lanes) -> None:
        table, key = elements.reshape(self.groups, -1), self._key()
        width = table[0, key].size
        table[:, key] = _winners(value, (self.groups, width))

    def moved(self, distance: int) -> Repeated:
        return Repeated(self.row.moved(distance), self.groups, self.length)

    def positions(self) -> Lanes:
        return np.arange(self.groups)[:, None] * self.length + self.row.positions()

    def distinct(self, count: int) -> bool:
        return self.row.distinct(count // self.groups)


def _winners(value: Lanes, shape: Shape) -> Lanes:
    """What is left of a value where whole rows or columns of lanes share their elements."""
    if type(value) is ndarray and value.shape != shape:
        return value[-shape[0] :, -shape[1] :]
    return value


def spacing(index: Lanes) -> int:
    """The step by which an array rises evenly, or 0 if it doesn't."""
    flat = index.ravel()
    if len(flat) < 2:
        return 0
    first = flat.item(0)
    step: int = flat.item(1) - first
    if step < 1 or flat.item(-1) - first != step * (len(flat) - 1):
        return 0
    uneven = flat[1:] <= flat[:-1] if step == 1 else flat[1:] - flat[:-1] != step
    # Differences wrap, so a long stride could pass the end of the type and come back.
    return 0 if np.count_nonzero(uneven) or (step > 1 and flat.max() != flat[-1]) else step
