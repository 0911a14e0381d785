"""Finds two accesses to one place, at least one a write, with nothing to order them.

Each access is compared with the stamps that earlier ones left, so a race is found even where the
interpreter's own order gave the intended result.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import count_nonzero

from scry._backends.base import Span
from scry._backends.interpreter.arithmetic import UNSIGNED, select
from scry._backends.interpreter.batch import Batch, padded_size
from scry._backends.interpreter.frames import Frame, Observer
from scry._backends.interpreter.lanes import GROUP, LOCAL, Lanes
from scry._backends.interpreter.places import Place, Repeated
from scry._backends.interpreter.report import Culprit, Reporter, Side, verb
from scry._backends.interpreter.sanitizer.ordering import Actors, Ordering
from scry._backends.interpreter.sanitizer.shadow import Layers, Shadow, buffer_shadows
from scry._backends.interpreter.sanitizer.sites import (
    CONFLICTS,
    Kind,
    Site,
    Sites,
    acquires,
)
from scry._compiler.ir.nodes import Access, Atomic, Barrier, Store
from scry._compiler.ir.operations import Scope, Space
from scry.errors import SanitizerError

_READS = (Kind.READ, Kind.ATOMIC_READ)
_ATOMICS = (Kind.ATOMIC_READ, Kind.ATOMIC_WRITE)
_FIRST_ROW = np.intp(0)

# By space, and by whether the two invocations share a workgroup.
_ADVICE = {
    (Space.WORKGROUP, True): "Put barrier() (WGSL: workgroupBarrier()) between them",
    (Space.BUFFER, True): "Put memoryBarrierBuffer(); barrier(); (WGSL: storageBarrier()) "
    "between them",
    (
        Space.BUFFER,
        False,
    ): "Nothing within a dispatch orders different workgroups. Use two dispatches",
}
_IMAGE_ADVICE = "Put memoryBarrierImage(); barrier(); (WGSL: textureBarrier()) between them."


@dataclass(slots=True)
class _Touch:
    """One scalar of an access, and one cell of that scalar."""

    frame: Frame
    site: Site
    part: int
    place: Place
    shadow: Shadow
    cells: slice
    # These describe only the first workgroup while the shadow is a pattern.
    layers: Layers
    seen: Place
    actors: Actors
    count: int
    found: dict[Kind, tuple[Lanes, Lanes]]
    """The stamps in a kind's first layer and where they are unordered, once that is known."""


class RaceChecker(Observer):
    def __init__(
        self, sites: Sites, reporter: Reporter, spans: Sequence[Span], subgroup_size: int
    ) -> None:
        self._sites = sites
        self._reporter = reporter
        size = reporter.program.workgroup_size
        self._ordering = Ordering(sites, reporter.groups, size, subgroup_size)
        self._shadows = buffer_shadows(sites, spans)
        self._variables = [region for region in sites.in_region if region not in self._shadows]
        self._last_actors: tuple[Lanes, Actors] | None = None

    def begin(self, batch: Batch) -> None:
        self._ordering.begin(batch)
        self._last_actors = None
        for shadow in self._shadows.values():
            shadow.echoed = None
        for region in self._variables:
            size = padded_size(region)
            self._shadows[region] = Shadow(self._sites, {region: 0}, size, batch.shape[0])

    def barrier(self, frame: Frame, statement: Barrier) -> None:
        self._ordering.barrier(frame, statement)
        whole = statement.execution is Scope.WORKGROUP and Space.WORKGROUP in statement.spaces
        for region in self._variables:
            if whole and frame.shape == frame.batch.shape:
                self._shadows[region].settle()
            elif frame[GROUP] is not frame.batch.groups:  # Their clocks now differ.
                self._shadows[region].leave_pattern(self._ordering)

    def access(self, frame: Frame, statement: Access, place: Place) -> None:
        site = self._sites.of_statement.get(statement)
        if site is None:
            return
        shadow = self._shadows[site.region]
        if site.kind in shadow.contested:
            if not isinstance(place, Repeated):
                shadow.leave_pattern(self._ordering)
            for part in site.parts:
                for cells in shadow.cells_of(site):
                    touch = self._touch(frame, site, part, place, cells)
                    self._check(touch)
                    self._record(touch)
        if self._sites.passes_messages and site.kind in _ATOMICS:
            self._synchronize(frame, site, place, shadow)

    def _touch(self, frame: Frame, site: Site, part: int, place: Place, cells: slice) -> _Touch:
        shadow, place = self._shadows[site.region], place.moved(part) if part else place
        layers, seen, count = shadow.layers, place, frame.count
        if shadow.patterned and shadow.pattern and isinstance(place, Repeated):
            layers, seen, count = shadow.pattern, place.row, frame.shape[1]
        actors = self._actors(frame, shadow.patterned)
        return _Touch(frame, site, part, place, shadow, cells, layers, seen, actors, count, {})

    def _actors(self, frame: Frame, first_row: bool) -> Actors:
        last, row = self._last_actors, _FIRST_ROW if first_row else frame[GROUP]
        if last is None or last[0] is not frame[LOCAL] or last[1].row is not row:
            last = self._last_actors = (frame[LOCAL], self._ordering.actors(frame, row))
        return last[1]

    def _look(self, touch: _Touch, kind: Kind, layer: Lanes) -> tuple[Lanes, Lanes]:
        stamps, space = touch.seen.peek(layer[touch.cells]), touch.site.region.space
        found = stamps, self._ordering.unordered(stamps, touch.actors, space, kind in _READS)
        touch.found.setdefault(kind, found)
        return found

    def _check(self, touch: _Touch) -> None:
        site, conflicts = touch.site, []
        for kind in CONFLICTS[site.kind]:
            for layer in touch.layers.live[kind]:
                stamps, loose = self._look(touch, kind, layer)
                if loose is not None:
                    conflicts.append((kind, stamps, loose))
        if not conflicts:
            return
        forgiven: Lanes = np.False_
        for kind, _, loose in conflicts:
            if kind is Kind.WRITE:
                forgiven = forgiven | loose
        if site.kind is Kind.WRITE:  # It writes again what is there, so order can't matter.
            elements = touch.frame.batch.elements(site.region, UNSIGNED[site.size])
            forgiven = forgiven & (touch.place.peek(elements) == self._stored(touch))
        else:
            forgiven = forgiven & self._wrote_it_too(touch)
        for _, stamps, loose in conflicts:
            racing = loose & ~forgiven
            if count_nonzero(racing):
                raise self._error(touch, stamps, racing)

    def _wrote_it_too(self, touch: _Touch) -> Lanes:
        """Where a reader is one of several that wrote the same value."""
        frame, writes, echoed = touch.frame, touch.layers.live[Kind.WRITE], touch.shadow.echoed
        if touch.site.writes or echoed is None or len(writes) < 2:
            return np.False_
        first, second = (touch.seen.peek(layer[touch.cells]) for layer in writes)
        own = self._ordering.by(first, touch.actors) | echoed[_lanes_of(frame)]
        return own & (second != 0)

    def _record(self, touch: _Touch) -> None:
        """Leave a stamp in the first layer, unless that has one that must stay. Lanes whose stamp
        isn't there then go in the second.
        """
        site, seen, ordering = touch.site, touch.seen, self._ordering
        live, stamps = touch.layers.live[site.kind], ordering.stamps(touch.actors, site.number)
        staying = None
        if live:
            first = live[0][touch.cells]
            old, staying = touch.found.get(site.kind) or self._look(touch, site.kind, live[0])
        else:
            first = touch.layers.add(site.kind)[touch.cells]
        seen.put(first, stamps if staying is None else select(staying, old, stamps))
        distinct = seen.distinct(touch.count)
        if distinct and staying is None:
            return
        kept = seen.peek(first)
        left_out = kept != stamps
        if not count_nonzero(left_out):
            return
        second = (live[1] if len(live) > 1 else touch.layers.add(site.kind))[touch.cells]
        if site.kind is Kind.WRITE:
            self._note_echo(touch, distinct)
        if site.region.space is Space.BUFFER:
            # A barrier clears a workgroup's own stamps, so prefer to keep another's.
            other = seen.peek(second)
            foreign = (other != 0) & ~ordering.same_group(other, kept)
            if count_nonzero(foreign):
                left_out = left_out & ~(foreign & ordering.same_group(kept, stamps))
        _put_first(touch.seen, second, stamps, left_out)

    def _note_echo(self, touch: _Touch, distinct: bool) -> None:
        """Several lanes write to one cell, which is a race unless they agree."""
        frame, shadow, value = touch.frame, touch.shadow, self._stored(touch)
        if not distinct and value.size > 1:
            elements = frame.batch.elements(touch.site.region, value.dtype)
            trial = np.empty(len(elements), value.dtype)
            touch.place.put(trial, value)
            differs = touch.place.peek(trial) != value
            if count_nonzero(differs):
                stamps = self._ordering.stamps(self._actors(frame, False), touch.site.number)
                winners = np.empty(len(elements), np.int64)
                touch.place.put(winners, stamps)
                raise self._error(touch, touch.place.peek(winners), differs)
        if shadow.echoed is None:
            shadow.echoed = np.zeros(frame.batch.shape, np.bool_)
        shadow.echoed[_lanes_of(frame)] = True

    def _stored(self, touch: _Touch) -> Lanes:
        statement: Store = touch.site.statement  # type: ignore[assignment]
        value = touch.frame[self._sites.registers[statement.values[touch.part]]]
        return value.view(UNSIGNED[touch.site.size])

    def _synchronize(self, frame: Frame, site: Site, place: Place, shadow: Shadow) -> None:
        actors, released = self._actors(frame, False), shadow.released(site)
        if site.writes:
            fences = isinstance(site.statement, Atomic) and site.statement.order.releases
            releasing = self._ordering.release(actors, fences)
            released[frame.spread(place.positions())[frame.spread(releasing)]] = True
        if acquires(site):
            found = place.peek(released)
            if count_nonzero(found):
                self._ordering.acquire(frame, actors, found)

    def _error(self, touch: _Touch, stamps: Lanes, racing: Lanes) -> SanitizerError:
        frame, site, shadow = touch.frame, touch.site, touch.shadow
        culprit = Culprit(frame, racing)
        other, number = self._ordering.decode(culprit.pick(stamps))
        earlier = self._sites.numbered[number]
        byte = culprit.pick(touch.place.positions()) * site.size + touch.cells.start * shadow.cell
        if site.region.space is Space.WORKGROUP:
            other = other._replace(group=culprit.invocation.group)
            byte %= padded_size(site.region)
        names = [
            self._reporter.name_at(s.statement.address, byte - shadow.starts[s.region])
            for s in (site, earlier)
        ]
        # The pair found may be the mildest, so the advice goes by all who are at the place.
        positions = frame.spread(touch.place.positions())
        groups = frame.spread(frame[GROUP])[positions == culprit.pick(touch.place.positions())]
        together = other.group == culprit.invocation.group and groups.min() == groups.max()
        advice = f"{_ADVICE[site.region.space, together]}, or use atomics."
        if together and self._reporter.is_image(site.region):
            advice = _IMAGE_ADVICE
        if site.kind is Kind.WRITE and (earlier is site or len(groups) > 1):
            advice = "Let only one invocation write there, or use an atomic."
        if earlier.region is not site.region:
            advice += " The two bindings share this memory."
        return self._reporter.error(
            "race",
            f"two invocations use {names[0]}, and nothing orders them",
            [
                Side(culprit.invocation, f"{verb(site.statement)} {names[0]}", site.statement),
                Side(other, f"{verb(earlier.statement)} {names[1]}", earlier.statement),
            ],
            advice,
        )


def _put_first(place: Place, layer: Lanes, stamps: Lanes, where: Lanes) -> None:
    """Of colliding lanes `Place.put` keeps the last, so keep the first: they differ the most."""
    positions = np.atleast_2d(place.positions())
    stamps, where = np.broadcast_arrays(np.atleast_2d(stamps), where)
    for axis in (1, 0):  # Where a whole row or column shares a cell, one lane of it will do.
        if positions.shape[axis] < where.shape[axis]:
            first = where.argmax(axis, keepdims=True)
            stamps, where = np.take_along_axis(stamps, first, axis), where.any(axis, keepdims=True)
    layer[positions[where][::-1].copy()] = stamps[where][::-1].copy()


def _lanes_of(frame: Frame) -> Lanes:
    """An index that picks a frame's lanes from a table of the whole batch."""
    return ... if frame.shape == frame.batch.shape else (frame[GROUP], frame[LOCAL])
