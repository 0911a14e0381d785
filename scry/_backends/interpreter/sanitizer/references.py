"""Buffer references. The checkers keep records for a whole view, so the window must be small."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from scry._backends.base import Allocation, Call, Queue, Span
from scry._backends.interpreter.sanitizer.uninitialized import TrackedBlock
from scry._backends.window import ALIGNMENT, table_of
from scry._compiler.spirv.references import OFFSET_BITS, REFUSED, ROW

if TYPE_CHECKING:
    from scry._backends.base import Bytes


@contextmanager
def packed(queue: Queue, call: Call) -> Iterator[Sequence[Span]]:
    """The spans of a call, then a window onto copies of what it reaches, and then the table."""
    positions, end = [], ALIGNMENT
    for span in call.reached:
        positions.append(end + span.offset % ALIGNMENT)
        end = (positions[-1] + span.size) // ALIGNMENT * ALIGNMENT + ALIGNMENT
    rows = table_of(call.reached, positions)
    window, table = _new_span(end), _new_span(len(rows))
    queue.write(table, rows)
    copies = [(s, window.part(at, s.size)) for s, at in zip(call.reached, positions, strict=True)]

    def moved(bound: Span) -> Span:
        """A view of a buffer that is also reached has to stay the same memory."""
        for span, copy in copies:
            if span.overlaps(bound) and 0 <= (at := span.distance(bound) or 0) <= span.size:
                return copy.part(at, bound.size)
        return bound

    for span, copy in copies:
        queue.copy(copy, span)
    try:
        yield [*map(moved, call.spans), window, table]
    finally:
        for span, copy in copies:
            queue.copy(span, copy)


def _new_span(size: int) -> Span:
    allocation = Allocation(TrackedBlock(size), 0, size)
    allocation.lease = lambda: None
    return Span(allocation, 0, size)


def explain(first: int, second: int, table: Bytes) -> tuple[str, str]:
    """What is wrong with an access that has these two indices, and what to do about it."""
    serial, distance = first & ~REFUSED, second - (second >> 31 << 32)
    address, size, _ = ROW.unpack_from(table.data, serial % (len(table) // ROW.size) * ROW.size)
    if not serial:
        return "the reference is null, or not an address", "Give it a buffer, or buffer.address."
    if address >> OFFSET_BITS != serial:
        return (
            "the reference is to no buffer that is alive",
            "An address doesn't keep its buffer alive. Keep the Buffer for as long as it is used.",
        )
    return (
        f"the access at byte {distance - address % ALIGNMENT:,} leaves its buffer of {size:,} "
        "bytes, or isn't aligned",
        "Check the index first, and the arithmetic on the address.",
    )
