"""Finds a read of memory that nothing wrote."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from scry._backends.base import Span
from scry._backends.host import HostBlock
from scry._backends.interpreter.arithmetic import UNSIGNED
from scry._backends.interpreter.batch import Batch, padded_size, typed
from scry._backends.interpreter.frames import Frame, Observer
from scry._backends.interpreter.lanes import Lanes
from scry._backends.interpreter.places import Place
from scry._backends.interpreter.report import Culprit, Reporter, Side, verb
from scry._backends.interpreter.sanitizer.sites import Site, Sites
from scry._compiler.ir.nodes import Access, Region
from scry._compiler.ir.operations import Space
from scry.errors import SanitizerError

if TYPE_CHECKING:
    from scry._backends.base import Bytes

_ALL_BYTES = {size: kind(np.iinfo(kind).max) for size, kind in UNSIGNED.items()}
_ADVICE = {
    Space.BUFFER: "A buffer from `empty` may hold old data. Write it first, or use `zeros`.",
    Space.WORKGROUP: "GLSL doesn't zero shared memory. Write it first, with a barrier after that.",
}
_IMAGE_ADVICE = "An image from `empty_image` may hold old data. Write it first, or `fill` it."


class TrackedBlock(HostBlock):
    """Knows which of its bytes have been written."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        # Most buffers are written from their start, and never need a mark for each byte.
        self._prefix = 0
        self._marks: Bytes | None = None

    def free(self) -> None:
        super().free()
        self._marks = None

    def mark(self, span: Span) -> None:
        if self._marks is None and span.offset <= self._prefix:
            self._prefix = max(self._prefix, span.offset + span.size)
        else:
            self.marks(span).fill(1)

    def marks(self, span: Span) -> Bytes:
        """A byte for each of the span's, which is zero until that is written."""
        if self._marks is None:
            self._marks = np.zeros(len(self.data), np.uint8)
            self._marks[: self._prefix] = 1
        return self._marks[span.offset : span.offset + span.size]

    def is_written(self, span: Span) -> bool:
        lease = span.allocation.lease()
        if lease is not None and lease.exported:  # Another library's writes can't be seen.
            return True
        if self._marks is None:
            return span.offset + span.size <= self._prefix
        return bool(np.count_nonzero(self.marks(span)) == span.size)


class UninitializedChecker(Observer):
    def __init__(self, sites: Sites, reporter: Reporter, spans: Sequence[Span]) -> None:
        self._sites = sites
        self._reporter = reporter
        self._marks: dict[Region, Bytes] = {}
        for region in sites.in_region:
            if region.space is Space.BUFFER:
                span = spans[region.slot]
                if not span.allocation.block.is_written(span):
                    self._marks[region] = span.allocation.block.marks(span)

    def begin(self, batch: Batch) -> None:
        for region in self._sites.in_region:
            if region.space is Space.WORKGROUP and not region.zeroed:
                self._marks[region] = np.zeros(batch.shape[0] * padded_size(region), np.uint8)

    def access(self, frame: Frame, statement: Access, place: Place) -> None:
        if statement.address.region not in self._marks:
            return
        site = self._sites.of_statement[statement]
        marks = typed(self._marks[site.region], UNSIGNED[site.size])
        for part in site.parts:
            here = place.moved(part) if part else place
            if site.reads:
                written = here.peek(marks)
                if np.count_nonzero(written) < written.size:
                    raise self._error(frame, site, here, written == 0)
            if site.writes:
                here.put(marks, _ALL_BYTES[site.size])

    def _error(self, frame: Frame, site: Site, place: Place, unwritten: Lanes) -> SanitizerError:
        culprit, statement = Culprit(frame, unwritten), site.statement
        byte = culprit.pick(place.positions()) * site.size
        if site.region.space is Space.WORKGROUP:
            byte %= padded_size(site.region)
        name = self._reporter.name_at(statement.address, byte)
        return self._reporter.error(
            "uninitialized",
            f"{name} is read, but nothing has written it",
            [Side(culprit.invocation, f"{verb(statement)} {name}", statement)],
            _IMAGE_ADVICE if self._reporter.is_image(site.region) else _ADVICE[site.region.space],
        )
