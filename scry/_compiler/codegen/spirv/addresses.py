"""Turns an address into a pointer, and keeps it in bounds.

Each subscript is clamped before it goes into the sum, and `without_proven_clamps` then drops the
clamps that can't matter. The backend proves by the same rules that the sum needs no clamp, so
nothing is checked twice. A device with robust access checks the end of a storage buffer's view
itself, so there any bad subscript is turned into an element past that end.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from math import gcd
from typing import NamedTuple

from scry._compiler.codegen.spirv.code import Code, Operand
from scry._compiler.codegen.spirv.regions import Array, Regions
from scry._compiler.codegen.spirv.scalars import apply, compute
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import Op, Space, Type
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.analysis.ranges import Ranges
from scry._compiler.spirv.module import Instruction, Module
from scry._compiler.spirv.names import StorageClass

_MAX_OFFSET = 0xFFFFFFFF  # Drivers work out byte offsets in 32 bits.
_BLOCKS = (StorageClass.StorageBuffer, StorageClass.Uniform, StorageClass.PushConstant)


class _Term(NamedTuple):
    value: Operand
    stride: int
    last: int


class Place(NamedTuple):
    """An address whose subscripts have been clamped."""

    offset: int
    terms: tuple[_Term, ...]
    valid: Operand | None
    """In a buffer, whether no clamp changed anything."""
    robust: bool
    """Whether the pointers to it reach nothing unless it is `valid`."""

    @property
    def guard(self) -> Operand | None:
        """What must hold for an access to count."""
        return None if self.robust else self.valid


class Addresses:
    def __init__(self, code: Code, regions: Regions, operand: Callable[[n.Value], Operand]) -> None:
        self._code = code
        self._regions = regions
        self._operand = operand

    def length(self, length: n.Length) -> Operand:
        code, region = self._code, length.region
        if not self._regions.is_storage(region):
            return code.word(length.of(self._regions.uniform_size(region)))
        view = self._regions.ruler(region, gcd(length.offset, length.stride))
        unit = view.unit
        count = code.scalar(spv.Op.ArrayLength, Type.I32, view.variable, 0)
        if end := code.interface.ends and code.interface.ends[region.slot]:
            count = self._with(Op.SUB, count, (end + -end % 4) // unit - end // unit)
        if length.offset > 0:
            count = apply(code, Op.UMAX, count, code.word(length.offset // unit))
        count = self._with(Op.SUB, count, length.offset // unit & Type.I32.mask)
        return self._with(Op.UDIV, count, length.stride // unit)

    def place(self, address: n.Address) -> Place:
        code, terms, checks = self._code, [], []
        if self._regions.is_window(address.region):  # A GPU doesn't check a reference.
            steps = (_Term(self._operand(i.value), i.stride, _MAX_OFFSET) for i in address.indices)
            return Place(address.offset, tuple(steps), None, False)
        robust = code.interface.robust and self._regions.is_storage(address.region)
        for index in address.indices:
            value, length = self._operand(index.value), index.length
            if robust and isinstance(length, n.Length) and length.region is address.region:
                # The last element whose offsets don't wrap. Only a view of a full 4 GiB holds it.
                last = max(length.of(_MAX_OFFSET) - 1, 0)
                safe = self._at_most(value, last) if index.stride else value
            elif (bound := self._operand(length)).bits:
                last = bound.bits - 1
                safe = self._at_most(value, last)
                if address.region.space is Space.BUFFER:
                    checks.append(apply(code, Op.EQ, safe, value))
            else:
                last, safe = _MAX_OFFSET, value
                checks.append(apply(code, Op.ULT, value, bound))
            if index.stride:
                terms.append(_Term(safe, index.stride, last))
        valid = reduce(lambda x, y: apply(code, Op.AND, x, y), checks) if checks else None
        return Place(address.offset, tuple(terms), valid, robust)

    def element(self, array: Array, place: Place, offset: int) -> int:
        """A pointer to the whole element that lies `offset` bytes after a place."""
        element, _ = self._divide(array, place, offset, array.unit)
        return self._chain(array, array.lanes, element)

    def cell(self, array: Array, place: Place, offset: int, size: int) -> tuple[int, Operand]:
        """A pointer to the cell that holds `size` bytes, and the bit of it at which they start."""
        if array.storage == StorageClass.PhysicalStorageBuffer:
            return self._absolute(array.cell, place, offset), self._code.word(0)
        element, within = self._divide(array, place, offset, size)
        per_cell = array.cell.size // size
        path = [self._with(Op.UDIV, within, per_cell)] if array.lanes > 1 else []
        start = self._with(Op.MUL, self._with(Op.UREM, within, per_cell), 8 * size)
        return self._chain(array, 1, element, *path), start

    def _divide(
        self, array: Array, place: Place, offset: int, size: int
    ) -> tuple[Operand, Operand]:
        """The index of an element, and a position within that in units of `size` bytes."""
        code, unit = self._code, array.unit
        whole, rest = divmod(place.offset + offset, unit)
        minor = [term for term in place.terms if term.stride % unit]
        element = self._sum([term for term in place.terms if term not in minor], unit, whole)
        within = self._sum(minor, size, rest // size)
        if rest + sum(term.stride * term.last for term in minor) >= unit:
            element = apply(code, Op.ADD, element, self._with(Op.UDIV, within, unit // size))
            within = self._with(Op.UREM, within, unit // size)
        if place.valid and place.robust:
            beyond = code.word(_MAX_OFFSET // unit - 1)
            element = apply(code, Op.SELECT, place.valid, element, beyond)
        return element, within

    def _absolute(self, cell: Type, place: Place, offset: int) -> int:
        code = self._code
        address = code.constant(Type.I64, place.offset + offset)
        for term in place.terms:
            wide = compute(code, Op.ZEXT, Type.I64, term.value)
            distance = apply(code, Op.MUL, wide, code.constant(Type.I64, term.stride))
            address = apply(code, Op.ADD, address, distance)
        code.capabilities.add(spv.Capability.PhysicalStorageBufferAddresses)
        pointer = code.pointer(StorageClass.PhysicalStorageBuffer, code.stored_type(cell))
        return code.emit(spv.Op.ConvertUToPtr, pointer, address.id)

    def _chain(self, array: Array, lanes: int, *path: Operand) -> int:
        code = self._code
        pointer = code.pointer(array.storage, code.stored_type(array.cell, lanes))
        member = [code.word(0)] if array.storage in _BLOCKS else []
        indexes = (index.id for index in (*member, *path))
        return code.emit(spv.Op.AccessChain, pointer, array.variable, *indexes)

    def _sum(self, terms: Sequence[_Term], unit: int, constant: int) -> Operand:
        """The constant comes last, where a driver folds it into the instruction."""
        code = self._code
        parts = [self._with(Op.MUL, term.value, term.stride // unit) for term in terms]
        if not parts:
            return code.word(constant)
        return self._with(Op.ADD, reduce(lambda x, y: apply(code, Op.ADD, x, y), parts), constant)

    def _at_most(self, index: Operand, last: int) -> Operand:
        if index.bits is not None:
            return self._code.word(min(index.bits, last))
        return apply(self._code, Op.UMIN, index, self._code.word(last))

    def _with(self, op: Op, x: Operand, constant: int) -> Operand:
        """Arithmetic on an index. A constant stays one, as a vector's component should."""
        code = self._code
        if op is Op.UREM and constant == 1:
            return code.word(0)
        if constant == (0 if op in (Op.ADD, Op.SUB) else 1):
            return x
        if x.bits is not None and op in _FOLDS:
            return code.word(_FOLDS[op](x.bits, constant) & Type.I32.mask)
        return apply(code, op, x, code.word(constant))


_FOLDS = {Op.ADD: int.__add__, Op.MUL: int.__mul__, Op.UDIV: int.__floordiv__, Op.UREM: int.__mod__}


def without_proven_clamps(module: Module) -> Module:
    ranges = Ranges(module)
    (function,) = module.functions.values()
    bounds = ranges.of_operands(function)

    def simplified(inst: Instruction) -> Instruction:
        if inst.op == spv.Op.ExtInst and inst.id in bounds:  # Only a UMin has bounds.
            *_, index, last = inst.args
            if bounds[inst.id][2] <= ranges.constants.get(last, -1):
                return inst._replace(op=spv.Op.CopyObject, args=(index,))
        return inst

    return module.replace(map(simplified, module.instructions))
