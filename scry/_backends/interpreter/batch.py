"""The state of a dispatch, and of each batch of workgroups that runs at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from scry._backends.base import Grid
from scry._backends.interpreter.lanes import Lanes
from scry._backends.interpreter.places import spacing
from scry._compiler.ir.nodes import Region
from scry._compiler.ir.operations import GROUP_COUNTS, GROUP_IDS, LOCAL_IDS, Builtin, Space

if TYPE_CHECKING:
    from scry._backends.base import Bytes


@dataclass(frozen=True)
class Launch:
    """One dispatch."""

    groups: Grid
    workgroup_size: Grid
    subgroup_size: int
    buffers: Sequence[Bytes]
    push: bytes
    check_open: Callable[[], None]
    """Raises once the device is closed, which ends an endless kernel."""


class Batch:
    """The invocations `columns` of the workgroups `rows`, both counted in ascending order."""

    def __init__(
        self, launch: Launch, uniforms: Mapping[int, Lanes], rows: range, columns: range
    ) -> None:
        self.launch = launch
        self.uniforms = uniforms
        self.rows = rows
        self.columns = columns
        self.shape = (len(rows), len(columns))
        self.groups: Lanes = np.arange(len(rows))[:, None] if len(rows) > 1 else np.intp(0)
        self.locals: Lanes = np.arange(len(columns))[None] if len(columns) > 1 else np.intp(0)
        self._memory: dict[Region, Bytes] = {}
        self._views: dict[tuple[Region, Any], Lanes] = {}
        self._spaced: tuple[Lanes, int] = (None, 0)

    def builtin(self, builtin: Builtin) -> Lanes:
        launch = self.launch
        if builtin in GROUP_IDS:
            group = self.groups + self.rows.start
            return coordinate(group, launch.groups, GROUP_IDS.index(builtin))
        if builtin in GROUP_COUNTS:
            return np.uint32(launch.groups[GROUP_COUNTS.index(builtin)])
        if builtin is Builtin.SUBGROUP_SIZE:
            return np.uint32(launch.subgroup_size)
        local = self.locals + self.columns.start
        if builtin is Builtin.LOCAL_INDEX:
            return local.astype(np.uint32)
        return coordinate(local, launch.workgroup_size, LOCAL_IDS.index(builtin))

    def elements(self, region: Region, dtype: Any) -> Lanes:
        """A region's memory as a flat array, with the copies of all workgroups or invocations."""
        view = self._views.get((region, dtype))
        if view is None:
            if region not in self._memory:
                self._memory[region] = self._bytes(region)
            view = self._views[region, dtype] = typed(self._memory[region], dtype)
        return view

    def spacing(self, index: Lanes) -> int:
        """`places.spacing`, remembered because one index mostly serves several accesses."""
        if self._spaced[0] is not index:
            self._spaced = (index, spacing(index))
        return self._spaced[1]

    def _bytes(self, region: Region) -> Bytes:
        if region.space is Space.BUFFER:
            return self.launch.buffers[region.slot]
        if region.space in (Space.PUSH, Space.CONSTANT):
            data = self.launch.push if region.space is Space.PUSH else region.data
            return np.frombuffer(data.ljust(region.size, b"\0"), np.uint8)
        copies = self.shape[0] if region.space is Space.WORKGROUP else prod(self.shape)
        return np.zeros(copies * padded_size(region), np.uint8)


def padded_size(region: Region) -> int:
    """The distance between the copies of a workgroup or local region."""
    return (region.size + 7) & -8


def typed(data: Bytes, dtype: Any) -> Lanes:
    """The whole elements in some bytes."""
    return data[: len(data) - len(data) % np.dtype(dtype).itemsize].view(dtype)


def coordinate(linear: Lanes, extent: Grid, axis: int) -> Lanes:
    """One coordinate of positions that count x first."""
    if extent[axis] == 1:
        return np.uint32(0)
    return np.uint32(linear // prod(extent[:axis]) % extent[axis])
