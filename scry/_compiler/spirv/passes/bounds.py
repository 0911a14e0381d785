"""Keep every index inside its array, and every access inside its buffer.

Outside buffers an index is clamped. In a buffer with robust access, a bad index of any level is
turned into an element of the runtime array that lies past the end of the view, so that the device
reads zero and drops writes. Where there is no runtime array, the access is skipped by a branch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from scry._compiler.spirv.analysis.ranges import CHAINS, DYNAMIC_COMPONENTS, UNBOUNDED, Ranges
from scry._compiler.spirv.constants import constant_value
from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.folding import CONSTANTS
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import GLSL, Capability, Decoration, Op, StorageClass
from scry._compiler.spirv.passes.guards import guard_accesses

_MAX_OFFSET = 0xFFFFFFFF  # Drivers work out byte offsets in 32 bits.
_MAX_COMPONENT = 1 << 27  # Far past any real use, and too small to wrap an offset.
_BUFFERS = (StorageClass.StorageBuffer, StorageClass.Uniform)
_COMPARISONS = (Op.PtrEqual, Op.PtrNotEqual, Op.PtrDiff)
_STEPPING = (Op.PtrAccessChain, Op.InBoundsPtrAccessChain)


class _Index(NamedTuple):
    id: int
    bound: int


class _Chain(NamedTuple):
    """A pointer, as all the indexes that lead to it from the furthest one that can be traced."""

    root: int
    indexes: tuple[_Index, ...] = ()
    step: tuple[int, ...] = ()
    """The first operand of an OpPtrAccessChain on `root`, whose array is unknown."""
    in_array: bool = False
    """Whether the last index picks an element of an array."""


def clamp_indices(module: Module, *, buffers: bool) -> Module:
    """Make a frozen, pruned module safe from indexes that are out of range.

    `buffers` is for devices without robustBufferAccess2: indexes into buffers are then clamped too.
    """
    clamper, ranges = _Clamper(module, buffers), Ranges(module)
    body: list[Instruction] = []
    for function in module.functions.values():
        body += clamper.rewrite(function, ranges.of_operands(function))
    if tuple(body) == module.instructions[len(module.preamble) :]:
        return module
    return clamper.editor.finish(module.preamble, body)


def _followed(function: Sequence[Instruction]) -> set[int]:
    """The ids that are used in any way but to be compared, or as the value of a store."""
    return {
        word
        for inst in function
        if inst.op not in _COMPARISONS
        for word in (inst.args[:1] if inst.op == Op.Store else inst.args)
    }


class _Clamper:
    def __init__(self, module: Module, buffers: bool) -> None:
        self.module = module
        self.buffers = buffers
        self.editor = Editor(module)
        self.defs = self.editor.defs
        self.code: list[Instruction] = []
        self.chains: dict[int, _Chain] = {}
        self.guards: dict[int, int] = {}
        """For some pointers into buffers, the boolean that says that no index was clamped."""
        self.compares = any(inst.op in _COMPARISONS for inst in module.instructions)
        self.followed: set[int] = set()

    def rewrite(
        self, function: Sequence[Instruction], bounds: dict[int, tuple[int, ...]]
    ) -> Sequence[Instruction]:
        self.code, self.guards = [], {}
        if self.compares:
            self.followed = _followed(function)
        for inst in function:
            if inst.op in CHAINS or inst.op in DYNAMIC_COMPONENTS:
                known = bounds.get(inst.id) or [UNBOUNDED] * len(inst.args)
                indexes = tuple(map(_Index, inst.args[1:], known[1:]))
                if inst.op in CHAINS:
                    inst = self._chain(inst, indexes)
                else:
                    index = self._clamp(indexes[-1], self.editor.type_of(inst.args[0]))
                    inst = inst._replace(args=(*inst.args[:-1], index))
            elif inst.op == Op.CopyObject and inst.args[0] in self.chains:
                self.chains[inst.id] = self.chains[inst.args[0]]
                if inst.args[0] in self.guards:
                    self.guards[inst.id] = self.guards[inst.args[0]]
            self.code.append(inst)
        return guard_accesses(self.editor, self.code, self.guards) if self.guards else self.code

    def _chain(self, inst: Instruction, indexes: tuple[_Index, ...]) -> Instruction:
        storage = self.defs[inst.type].args[0]
        if storage == StorageClass.PhysicalStorageBuffer:
            return inst
        chain = self._extend(inst, indexes)
        exact = storage in _BUFFERS and not self.buffers
        safe, levels = self._walk(inst.id, chain, exact)
        if self.compares and inst.id not in self.followed and levels[-1:] and not exact:
            safe[-1] = self._allow_end(chain.indexes[-1], safe[-1], levels[-1])
        in_array = bool(levels) and levels[-1].op in (Op.TypeArray, Op.TypeRuntimeArray)
        self.chains[inst.id] = chain._replace(in_array=in_array)
        # A driver may leave out its own checks on a chain that claims to be in bounds.
        if inst.op == Op.AccessChain and safe == [index.id for index in chain.indexes]:
            return inst
        op = Op.PtrAccessChain if chain.step else Op.AccessChain
        return inst._replace(op=op, args=(chain.root, *chain.step, *safe))

    def _extend(self, inst: Instruction, indexes: tuple[_Index, ...]) -> _Chain:
        base = self.chains.get(inst.args[0], _Chain(inst.args[0]))
        if inst.op not in _STEPPING:
            return base._replace(indexes=base.indexes + indexes)
        step, rest = indexes[0], indexes[1:]
        if not base.in_array:
            return _Chain(inst.args[0], rest, (step.id,))
        words = (self._word(base.indexes[-1].id), self._word(step.id))
        moved = _Index(self._emit(Op.IAdd, self.editor.uint(), *words), UNBOUNDED)
        return base._replace(indexes=(*base.indexes[:-1], moved, *rest))

    def _walk(self, result: int, chain: _Chain, exact: bool) -> tuple[list[int], list[Instruction]]:
        """Safe indexes, and the type that each goes into. If `exact`, bad ones reach nothing."""
        safe, levels, checks = [], [], []
        escape = None  # The level of the runtime array, and an index past its end.
        current = self.defs[self.editor.type_of(chain.root).args[1]]
        for index in chain.indexes:
            levels.append(current)
            if current.op == Op.TypeStruct:
                safe.append(index.id)
                current = self.defs[current.args[int(constant_value(self.module, index.id))]]
                continue
            if exact and self._ends_block(levels, chain):
                safe.append(self._at_most(index, _MAX_COMPONENT))
            elif current.op != Op.TypeRuntimeArray:
                safe.append(self._clamp(index, current))
                if exact and safe[-1] != index.id:
                    checks.append(
                        self._emit(Op.IEqual, self._bool(), safe[-1], self._word(index.id))
                    )
            elif self.buffers and len(levels) in (2, 3) and levels[-2].op == Op.TypeStruct:
                block = self._element(chain.root, levels[-2], safe[:-1])
                safe.append(self._clamp_to_length(index, block, len(levels[-2].args) - 1))
            else:
                escape = len(safe), self._past_the_end(levels)
                safe.append(self._at_most(index, escape[1]))
            current = self.defs[current.args[0]]
        if checks:
            valid = checks[0]
            for check in checks[1:]:
                valid = self._emit(Op.LogicalAnd, self._bool(), valid, check)
            if escape:
                level, far = escape
                choices = (self._word(safe[level]), self._number(far))
                safe[level] = self._emit(Op.Select, self.editor.uint(), valid, *choices)
            else:
                self.guards[result] = valid
        return safe, levels

    def _ends_block(self, levels: Sequence[Instruction], chain: _Chain) -> bool:
        """Shaders index a vector that ends a block as if it were a runtime array."""
        if [level.op for level in levels] != [Op.TypeStruct, Op.TypeVector]:
            return False
        member = constant_value(self.module, chain.indexes[0].id)
        return self.defs[chain.root].op == Op.Variable and member == len(levels[0].args) - 1

    def _allow_end(self, index: _Index, clamped: int, array: Instruction) -> int:
        """A pointer that is only kept or compared may mark the end of its array."""
        if array.op != Op.TypeArray or self.defs[array.args[1]].op not in CONSTANTS:
            return clamped
        return self._at_most(index, int(constant_value(self.module, array.args[1])))

    def _past_the_end(self, levels: Sequence[Instruction]) -> int:
        """The last element whose offsets don't wrap. Only a view of a full 4 GiB holds it."""
        stride = self.module.decorations(levels[-1].id).get(Decoration.ArrayStride, (1,))[0]
        start = 0
        if len(levels) > 1:
            member = self.module.decorations(levels[-2].id, len(levels[-2].args) - 1)
            start = member.get(Decoration.Offset, (0,))[0]
        return max((_MAX_OFFSET - start) // stride - 1, 0)

    def _clamp(self, index: _Index, composite: Instruction) -> int:
        if composite.op == Op.TypeCooperativeMatrixKHR:
            length = self._emit(Op.CooperativeMatrixLengthKHR, self.editor.uint(), composite.id)
        elif composite.op != Op.TypeArray:
            return self._at_most(index, composite.args[1] - 1)
        elif self.defs[composite.args[1]].op in CONSTANTS:
            return self._at_most(index, int(constant_value(self.module, composite.args[1])) - 1)
        else:
            length = self._word(composite.args[1])
        return self._below(index, length)

    def _element(self, root: int, block: Instruction, indexes: Sequence[int]) -> int:
        """A pointer to a block, which `indexes` picks if it is one of an array of buffers."""
        if not indexes:
            return root
        storage = self.editor.type_of(root).args[0]
        pointer = self.editor.declare(Op.TypePointer, 0, storage, block.id)
        element = self._emit(Op.AccessChain, pointer, root, *indexes)
        if Capability.ShaderNonUniform in self.module.capabilities:
            self.editor.annotate(Op.Decorate, element, Decoration.NonUniform)
        return element

    def _clamp_to_length(self, index: _Index, block: int, member: int) -> int:
        if index.bound == 0:
            return index.id
        length = self._emit(Op.ArrayLength, self.editor.uint(), block, member)
        return self._below(index, self._glsl(GLSL.UMax, length, self._number(1)))

    def _below(self, index: _Index, length: int) -> int:
        last = self._emit(Op.ISub, self.editor.uint(), length, self._number(1))
        return self._glsl(GLSL.UMin, self._word(index.id), last)

    def _at_most(self, index: _Index, last: int) -> int:
        if index.bound <= last and self.editor.type_of(index.id).args[0] == 32:
            return index.id
        return self._glsl(GLSL.UMin, self._word(index.id), self._number(min(last, UNBOUNDED)))

    def _word(self, value: int) -> int:
        """An integer as a u32. One that doesn't fit stays out of range."""
        uint, number = self.editor.uint(), self.editor.type_of(value)
        width, signed = number.args
        if width == 32:
            return self._emit(Op.Bitcast, uint, value) if signed else value
        if width < 32:
            return self._emit(Op.SConvert if signed else Op.UConvert, uint, value)
        low = self._emit(Op.UConvert, uint, value)
        back = self._emit(Op.SConvert if signed else Op.UConvert, number.id, low)
        fits = self._emit(Op.IEqual, self._bool(), back, value)
        return self._emit(Op.Select, uint, fits, low, self._number(UNBOUNDED))

    def _glsl(self, function: int, *args: int) -> int:
        return self._emit(Op.ExtInst, self.editor.uint(), self.editor.glsl(), function, *args)

    def _number(self, value: int) -> int:
        return self.editor.integer(self.editor.uint(), value)

    def _bool(self) -> int:
        return self.editor.declare(Op.TypeBool, 0)

    def _emit(self, op: int, type_id: int, *args: int) -> int:
        return self.editor.emit(self.code, op, type_id, *args)
