"""Turn specialization constants into plain ones, one declaration at a time."""

from __future__ import annotations

from collections.abc import Sequence

from scry._compiler.spirv.module import Instruction
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.operands import fault
from scry._compiler.spirv.scalars import (
    DIVISIONS,
    OPERATIONS,
    SCALAR_TYPES,
    Scalar,
    constant_bits,
    evaluate,
)
from scry.errors import UnsupportedError

MAX_PARTS = 65_532  # What one instruction can hold.
MAX_FOLDED_WORDS = 1 << 24

_PLAIN = {
    Op.SpecConstantTrue: Op.ConstantTrue,
    Op.SpecConstantFalse: Op.ConstantFalse,
    Op.SpecConstant: Op.Constant,
    Op.SpecConstantComposite: Op.ConstantComposite,
    Op.SpecConstantCompositeReplicateEXT: Op.ConstantCompositeReplicateEXT,
}
SPEC_CONSTANTS = frozenset({*_PLAIN, Op.SpecConstantOp})
CONSTANTS = frozenset({*_PLAIN.values(), Op.ConstantNull})
# The operations that move parts about, and which of their operands are ids.
MOVES = {
    Op.Select: slice(3),
    Op.VectorShuffle: slice(2),
    Op.CompositeExtract: slice(1),
    Op.CompositeInsert: slice(2),
}
_UNDEFINED_LANE = 0xFFFFFFFF


class Folder:
    """Takes a module's declarations in order, and leaves them in `output`, folded."""

    def __init__(self, bound: int) -> None:
        self.bound = bound
        self.output: list[Instruction] = []
        self.defs: dict[int, Instruction] = {}
        self.undefined: set[int] = set()
        """The scalars that a division by zero decided. They are 0."""
        self._words = 0

    def add(self, inst: Instruction) -> None:
        if inst.op in SPEC_CONSTANTS:
            inst = self._fold(inst)
        self.output.append(inst)
        if inst.id:
            self.defs[inst.id] = inst

    def value(self, constant: int) -> bool | int | float:
        scalar, bits = self._scalar(constant)
        return scalar.decode(bits)

    def is_known(self, constant: int) -> bool:
        """Only a cooperative matrix's length, and what follows from it, is left to the driver."""
        return constant in self.defs and self.defs[constant].op not in SPEC_CONSTANTS

    def parts(self, composite: int) -> list[int]:
        inst = self.defs[composite]
        if inst.op == Op.ConstantComposite:
            return list(inst.args)
        shape = self.defs[inst.type]
        if shape.op == Op.TypeStruct:
            return [inst.args[0] if inst.args else self._zero(member) for member in shape.args]
        if shape.op == Op.TypeArray:
            count = int(self.value(shape.args[1]))
        else:
            count = 1 if shape.op == Op.TypeCooperativeMatrixKHR else shape.args[1]
        if count > MAX_PARTS:
            raise UnsupportedError(f"A constant has {count} elements; the limit is {MAX_PARTS}.")
        return [inst.args[0] if inst.args else self._zero(shape.args[0])] * count

    def _fold(self, inst: Instruction) -> Instruction:
        if inst.op in (Op.SpecConstantTrue, Op.SpecConstantFalse, Op.SpecConstant):
            return inst._replace(op=_PLAIN[inst.op])
        if inst.op in _PLAIN:
            if not all(map(self.is_known, inst.args)):
                return inst
            return inst._replace(op=_PLAIN[inst.op], args=tuple(map(self._defined, inst.args)))
        op, args = inst.args[0], inst.args[1:]
        if op not in OPERATIONS and op not in MOVES:
            return inst
        ids = args[MOVES.get(op, slice(None))]
        if not all(map(self.is_known, ids)):
            return inst
        first_new = self.bound
        result = self._operate(inst, op, [self._defined(each) for each in ids], args[len(ids) :])
        if result in self.undefined:
            self.undefined.add(inst.id)
        if self.output[-1].id == result >= first_new:
            self.output.pop()  # It was made just now, so it can take the result's id.
        self._count(len(self.defs[result].args))
        return self.defs[result]._replace(id=inst.id)

    def _operate(self, inst: Instruction, op: int, ids: list[int], literals: Sequence[int]) -> int:
        if op == Op.CompositeExtract:
            return self._extract(inst, ids[0], literals)
        if op == Op.CompositeInsert:
            return self._insert(inst, ids[0], ids[1], literals)
        shape = self.defs[inst.type]
        if op == Op.VectorShuffle:
            lanes = self.parts(ids[0]) + self.parts(ids[1])
            parts = [
                self._zero(shape.args[0]) if at == _UNDEFINED_LANE else lanes[at] for at in literals
            ]
        elif self.defs[self.defs[ids[0]].type].op in SCALAR_TYPES:
            return self._compute(op, inst.type, ids)
        else:
            columns = zip(*map(self.parts, ids), strict=True)
            parts = [self._compute(op, shape.args[0], column) for column in columns]
        return self._composite(inst.type, parts)

    def _compute(self, op: int, type_id: int, ids: Sequence[int]) -> int:
        spoiled = not self.undefined.isdisjoint(ids)
        if op == Op.Select:
            if ids[0] not in self.undefined:
                return ids[1] if self.value(ids[0]) else ids[2]
        elif op in (Op.LogicalAnd, Op.LogicalOr) and spoiled:
            # `n != 0 && 64 / n > 1` is well defined.
            for side in ids:
                if side not in self.undefined and self.value(side) == (op == Op.LogicalOr):
                    return side
        elif not spoiled and (op not in DIVISIONS or self.value(ids[1])):
            scalar = Scalar.of(self.defs[type_id])
            bits = evaluate(op, scalar, [self._scalar(each) for each in ids])
            return self._new(scalar.constant(type_id, 0, bits))
        result = self._zero(type_id)
        self.undefined.add(result)
        return result

    def _extract(self, inst: Instruction, composite: int, path: Sequence[int]) -> int:
        for index in path:
            if self.defs[composite].op == Op.ConstantNull:
                return self._zero(inst.type)
            composite = self._parts_at(inst, composite, index)[index]
        return composite

    def _insert(self, inst: Instruction, part: int, composite: int, path: Sequence[int]) -> int:
        levels = []
        for index in path:
            parts = self._parts_at(inst, composite, index)
            levels.append((self.defs[composite].type, parts, index))
            composite = parts[index]
        for type_id, parts, index in reversed(levels):
            parts[index] = part
            part = self._composite(type_id, parts)
        return part

    def _parts_at(self, inst: Instruction, composite: int, index: int) -> list[int]:
        parts = self.parts(composite)
        self._count(len(parts))
        if index >= len(parts):
            raise fault(inst, f"takes part {index} of a constant that has {len(parts)}")
        return parts

    def _scalar(self, constant: int) -> tuple[Scalar, int]:
        inst = self.defs[constant]
        return Scalar.of(self.defs[inst.type]), constant_bits(inst)

    def _defined(self, constant: int) -> int:
        inst = self.defs[constant]
        return self._zero(inst.type) if inst.op == Op.Undef else constant

    def _zero(self, type_id: int) -> int:
        if self.defs[type_id].op in SCALAR_TYPES:
            return self._new(Scalar.of(self.defs[type_id]).constant(type_id, 0, 0))
        return self._new(Instruction(Op.ConstantNull, type_id))

    def _composite(self, type_id: int, parts: Sequence[int]) -> int:
        return self._new(Instruction(Op.ConstantComposite, type_id, 0, tuple(parts)))

    def _new(self, inst: Instruction) -> int:
        self._count(3 + len(inst.args))
        self.bound += 1
        self.add(inst._replace(id=self.bound - 1))
        return self.bound - 1

    def _count(self, words: int) -> None:
        self._words += words
        if self._words > MAX_FOLDED_WORDS:
            raise UnsupportedError(
                f"The specialization constants expand to over {MAX_FOLDED_WORDS} words, the limit."
            )
