"""What the lowering must know ahead: each function's blocks, and how variables are used."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from scry._compiler.ir import limits
from scry._compiler.ir.lowering.shapes import Lacking, Shapes, words_to_int
from scry._compiler.ir.nodes import Location
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.module import Instruction, Module, read_string

CHAINS = (spv.Op.AccessChain, spv.Op.InBoundsAccessChain)
CONSTANTS = (spv.Op.ConstantComposite, spv.Op.ConstantNull)
_MERGES = (spv.Op.LoopMerge, spv.Op.SelectionMerge)
_DERIVE = (*CHAINS, spv.Op.CopyObject)
_SHARED = (spv.StorageClass.Workgroup, spv.StorageClass.StorageBuffer, spv.StorageClass.Uniform)
_HARMLESS = (*_DERIVE, spv.Op.Load, spv.Op.Line, spv.Op.NoLine)


@dataclass(eq=False, slots=True)
class BasicBlock:
    label: int
    location: Location | None
    """Of the last OpLine before it."""
    phis: dict[int, dict[int, int]] = field(default_factory=dict)
    """For each phi, its value by predecessor."""
    body: list[Instruction] = field(default_factory=list)
    """Up to the merge instruction or the terminator."""
    merge: Instruction | None = None
    end: Instruction = Instruction(spv.Op.Unreachable)  # noqa: RUF009
    successors: tuple[int, ...] = ()
    writes: dict[int, None] = field(default_factory=dict)
    """The variables and parameters that it may store to, in its calls too."""

    def words(self) -> Iterator[int]:
        """Every id that it uses, among other words."""
        for inst in (*self.body, self.end):
            yield from inst.args
        for sources in self.phis.values():
            yield from sources.values()


@dataclass(eq=False)
class Routine:
    params: list[int]
    blocks: list[BasicBlock]
    writes: dict[int, None]
    """The global variables and parameters that it may store to."""
    size: int
    """In instructions, after inlining."""


class Routines:
    """The functions that an entry point can reach."""

    def __init__(self, module: Module, shapes: Shapes, entry: int) -> None:
        self.module = module
        self.shapes = shapes
        self.strings = {inst.id: read_string(inst.args)[0] for inst in module.find(spv.Op.String)}
        self.blocks: dict[int, BasicBlock] = {}
        self._routines: dict[int, Routine] = {}
        self.indexed: set[int] = set()
        """The variables and parameters that have an index which isn't a constant in range."""
        self.write_counts: Counter[int] = Counter()
        self.stored: dict[int, int] = {}
        """For a pointer, the id that was last stored through it."""
        self.joins_early = False
        """Whether the sides of some `if` may meet before its merge block. Few modules do that."""
        self._locations: dict[tuple[int, ...], Location] = {}
        self._roots: dict[int, int] = {}
        self._copied: set[int] = set()
        self._globals = {inst.id for inst in module.find(spv.Op.Variable)}
        self._routine(entry, ())

    def __getitem__(self, function: int) -> Routine:
        return self._routines[function]

    def location(self, line: Instruction) -> Location | None:
        """Where an OpLine points."""
        place = line.args[:2]
        if place and place not in self._locations:
            self._locations[place] = Location(self.strings[place[0]], place[1])
        return self._locations.get(place)

    def cases(self, switch: Instruction) -> Iterator[tuple[int, int]]:
        """The literal and the label of each case of an OpSwitch."""
        width = 2 if self.shapes.of(switch.args[0]).scalar.bits == 64 else 1
        for at in range(2, len(switch.args), width + 1):
            yield words_to_int(switch.args[at : at + width]), switch.args[at + width]

    def reach(self, start: int, stops: Container[int]) -> list[BasicBlock]:
        """The blocks that follow from `start` without passing one of `stops`."""
        found, seen = [self.blocks[start]], {start}
        for block in found:
            for label in block.successors:
                if label not in seen and label not in stops:
                    seen.add(label)
                    found.append(self.blocks[label])
        return found

    def _routine(self, function: int, callers: tuple[int, ...]) -> Routine:
        if function in self._routines:
            return self._routines[function]
        if function in callers:
            raise ValueError("a function calls itself")
        if len(callers) >= limits.MAX_NESTING:
            raise limits.exceeded("calls inside each other", limits.MAX_NESTING, "Merge some.")
        code = self.module.functions[function]
        params = [inst.id for inst in code if inst.op == spv.Op.FunctionParameter]
        routine = Routine(params, self._split(code), {}, len(code))
        self.joins_early |= _has_undeclared_join(routine.blocks)
        for block in routine.blocks:
            for inst in block.body:
                if inst.op == spv.Op.FunctionCall:
                    callee = self._routine(inst.args[0], (*callers, function))
                    routine.size += callee.size
                    self._note_call(block, inst, callee)
                else:
                    self._note(block, inst)
                    routine.size += self._copies(inst)
            outer = (root for root in block.writes if root in self._globals or root in params)
            routine.writes.update(dict.fromkeys(outer))
        if routine.size > limits.MAX_STEPS:
            raise limits.too_large()
        self._routines[function] = routine
        return routine

    def _split(self, code: tuple[Instruction, ...]) -> list[BasicBlock]:
        blocks: list[BasicBlock] = []
        location, inside = None, False
        for inst in code:
            if inst.op in (spv.Op.Line, spv.Op.NoLine):
                location = self.location(inst)
            if inst.op == spv.Op.Label:
                blocks.append(BasicBlock(inst.id, location))
                self.blocks[inst.id], inside = blocks[-1], True
            elif not inside:
                continue
            elif inst.op == spv.Op.Phi:
                blocks[-1].phis[inst.id] = dict(zip(inst.args[1::2], inst.args[::2], strict=True))
            elif inst.op in _MERGES:
                blocks[-1].merge = inst
            elif spv.Op.Branch <= inst.op <= spv.Op.Unreachable:  # The terminators.
                blocks[-1].end, blocks[-1].successors = inst, self._successors(inst)
                inside = False
            else:
                blocks[-1].body.append(self._as_copy(inst, blocks[-1].body))
        if self._copied:  # A long load takes long to lower, even if nothing uses it.
            unused = self._copied.difference(*(block.words() for block in blocks))
            for block in blocks:
                block.body = [inst for inst in block.body if inst.id not in unused]
            self._copied.clear()
        return blocks

    def _as_copy(self, inst: Instruction, before: list[Instruction]) -> Instruction:
        """A store of a long value that has just been loaded is a copy of memory."""
        if inst.op != spv.Op.Store or inst.args[2:] or not self._copies(inst):
            return inst
        target, load = inst.args[0], self.module.defs[inst.args[1]]
        recent = takewhile(lambda each: each.op in _HARMLESS, reversed(before))
        if load.op == spv.Op.Load and not load.args[1:] and load in recent:
            self._copied.add(load.id)
            return inst._replace(op=spv.Op.CopyMemory, args=(target, load.args[0]))
        return inst

    def _successors(self, end: Instruction) -> tuple[int, ...]:
        if end.op == spv.Op.Switch:
            return (end.args[1], *(label for _, label in self.cases(end)))
        if end.op == spv.Op.BranchConditional:
            return end.args[1:3]
        return end.args if end.op == spv.Op.Branch else ()

    def _note(self, block: BasicBlock, inst: Instruction) -> None:
        op, args = inst.op, inst.args
        if op in _DERIVE:
            root = self._roots[inst.id] = self._root(args[0])
            if op in CHAINS and root not in self.indexed and not self._is_static(inst):
                self.indexed.add(root)
        elif op in (spv.Op.Store, spv.Op.CopyMemory):
            self._note_write(block, args[0])
            self.stored[args[0]] = args[1]
        elif op == spv.Op.ExtInst and args[1] in (spv.GLSL.Modf, spv.GLSL.Frexp) and args[3:]:
            self._note_write(block, args[3])

    def _copies(self, inst: Instruction) -> int:
        """How many more accesses a load or store of a whole array in memory comes to."""
        if inst.op == spv.Op.CopyMemory:  # Unless its two sides may overlap, it is a loop.
            target, source = (self.module.defs[self.module.defs[id].type] for id in inst.args[:2])
            if not (target.args[0] == source.args[0] and target.args[0] in _SHARED):
                return 0
            return 2 * self._long_runs(target.args[1])
        if inst.op == spv.Op.Store and self.module.defs[inst.args[1]].op not in CONSTANTS:
            return self._long_runs(self.module.defs[inst.args[1]].type)
        return self._long_runs(inst.type) if inst.op == spv.Op.Load else 0

    def _long_runs(self, type_id: int) -> int:
        if self.module.defs[type_id].op not in (spv.Op.TypeArray, spv.Op.TypeStruct):
            return 0
        try:
            shape = self.shapes[type_id]
        except Lacking:
            return 0  # Lowering it raises this again, and has a source line.
        return len(shape.runs) if shape.count > limits.MAX_REGISTER_SCALARS else 0

    def _note_call(self, block: BasicBlock, call: Instruction, callee: Routine) -> None:
        arguments = dict(zip(callee.params, call.args[1:], strict=True))
        for root in callee.writes:
            if root in arguments:
                self._note_write(block, arguments[root])
            else:
                block.writes[root] = None
        self.indexed.update([self._root(v) for p, v in arguments.items() if p in self.indexed])

    def _note_write(self, block: BasicBlock, pointer: int) -> None:
        root = self._root(pointer)
        block.writes[root] = None
        self.write_counts[root] += 1

    def _root(self, pointer: int) -> int:
        return self._roots.get(pointer, pointer)

    def _is_static(self, chain: Instruction) -> bool:
        indices = [self.shapes.literal(index) for index in chain.args[1:]]
        try:
            pointer = self.shapes.of(chain.args[0])
            shape = self.shapes[pointer.target] if pointer.target else pointer.element
            for index in indices:
                if index is None:
                    return False
                shape = shape.part(index)[0]
        except (IndexError, Lacking):  # The latter is raised again later, with its line.
            return False
        return True


def _has_undeclared_join(blocks: list[BasicBlock]) -> bool:
    ways_in = Counter(label for block in blocks for label in set(block.successors))
    declared: set[int] = set()
    for block in blocks:
        if block.merge:
            is_loop = block.merge.op == spv.Op.LoopMerge
            ways_in[block.label] -= is_loop  # The back edge.
            declared.update(block.merge.args[: 1 + is_loop])
        if block.end.op == spv.Op.Switch:
            declared.update(block.successors)
    return any(count > 1 and label not in declared for label, count in ways_in.items())
