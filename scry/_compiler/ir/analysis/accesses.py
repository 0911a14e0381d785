"""What a body does to memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import AtomicOp


def accesses(body: n.Body) -> Iterator[n.Access]:
    return (statement for statement in n.walk(body) if isinstance(statement, n.Access))


def by_region(body: n.Body) -> dict[n.Region, list[n.Access]]:
    found: dict[n.Region, list[n.Access]] = {}
    for access in accesses(body):
        found.setdefault(access.address.region, []).append(access)
    return found


def regions_used(body: n.Body, inputs: Iterable[n.Value]) -> dict[n.Region, None]:
    """Those that the body accesses, and then those that one of `inputs` measures."""
    measured = (value.region for value in inputs if isinstance(value, n.Length))
    return dict.fromkeys([*(access.address.region for access in accesses(body)), *measured])


def writes(access: n.Access) -> bool:
    if isinstance(access, n.Atomic):
        return access.op is not AtomicOp.LOAD
    return isinstance(access, n.Store)


def observes(access: n.Access) -> bool:
    """Whether it can see what another invocation wrote, with no barrier between the two."""
    if isinstance(access, n.Atomic):
        return access.result is not None
    return isinstance(access, n.Load) and access.volatile
