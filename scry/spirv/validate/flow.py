"""A function's control flow: dominance, and the rules of structured constructs."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace

from scry.spirv import cfg
from scry.spirv.module import Instruction
from scry.spirv.names import Op
from scry.spirv.operands import EXT_INSTS, fault, used_ids
from scry.spirv.validate import limits
from scry.spirv.validate.context import Context
from scry.spirv.validate.structure import MERGES

Blocks = dict[int, Sequence[Instruction]]


class _Dominators:
    """The dominator tree of the blocks that the first one reaches."""

    def __init__(self, graph: cfg.Graph, blocks: Blocks) -> None:
        self.order = cfg.reverse_postorder(graph, next(iter(graph)))
        self.position = {label: at for at, label in enumerate(self.order)}
        sources = cfg.predecessors({label: graph[label] for label in self.order})
        self.parent: dict[int, int] = {}
        for label in self.order[1:]:
            earlier = [s for s in sources[label] if self.position[s] < self.position[label]]
            self.parent[label] = self._common(earlier)

        # Number the tree so that each block's descendants are a range.
        size = dict.fromkeys(self.order, 1)
        for label in reversed(self.order[1:]):
            size[self.parent[label]] += size[label]
        self._range = {self.order[0]: range(len(self.order))}
        free = {self.order[0]: 1}
        for label in self.order[1:]:
            start = free[self.parent[label]]
            free[self.parent[label]] += size[label]
            self._range[label], free[label] = range(start, start + size[label]), start + 1

        # One pass is exact only if each loop has one way in.
        for label in self.order:
            for source in sources[label]:
                if self.is_back_edge(source, label) and not self.dominates(label, source):
                    raise fault(blocks[source][-1], "makes a loop that has two ways in")

    def dominates(self, one: int, other: int) -> bool:
        return one in self._range and self._range[other].start in self._range[one]

    def is_back_edge(self, source: int, target: int) -> bool:
        return self.position[target] <= self.position[source]

    def _common(self, labels: list[int]) -> int:
        heap = sorted(-self.position[label] for label in labels)
        seen = set(heap)
        while len(heap) > 1:
            above = -self.position[self.parent[self.order[-heapq.heappop(heap)]]]
            if above not in seen:
                seen.add(above)
                heapq.heappush(heap, above)
        return self.order[-heap[0]]


def check_flow(context: Context, function: Sequence[Instruction]) -> None:
    blocks = cfg.blocks(function)
    graph = {label: cfg.targets(code[-1], context.module) for label, code in blocks.items()}
    declared = {label: _declared(code) for label, code in blocks.items()}
    first = next(iter(blocks))
    for label, code in blocks.items():
        for inst, targets in ((code[-1], graph[label]), (code[-2], declared[label])):
            for target in targets:
                if target not in blocks or target == first:
                    raise fault(inst, f"leads to %{target}, not to a later block of its function")

    tree = _Dominators(graph, blocks)
    written = {label: at for at, label in enumerate(blocks)}
    for label, parent in tree.parent.items():
        if written[parent] > written[label]:
            raise fault(blocks[label][0], "comes before a block that dominates it")
    _check_uses(context, function, blocks, cfg.predecessors(graph), tree)
    structural = {label: (*declared[label], *graph[label]) for label in blocks}
    _Constructs(blocks, graph, _Dominators(structural, blocks)).check()


def _declared(code: Sequence[Instruction]) -> tuple[int, ...]:
    """A header's merge block, and then its continue target if it is a loop's."""
    merge = code[-2]
    return merge.args[: 1 + (merge.op == Op.LoopMerge)] if merge.op in MERGES else ()


def _check_uses(
    context: Context,
    function: Sequence[Instruction],
    blocks: Blocks,
    sources: cfg.Graph,
    tree: _Dominators,
) -> None:
    """Each value is global, or defined in a block that dominates its uses."""
    home = {inst.id: tree.order[0] for inst in function if inst.op == Op.FunctionParameter}
    home |= {inst.id: label for label, code in blocks.items() for inst in code[1:] if inst.id}
    variables = context.globals_used[function[0].id] = set()
    for label, code in blocks.items():
        for inst in code:
            if inst.op == Op.Phi:
                if sorted(inst.args[1::2]) != sorted(sources[label]):
                    raise fault(inst, "needs one value for each block that branches to its own")
                uses = list(zip(inst.args[::2], inst.args[1::2], strict=True))
            elif inst.op in EXT_INSTS and inst.args[0] in context.notes:
                continue
            else:
                uses = [(used, label) for used in used_ids(inst, context.module)]
            for used, place in uses:
                if used in home:
                    if place in tree.position and not tree.dominates(home[used], place):
                        raise fault(inst, f"uses %{used} where its definition may not have run")
                elif used not in context.global_ids and used not in blocks:
                    raise fault(inst, f"uses %{used}, which belongs to another function")
                elif context.defs[used].op == Op.Variable:
                    variables.add(used)


@dataclass(eq=False)
class _Construct:
    """`kind` is "function", "selection", "switch", "case", "loop" or "continue"."""

    kind: str
    header: int = 0
    merge: int = 0
    depth: int = 0
    loop: tuple[int, ...] = ()
    """The merge block and the continue target of the innermost loop."""
    switch: int = 0
    """The merge block of the innermost switch inside that loop."""
    continuing: bool = False
    """Whether this is, or lies in, a continue construct."""


class _Constructs:
    """Finds the innermost construct of each block, and checks each branch against it."""

    def __init__(self, blocks: Blocks, graph: cfg.Graph, tree: _Dominators) -> None:
        self.blocks = blocks
        self.graph = graph
        self.tree = tree
        self.cases = {
            label: set(graph[label]) for label in tree.order if blocks[label][-1].op == Op.Switch
        }
        self.outer = {tree.order[0]: _Construct("function")}
        self.inner: dict[int, _Construct] = {}
        """The same as `outer`, except that a header is inside its own construct."""
        self.latches: dict[int, int] = {}
        self.falls_to: dict[_Construct, int] = {}
        self.falls_from: dict[int, _Construct] = {}

    def check(self) -> None:
        for label in self.tree.order:
            if label in self.tree.parent:
                self.outer[label] = self._place(label)
            self.inner[label] = self._open(label)
        seen: set[int] = set()
        for label in self.tree.order:
            code = self.blocks[label]
            seen.update(_declared(code))
            self._check_terminator(label, len(set(self.graph[label]) - seen))
            if code[-1].op != Op.Branch or code[-2].op == Op.LoopMerge:
                seen.update(self.graph[label])
            if code[-2].op == Op.LoopMerge:
                seen.add(label)
        for label in self.tree.order:
            if self.blocks[label][-2].op == Op.LoopMerge and label not in self.latches:
                raise fault(self.blocks[label][-2], "heads a loop that has no back edge")

    def _is_case(self, header: int, label: int) -> bool:
        return label in self.cases.get(header, ())

    def _place(self, label: int) -> _Construct:
        parent = self.tree.parent[label]
        declared, around = _declared(self.blocks[parent]), self.inner[parent]
        if declared[:1] == (label,):
            return self.outer[parent]
        if declared[1:] == (label,):
            return _Construct("continue", parent, around.merge, around.depth, continuing=True)
        if self._is_case(parent, label):
            return replace(around, kind="case")
        return around

    def _open(self, label: int) -> _Construct:
        code, around = self.blocks[label], self.outer[label]
        declared = _declared(code)
        if not declared:
            return around
        if declared[0] == label or len(set(declared)) < len(declared):
            raise fault(code[-2], "needs a merge block of its own")
        for target in declared:
            if target != label and self.tree.parent[target] != label:
                raise fault(code[-2], f"names %{target}, which can be reached from outside it")
        merge, depth = declared[0], around.depth + 1
        limits.check_limit(depth, limits.MAX_NESTING, "levels of nested control flow")
        if code[-2].op == Op.LoopMerge:
            return _Construct("loop", label, merge, depth, declared, 0, around.continuing)
        kind, switch = ("switch", merge) if label in self.cases else ("selection", around.switch)
        return _Construct(kind, label, merge, depth, around.loop, switch, around.continuing)

    def _check_terminator(self, label: int, new_targets: int) -> None:
        code, construct = self.blocks[label], self.inner[label]
        if code[-2].op != Op.SelectionMerge and (new_targets > 1 or label in self.cases):
            raise fault(code[-1], "lacks an OpSelectionMerge")
        if construct.continuing and not self.graph[label]:
            raise fault(code[-1], "leaves a loop from its continue construct")
        for target in self.graph[label]:
            if not self._may_branch(label, target):
                raise fault(code[-1], f"leads to %{target}, which structured control flow forbids")

    def _may_branch(self, label: int, target: int) -> bool:
        construct = self.inner[label]
        if self.tree.is_back_edge(label, target):
            inside = construct.kind == "continue" or construct.loop[1:] == (target,)
            only_one = self.latches.setdefault(target, label) == label
            return construct.header == target and inside and only_one
        if construct.kind == "continue" and construct.header in self.graph[label]:
            return target == construct.merge
        if self.outer[target] is construct:
            return True
        if construct.kind == "continue":
            return False
        if target in (construct.merge, construct.switch, *construct.loop):
            return True
        if not self._is_case(construct.header, target) or self.outer[target].kind != "case":
            return False
        return label == construct.header or self._may_fall(construct, target)

    def _may_fall(self, case: _Construct, target: int) -> bool:
        """A case falls through to at most one other, and is fallen into by at most one."""
        return (
            case.kind == "case"
            and self.outer[target].header == case.header
            and self.falls_to.setdefault(case, target) == target
            and self.falls_from.setdefault(target, case) is case
        )
