"""Mends glslang's code for structs and arrays that hold a `bool`.

In a buffer a `bool` is a `uint`. glslang converts one that is loaded alone, but not one that is
loaded inside a struct or an array, and then uses the number where a boolean belongs.
"""

from __future__ import annotations

from scry.spirv.constants import constant_value, freeze
from scry.spirv.editor import Editor
from scry.spirv.module import Instruction, Module
from scry.spirv.names import Op

_COMPARISONS = {
    Op.IEqual: Op.LogicalEqual,
    Op.INotEqual: Op.LogicalNotEqual,
    Op.LogicalEqual: Op.LogicalEqual,
    Op.LogicalNotEqual: Op.LogicalNotEqual,
}
_AGGREGATES = (Op.TypeStruct, Op.TypeArray)


def convert_booleans(module: Module) -> Module:
    """Give each operand the type that its instruction needs."""
    converter = _Converter(module)
    for function in module.functions.values():
        for inst in function:
            converter.add(inst, function[0].type)
    return converter.editor.finish(module.preamble, converter.code)


class _Converter:
    def __init__(self, module: Module) -> None:
        self.editor = Editor(module)
        self.code: list[Instruction] = []
        self._defs = self.editor.defs

    def add(self, inst: Instruction, returned: int) -> None:
        defs, (op, type_id, _, args) = self._defs, inst
        wanted: dict[int, int] = {}  # The type for some of `args`, by index.
        if op == Op.CopyLogical:
            op, wanted = Op.CopyObject, {0: type_id}
        elif op == Op.Select:
            wanted = {0: self._boolean_like(args[0]), 1: type_id, 2: type_id}
        elif op in _COMPARISONS and any(self._is_boolean(defs[each].type) for each in args):
            op, wanted = _COMPARISONS[op], {0: type_id, 1: type_id}
        elif op == Op.Store:
            wanted = {1: self.editor.type_of(args[0]).args[1]}
        elif op == Op.ReturnValue:
            wanted = {0: returned}
        elif op == Op.FunctionCall:
            wanted = dict(enumerate(defs[defs[args[0]].args[1]].args[1:], 1))
        elif op == Op.CompositeConstruct and defs[type_id].op in _AGGREGATES:
            wanted = {at: self._part(type_id, at) for at in range(len(args))}
        converted = (
            self._convert(a, wanted[at]) if at in wanted else a for at, a in enumerate(args)
        )
        self.code.append(inst._replace(op=op, args=tuple(converted)))

    def _convert(self, value: int, type_id: int) -> int:
        editor, have = self.editor, self._defs[value].type
        if have == type_id:
            return value
        if self._defs[type_id].op == self._defs[have].op and self._defs[have].op in _AGGREGATES:
            parts = []
            for at in range(self._length(type_id)):
                part = editor.emit(self.code, Op.CompositeExtract, self._part(have, at), value, at)
                parts.append(self._convert(part, self._part(type_id, at)))
            return editor.emit(self.code, Op.CompositeConstruct, type_id, *parts)
        kinds = editor.scalar(have).op, editor.scalar(type_id).op
        if kinds == (Op.TypeInt, Op.TypeBool):
            return editor.emit(self.code, Op.INotEqual, type_id, value, editor.splat(have, 0))
        if kinds == (Op.TypeBool, Op.TypeInt):
            one, zero = editor.splat(type_id, 1), editor.splat(type_id, 0)
            return editor.emit(self.code, Op.Select, type_id, value, one, zero)
        return value

    def _part(self, type_id: int, at: int) -> int:
        op, _, _, args = self._defs[type_id]
        return args[at if op == Op.TypeStruct else 0]

    def _length(self, type_id: int) -> int:
        op, _, _, args = self._defs[type_id]
        if op == Op.TypeStruct:
            return len(args)
        return int(constant_value(freeze(self.editor.module), args[1]))

    def _is_boolean(self, type_id: int) -> bool:
        return self.editor.scalar(type_id).op == Op.TypeBool

    def _boolean_like(self, value: int) -> int:
        boolean = self.editor.declare(Op.TypeBool, 0)
        return self.editor.shaped(boolean, self._defs[value].type)
