"""Which loops to undo several iterations at a time, so that they share one sum over the lanes."""

from __future__ import annotations

from scry._compiler.ir import flat
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.counted_loops import recognize, trip_count
from scry._compiler.ir.flat import Repeat
from scry._compiler.ir.gradients.survey import Survey
from scry._compiler.ir.operations import Op

_MOST = 8
_LARGEST = 400  # Statements, of the original, in one batch.
_FEW_TRIPS = 16


def most_trips(repeat: Repeat) -> int | None:
    counted = recognize(repeat.loop, ())
    trips = trip_count(counted) if counted else None
    return None if trips is None else trips + (not repeat.stays)


def batch_size(repeat: Repeat, survey: Survey, lanes: int) -> int:
    """A power of two. With 1, there are no batches."""
    statements = list(flat.leaves(repeat.steps))
    trips = most_trips(repeat)
    if (
        not any(cell.uniform for cell in survey.cells[repeat])
        or any(isinstance(step, Repeat) for step in repeat.steps)
        or any(isinstance(s, n.Barrier) for s in statements)
        or (trips is not None and trips < _FEW_TRIPS)
    ):
        return 1
    most = min(_MOST, lanes, max(_LARGEST // len(statements), 1))
    return 1 << most.bit_length() - 1


def is_unordered(repeat: Repeat, survey: Survey) -> bool:
    """Whether each lane may undo its iterations in an order of its own, if none is taped.

    That is a loop which only reads, and adds to some totals.
    """
    statements, loop = list(flat.leaves(repeat.steps)), repeat.loop
    shared = (cell.load for cell in survey.cells[repeat] if cell.uniform)
    if not (
        repeat.stays
        and all(isinstance(s, n.Compute | n.Load) for s in statements)
        and all(survey.is_steady(value) for load in shared for value in n.operands(load))
    ):
        return False
    pairs = [pair for pair in zip(loop.params, loop.next, strict=True) if pair[0] in survey.active]
    for total, _ in pairs:
        weights = _weights(total, statements)
        if any(weights.get(after, 0) != (param is total) for param, after in pairs):
            return False
    return True


def _weights(total: n.Value, statements: list[n.Leaf]) -> dict[n.Value, int | None]:
    """How many times each value has `total` added in. None if it depends on it in another way."""
    weights: dict[n.Value, int | None] = {total: 1}
    for s in statements:
        given = [weights.get(value, 0) for value in n.operands(s)]
        if all(weight == 0 for weight in given):
            continue
        op, weight = s.op if isinstance(s, n.Compute) else None, None
        if (op is Op.FADD and given[0] == 0) or (op is Op.FMA and given[:2] == [0, 0]):
            weight = given[-1]
        elif op in (Op.FADD, Op.FSUB) and given[1] == 0:
            weight = given[0]
        elif op is Op.SELECT and given[0] == 0 and given[1] == given[2]:
            weight = given[1]
        weights.update(dict.fromkeys(n.results(s), weight))
    return weights
