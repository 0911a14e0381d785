"""The accesses to shared memory that the checkers watch, and how each counts."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from enum import IntEnum

from scry._backends.interpreter.executor import Executor
from scry._compiler.ir.analysis.accesses import accesses
from scry._compiler.ir.analysis.cooperation import is_subgroup_barrier
from scry._compiler.ir.analysis.waiting import polls
from scry._compiler.ir.nodes import Access, Atomic, Barrier, Const, Load, Region, Store, walk
from scry._compiler.ir.operations import SHARED, AtomicOp


class Kind(IntEnum):
    WRITE = 0
    READ = 1
    ATOMIC_WRITE = 2
    ATOMIC_READ = 3


CONFLICTS = {
    Kind.WRITE: tuple(Kind),
    Kind.READ: (Kind.WRITE, Kind.ATOMIC_WRITE),
    Kind.ATOMIC_WRITE: (Kind.WRITE, Kind.READ),
    Kind.ATOMIC_READ: (Kind.WRITE,),
}


@dataclass(frozen=True, slots=True)
class Site:
    """A statement that accesses a buffer or workgroup memory."""

    number: int
    statement: Access
    region: Region
    kind: Kind
    size: int
    """Of one scalar."""
    parts: tuple[int, ...]
    """The scalars that it uses."""
    reads: bool
    """Whether what it finds there matters."""
    writes: bool


class Sites:
    """All the sites of a kernel, and how its invocations synchronize."""

    def __init__(self, executor: Executor) -> None:
        self.registers = executor.registers
        shared = [s for s in accesses(executor.function.body) if s.address.region.space in SHARED]
        flags = _flags(executor, shared)
        self.of_statement: dict[Access, Site] = {}
        self.in_region: dict[Region, list[Site]] = defaultdict(list)
        exchanged: set[tuple[Region, str]] = set()  # By a later compare-and-exchange.
        for number, statement in enumerate(reversed(shared)):
            variable = _variable(statement)
            if isinstance(statement, Atomic):
                atomic = True
                if statement.op is AtomicOp.COMPARE_EXCHANGE:
                    exchanged.add(variable)
            else:
                guess = isinstance(statement, Load) and variable in exchanged
                atomic = guess or (statement.volatile and variable in flags)
            site = self.of_statement[statement] = _site(number, statement, atomic)
            self.in_region[site.region].append(site)
        self.numbered = list(self.of_statement.values())

        barriers = [s for s in walk(executor.function.body) if isinstance(s, Barrier)]
        self.has_subgroup_barriers = any(map(is_subgroup_barrier, barriers))
        releases = any(isinstance(s, Atomic) and s.order.releases for s in shared)
        self.passes_messages = (releases or bool(barriers)) and any(map(acquires, self.numbered))


def acquires(site: Site) -> bool:
    """Whether a site may learn that another invocation has released its accesses."""
    if isinstance(site.statement, Atomic):
        return site.statement.result is not None
    return site.kind is Kind.ATOMIC_READ


def _variable(statement: Access) -> tuple[Region, str]:
    """The same for all elements of an array, and different for the members of a block."""
    return statement.address.region, statement.address.name.partition("[")[0]


def _flags(executor: Executor, shared: list[Access]) -> set[tuple[Region, str]]:
    """The variables for which GLSL's volatile accesses stand in for atomic loads and stores."""
    polled = {_variable(read) for loop in executor.loops for read in polls(loop)}
    stored = {_variable(s) for s in shared if isinstance(s, Store)}
    updated = {_variable(s) for s in shared if isinstance(s, Atomic)}
    return polled | (updated - stored)


def _site(number: int, statement: Access, atomic: bool) -> Site:
    parts: tuple[int, ...] = (0,)
    if isinstance(statement, Load):
        parts = tuple(part for part, value in enumerate(statement.results) if value)
        reads, writes = True, False
    elif isinstance(statement, Store):
        parts = tuple(range(len(statement.values)))
        reads, writes = False, True
    else:
        overwrites = statement.op in (AtomicOp.STORE, AtomicOp.EXCHANGE)
        reads, writes = statement.result is not None or not overwrites, not _only_reads(statement)
    if atomic:
        kind = Kind.ATOMIC_WRITE if writes else Kind.ATOMIC_READ
    else:
        kind = Kind.WRITE if writes else Kind.READ
    size = statement.type.size
    return Site(number, statement, statement.address.region, kind, size, parts, reads, writes)


def _only_reads(statement: Atomic) -> bool:
    """Plain GLSL spells an atomic load `atomicAdd(x, 0)` or `atomicOr(x, 0)`."""
    if statement.op in (AtomicOp.ADD, AtomicOp.OR):
        return statement.args[0] == Const(statement.type, 0)
    return statement.op is AtomicOp.LOAD
