"""Grids: checking them, and cutting one that is past a device's limits into pieces."""

from __future__ import annotations

import operator
import struct
from collections.abc import Iterator
from itertools import product
from typing import Any

from scry.errors import ArgumentError

Grid = tuple[int, int, int]
ID_RANGE = 1 << 32
_MISSING = (1, 1, 1), (1, 1), (1,), ()


def count_of(value: Any, what: str) -> int:
    try:
        count = -1 if isinstance(value, bool) else operator.index(value)
    except TypeError:
        count = -1
    if count < 0:
        raise ArgumentError(f"{what} must be an int from 0 up, not {value!r}.")
    return count


def workgroups(kernel: str, grid: Any, unit: Grid, workgroup_size: Grid) -> Grid:
    """How many workgroups cover `grid`, if each covers `unit` of it."""
    counts = grid if type(grid) is tuple and 0 < len(grid) < 4 else _counts(kernel, grid)
    x, y, z = counts + _MISSING[len(counts)]
    if not (type(x) is type(y) is type(z) is int and x | y | z >= 0):
        x, y, z = (count_of(count, f"{kernel}: each count of the grid") for count in (x, y, z))
    groups = x, y, z = -(-x // unit[0]), -(-y // unit[1]), -(-z // unit[2])
    if x * workgroup_size[0] | y * workgroup_size[1] | z * workgroup_size[2] >= ID_RANGE:
        _check_ids(kernel, groups, workgroup_size)
    return groups


def most_groups(limits: Grid, workgroup_size: Grid) -> Grid:
    """The largest grid that is one launch, and whose ids fit."""
    x, y, z = (
        min(limit, ID_RANGE // size, ID_RANGE - 1)
        for limit, size in zip(limits, workgroup_size, strict=True)
    )
    return x, y, z


def pieces(groups: Grid, limits: Grid) -> Iterator[tuple[Grid, bytes]]:
    """Each piece's counts, and the block from which `offset_grid` corrects the built-ins."""
    starts = [range(0, count, limit) for count, limit in zip(groups, limits, strict=True)]
    for z, y, x in product(*reversed(starts)):
        counts = (
            min(limits[0], groups[0] - x),
            min(limits[1], groups[1] - y),
            min(limits[2], groups[2] - z),
        )
        yield counts, struct.pack("<3I4x3I4x", x, y, z, *groups)


def _counts(kernel: str, grid: Any) -> tuple[Any, ...]:
    what = f"{kernel}: the grid, which comes first,"
    if not isinstance(grid, (tuple, list)) and getattr(grid, "ndim", 0) != 1:
        return (count_of(grid, what),)
    if not 1 <= len(grid) <= 3 or hasattr(grid, "download"):
        raise ArgumentError(f"{what} is an int or (x, y, z), not {grid!r:.200}.")
    return tuple(grid)


def _check_ids(kernel: str, groups: Grid, workgroup_size: Grid) -> None:
    for axis, count, size in zip("xyz", groups, workgroup_size, strict=True):
        if count * size > ID_RANGE or count >= ID_RANGE:
            raise ArgumentError(
                f"{kernel}: {count if count < 1 << 128 else 'so many'} workgroups of {size} in "
                f"{axis} have ids that don't fit 32 bits. "
                "Use more axes, or let each invocation do more."
            )
