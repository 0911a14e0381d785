"""Subgroup operations, done on a table with a row for each subgroup that has active lanes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from scry._backends.interpreter.arithmetic import COMBINERS, combined_as, scalar
from scry._backends.interpreter.frames import Frame
from scry._backends.interpreter.lanes import GROUP, LOCAL, Lanes
from scry._compiler.ir.fold import identity
from scry._compiler.ir.nodes import Subgroup
from scry._compiler.ir.operations import Op, SubgroupOp


class _Table:
    """Moves values between a frame's lanes and their seats in subgroups of `size`."""

    def __init__(self, frame: Frame, size: int) -> None:
        self._frame = frame
        self._size = size
        self._seats: Lanes = None  # None when every seat is taken.
        width = frame.batch.shape[1]
        if width % size or frame[LOCAL] is not frame.batch.locals:
            seats = frame.spread(frame[GROUP] * (width + -width % size) + frame[LOCAL])
            subgroup = seats // size
            rows = np.zeros(frame.count, np.intp)
            np.cumsum(subgroup[1:] != subgroup[:-1], out=rows[1:])
            self._seats = seats + (rows - subgroup) * size
            self._height = rows[-1] + 1

    def seat(self, value: Lanes, absent: Lanes) -> Lanes:
        flat = self._frame.spread(value)
        if self._seats is None:
            return flat.reshape(-1, self._size)
        table = np.full(self._height * self._size, absent, flat.dtype)
        table[self._seats] = flat
        return table.reshape(-1, self._size)

    def each(self, table: Lanes) -> Lanes:
        """Each lane's own entry."""
        flat = table if self._seats is None else table.take(self._seats)
        return flat.reshape(self._frame.shape)

    def shared(self, column: Lanes) -> Lanes:
        """The entry of each lane's subgroup."""
        if len(column) == 1:
            return column[0]
        if self._seats is None:
            return column.repeat(self._size).reshape(self._frame.shape)
        return column[self._seats // self._size].reshape(self._frame.shape)


def evaluate(statement: Subgroup, frame: Frame, args: Sequence[Lanes]) -> Sequence[Lanes]:
    size, value = frame.batch.launch.subgroup_size, args[0]
    if statement.combine is not None:
        return [_combine(statement, statement.combine, frame, value)]
    if statement.op is not SubgroupOp.BALLOT and type(value) is not ndarray:
        return [value]
    table = _Table(frame, size)
    seated = table.seat(value, 0)
    if statement.op is SubgroupOp.BALLOT:
        packed = np.zeros((len(seated), 16), np.uint8)
        packed[:, : (size + 7) // 8] = np.packbits(seated, axis=1, bitorder="little")
        words = packed.view(np.uint32)
        return [table.shared(words[:, n]) if 32 * n < size else np.uint32(0) for n in range(4)]
    rows = np.arange(len(seated))
    if statement.op is SubgroupOp.FIRST:
        return [table.shared(seated[rows, table.seat(np.True_, False).argmax(axis=1)])]
    return [seated.take(table.shared(rows * size) + (args[1] & np.uint32(size - 1)))]


def _combine(statement: Subgroup, op: Op, frame: Frame, value: Lanes) -> Lanes:
    size, type = frame.batch.launch.subgroup_size, statement.args[0].type
    table = _Table(frame, min(statement.cluster or size, size))
    dtype, combine = combined_as(op, type), COMBINERS[op]
    nothing = scalar(identity(op, type)).view(dtype)
    # fmin and fmax pass over a NaN, so it stands for an absent lane even when all others are NaN.
    seated = table.seat(value.view(dtype), np.nan if op in (Op.FMIN, Op.FMAX) else nothing)
    if statement.op is SubgroupOp.REDUCE:
        return table.shared(combine.reduce(seated, axis=1, dtype=dtype)).view(value.dtype)
    scanned = combine.accumulate(seated, axis=1, dtype=dtype)
    if statement.op is SubgroupOp.EXCLUSIVE:
        scanned = np.roll(scanned, 1, axis=1)
        first = table.seat(np.True_, False).argmax(axis=1)
        scanned[np.arange(len(scanned)), first] = nothing
    return table.each(scanned).view(value.dtype)
