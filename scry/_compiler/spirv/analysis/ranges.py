"""Upper bounds on indexes, so that those which are surely in range need no clamp.

A clamp on `tile[lane * 8 + i]` would stop a driver from merging eight loads into two. So this
follows the built-ins that the workgroup size limits, through arithmetic, local variables and the
conditions of loops and branches. A bound is on the unsigned value of a 32-bit integer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from scry._compiler.spirv.analysis.cfg import blocks, predecessors, reverse_postorder, targets
from scry._compiler.spirv.constants import local_size
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import GLSL, BuiltIn, Decoration, Op
from scry._compiler.spirv.operands import GLSL_SET, imports, non_semantic_sets, used_ids

UNBOUNDED = 0xFFFFFFFF
CHAINS = frozenset(
    {Op.AccessChain, Op.InBoundsAccessChain, Op.PtrAccessChain, Op.InBoundsPtrAccessChain}
)
DYNAMIC_COMPONENTS = frozenset({Op.VectorExtractDynamic, Op.VectorInsertDynamic})
REMAINDERS = frozenset({Op.SRem, Op.SMod})
INT_MAX = 0x7FFFFFFF
_MAX_SUBGROUP_SIZE = 128
_STEPS_PER_INSTRUCTION = 200  # Keeps the work linear: past it, a function gets no proofs.
_MAX_FACTS = 128  # Only the newest are carried from block to block.
_GUESSING_ROUNDS = 2

Facts = dict[int, int]  # Bounds that hold at one place, on variables' contents and on values.
Loads = dict[int, set[int]]  # For a variable, the values that equal its content at one place.


def _fill(bound: int) -> int:
    return (1 << bound.bit_length()) - 1


# Opcode: the result's bound from its operands' bounds.
_RULES: dict[int, Callable[..., int]] = {
    Op.IAdd: lambda a, b: a + b,
    Op.IMul: lambda a, b: a * b,
    Op.BitwiseAnd: min,
    Op.BitwiseOr: lambda a, b: min(a + b, _fill(a | b)),
    Op.BitwiseXor: lambda a, b: min(a + b, _fill(a | b)),
    Op.ShiftLeftLogical: lambda a, b: a << b if b < 32 else UNBOUNDED,
    Op.Select: lambda _, a, b: max(a, b),
    Op.Bitcast: lambda a: a,
    Op.CopyObject: lambda a: a,
}
# The same, where the second operand is a constant from 1 to INT_MAX.
_RULES_BY_CONSTANT: dict[int, Callable[[int, int], int]] = {
    Op.UDiv: lambda a, b: a // b,
    Op.UMod: lambda a, b: min(a, b - 1),
    Op.SDiv: lambda a, b: a // b if a <= INT_MAX else UNBOUNDED,
    Op.SMod: lambda a, b: min(a, b - 1) if a <= INT_MAX else UNBOUNDED,
    Op.SRem: lambda a, b: min(a, b - 1) if a <= INT_MAX else UNBOUNDED,
    Op.ShiftRightLogical: lambda a, b: a >> b if b < 32 else UNBOUNDED,
    Op.ShiftRightArithmetic: lambda a, b: a >> b if b < 32 and a <= INT_MAX else UNBOUNDED,
}
# Opcode: whether it is signed, whether true means first below second, and whether strictly.
_COMPARISONS = {
    Op.ULessThan: (False, True, True),
    Op.ULessThanEqual: (False, True, False),
    Op.UGreaterThan: (False, False, True),
    Op.UGreaterThanEqual: (False, False, False),
    Op.SLessThan: (True, True, True),
    Op.SLessThanEqual: (True, True, False),
    Op.SGreaterThan: (True, False, True),
    Op.SGreaterThanEqual: (True, False, False),
}


class Ranges:
    """What is known of a frozen, pruned module's integers before any function runs."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.words = {i.id: bool(i.args[1]) for i in module.find(Op.TypeInt) if i.args[0] == 32}
        """The 32-bit integer types, and whether each is signed."""
        self.constants = {i.id: i.args[0] for i in module.find(Op.Constant) if i.type in self.words}
        self.glsl = {key for key, name in imports(module).items() if name == GLSL_SET}
        self.notes = non_semantic_sets(module)
        size = local_size(module)
        limits = {
            BuiltIn.LocalInvocationId: tuple(axis - 1 for axis in size),
            BuiltIn.LocalInvocationIndex: (math.prod(size) - 1,),
            BuiltIn.SubgroupLocalInvocationId: (_MAX_SUBGROUP_SIZE - 1,),
        }
        self.built_ins: dict[int, tuple[int, ...]] = {}
        """The bound on each component of the variables that hold such built-ins."""
        for variable in module.find(Op.Variable):
            built_in = module.decorations(variable.id).get(Decoration.BuiltIn)
            if built_in and built_in[0] in limits:
                self.built_ins[variable.id] = limits[built_in[0]]

    def of_operands(self, function: Sequence[Instruction]) -> dict[int, tuple[int, ...]]:
        """For access chains, dynamic components, remainders and UMins: a bound on each `args`."""
        walk = _Walk(self, function)
        for _ in range(_GUESSING_ROUNDS):
            if not walk.run():
                return walk.found
        walk.hopeful.clear()
        walk.run()
        return walk.found


class _Walk:
    """One pass over a function's blocks. A loop forgets the variables that it stores to.

    A signed counter is guessed to stay non-negative, and the guess is checked at the back edge.
    """

    def __init__(self, ranges: Ranges, function: Sequence[Instruction]) -> None:
        self.ranges = ranges
        self.defs = ranges.module.defs
        self.blocks = blocks(function)
        self.graph = {key: targets(code[-1], ranges.module) for key, code in self.blocks.items()}
        self.order = reverse_postorder(self.graph, next(iter(self.blocks)))
        self.position = {label: at for at, label in enumerate(self.order)}
        self.sources = predecessors({label: self.graph[label] for label in self.order})
        self.variables = self._plain_variables(function)
        self.stores = {
            label: self.variables & {inst.args[0] for inst in code if inst.op == Op.Store}
            for label, code in self.blocks.items()
        }
        self.hopeful = {each for each in self.variables if ranges.words[self._pointee(each)]}
        self.hopeful |= self.variables & self._compared_as_signed(function)
        self.steps = _STEPS_PER_INSTRUCTION * len(function)
        self.found: dict[int, tuple[int, ...]] = {}
        self.values: dict[int, int] = {}
        self.lanes: dict[int, tuple[int, ...]] = {}

    def run(self) -> bool:
        """Fill `found`. Says whether a guess failed, so that it has to run again."""
        self.found, self.values, self.lanes = {}, {}, {}
        arriving: dict[int, Facts] = {self.order[0]: {}}
        guesses: dict[int, set[int]] = {}
        failed: set[int] = set()
        for label in self.order:
            facts = arriving.pop(label)
            guesses[label] = self._enter(label, facts)
            loaded = self._run_block(self.blocks[label], facts)
            if len(facts) > _MAX_FACTS:
                facts = dict(list(facts.items())[-_MAX_FACTS:])
            terminator = self.blocks[label][-1]
            for edge, target in enumerate(self.graph[label]):
                self.steps -= len(facts)
                if self.steps < 0:
                    self.found = {}
                    return False
                known = dict(facts)
                if terminator.op == Op.BranchConditional:
                    self._assume(terminator.args[0], edge == 0, known, loaded)
                if target in guesses:
                    failed |= {v for v in guesses[target] if known.get(v, UNBOUNDED) > INT_MAX}
                elif target in arriving:
                    other = arriving[target]
                    arriving[target] = {k: max(b, other[k]) for k, b in known.items() if k in other}
                else:
                    arriving[target] = known
        self.hopeful -= failed
        return bool(failed)

    def _pointee(self, variable: int) -> int:
        return self.defs[self.defs[variable].type].args[1]

    def _compared_as_signed(self, function: Sequence[Instruction]) -> set[int]:
        """In a module written from the IR, only its uses tell that a variable has a sign."""
        tests = (inst for inst in function if _COMPARISONS.get(inst.op, (False,))[0])
        sides = (self.defs[side] for test in tests for side in test.args)
        return {side.args[0] for side in sides if side.op == Op.Load}

    def _plain_variables(self, function: Sequence[Instruction]) -> set[int]:
        """The local integers that are only ever loaded and stored, so nothing else changes them."""
        found = set()
        for inst in function:
            op, _, result, args = inst
            if op == Op.Variable:
                if self._pointee(result) in self.ranges.words:
                    found.add(result)
            elif op == Op.Store:
                found.discard(args[1])
            elif op == Op.Load or (op == Op.ExtInst and args[0] in self.ranges.notes):
                continue
            elif not found.isdisjoint(args):
                found.difference_update(used_ids(inst, self.ranges.module))
        return found

    def _enter(self, label: int, facts: Facts) -> set[int]:
        """Forget what the loop that `label` heads, if any, changes. Gives the guesses made."""
        pending = [s for s in self.sources[label] if self.position[s] >= self.position[label]]
        if not pending:
            return set()
        loop = {label}
        while pending:
            block = pending.pop()
            if block not in loop:
                loop.add(block)
                pending += self.sources[block]
        self.steps -= sum(1 + len(self.stores[block]) for block in loop)
        guessed = set()
        for variable in set().union(*(self.stores[block] for block in loop)):
            if facts.pop(variable, UNBOUNDED) <= INT_MAX and variable in self.hopeful:
                facts[variable] = INT_MAX
                guessed.add(variable)
        return guessed

    def _run_block(self, code: Sequence[Instruction], facts: Facts) -> Loads:
        """Update `facts`, and give the loads that still hold at the end of the block."""
        loaded: Loads = {}
        words, built_ins = self.ranges.words, self.ranges.built_ins
        for inst in code:
            op, type_id, result, args = inst
            if op == Op.Load:
                if args[0] in self.variables:
                    self.values[result] = facts.get(args[0], UNBOUNDED)
                    loaded.setdefault(args[0], set()).add(result)
                elif lanes := built_ins.get(args[0]) or self.lanes.get(args[0]):
                    self.lanes[result] = lanes
                    self.values[result] = max(lanes) if type_id in words else UNBOUNDED
            elif op == Op.Store:
                if args[0] in self.variables:
                    facts.pop(args[0], None)
                    loaded.pop(args[0], None)
                    if (bound := self._bound(args[1], facts)) < UNBOUNDED:
                        facts[args[0]] = bound
            elif op in CHAINS or op in DYNAMIC_COMPONENTS:
                self.found[result] = tuple(self._bound(each, facts) for each in args)
                if args[0] in built_ins and len(args) == 2:
                    self.lanes[result] = built_ins[args[0]][: self.found[result][1] + 1]
                    if args[1] in self.ranges.constants:
                        self.lanes[result] = self.lanes[result][-1:]
            elif type_id in words:
                if op in REMAINDERS or self._is_minimum(inst):
                    self.found[result] = tuple(self._bound(each, facts) for each in args)
                self.values[result] = min(self._compute(inst, facts), UNBOUNDED)
            elif op == Op.Variable and result in self.variables and len(args) > 1:
                facts[result] = self._bound(args[1], facts)
        return loaded

    def _bound(self, value: int, facts: Facts) -> int:
        if value in self.ranges.constants:
            return self.ranges.constants[value]
        if value in self.variables:
            return UNBOUNDED
        return min(self.values.get(value, UNBOUNDED), facts.get(value, UNBOUNDED))

    def _compute(self, inst: Instruction, facts: Facts) -> int:
        op, _, _, args = inst
        if op in _RULES:
            return _RULES[op](*(self._bound(each, facts) for each in args))
        if op in _RULES_BY_CONSTANT and 0 < self.ranges.constants.get(args[1], 0) <= INT_MAX:
            return _RULES_BY_CONSTANT[op](*(self._bound(each, facts) for each in args))
        if op == Op.CompositeExtract and args[0] in self.lanes:
            return self.lanes[args[0]][args[1]]
        if self._is_minimum(inst):
            return min(self._bound(each, facts) for each in args[2:])
        return UNBOUNDED

    def _is_minimum(self, inst: Instruction) -> bool:
        op, _, _, args = inst
        return op == Op.ExtInst and args[0] in self.ranges.glsl and args[1] == GLSL.UMin

    def _assume(self, condition: int, holds: bool, facts: Facts, loaded: Loads) -> None:
        """Add what follows from a condition being true, or false."""
        pending = [(condition, holds)]
        while pending and self.steps > 0:
            self.steps -= 1
            condition, holds = pending.pop()
            inst = self.defs[condition]
            if inst.op == Op.LogicalNot:
                pending.append((inst.args[0], not holds))
            elif inst.op == (Op.LogicalAnd if holds else Op.LogicalOr):
                pending += ((side, holds) for side in reversed(inst.args))
            elif inst.op in _COMPARISONS and self.defs[inst.args[0]].type in self.ranges.words:
                self._compare(inst, holds, facts, loaded)

    def _compare(self, inst: Instruction, holds: bool, facts: Facts, loaded: Loads) -> None:
        signed, ascending, strict = _COMPARISONS[inst.op]
        low, high = inst.args if ascending == holds else inst.args[::-1]
        bound = self._bound(high, facts)
        if signed:
            if self._bound(low, facts) > INT_MAX:
                return
            bound = min(bound, INT_MAX)
        facts[low] = min(self._bound(low, facts), max(bound - (strict == holds), 0))
        source = self.defs[low]
        if source.op == Op.Load and low in loaded.get(source.args[0], ()):
            facts[source.args[0]] = min(facts[low], facts.get(source.args[0], UNBOUNDED))
