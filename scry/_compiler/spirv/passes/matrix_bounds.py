"""Skip a load or store of a cooperative matrix unless all of it is inside its array.

Robust buffer access needn't cover these, and on NVIDIA's driver a stray one loses the device. A
branch round each load from a buffer halves a product's speed, so those read its start instead.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import takewhile

from scry._compiler.spirv.analysis.ranges import UNBOUNDED, Ranges
from scry._compiler.spirv.constants import constant_value
from scry._compiler.spirv.editor import Editor
from scry._compiler.spirv.folding import CONSTANTS
from scry._compiler.spirv.matrices import matrix_of
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import Op, StorageClass
from scry._compiler.spirv.passes.guards import guard_accesses

_ACCESSES = (Op.CooperativeMatrixLoadKHR, Op.CooperativeMatrixStoreKHR)
_CHAINS = (Op.AccessChain, Op.InBoundsAccessChain)
_ARRAYS = (Op.TypeArray, Op.TypeRuntimeArray)


def guard_matrices(module: Module) -> Module:
    guard, ranges = _Guard(module), Ranges(module)
    body: list[Instruction] = []
    for function in module.functions.values():
        body += guard.rewrite(function, ranges.of_operands(function))
    return guard.editor.finish(module.preamble, body)


class _Guard:
    def __init__(self, module: Module) -> None:
        self.editor = Editor(module)
        self._module, self._defs = module, self.editor.defs
        self._code: list[Instruction] = []

    def rewrite(
        self, function: Sequence[Instruction], bounds: Mapping[int, tuple[int, ...]]
    ) -> list[Instruction]:
        self._code, guards = [], {}
        for inst in function:
            if inst.op in _ACCESSES and (valid := self._fits(inst, bounds)):
                chain = self._defs[inst.args[0]]
                if inst.id and self._is_in_buffer(chain):
                    pointer, layout, stride, *rest = inst.args
                    first = self._or_zero(valid, chain.args[-1])
                    pointer = self._emit(Op.AccessChain, chain.type, *chain.args[:-1], first)
                    inst = inst._replace(
                        args=(pointer, layout, self._or_zero(valid, stride), *rest)
                    )
                else:  # A pointer of its own, since another access through the same one may fit.
                    pointer = self._emit(Op.CopyObject, chain.type, chain.id)
                    inst, guards[pointer] = inst._replace(args=(pointer, *inst.args[1:])), valid
            self._code.append(inst)
        return guard_accesses(self.editor, self._code, guards)

    def _is_in_buffer(self, chain: Instruction) -> bool:
        """Whether it is just an element of a block's runtime array."""
        block = self._defs[self.editor.type_of(chain.args[0]).args[1]]
        if len(chain.args) != 3 or block.op != Op.TypeStruct:
            return False
        return self._defs[block.args[self._value(chain.args[1])]].op == Op.TypeRuntimeArray

    def _or_zero(self, valid: int, value: int) -> int:
        return self._emit(Op.Select, self.editor.uint(), valid, self._word(value), self._number(0))

    def _fits(self, access: Instruction, bounds: Mapping[int, tuple[int, ...]]) -> int:
        """A boolean, or 0 if it always fits or its array isn't known."""
        editor, defs, is_load = self.editor, self._defs, bool(access.id)
        root, indexes = defs[access.args[0]], list[tuple[int, int]]()
        while root.op in _CHAINS:
            known = bounds.get(root.id) or [UNBOUNDED] * len(root.args)
            indexes[:0] = zip(root.args[1:], known[1:], strict=True)
            root = defs[root.args[0]]
        storage, pointee = defs[root.type].args
        levels, cell = [], defs[pointee]
        for index, _ in indexes:
            levels.append(cell)
            cell = defs[cell.args[self._value(index) if cell.op == Op.TypeStruct else 0]]
        depth = len(list(takewhile(lambda level: level.op in _ARRAYS, reversed(levels))))
        if not depth or storage == StorageClass.PhysicalStorageBuffer:
            return 0

        layout, stride = access.args[2 - is_load : 4 - is_load]
        matrix_type = access.type if is_load else defs[access.args[1]].type
        matrix, bits = matrix_of(self._module, matrix_type), defs[defs[matrix_type].args[0]].args[0]
        lines, line = (matrix.rows, matrix.columns)[:: -1 if self._value(layout) else 1]
        is_vector = cell.op == Op.TypeVector
        cell_bits = defs[cell.args[0]].args[0] * cell.args[1] if is_vector else cell.args[0]
        cells = -(-line * bits // cell_bits)

        # Arrays of arrays count as one, because a matrix may span their rows.
        uint, outer, inner = editor.uint(), levels[-depth], 1
        first, most = self._number(0), 0
        for level, (index, bound) in zip(levels[: -depth - 1 : -1], indexes[::-1], strict=False):
            step = self._emit(Op.IMul, uint, self._word(index), self._number(inner))
            first, most = self._emit(Op.IAdd, uint, first, step), most + bound * inner
            inner *= self._value(level.args[1]) if level.op == Op.TypeArray else 1
        total = self._number(inner)
        pitch = self._value(stride) if defs[stride].op in CONSTANTS else UNBOUNDED
        if outer.op == Op.TypeRuntimeArray:
            block, path = levels[-depth - 1], [index for index, _ in indexes[: -depth - 1]]
            pointer = editor.declare(Op.TypePointer, 0, storage, block.id)
            place = self._emit(Op.AccessChain, pointer, root.id, *path) if path else root.id
            length = self._emit(Op.ArrayLength, uint, place, len(block.args) - 1)
            total = self._emit(Op.IMul, uint, length, total)
        elif most + (lines - 1) * (pitch & UNBOUNDED) + cells <= inner:
            return 0

        stride, truth = self._word(stride), editor.declare(Op.TypeBool, 0)
        reach = self._emit(Op.IMul, uint, stride, self._number(lines - 1))
        reach = self._emit(Op.IAdd, uint, reach, self._number(cells))
        valid = self._emit(Op.ULessThanEqual, truth, reach, self._emit(Op.ISub, uint, total, first))
        for less, more in (first, total), (stride, self._number((UNBOUNDED - cells) // lines)):
            below = self._emit(Op.ULessThan, truth, less, more)
            valid = self._emit(Op.LogicalAnd, truth, valid, below)
        return valid

    def _word(self, value: int) -> int:
        width, signed = self.editor.type_of(value).args
        if width == 32 and not signed:
            return value
        return self._emit(Op.Bitcast if width == 32 else Op.UConvert, self.editor.uint(), value)

    def _value(self, constant: int) -> int:
        return int(constant_value(self._module, constant))

    def _number(self, value: int) -> int:
        return self.editor.integer(self.editor.uint(), value)

    def _emit(self, op: int, type_id: int, *args: int) -> int:
        return self.editor.emit(self._code, op, type_id, *args)
