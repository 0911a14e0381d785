"""The statements that invocations do together."""

from __future__ import annotations

from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import Scope


def is_workgroup_barrier(statement: n.Statement) -> bool:
    return isinstance(statement, n.Barrier) and statement.execution is Scope.WORKGROUP


def is_subgroup_barrier(statement: n.Statement) -> bool:
    return isinstance(statement, n.Barrier) and statement.execution is Scope.SUBGROUP


def involves_subgroup(statement: n.Statement) -> bool:
    """Whether it matters which invocations make up a subgroup."""
    return isinstance(statement, n.Subgroup) or is_subgroup_barrier(statement)
