"""Finds the loops in which an invocation may be waiting for another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from scry._compiler.ir.analysis.accesses import accesses, observes, writes
from scry._compiler.ir.analysis.structure import loops
from scry._compiler.ir.nodes import (
    Access,
    Atomic,
    Body,
    Exit,
    If,
    Load,
    Loop,
    Statement,
    Store,
    Value,
    bodies,
    operands,
    results,
    walk,
)
from scry._compiler.ir.operations import AtomicOp, Space


def polls(loop: Loop) -> list[Load | Atomic]:
    """The atomic and volatile reads in a loop that may decide whether it goes on."""
    inside = list(walk(loop.body))
    reads = [s for s in inside if isinstance(s, Atomic) or (isinstance(s, Load) and s.volatile)]
    if not reads:
        return []
    # A value handed over through workgroup or local memory is followed by its region.
    sources: dict[object, list[object]] = defaultdict(list)
    pending: list[object] = []
    for statement in (loop, *inside):
        for target, origins in _flows(statement):
            sources[target] += origins
        if isinstance(statement, If) and any(isinstance(s, Exit) for s in walk((statement,))):
            pending.append(statement.condition)
    deciding: set[object] = set()
    while pending:
        value = pending.pop()
        if value not in deciding:
            deciding.add(value)
            pending += sources[value]
    return [read for read in reads if deciding.intersection(results(read))]


def _flows(statement: Statement) -> Iterable[tuple[object, Iterable[object]]]:
    """What each value or region that a statement sets depends on."""
    if isinstance(statement, Exit):
        return zip(statement.label.results, zip(statement.values), strict=True)
    if isinstance(statement, Loop):
        starts_and_steps = zip(statement.initial, statement.next, strict=True)
        return zip(statement.params, starts_and_steps, strict=True)
    if isinstance(statement, If):
        stores = [s for s in walk((statement,)) if isinstance(s, Store)]
        return [(store.address.region, [statement.condition]) for store in stores]
    targets: list[object] = list(results(statement))
    origins: list[Value | object] = list(operands(statement))
    if isinstance(statement, Access) and statement.address.region.space is not Space.BUFFER:
        (targets if writes(statement) else origins).append(statement.address.region)
    return [(target, origins) for target in targets]


def may_wait(body: Body) -> bool:
    """Whether a loop reads what another workgroup may be changing."""
    return any(
        observes(access) and access.address.region.space is Space.BUFFER
        for loop in loops(body)
        for access in accesses(loop.body)
    )


def waits_for_other_workgroups(body: Body) -> bool:
    """Whether a loop polls a buffer that is written after it.

    Workgroups that run side by side leave a loop together. So one that has to get past the loop
    to write what another is waiting for must not share a batch with it.
    """
    return _waits(body, [])


def _waits(body: Body, around: list[Statement]) -> bool:
    """`around` holds the statements that may run after this body."""
    for position, statement in enumerate(body):
        inner = bodies(statement)
        if not inner:
            continue
        later = [*body[position + 1 :], *around]
        if isinstance(statement, Loop):
            if _is_released_by(statement, later):
                return True
            later.append(statement)
        if any(_waits(part, [*later, *sum(inner[n + 1 :], ())]) for n, part in enumerate(inner)):
            return True
    return False


def _is_released_by(loop: Loop, later: list[Statement]) -> bool:
    polled = {read.address.region for read in polls(loop)}
    polled = {region for region in polled if region.space is Space.BUFFER}
    if not polled:
        return False
    own = set(walk(loop.body))
    return any(
        isinstance(s, Access) and s.address.region in polled and writes(s) and s not in own
        for s in walk(tuple(later))
    )


def retries(body: Body) -> bool:
    """Whether a loop has a compare-and-exchange, which only one rival passes at a time."""
    return any(
        isinstance(statement, Atomic) and statement.op is AtomicOp.COMPARE_EXCHANGE
        for loop in loops(body)
        for statement in walk(loop.body)
    )
