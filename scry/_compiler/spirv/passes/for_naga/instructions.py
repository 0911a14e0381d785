"""Replace the instructions that naga lacks or misreads with ones that it has."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from scry._compiler.spirv.constants import constant_value
from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import GLSL, GroupOperation, MemorySemantics, Op
from scry._compiler.spirv.operands import id_operands, replace_ids
from scry._compiler.spirv.passes.for_naga import signs
from scry._compiler.spirv.passes.for_naga.refusals import refusal
from scry._compiler.spirv.passes.guards import ATOMICS

_INFINITY = 0x7F800000
_MEMORIES = MemorySemantics.UniformMemory | MemorySemantics.WorkgroupMemory
# naga makes no difference between these and the ordered ones, so each negates its opposite.
_UNORDERED = {
    Op.FUnordNotEqual: Op.FOrdEqual,
    Op.FUnordLessThan: Op.FOrdGreaterThanEqual,
    Op.FUnordLessThanEqual: Op.FOrdGreaterThan,
    Op.FUnordGreaterThan: Op.FOrdLessThanEqual,
    Op.FUnordGreaterThanEqual: Op.FOrdLessThan,
}
_SHIFTS = (Op.ShiftLeftLogical, Op.ShiftRightLogical, Op.ShiftRightArithmetic)
_ID_OPERANDS = {Op.Load: 1, Op.Store: 2, Op.CopyMemory: 2}  # Hints on the access follow them.


def plain_instructions(module: Module) -> Module:
    rewriter = _Rewriter(module)
    for function in module.functions.values():
        rewriter.rewrite(function)
    preamble = (inst for inst in module.preamble if inst.id not in rewriter.not_finite)
    return rewriter.editor.finish(preamble, rewriter.code)


class _Rewriter:
    """Each handler appends code, and gives the id of the value that replaces the result."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.editor = Editor(module)
        self.defs = self.editor.defs
        self.code: list[Instruction] = []
        self.not_finite: set[int] = set()
        """naga has no such constants, so they are computed where they are used."""
        for inst in module.find(Op.Constant, Op.ConstantComposite):
            if inst.op == Op.ConstantComposite:
                special = not self.not_finite.isdisjoint(inst.args)
            else:
                single = self.defs[inst.type][::3] == (Op.TypeFloat, (32,))
                special = single and inst.args[0] & _INFINITY == _INFINITY
            if special:
                self.not_finite.add(inst.id)
        self.has_atomics = any(inst.op in ATOMICS for inst in module.instructions)
        self.fenced = 0
        for inst in module.instructions:
            if inst.op == Op.MemoryBarrier:
                self.fenced |= int(constant_value(module, inst.args[1])) & _MEMORIES
        self.handlers: dict[int, Callable[[Instruction], int]] = {
            **dict.fromkeys(_UNORDERED, self._unordered),
            **dict.fromkeys((Op.FOrdNotEqual, Op.FUnordEqual), self._differs),
            **dict.fromkeys((Op.IsNan, Op.IsInf), self._classify),
            **dict.fromkeys((Op.IAddCarry, Op.ISubBorrow), self._carry),
            Op.UMulExtended: self._wide_product,
            Op.OuterProduct: self._outer_product,
            Op.CopyLogical: lambda inst: self._copy(inst.type, inst.args[0]),
            Op.GroupNonUniformElect: self._elect,
        }

    def rewrite(self, function: Sequence[Instruction]) -> None:
        for at, inst in enumerate(function):
            if not self.not_finite.isdisjoint(inst.args):
                inst = self._with_computed_constants(inst)
            if (
                inst.op in _SHIFTS
                and self.editor.scalar(self.defs[inst.args[1]].type).args[0] == 64
            ):
                inst = inst._replace(args=(inst.args[0], self._narrowed(inst.args[1])))
            if inst.op == Op.MemoryBarrier:
                self._drop_fence(function, at)
            elif result := self._replacement(inst):
                self.code.append(Instruction(Op.CopyObject, inst.type, inst.id, (result,)))
            else:
                self.code.append(self._trimmed(inst))

    def _replacement(self, inst: Instruction) -> int:
        if inst.op in self.handlers:
            return self.handlers[inst.op](inst)
        if inst.op == Op.ExtInst and inst.args[1] in (GLSL.Modf, GLSL.ModfStruct):
            return self._parts(inst)
        if inst.op in signs.LIKE_OPERAND:
            return self._with_signs(
                inst, bool(self.editor.scalar(self.defs[inst.args[0]].type).args[1])
            )
        signed = signs.FUNCTIONS.get(inst.args[1]) if inst.op == Op.ExtInst else None
        signed = signs.OPCODES.get(inst.op, signed)
        return 0 if signed is None else self._with_signs(inst, signed)

    def _trimmed(self, inst: Instruction) -> Instruction:
        args = inst.args
        if inst.op in _ID_OPERANDS:
            return inst._replace(args=args[: _ID_OPERANDS[inst.op]])
        if inst.op == Op.ControlBarrier and self.fenced:
            semantics = int(constant_value(self.module, args[2])) | self.fenced
            return inst._replace(
                args=(*args[:2], self.editor.integer(self.editor.uint(), semantics))
            )
        if inst.op == Op.Switch:  # naga loses a case that shares the default's code.
            cases = [args[at : at + 2] for at in range(2, len(args), 2) if args[at + 1] != args[1]]
            return inst._replace(args=(*args[:2], *(word for case in cases for word in case)))
        return inst

    def _drop_fence(self, function: Sequence[Instruction], at: int) -> None:
        """naga writes a fence as a barrier, which hangs where only some invocations arrive.

        Every barrier orders what the fences do. That leaves those that work with an atomic.
        """
        following = next(inst for inst in function[at:] if inst.op != Op.MemoryBarrier)
        if self.has_atomics and Op.ControlBarrier not in (following.op, self.code[-1].op):
            raise refusal("a memory barrier that stands apart from any barrier()")

    def _with_signs(self, inst: Instruction, signed: bool) -> int:
        args = list(inst.args)
        for at in range(len(args))[signs.OPERANDS.get(inst.op, signs.FIRST)]:
            args[at] = self._cast(args[at], self._signed_as(self.defs[args[at]].type, signed))
        type_id = self._signed_as(inst.type, signed)
        if type_id == inst.type and tuple(args) == inst.args:
            return 0
        return self._cast(self._emit(inst.op, type_id, *args), inst.type)

    def _unordered(self, inst: Instruction) -> int:
        opposite = self._emit(_UNORDERED[inst.op], inst.type, *inst.args)
        return self._emit(Op.LogicalNot, inst.type, opposite)

    def _differs(self, inst: Instruction) -> int:
        less, greater = (
            self._emit(op, inst.type, *inst.args) for op in (Op.FOrdLessThan, Op.FOrdGreaterThan)
        )
        no, yes = (self.editor.splat(inst.type, value) for value in (0, 1))
        choices = (no, yes) if inst.op == Op.FUnordEqual else (yes, no)
        either = self._emit(Op.Select, inst.type, less, yes, greater)
        return self._emit(Op.Select, inst.type, either, *choices)

    def _classify(self, inst: Instruction) -> int:
        number = self.defs[inst.args[0]].type
        if self.editor.scalar(number).args[0] != 32:
            return 0
        words = self.editor.shaped(self.editor.uint(), number)
        bits = self._cast(inst.args[0], words)
        magnitude = self._emit(Op.BitwiseAnd, words, bits, self.editor.splat(words, 0x7FFFFFFF))
        compare = Op.UGreaterThan if inst.op == Op.IsNan else Op.IEqual
        return self._emit(compare, inst.type, magnitude, self.editor.splat(words, _INFINITY))

    def _carry(self, inst: Instruction) -> int:
        words, (a, b) = self.defs[inst.type].args[0], inst.args
        low = self._emit(Op.IAdd if inst.op == Op.IAddCarry else Op.ISub, words, a, b)
        pair = (low, a) if inst.op == Op.IAddCarry else (a, b)
        carried = self._emit(Op.ULessThan, self._flags(words), *pair)
        high = self._emit(Op.Select, words, carried, *(self.editor.splat(words, n) for n in (1, 0)))
        return self._emit(Op.CompositeConstruct, inst.type, low, high)

    def _wide_product(self, inst: Instruction) -> int:
        words = self.defs[inst.type].args[0]
        half = self.editor.scalar(words).args[0] // 2
        mask = self.editor.splat(words, (1 << half) - 1)
        count = self.editor.splat(self.editor.shaped(self.editor.uint(), words), half)

        def split(value: int) -> tuple[int, int]:
            low = self._emit(Op.BitwiseAnd, words, value, mask)
            return low, self._emit(Op.ShiftRightLogical, words, value, count)

        def product(a: int, b: int, carry: int) -> int:
            return self._emit(Op.IAdd, words, self._emit(Op.IMul, words, a, b), carry)

        (a0, a1), (b0, b1) = map(split, inst.args)
        first = split(product(a1, b0, split(self._emit(Op.IMul, words, a0, b0))[1]))
        second = split(product(a0, b1, first[0]))
        high = self._emit(Op.IAdd, words, product(a1, b1, first[1]), second[1])
        return self._emit(
            Op.CompositeConstruct, inst.type, self._emit(Op.IMul, words, *inst.args), high
        )

    def _copy(self, type_id: int, value: int) -> int:
        if self.defs[value].type == type_id:
            return value
        pairs = zip(self._members(type_id), self._members(self.defs[value].type), strict=True)
        parts = [
            self._copy(target, self._emit(Op.CompositeExtract, source, value, index))
            for index, (target, source) in enumerate(pairs)
        ]
        return self._emit(Op.CompositeConstruct, type_id, *parts)

    def _outer_product(self, inst: Instruction) -> int:
        column, count = self.defs[inst.type].args
        left, right, number = *inst.args, self.editor.scalar(column).id
        factors = [self._emit(Op.CompositeExtract, number, right, at) for at in range(count)]
        columns = [self._emit(Op.VectorTimesScalar, column, left, factor) for factor in factors]
        return self._emit(Op.CompositeConstruct, inst.type, *columns)

    def _narrowed(self, count: int) -> int:
        wide = self.defs[count].type
        unsigned = self._cast(count, self._signed_as(wide, False))
        return self._emit(Op.UConvert, self.editor.shaped(self.editor.uint(), wide), unsigned)

    def _parts(self, inst: Instruction) -> int:
        glsl, function, value, *pointer = inst.args
        number = self.defs[value].type
        whole = self._emit(Op.ExtInst, number, glsl, GLSL.Trunc, value)
        fraction = self._emit(Op.FSub, number, value, whole)
        if function == GLSL.ModfStruct:
            return self._emit(Op.CompositeConstruct, inst.type, fraction, whole)
        self.code.append(Instruction(Op.Store, args=(*pointer, whole)))
        return fraction

    def _elect(self, inst: Instruction) -> int:
        uint, scan = self.editor.uint(), GroupOperation.ExclusiveScan
        below = self._emit(
            Op.GroupNonUniformIAdd, uint, *inst.args, scan, self.editor.splat(uint, 1)
        )
        return self._emit(Op.IEqual, inst.type, below, self.editor.splat(uint, 0))

    def _with_computed_constants(self, inst: Instruction) -> Instruction:
        used = self.not_finite.intersection(inst.args[at] for at in id_operands(inst, self.module))
        if used and inst.op in (Op.Phi, Op.Variable):
            raise refusal("an infinite or NaN constant as a variable's initial value")
        return replace_ids(inst, self.module, {each: self._computed(each) for each in sorted(used)})

    def _computed(self, constant: int) -> int:
        inst = self.defs[constant]
        if constant not in self.not_finite:
            return constant
        if inst.op == Op.ConstantComposite:
            return self._emit(Op.CompositeConstruct, inst.type, *map(self._computed, inst.args))
        return self._cast(self.editor.splat(self.editor.uint(), inst.args[0]), inst.type)

    def _members(self, type_id: int) -> Sequence[int]:
        op, _, _, args = self.defs[type_id]
        return args if op == Op.TypeStruct else args[:1] * int(constant_value(self.module, args[1]))

    def _flags(self, like: int) -> int:
        return self.editor.shaped(self.editor.declare(Op.TypeBool, 0), like)

    def _signed_as(self, type_id: int, signed: bool) -> int:
        scalar = self.editor.scalar(type_id)
        if scalar.op != Op.TypeInt or scalar.args[1] == signed:
            return type_id
        return self.editor.shaped(
            self.editor.declare(Op.TypeInt, 0, scalar.args[0], int(signed)), type_id
        )

    def _cast(self, value: int, type_id: int) -> int:
        return value if self.defs[value].type == type_id else self._emit(Op.Bitcast, type_id, value)

    def _emit(self, op: int, type_id: int, *args: int) -> int:
        return self.editor.emit(self.code, op, type_id, *args)
