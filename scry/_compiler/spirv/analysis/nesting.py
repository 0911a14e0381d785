"""Ways of nesting control flow that Mesa's drivers get wrong, and say nothing of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scry._compiler.spirv.analysis.cfg import blocks, reverse_postorder, targets
from scry._compiler.spirv.analysis.inlining import callees_first
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Op
from scry.errors import UnsupportedError

_MAX_DEPTH = 79


class _Depth(NamedTuple):
    branches: int = 0
    loops: int = 0

    def plus(self, branches: int, loops: int) -> _Depth:
        return _Depth(self.branches + branches, self.loops + loops)


def check_depth(module: Module, kernel: str, device: str, *, reserved: int = 0) -> None:
    """Lavapipe inlines every call, and has stacks of fixed size for branches and for loops.

    `reserved` levels are left for a translation that comes between this and the driver.
    """
    depth, most = _depth_of(module), _MAX_DEPTH - reserved
    if depth > most:
        raise UnsupportedError(
            f"{kernel} nests control flow {depth} deep, but the limit on {device}, a software "
            f"driver, is {most}. Each `else if`, early return and `continue` is a level. "
            "Use a switch, or another device."
        )


def continues_across_switches(module: Module) -> bool:
    """Whether a `continue` leaves two switches at once. Mesa may then leave only the inner one."""
    for code in module.functions.values():
        if sum(inst.op == Op.Switch for inst in code) < 2:
            continue
        body = blocks(code)
        graph, entry = _graph(module, body), next(iter(body))
        around = {entry: (0, 0)}  # The loop's continue target, and the switches within that loop.
        for label in reverse_postorder(graph, entry):
            block, (target, switches) = body[label], around[label]
            is_switch = block[-1].op == Op.Switch
            if switches + is_switch > 1 and target in targets(block[-1], module):
                return True
            if merges := _merges(block):
                around[merges[0]] = target, switches
                switches += is_switch
                target, switches = (merges[1], 0) if merges[1:] else (target, switches)
            for successor in graph[label]:
                around.setdefault(successor, (target, switches))
    return False


def _graph(module: Module, body: Mapping[int, Sequence[Instruction]]) -> dict[int, list[int]]:
    """As a first successor, each merge block comes after all the blocks that it closes."""
    return {label: [*_merges(block), *targets(block[-1], module)] for label, block in body.items()}


def _depth_of(module: Module) -> int:
    depths: dict[int, _Depth] = {}
    for function in callees_first(module):
        depths[function] = _deepest(module, module.functions[function], depths)
    return max(depths[module.entry_points[0].function])


def _deepest(module: Module, code: Sequence[Instruction], callees: Mapping[int, _Depth]) -> _Depth:
    body = blocks(code)
    graph, entry = _graph(module, body), next(iter(body))
    depths, reached = {entry: _Depth()}, []
    headers: dict[int, tuple[bool, int, int]] = {}  # By merge block: a loop?, and the two counts.
    continue_targets: set[int] = set()
    returns = continues = 0
    for label in reverse_postorder(graph, entry):
        block, depth = body[label], depths[label]
        if label in headers:
            is_loop, returns_before, continues_before = headers[label]
            continues = continues_before if is_loop else continues
            # What a continue or return skips is put in a branch. In a loop, a return is a break.
            if continues > continues_before or (returns > returns_before and not depth.loops):
                depth = depth.plus(1, 0)
        reached.append(depth)
        reached += (depth.plus(*callees[i.args[0]]) for i in block if i.op == Op.FunctionCall)
        if merges := _merges(block):
            is_loop = block[-2].op == Op.LoopMerge
            depths[merges[0]], headers[merges[0]] = depth, (is_loop, returns, continues)
            continue_targets.update(merges[1:])
            depth = depth.plus(0, 1) if is_loop else depth.plus(1, 0)
        returns += block[-1].op in (Op.Return, Op.ReturnValue)
        continues += not continue_targets.isdisjoint(targets(block[-1], module))
        for successor in graph[label]:
            depths.setdefault(successor, depth)
    return _Depth(*map(max, zip(*reached, strict=True)))


def _merges(block: Sequence[Instruction]) -> Sequence[int]:
    """A header's merge block, and for a loop its continue target."""
    op, _, _, args = block[-2]
    return args[:2] if op == Op.LoopMerge else args[:1] if op == Op.SelectionMerge else ()
