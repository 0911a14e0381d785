"""The blocks of a function, and orders on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.operands import used_ids

Graph = Mapping[int, Sequence[int]]

TERMINATORS = frozenset(
    {
        Op.Branch,
        Op.BranchConditional,
        Op.Switch,
        Op.Return,
        Op.ReturnValue,
        Op.Unreachable,
        Op.Kill,
        Op.TerminateInvocation,
        Op.TerminateRayKHR,
        Op.IgnoreIntersectionKHR,
        Op.EmitMeshTasksEXT,
        Op.AbortKHR,
    }
)


def blocks(function: Sequence[Instruction]) -> dict[int, Sequence[Instruction]]:
    """Each block by label, in order, from its OpLabel to its terminator."""
    found, start = {}, 0
    for index, inst in enumerate(function):
        if inst.op == Op.Label:
            start = index
        elif inst.op in TERMINATORS:
            found[function[start].id] = function[start : index + 1]
    return found


def targets(terminator: Instruction, module: Module) -> Sequence[int]:
    """The labels that a terminator branches to. A switch's default is first."""
    if terminator.op == Op.Branch:
        return terminator.args
    if terminator.op == Op.BranchConditional:
        return terminator.args[1:3]
    return used_ids(terminator, module)[1:] if terminator.op == Op.Switch else ()


def predecessors(graph: Graph) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {node: [] for node in graph}
    for node, successors in graph.items():
        for successor in dict.fromkeys(successors):
            found[successor].append(node)
    return found


def reverse_postorder(graph: Graph, root: int) -> list[int]:
    """The nodes that `root` reaches, each before its successors except along back edges."""
    order, seen, stack = [], {root}, [(root, iter(graph[root]))]
    while stack:
        for successor in stack[-1][1]:
            if successor not in seen:
                seen.add(successor)
                stack.append((successor, iter(graph[successor])))
                break
        else:
            order.append(stack.pop()[0])
    return order[::-1]
