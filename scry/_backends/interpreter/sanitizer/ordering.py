"""Which accesses are known to come before which.

An access is remembered as a stamp: one integer that holds its workgroup (from 1, so that 0 is no
access), a time, its local index and its site, from the high bits down. Time counts a batch's
barriers, fences and atomics.

An access comes before another if one invocation did both, if a barrier lies between them, or if it
was released before the other's invocation acquired. Which flag was released and which acquired is
not matched up, as that would take a vector clock for each invocation. So a race may be missed
there, but none is invented.
"""

from __future__ import annotations

from math import prod
from typing import NamedTuple

import numpy as np
from numpy import count_nonzero

from scry._backends.base import Grid
from scry._backends.interpreter.batch import Batch
from scry._backends.interpreter.frames import Frame
from scry._backends.interpreter.lanes import GROUP, LOCAL, Lanes
from scry._backends.interpreter.report import Invocation
from scry._backends.interpreter.sanitizer.sites import Sites
from scry._compiler.ir.nodes import Barrier
from scry._compiler.ir.operations import Scope, Space
from scry.errors import UnsupportedError

_SPACES = (Space.BUFFER, Space.WORKGROUP)
_SCOPES = (None, Scope.SUBGROUP, Scope.WORKGROUP, Scope.DEVICE)  # None is one invocation.


class Actors(NamedTuple):
    """Some lanes: their rows in the batch, their local indices, and those bits of their stamps."""

    row: Lanes
    local: Lanes
    group_bits: Lanes
    bits: Lanes


class _Level:
    """The clocks of each invocation, each subgroup or each workgroup: units of `1 << shift`."""

    def __init__(self, scope: Scope | None, shift: int, local_bits: int) -> None:
        self.rank = _SCOPES.index(scope)
        self.shift = shift
        self.per_group = 1 << local_bits - shift
        # For the whole grid: each unit's accesses before this time have been released.
        self.released = {space: np.zeros(0, np.int64) for space in _SPACES}

    def begin(self, groups: int) -> None:
        self.met = np.zeros(groups * self.per_group, np.int64)  # The last control barrier.
        self.fenced = {space: np.zeros_like(self.met) for space in _SPACES}

    def unit(self, row: Lanes, local: Lanes) -> Lanes:
        return row if self.per_group == 1 else row * self.per_group + (local >> self.shift)

    def settled(self, unit: Lanes, space: Space) -> Lanes:
        """The time before which the whole unit sees its own accesses. That takes a fence and a
        control barrier, in either order.
        """
        fenced = self.fenced[space][unit]
        return np.minimum(fenced, self.met[unit]) if self.rank else fenced


class Ordering:
    def __init__(self, sites: Sites, groups: Grid, workgroup_size: Grid, subgroup: int) -> None:
        self._local_shift = len(sites.of_statement).bit_length()
        self._local_bits = bits = (prod(workgroup_size) - 1).bit_length()
        self._time_shift = self._local_shift + bits
        self._group_shift = 63 - min(prod(groups).bit_length(), 32)
        self._time_mask = (1 << self._group_shift - self._time_shift) - 1
        self._actor_mask = np.int64(~(self._time_mask << self._time_shift | self._site_mask))
        self._subgroups = _Level(Scope.SUBGROUP, min(subgroup.bit_length() - 1, bits), bits)
        self._barrier_levels = [_Level(Scope.WORKGROUP, bits, bits)]
        if sites.has_subgroup_barriers:
            self._barrier_levels.append(self._subgroups)
        self._levels = self._barrier_levels + [_Level(None, 0, bits)] * sites.passes_messages
        self._time = self._first_group = 0
        self._acquired: Lanes = None  # When each subgroup last did, once any has.

    @property
    def _site_mask(self) -> int:
        return (1 << self._local_shift) - 1

    def begin(self, batch: Batch) -> None:
        self._time, self._first_group, self._acquired = 0, batch.rows.start, None
        for level in self._levels:
            level.begin(batch.shape[0])

    def actors(self, frame: Frame, row: Lanes) -> Actors:
        local = frame[LOCAL] + frame.batch.columns.start
        group_bits = np.int64(row + self._first_group + 1) << self._group_shift
        return Actors(row, local, group_bits, group_bits | local << self._local_shift)

    def stamps(self, actors: Actors, site: int) -> Lanes:
        return actors.bits | (self._time << self._time_shift | site)

    def in_rows(self, stamps: Lanes, row: Lanes) -> Lanes:
        """Stamps of the batch's first workgroup, as those of the workgroups `row`."""
        return np.where(stamps != 0, stamps + (row << self._group_shift), 0)

    def decode(self, stamp: int) -> tuple[Invocation, int]:
        """The invocation and the site."""
        local = stamp >> self._local_shift & (1 << self._local_bits) - 1
        return Invocation((stamp >> self._group_shift) - 1, local), stamp & self._site_mask

    def same_group(self, a: Lanes, b: Lanes) -> Lanes:
        return a ^ b < 1 << self._group_shift

    def by(self, stamps: Lanes, actors: Actors) -> Lanes:
        return stamps & self._actor_mask == actors.bits

    def unordered(self, stamps: Lanes, actors: Actors, space: Space, reads: bool) -> Lanes:
        """Where the stamped accesses may not have come before the actors' next; None if nowhere.

        With `reads`, they were reads, which a barrier orders without a fence.
        """
        loose = stamps != 0
        if not count_nonzero(loose):
            return None
        loose = _both(loose, stamps & self._actor_mask != actors.bits)
        if not count_nonzero(loose):
            return None
        if not self._time:
            return loose
        relative = stamps ^ actors.group_bits  # Small exactly within the same workgroup.
        for level in self._barrier_levels:
            unit = level.unit(actors.row, actors.local)
            horizon = level.met[unit] if reads else level.settled(unit, space)
            later = relative >= horizon << self._time_shift
            if level.per_group > 1:
                local = stamps >> self._local_shift & (1 << self._local_bits) - 1
                later = later | ((local ^ actors.local) >> level.shift != 0)
            loose = loose & later
        if self._acquired is not None and count_nonzero(loose):
            loose = loose & ~self._handed_over(stamps, actors, space)
        return loose if count_nonzero(loose) else None

    def barrier(self, frame: Frame, barrier: Barrier) -> None:
        self._tick()
        row, local = frame[GROUP], frame[LOCAL] + frame.batch.columns.start
        for level in self._levels:
            unit = level.unit(row, local)
            if _SCOPES.index(barrier.execution) >= level.rank:
                level.met[unit] = self._time
            if _SCOPES.index(barrier.memory) >= level.rank:
                for space in barrier.spaces:
                    level.fenced[space][unit] = self._time
        if self._acquired is not None and barrier.execution is Scope.WORKGROUP:
            self._acquired[row] = self._acquired.max(axis=1, keepdims=True)[row]

    def release(self, actors: Actors, fences: bool) -> Lanes:
        """Note an atomic write, which `fences` if it has release semantics of its own.

        Gives where it released anything.
        """
        self._tick()
        anything: Lanes = np.False_
        for level in self._levels:
            unit = level.unit(actors.row, actors.local)
            first = self._first_group * level.per_group
            for space in _SPACES:
                if fences:
                    level.fenced[space][unit] = self._time
                horizon = level.settled(unit, space)
                if count_nonzero(horizon):
                    level.released[space] = _grown(level.released[space], first + len(level.met))
                    level.released[space][first + unit] = horizon
                    anything = anything | (horizon > 0)
        return anything

    def acquire(self, frame: Frame, actors: Actors, where: Lanes) -> None:
        """Note an atomic read of something released. It counts for the reader's whole subgroup."""
        self._tick()
        level = self._subgroups
        if self._acquired is None:
            self._acquired = np.zeros((frame.batch.shape[0], level.per_group), np.int64)
        units = frame.spread(level.unit(actors.row, actors.local))
        self._acquired.ravel()[units[frame.spread(where)]] = self._time

    def _handed_over(self, stamps: Lanes, actors: Actors, space: Space) -> Lanes:
        group = np.maximum((stamps >> self._group_shift) - 1, 0)
        local = stamps >> self._local_shift & (1 << self._local_bits) - 1
        time = stamps >> self._time_shift & self._time_mask
        released: Lanes = np.False_
        for level in self._levels:
            horizons, unit = level.released[space], level.unit(group, local)
            if len(horizons):
                known = unit < len(horizons)
                released = released | known & (time < horizons.take(unit, mode="clip"))
        acquired = self._acquired.take(self._subgroups.unit(actors.row, actors.local))
        return released & (np.where(group < self._first_group, 0, time) < acquired)

    def _tick(self) -> None:
        self._time += 1
        if self._time > self._time_mask:
            raise UnsupportedError(
                f"In a grid this large the sanitizer follows {self._time_mask:,} barriers and "
                "atomics of a workgroup at most. Check the kernel on a smaller grid."
            )


def _grown(array: Lanes, length: int) -> Lanes:
    if len(array) >= length:
        return array
    return np.concatenate((array, np.zeros(length, array.dtype)))


def _both(a: Lanes, b: Lanes) -> Lanes:
    """`a & b`, where `a` is true somewhere. NumPy is slow to broadcast a boolean."""
    return a & b if a.size > 1 else b
