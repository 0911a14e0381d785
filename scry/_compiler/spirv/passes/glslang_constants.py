"""Mend the specialization constants that glslang writes as invalid SPIR-V.

It uses operations that OpSpecConstantOp lacks, and it takes parts of constants inside a
function, where neither other constants nor other functions can see the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, reduce

from scry._compiler.spirv.constants import constant_value
from scry._compiler.spirv.editor import SECTION_OF, Editor
from scry._compiler.spirv.folding import CONSTANTS, MOVES, SPEC_CONSTANTS
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Op
from scry._compiler.spirv.operands import used_ids
from scry._compiler.spirv.scalars import SCALAR_TYPES, Scalar

_REDUCTIONS = {Op.All: Op.LogicalAnd, Op.Any: Op.LogicalOr}
_LOOKUPS = (Op.Load, Op.VectorExtractDynamic, Op.CompositeExtract, Op.VectorShuffle)


def mend_constants(module: Module) -> Module:
    """`module` itself, if there is nothing to mend."""
    if not any(module.find(*SPEC_CONSTANTS)):
        return module
    mender = _Mender(module)
    for inst in module.preamble:
        mender.take(inst)
    for inst in module.instructions:  # Only a `const` gives such an instruction a name.
        if inst.op in _LOOKUPS and inst.id in module.names:
            mender.hoist(inst.id)
    if tuple(mender.output) == module.preamble:
        return module
    body = module.instructions[len(module.preamble) :]
    return mender.editor.finish(mender.output, (i for i in body if i.id not in mender.hoisted))


class _Mender:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.editor = Editor(module)
        self.defs = self.editor.defs
        self.output: list[Instruction] = []
        self.hoisted: set[int] = set()
        self._bool_placed = False

    def take(self, inst: Instruction) -> None:
        if inst.op not in SECTION_OF:
            for operand in used_ids(inst, self.module):
                self.hoist(operand)
        op = inst.args[0] if inst.op == Op.SpecConstantOp else None
        if op in _REDUCTIONS:
            parts = self._parts(inst.args[1])
            value = reduce(lambda a, b: self._compute(_REDUCTIONS[op], inst.type, a, b), parts)
            self._name(value, inst.id)
        elif op == Op.UConvert and self.module.version < (1, 4):
            self._name(self._zero_extended(inst.type, inst.args[1]), inst.id)
        elif inst.op != Op.TypeBool or not self._bool_placed:
            self._bool_placed |= inst.op == Op.TypeBool
            self.output.append(inst)

    def hoist(self, value: int) -> bool:
        """Make a look-up in a constant a constant itself. Says whether `value` now is one."""
        inst = self.defs.get(value)
        if inst is None or inst.op not in _LOOKUPS or value in self.hoisted:
            return inst is not None and (inst.op in CONSTANTS or inst.op in SPEC_CONSTANTS)
        operands = inst.args[MOVES.get(inst.op, slice(None))]
        if inst.op == Op.Load:
            chain = self.defs[operands[0]]
            if chain.op != Op.AccessChain:
                return False
            operands = (self._contents.get(chain.args[0], 0), *chain.args[1:])
        if not all(map(self.hoist, operands)):
            return False
        if inst.op in MOVES:
            self._name(self._compute(inst.op, inst.type, *inst.args), value)
        else:
            self._name(reduce(self._pick, operands), value)
        self.hoisted.add(value)
        return True

    @cached_property
    def _contents(self) -> dict[int, int]:
        """The value in each of the variables that glslang makes to index a constant."""
        return {
            variable: inst.args[1]
            for inst in self.module.instructions
            if inst.op in (Op.Store, Op.Variable) and inst.args[1:]
            if self.module.names.get(variable := inst.id or inst.args[0]) == "indexable"
        }

    def _pick(self, table: int, index: int) -> int:
        """An index that is out of range gives the last part, as it does when the shader runs."""
        parts = self._parts(table)
        if self.defs[index].op == Op.Constant:
            return parts[min(self.defs[index].args[0], len(parts) - 1)]
        value = parts[-1]
        for at in reversed(range(len(parts) - 1)):
            here = self._compute(
                Op.IEqual, self._bool(), index, self._number(self.defs[index].type, at)
            )
            value = self._select(here, parts[at], value)
        return value

    def _select(self, condition: int, first: int, second: int) -> int:
        type_ = self.editor.type_of(first)
        if type_.op in SCALAR_TYPES:
            return self._compute(Op.Select, type_.id, condition, first, second)
        pairs = zip(self._parts(first), self._parts(second), strict=True)
        parts = [self._select(condition, *pair) for pair in pairs]
        return self._emit(Op.SpecConstantComposite, type_.id, *parts)

    def _zero_extended(self, type_id: int, value: int) -> int:
        old, new = (self.editor.scalar(each) for each in (self.defs[value].type, type_id))
        converted = self._compute(Op.SConvert, type_id, value)
        if new.args[0] < old.args[0]:
            return converted
        mask = self._number(new.id, (1 << old.args[0]) - 1)
        if new.id != type_id:
            mask = self._emit(Op.ConstantComposite, type_id, *[mask] * self.defs[type_id].args[1])
        return self._compute(Op.BitwiseAnd, type_id, converted, mask)

    def _parts(self, composite: int) -> Sequence[int]:
        inst, type_ = self.defs[composite], self.editor.type_of(composite)
        if inst.op in (Op.ConstantComposite, Op.SpecConstantComposite):
            return inst.args
        types = type_.args
        if type_.op != Op.TypeStruct:
            is_array = type_.op == Op.TypeArray
            types = types[:1] * int(constant_value(self.module, types[1]) if is_array else types[1])
        return [self._compute(Op.CompositeExtract, t, composite, at) for at, t in enumerate(types)]

    def _name(self, value: int, result: int) -> None:
        """Declare `value` once more, with the id that its users know."""
        self.defs[result] = self.defs[value]._replace(id=result)
        if self.defs[value].op in (Op.SpecConstant, Op.SpecConstantTrue, Op.SpecConstantFalse):
            # A copy would lack its SpecId.
            yes = self._emit(Op.ConstantTrue, self._bool())
            self._name(self._select(yes, value, value), result)
        else:
            self.output.append(self.defs[result])

    def _bool(self) -> int:
        """The type, moved up to here if the module declares it later."""
        known = next(self.module.find(Op.TypeBool), None) or self._new_bool
        if not self._bool_placed:
            self.take(known)
        return known.id

    @cached_property
    def _new_bool(self) -> Instruction:
        return self.editor.make(Op.TypeBool, 0)

    def _number(self, type_id: int, value: int) -> int:
        words = Scalar.of(self.defs[type_id]).constant(type_id, 0, value).args
        return self._emit(Op.Constant, type_id, *words)

    def _compute(self, op: int, type_id: int, *args: int) -> int:
        return self._emit(Op.SpecConstantOp, type_id, op, *args)

    def _emit(self, op: int, type_id: int, *args: int) -> int:
        return self.editor.emit(self.output, op, type_id, *args)
