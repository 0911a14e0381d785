"""Makes fences no wider than they need be, and joins them to the barriers beside them.

GLSL's usual `memoryBarrierShared(); barrier();` becomes one barrier, with no fence for the device.
"""

from __future__ import annotations

from dataclasses import replace

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.cooperation import is_workgroup_barrier
from scry._compiler.ir.operations import Scope, Space
from scry._compiler.ir.passes.rewriting import rewrite_bodies


def merge_fences(function: n.Function) -> n.Function:
    return rewrite_bodies(function, _merge)


def _merge(body: n.Body) -> n.Body:
    merged = [_narrowed(s) if isinstance(s, n.Barrier) else s for s in body]
    fences = {at: s for at, s in enumerate(merged) if isinstance(s, n.Barrier) and _is_local(s)}
    joined = set()
    for at, fence in fences.items():
        for beside in (at - 1, at + 1):
            barrier = merged[beside] if 0 <= beside < len(merged) else None
            if isinstance(barrier, n.Barrier) and is_workgroup_barrier(barrier):
                merged[beside] = _with_fence(barrier, fence)
                joined.add(at)
    return tuple(s for at, s in enumerate(merged) if at not in joined)


def _narrowed(s: n.Barrier) -> n.Barrier:
    """Other workgroups can't see workgroup memory at all."""
    private = s.memory is Scope.DEVICE and Space.BUFFER not in s.spaces
    return replace(s, memory=Scope.WORKGROUP) if private else s


def _is_local(s: n.Barrier) -> bool:
    """Whether it is a fence alone, for no more than a workgroup."""
    return s.execution is None and s.memory in (Scope.SUBGROUP, Scope.WORKGROUP)


def _with_fence(barrier: n.Barrier, fence: n.Barrier) -> n.Barrier:
    memory = Scope.DEVICE if barrier.memory is Scope.DEVICE else Scope.WORKGROUP
    return replace(barrier, memory=memory, spaces=barrier.spaces | fence.spaces)
