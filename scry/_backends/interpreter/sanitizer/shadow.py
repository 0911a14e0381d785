"""Remembers who last used each cell of some memory."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd

import numpy as np

from scry._backends.base import Span
from scry._backends.interpreter.lanes import Lanes
from scry._backends.interpreter.sanitizer.ordering import Ordering
from scry._backends.interpreter.sanitizer.sites import CONFLICTS, Kind, Site, Sites
from scry._compiler.ir.nodes import Region
from scry._compiler.ir.operations import Space


class Layers:
    """Up to two stamps of each kind for each cell.

    Two are enough to catch one invocation writing what many have read: both can't be its own.
    """

    def __init__(self, cells: int) -> None:
        self.cells = cells
        self.live: dict[Kind, list[Lanes]] = {kind: [] for kind in Kind}
        self._made: dict[tuple[Kind, int], Lanes] = {}

    def add(self, kind: Kind) -> Lanes:
        """One more layer. It may hold stamps from before `settle`, which conflict with nothing."""
        key = (kind, len(self.live[kind]))
        if key not in self._made:
            self._made[key] = np.zeros(self.cells, np.int64)
        self.live[kind].append(self._made[key])
        return self._made[key]

    def settle(self) -> None:
        """All stamps are behind a barrier, and need not be looked at again."""
        for layers in self.live.values():
            layers.clear()


class Shadow:
    """For a workgroup variable, or for bindings that overlap, each at its byte in `starts`.

    While all workgroups of a batch have used their own memory in the same pattern, `pattern` holds
    the stamps of the first, and stands for the rest.
    """

    def __init__(self, sites: Sites, starts: dict[Region, int], size: int, copies: int) -> None:
        own = [site for region in starts for site in sites.in_region[region]]
        kinds = {site.kind for site in own}
        self.starts = starts
        self.cell = gcd(*starts.values(), *(site.size for site in own))
        self.contested = {kind for kind in kinds if kinds.intersection(CONFLICTS[kind])}
        cells = -(-size // self.cell)
        self.layers = Layers(cells * copies)
        self.pattern = Layers(cells) if copies > 1 else None
        self.patterned = copies > 1
        self.echoed: Lanes = None  # The batch's lanes that wrote a value that another also wrote.
        self._released: Lanes = None

    def cells_of(self, site: Site) -> list[slice]:
        """For each cell of a scalar, the cells that line up with the site's elements."""
        first, count = self.starts[site.region] // self.cell, site.size // self.cell
        return [slice(first + n, None, count) for n in range(count)]

    def released(self, site: Site) -> Lanes:
        """For each of a site's elements, whether an atomic there has released other accesses."""
        if self._released is None:
            self._released = np.zeros(self.layers.cells, np.bool_)
        return self._released[self.cells_of(site)[0]]

    def leave_pattern(self, ordering: Ordering) -> None:
        if self.pattern is None or not self.patterned:
            return
        self.patterned = False
        rows = np.arange(self.layers.cells // self.pattern.cells)[:, None]
        for kind, layers in self.pattern.live.items():
            for layer in layers:
                self.layers.add(kind)[:] = ordering.in_rows(layer, rows).ravel()

    def settle(self) -> None:
        self.layers.settle()
        self.echoed = None
        if self.pattern is not None:
            self.pattern.settle()
            self.patterned = True


def buffer_shadows(sites: Sites, spans: Sequence[Span]) -> dict[Region, Shadow]:
    """One shadow for each set of overlapping bindings."""
    # By address, since another library's memory may have been imported more than once.
    addresses = {
        region: (spans[region.slot].allocation.block.address + spans[region.slot].offset)
        for region in sites.in_region
        if region.space is Space.BUFFER
    }
    shadows = {}
    pending = sorted(addresses, key=addresses.__getitem__, reverse=True)
    while pending:
        base, size, starts = addresses[pending[-1]], 0, dict[Region, int]()
        while pending and (not starts or addresses[pending[-1]] < base + size):
            region = pending.pop()
            starts[region] = addresses[region] - base
            size = max(size, starts[region] + spans[region.slot].size)
        shadows.update(dict.fromkeys(starts, Shadow(sites, starts, size, 1)))
    return shadows
