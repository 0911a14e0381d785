"""Barriers and fences. WGSL has only barriers, at which a whole workgroup or subgroup waits."""

from __future__ import annotations

from scry._compiler.ir.analysis.accesses import accesses, observes
from scry._compiler.ir.analysis.cooperation import is_subgroup_barrier, is_workgroup_barrier
from scry._compiler.ir.nodes import Atomic, Barrier, Body, Compute, Function, bodies, walk
from scry._compiler.ir.operations import Scope, Space

FENCE = "textureBarrier();"


class Barriers:
    """A fence orders nothing by itself: only with a barrier, or an access that sees another's."""

    def __init__(self, function: Function) -> None:
        statements = list(walk(function.body))
        barriers = [each for each in statements if isinstance(each, Barrier)]
        fences = [barrier for barrier in barriers if barrier.execution is None]
        self._fenced_spaces = frozenset(space for fence in fences for space in fence.spaces)
        self._observed = any(map(observes, accesses(function.body)))
        self._absorbed: set[Barrier] = set()
        for body in (function.body, *(body for each in statements for body in bodies(each))):
            self._absorb(body)
        self.between_lanes = any(map(is_subgroup_barrier, barriers))
        """naga's subgroupBarrier() orders no memory, so the accesses themselves must be atomic."""

    def lines(self, barrier: Barrier) -> list[str]:
        if barrier.execution is None:
            return [FENCE] * (self._observed and barrier not in self._absorbed)
        if barrier.execution is Scope.SUBGROUP:
            return ["subgroupBarrier();"]
        spaces = barrier.spaces | self._fenced_spaces
        workgroup = Space.WORKGROUP in spaces or not spaces
        return ["storageBarrier();"] * (Space.BUFFER in spaces) + [
            "workgroupBarrier();"
        ] * workgroup

    def around(self, atomic: Atomic) -> tuple[list[str], list[str]]:
        """The fences before and after an atomic that make it a release or an acquire."""
        fence = [FENCE] * self._observed
        return fence * atomic.order.releases, fence * atomic.order.acquires

    def _absorb(self, body: Body) -> None:
        """Note the fences that stand right beside a workgroup's barrier, which does their job."""
        run: list[Barrier] = []
        for statement in (*body, None):
            if isinstance(statement, Barrier):
                run.append(statement)
            elif run and not isinstance(statement, Compute):
                if any(map(is_workgroup_barrier, run)):
                    self._absorbed.update(run)
                run = []
