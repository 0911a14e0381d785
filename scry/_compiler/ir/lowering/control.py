"""Walks SPIR-V's structured control flow, inlining calls.

Each merge block and continue target becomes an IR block around the code that precedes it, and a
branch to it becomes an exit. A phi is a variable that each incoming edge assigns.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.draft import Target
from scry._compiler.ir.fold import integer
from scry._compiler.ir.lowering.context import Context, Handler
from scry._compiler.ir.lowering.pointers import MemoryPointer, RegisterPointer
from scry._compiler.ir.lowering.routines import BasicBlock
from scry._compiler.ir.lowering.shapes import Lacking
from scry._compiler.ir.lowering.watching import Watcher
from scry._compiler.ir.operations import Op, Type
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.module import Instruction

_LINES = (spv.Op.Line, spv.Op.NoLine)
_FALSE, _TRUE = integer(Type.BOOL, 0), integer(Type.BOOL, 1)


class Walker:
    """Methods that return a label give the block to go on with, or None if no lane goes on."""

    def __init__(
        self, context: Context, handlers: Mapping[int, Handler], watcher: Watcher | None
    ) -> None:
        self._watcher = watcher
        self.intercepts: dict[int, Callable[[Sequence[int]], None]] = {}
        """What stands for a call of each of these functions, given its arguments."""
        self.lasting: list[int] = []
        """The variables that those may assign."""
        self.c = context
        self.b = context.b
        self.blocks = context.routines.blocks
        self.handlers = handlers
        self.current: Instruction | None = None
        """The instruction being lowered, for messages."""
        self._targets: dict[int, Target] = {}
        self._shortcuts: dict[int, int] = {}
        self._returns: list[tuple[int, Target]] = []
        self._precise = {
            inst.args[0]
            for inst in context.module.find(spv.Op.Decorate)
            if inst.args[1] == spv.Decoration.NoContraction
        }

    def call(self, function: int, arguments: tuple[int, ...] = ()) -> bool:
        """Inline a function, and say whether it returns. Its id is the key of its result."""
        routine, b = self.c.routines[function], self.b
        for param, argument in zip(routine.params, arguments, strict=True):
            meaning = self.c.object(argument)
            if isinstance(meaning, MemoryPointer) and meaning.name == "param":  # glslang's copy.
                meaning = replace(meaning, name=self.c.module.names.get(param, "param"))
            self.c.define(param, meaning)
        if self._watcher:
            self._watcher.enter(routine.params, arguments)
        location, done = b.location, b.begin_block()
        self._returns.append((function, done))
        self._run(routine.blocks[0].label)
        self._returns.pop()
        self.c.forget(function)
        own = [inst.id for inst in routine.blocks[0].body if inst.op == spv.Op.Variable]
        for jump in done.jumps:
            for key in own:
                jump.variables.pop(key, None)
        b.location = location
        returns = b.end_block(done)
        if returns and self._watcher:
            self._watcher.leave()
        return returns

    def _run(self, label: int | None) -> None:
        seen = set()
        while label is not None:
            if label in self._targets:
                self.b.jump(self._targets[label])
                return
            if label in seen:
                raise ValueError("a cycle of blocks has no loop header")
            seen.add(label)
            block = self.blocks[label]
            if block.merge and block.merge.op == spv.Op.LoopMerge:
                label = self._loop(block, block.merge)
            else:
                label = self._block(block)

    def _block(self, block: BasicBlock) -> int | None:
        b = self.b
        b.location = block.location or b.location
        b.spend(1 + len(block.body))
        for phi in block.phis:
            self.c.define(phi, b.variables.pop(phi))
        if self._watcher:
            self._watcher.begin_block(block.phis)
        if not all(map(self._instruction, block.body)):
            return None
        self.current = block.end
        if self._watcher:
            self._watcher.before(block.end)
        if block.merge and block.merge.op == spv.Op.SelectionMerge:
            merge = block.merge.args[0]
            joins = self._early_joins(block, merge) if self.c.routines.joins_early else []
            if joins or not self._skips(merge):
                for label in (merge, *reversed(joins)):
                    self._open(label)
                self._run(self._terminator(block))
                for label in joins:
                    self._run(self._close(label))
                return self._close(merge)
        return self._terminator(block)

    def _early_joins(self, header: BasicBlock, merge: int) -> list[int]:
        """Where the two sides of an `if` meet before its merge block, earliest first."""
        stops, reach = {*self._targets, merge}, self.c.routines.reach
        if header.end.op == spv.Op.Switch or not stops.isdisjoint(header.successors):
            return []
        taken, other = (reach(label, stops) for label in header.successors)
        self.b.spend(len(taken) + len(other))
        common = {block.label for block in taken} & {block.label for block in other}
        apart = (block for block in (header, *taken, *other) if block.label not in common)
        joins = dict.fromkeys(to for block in apart for to in block.successors if to in common)
        self.b.spend(len(joins) * len(common))
        return sorted(joins, key=lambda label: -len(reach(label, stops)))

    def _instruction(self, inst: Instruction) -> bool:
        """Whether any lane gets past it."""
        self.current = inst
        if inst.op in _LINES:
            self.b.location = self.c.routines.location(inst)
            return True
        if self._watcher:
            self._watcher.before(inst)
        if inst.op == spv.Op.FunctionCall and inst.args[0] in self.intercepts:
            self.intercepts[inst.args[0]](inst.args[1:])
        elif inst.op == spv.Op.FunctionCall:
            if not self.call(inst.args[0], inst.args[1:]):
                return False
            self.c.define(inst.id, self.b.variables.pop(inst.args[0], ()))
        elif inst.op in self.handlers:
            self.b.precise = inst.id in self._precise
            meaning = self.handlers[inst.op](self.c, inst)
            self.b.precise = False
            if meaning is not None:
                self.c.define(inst.id, meaning)
        else:
            raise Lacking
        if self._watcher:
            self._watcher.after(inst, self.c.object(inst.id) if self.c.knows(inst.id) else None)
        return True

    def _terminator(self, block: BasicBlock) -> int | None:
        end = block.end
        match end.op:
            case spv.Op.Branch:
                return self._edge(block, end.args[0])
            case spv.Op.BranchConditional:
                return self._conditional(block, self.c.scalar(end.args[0]), *end.args[1:3])
            case spv.Op.Switch:
                return self._switch(block)
            case spv.Op.Return | spv.Op.ReturnValue:
                function, done = self._returns[-1]
                if end.args:
                    self.b.assign(function, self.c.get(end.args[0]))
                self.b.jump(done)
            case spv.Op.Unreachable:
                self.b.jump(self._returns[0][1])
            case _:
                raise Lacking
        return None

    def _edge(self, source: BasicBlock, label: int) -> int:
        for phi, values in self.blocks[label].phis.items():
            self.b.assign(phi, self.c.get(values[source.label]))
        return label

    def _conditional(self, block: BasicBlock, condition: n.Value, taken: int, other: int) -> int:
        if isinstance(condition, n.Const):
            return self._edge(block, taken if condition.bits else other)
        if taken == other:
            return self._edge(block, taken)
        if self._urge_to_stay(taken) > self._urge_to_stay(other):
            condition, taken, other = self.b.op(Op.NOT, condition), other, taken
        location, arm = self.b.location, self.b.begin_if(condition)
        self._run(self._edge(block, taken))
        self.b.end_if(arm)
        self.b.location = location
        return self._edge(block, other)

    def _urge_to_stay(self, label: int) -> int:
        """The side that leaves furthest goes into the arm, which keeps the main path flat."""
        target = self._targets.get(self._shortcuts.get(label, label))
        return 1 if target is None else 2 if target is self.b.frame else 0

    def _skips(self, merge: int) -> bool:
        """Whether a merge block only passes on to the innermost target, as in `else if`."""
        block = self.blocks[merge]
        if block.phis or block.merge or block.end.op != spv.Op.Branch:
            return False
        following = self._shortcuts.get(block.end.args[0], block.end.args[0])
        if self._targets.get(following) is not self.b.frame:
            return False
        if any(inst.op not in _LINES for inst in block.body):
            return False
        self._shortcuts[merge] = following
        return True

    def _open(self, label: int) -> None:
        if label in self._targets:
            raise ValueError("a block is the merge of two constructs")
        self._targets[label] = self.b.begin_block()

    def _close(self, label: int) -> int | None:
        return label if self.b.end_block(self._targets.pop(label)) else None

    def _loop(self, header: BasicBlock, inst: Instruction) -> int | None:
        merge, latch, control = inst.args[:3]
        hints = {spv.LoopControl.Unroll: True, spv.LoopControl.DontUnroll: False}
        unroll = next((hint for bit, hint in hints.items() if control & bit), None)
        lines = (self.c.routines.location(line) for line in header.body if line.op == spv.Op.Line)
        self.b.location = next(lines, header.location)
        self._open(merge)
        cycle = self.b.begin_loop(self._assigned_in(header, merge), unroll)
        self._open(header.label)  # A branch to it from here on is the back edge.
        if latch == header.label:
            self._run(self._block(header))
        else:
            self._open(latch)
            self._run(self._block(header))
            self._run(self._close(latch))
        self.b.end_loop(cycle, repeats=self._close(header.label) is not None)
        return self._close(merge)

    def _assigned_in(self, header: BasicBlock, merge: int) -> dict[int, None]:
        keys = dict.fromkeys([*header.phis, *self.lasting])
        for block in self.c.routines.reach(header.label, (merge,)):
            self.b.spend(1)
            for root in block.writes:
                if self.c.module.defs[root].op == spv.Op.FunctionParameter:
                    pointer = self.c.object(root)
                    if isinstance(pointer, RegisterPointer):
                        keys[pointer.key] = None
                elif self.c.module.defs[root].op == spv.Op.Variable:
                    keys[root] = None
        return keys

    def _switch(self, block: BasicBlock) -> int:
        """Try the cases in turn, so that nesting doesn't grow with their number."""
        b, selector, default = self.b, self.c.scalar(block.end.args[0]), block.end.args[1]
        cases = {integer(selector.type, k): to for k, to in self.c.routines.cases(block.end)}
        if isinstance(selector, n.Const):
            return self._edge(block, cases.get(selector, default))
        tests: dict[int, list[n.Value]] = {default: []}
        for literal, label in cases.items():
            tests.setdefault(label, []).append(b.op(Op.EQ, selector, literal))
        others = [test for label, some in tests.items() if label != default for test in some]
        tests[default] = [b.op(Op.NOT, self._any(others))]
        order, falls = self._case_order(block, list(tests))
        location, fell = b.location, b.new_key()
        b.assign(fell, (_FALSE,))
        for label in order:
            self._edge(block, label)
        for label in order[:-1]:
            b.location = location
            condition = self._any([*b.variables[fell], *tests[label]])
            if label in falls:
                self._open(falls[label])
            b.assign(fell, (_TRUE,))
            arm = b.begin_if(condition)
            self._run(label)
            b.end_if(arm)
            b.assign(fell, (_FALSE,))
            if label in falls:
                self._run(falls[label])
                self._close(falls[label])
        del b.variables[fell]
        return order[-1]

    def _case_order(self, block: BasicBlock, labels: list[int]) -> tuple[list[int], dict[int, int]]:
        """The labels with each before the one that it falls into, and which that is."""
        outside = {*self._targets, *(block.merge.args[:1] if block.merge else ())}
        own = set(labels) - outside
        stops = own | outside
        falls: dict[int, int] = {}
        for label in labels:
            for inner in self.c.routines.reach(label, stops) if label in own else ():
                self.b.spend(1)
                falls.update((label, to) for to in inner.successors if to in own and to != label)
        entered = set(falls.values())
        if len(entered) < len(falls):
            raise ValueError("two cases fall into the same one")
        order = []
        for label in labels[1:] + labels[:1]:  # The default last, where it needs no test.
            if label not in entered:
                order.append(label)
                while order[-1] in falls:
                    order.append(falls[order[-1]])
        return order, falls

    def _any(self, tests: list[n.Value]) -> n.Value:
        result: n.Value = _FALSE
        for test in tests:
            result = self.b.op(Op.OR, result, test)
        return result
