"""Drop the requests to unroll loops that would grow too large. Drivers obey them at any cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from scry._compiler.spirv.analysis.cfg import blocks, targets
from scry._compiler.spirv.analysis.inlining import callees_first
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import LoopControl, Op
from scry._compiler.spirv.scalars import OPERATIONS, Scalar, constant_bits, evaluate

MOST_TRIPS = 256
"""Of one unrolled loop. No GPU has more registers, and compilers slow with its square."""
_MOST_GROWTH = 200_000  # In instructions, of the whole module.
_MOST_GROWTH_IN_SOFTWARE = 10_000
_DEEPEST_VALUE = 32


class _Loop(NamedTuple):
    header: int
    merge: int
    blocks: frozenset[int]


def limit_unrolling(module: Module, *, software: bool) -> Module:
    """Keep the hints of the innermost loops of a frozen, pruned module, up to a budget.

    Where a loop's length can't be worked out here, a GPU's driver gets the hint. A software
    driver doesn't, since it gains little and may know more.
    """
    if not any(map(_is_hinted, module.instructions)):
        return module
    planner = _Planner(module, unknown=None if software else 1)
    budget = largest = _MOST_GROWTH_IN_SOFTWARE if software else _MOST_GROWTH
    plain, _ = planner.plan(0)
    while (plan := planner.plan(largest))[0] > plain + budget:
        largest //= 2

    code, label = [], 0
    for inst in module.instructions:
        label = inst.id if inst.op == Op.Label else label
        if _is_hinted(inst) and label not in plan[1]:
            inst = inst._replace(args=(*inst.args[:2], LoopControl.None_))
        code.append(inst)
    return module.replace(code)


def _is_hinted(inst: Instruction) -> bool:
    return inst.op == Op.LoopMerge and bool(inst.args[2] & LoopControl.Unroll)


class _Planner:
    def __init__(self, module: Module, unknown: int | None) -> None:
        self._module = module
        self._blocks = {each: blocks(module.functions[each]) for each in callees_first(module)}
        self._stores: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """For a variable, the block and the value of each store to it."""
        self._loops: dict[int, list[tuple[_Loop, int]]] = {}
        """Each function's hinted loops that may be unrolled, inner ones first, with their trips."""
        for body in self._blocks.values():
            for label, code in body.items():
                for inst in code:
                    if inst.op == Op.Store:
                        self._stores[inst.args[0]].append((label, inst.args[1]))
        for function, body in self._blocks.items():
            loops = sorted(self._hinted(body), key=lambda loop: len(loop.blocks))
            counts = (self._trips(body, loop) or unknown for loop in loops)
            self._loops[function] = [
                (loop, trips)
                for loop, trips in zip(loops, counts, strict=True)
                if trips and trips <= MOST_TRIPS
            ]

    def plan(self, largest: int) -> tuple[int, set[int]]:
        """The module's size if no loop unrolls to more than `largest`, and the loops that do."""
        totals: dict[int, int] = {}
        unrolled = set()
        for function, body in self._blocks.items():
            sizes = {
                label: len(code) + sum(totals[i.args[0]] for i in code if i.op == Op.FunctionCall)
                for label, code in body.items()
            }
            for loop, trips in self._loops[function]:
                size = sum(sizes[label] for label in loop.blocks)
                if size * trips <= largest:
                    sizes[loop.header] += size * (trips - 1)
                    unrolled.add(loop.header)
            totals[function] = sum(sizes.values())
        return max(totals.values()), unrolled

    def _hinted(self, body: dict[int, Sequence[Instruction]]) -> Iterator[_Loop]:
        for header, code in body.items():
            if _is_hinted(code[-2]):
                merge = code[-2].args[0]
                seen, pending = {header, merge}, [header]
                while pending:
                    fresh = set(targets(body[pending.pop()][-1], self._module)) - seen
                    seen |= fresh
                    pending += fresh
                yield _Loop(header, merge, frozenset(seen - {merge}))

    def _trips(self, body: dict[int, Sequence[Instruction]], loop: _Loop) -> int | None:
        """Found by running the loop's counter, which stops just past `MOST_TRIPS`."""
        exits = (body[label][-1] for label in loop.blocks)
        counts = [
            self._count(loop, branch)
            for branch in exits
            if branch.op == Op.BranchConditional and loop.merge in branch.args[1:3]
        ]
        return min(filter(None, counts), default=None)

    def _count(self, loop: _Loop, branch: Instruction) -> int | None:
        test = self._module.defs[branch.args[0]]
        for operand in test.args if test.op in OPERATIONS else ():
            counter, start, step = self._counter(loop, operand)
            value = self._value(start, {}) if counter else None
            for trips in range(MOST_TRIPS + 1):
                passed = None if value is None else self._value(test.id, {counter: value})
                if passed is None:
                    break
                if branch.args[1 if passed else 2] == loop.merge:
                    return max(trips, 1)
                value = self._value(step, {counter: value})
            else:
                return MOST_TRIPS + 1
        return None

    def _counter(self, loop: _Loop, value: int) -> tuple[int, int, int]:
        """The variable or phi that `value` reads, and its first and next values. Or zeros."""
        inst = self._module.defs[value]
        if inst.op == Op.Phi:
            counter, sources = value, list(zip(inst.args[1::2], inst.args[::2], strict=True))
        elif inst.op == Op.Load:
            counter, sources = inst.args[0], self._stores[inst.args[0]]
        else:
            return 0, 0, 0
        inside = [each for label, each in sources if label in loop.blocks]
        outside = [each for label, each in sources if label not in loop.blocks]
        return (counter, outside[0], inside[0]) if len(inside) == len(outside) == 1 else (0, 0, 0)

    def _value(self, value: int, known: dict[int, int | None], depth: int = 0) -> int | None:
        """The bits of a scalar that follows from constants and from what is `known`."""
        if value not in known:
            known[value] = (
                None if depth > _DEEPEST_VALUE else self._compute(value, known, depth + 1)
            )
        return known[value]

    def _compute(self, value: int, known: dict[int, int | None], depth: int) -> int | None:
        defs = self._module.defs
        op, type_id, _, args = defs[value]
        if op == Op.Variable and len(self._stores[value]) == 1:
            return self._value(self._stores[value][0][1], known, depth)
        if defs[type_id].op not in (Op.TypeInt, Op.TypeBool):
            return None
        if op in (Op.Constant, Op.ConstantNull, Op.ConstantTrue, Op.ConstantFalse):
            return constant_bits(defs[value])
        if op in (Op.Load, Op.Bitcast, Op.CopyObject):
            return self._value(args[0], known, depth)
        if op in OPERATIONS:
            arguments = [
                (Scalar.of(defs[defs[each].type]), bits)
                for each in args
                if (bits := self._value(each, known, depth)) is not None
            ]
            with suppress(ZeroDivisionError):
                if len(arguments) == len(args):
                    return evaluate(op, Scalar.of(defs[type_id]), arguments)
        return None
