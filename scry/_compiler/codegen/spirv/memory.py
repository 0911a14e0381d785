"""Loads, stores, atomics and barriers."""

from __future__ import annotations

from collections.abc import Sequence

from scry._compiler.codegen.spirv.addresses import Addresses, Place
from scry._compiler.codegen.spirv.code import Code, Operand
from scry._compiler.codegen.spirv.regions import Array, Regions
from scry._compiler.codegen.spirv.scalars import apply, extract, insert, join, split
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import AtomicOp, Op, Order, Scope, Space, Type
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.names import Capability
from scry._compiler.spirv.names import MemorySemantics as Semantics

_SCOPES = {
    Scope.SUBGROUP: spv.Scope.Subgroup,
    Scope.WORKGROUP: spv.Scope.Workgroup,
    Scope.DEVICE: spv.Scope.Device,
}
_SPACES = {Space.BUFFER: Semantics.UniformMemory, Space.WORKGROUP: Semantics.WorkgroupMemory}
_ALL_SPACES = Semantics.UniformMemory | Semantics.WorkgroupMemory
_ORDERS = {
    Order.RELAXED: 0,
    Order.ACQUIRE: Semantics.Acquire | _ALL_SPACES,
    Order.RELEASE: Semantics.Release | _ALL_SPACES,
    Order.ACQUIRE_RELEASE: Semantics.AcquireRelease | _ALL_SPACES,
}
_ATOMICS = {
    AtomicOp.LOAD: spv.Op.AtomicLoad,
    AtomicOp.EXCHANGE: spv.Op.AtomicExchange,
    AtomicOp.ADD: spv.Op.AtomicIAdd,
    AtomicOp.AND: spv.Op.AtomicAnd,
    AtomicOp.OR: spv.Op.AtomicOr,
    AtomicOp.XOR: spv.Op.AtomicXor,
    AtomicOp.UMIN: spv.Op.AtomicUMin,
    AtomicOp.UMAX: spv.Op.AtomicUMax,
    AtomicOp.SMIN: spv.Op.AtomicSMin,
    AtomicOp.SMAX: spv.Op.AtomicSMax,
    AtomicOp.FADD: spv.Op.AtomicFAddEXT,
    AtomicOp.FMIN: spv.Op.AtomicFMinEXT,
    AtomicOp.FMAX: spv.Op.AtomicFMaxEXT,
}
_FLOAT_ADD = {
    Type.F16: Capability.AtomicFloat16AddEXT,
    Type.F32: Capability.AtomicFloat32AddEXT,
    Type.F64: Capability.AtomicFloat64AddEXT,
}
_FLOAT_MIN_MAX = {
    Type.F16: Capability.AtomicFloat16MinMaxEXT,
    Type.F32: Capability.AtomicFloat32MinMaxEXT,
    Type.F64: Capability.AtomicFloat64MinMaxEXT,
}


class Memory:
    def __init__(
        self, code: Code, regions: Regions, addresses: Addresses, *, stores_texels: bool
    ) -> None:
        # In the IR, what orders buffers orders images too.
        self._texels = Semantics.ImageMemory * stores_texels
        self._code = code
        self._regions = regions
        self._addresses = addresses

    def load(self, s: n.Load) -> dict[n.Value, Operand]:
        code, type = self._code, s.type
        place, loaded = self._addresses.place(s.address), {}
        for array, first, count in self._regions.pieces(s):
            results, offset = s.results[first : first + count], first * type.size
            if not any(results):
                continue
            if count > 1:
                pointer = self._addresses.element(array, place, offset)
                values = [join(code, type, [x]) for x in self._read(s, array, pointer, count)]
            else:
                values = [self._load_scalar(s, array, place, offset)]
            if place.guard:
                zero = code.constant(type, 0)
                values = [apply(code, Op.SELECT, place.guard, x, zero) for x in values]
            loaded.update({result: x for result, x in zip(results, values, strict=True) if result})
        return loaded

    def store(self, s: n.Store, values: Sequence[Operand]) -> None:
        place = self._addresses.place(s.address)
        with self._code.when(place.guard):
            self._store(s, place, values)

    def atomic(self, s: n.Atomic, args: Sequence[Operand]) -> Operand:
        code, place = self._code, self._addresses.place(s.address)
        if not place.guard:
            return self._update(s, place, args)
        old = code.variable(code.type(s.type))
        code.effect(spv.Op.Store, old, code.constant(s.type, 0).id)
        with code.when(place.guard):
            code.effect(spv.Op.Store, old, self._update(s, place, args).id)
        return code.scalar(spv.Op.Load, s.type, old)

    def barrier(self, s: n.Barrier) -> None:
        code = self._code
        spaces = sum(_SPACES[space] for space in s.spaces)
        spaces |= self._texels * (Space.BUFFER in s.spaces)
        semantics = code.word(spaces and spaces | Semantics.AcquireRelease).id
        scopes = [each for each in (s.execution, s.memory or s.execution) if each]
        if Scope.SUBGROUP in scopes:
            code.capabilities.add(Capability.GroupNonUniform)
        op = spv.Op.ControlBarrier if s.execution else spv.Op.MemoryBarrier
        code.effect(op, *(code.word(_SCOPES[scope]).id for scope in scopes), semantics)

    def _store(self, s: n.Store, place: Place, values: Sequence[Operand]) -> None:
        code, size = self._code, s.type.size
        for array, first, count in self._regions.pieces(s):
            cell, offset = array.cell, first * size
            if size < cell.size:  # The rest of the cell may be another invocation's.
                pointer, start = self._addresses.cell(array, place, offset, size)
                swap = n.Atomic(
                    None, AtomicOp.STORE, values[0].type, s.address, (), Scope.WORKGROUP
                )
                self._by_swapping(swap, cell, pointer, start, [values[first]])
                continue
            cells = [part for x in values[first : first + count] for part in split(code, x, cell)]
            if count > 1:
                self._write(s, self._addresses.element(array, place, offset), cells)
                continue
            for at, part in enumerate(cells):
                pointer, _ = self._addresses.cell(array, place, offset + at * cell.size, cell.size)
                self._write(s, pointer, [part])

    def _update(self, s: n.Atomic, place: Place, args: Sequence[Operand]) -> Operand:
        ((array, _, _),) = self._regions.pieces(s)
        pointer, start = self._addresses.cell(array, place, 0, s.type.size)
        if array.cell is s.type:
            return self._atomic(s.op, s.type, pointer, s.scope, s.order, *args)
        return self._by_swapping(s, array.cell, pointer, start, args)

    def _load_scalar(self, s: n.Load, array: Array, place: Place, offset: int) -> Operand:
        size, cells = min(s.type.size, array.cell.size), []
        for at in range(offset, offset + s.type.size, size):
            pointer, start = self._addresses.cell(array, place, at, size)
            cells += self._read(s, array, pointer, 1)
        if size < array.cell.size:
            return extract(self._code, s.type, cells[0], start)
        return join(self._code, s.type, cells)

    def _read(self, s: n.Load, array: Array, pointer: int, lanes: int) -> list[Operand]:
        code, cell = self._code, array.cell
        loaded = code.emit(spv.Op.Load, code.stored_type(cell, lanes), pointer, *self._flags(s))
        held = code.type(cell, lanes)  # This also asks for arithmetic on the type.
        if cell in code.emulated:
            loaded = code.emit(spv.Op.UConvert, held, loaded)
        return code.components(loaded, cell, lanes)

    def _write(self, s: n.Store, pointer: int, cells: Sequence[Operand]) -> None:
        code, cell = self._code, cells[0].type
        value = code.vector(cells)
        if cell in code.emulated:
            value = code.emit(spv.Op.UConvert, code.stored_type(cell, len(cells)), value)
        code.effect(spv.Op.Store, pointer, value, *self._flags(s))

    def _semantics(self, order: Order) -> int:
        return self._code.word(_ORDERS[order] and _ORDERS[order] | self._texels).id

    def _flags(self, s: n.Load | n.Store) -> tuple[int, ...]:
        volatile = spv.MemoryAccess.Volatile * s.volatile
        if self._regions.is_window(s.address.region):
            return volatile | spv.MemoryAccess.Aligned, s.type.size
        return (volatile,) if volatile else ()

    def _atomic(
        self, op: AtomicOp, type: Type, pointer: int, scope: Scope, order: Order, *args: Operand
    ) -> Operand:
        """What the memory held. A store, which doesn't know, gives what it holds now."""
        code, ids = self._code, [arg.id for arg in args]
        if type is Type.I64:
            code.capabilities.add(Capability.Int64Atomics)
        elif op is AtomicOp.FADD:
            code.capabilities.add(_FLOAT_ADD[type])
            code.extensions.add("SPV_EXT_shader_atomic_float_add")
        elif op in (AtomicOp.FMIN, AtomicOp.FMAX):
            code.capabilities.add(_FLOAT_MIN_MAX[type])
        if scope is Scope.SUBGROUP:
            code.capabilities.add(Capability.GroupNonUniform)
        head = (pointer, code.word(_SCOPES[scope]).id, self._semantics(order))
        if op is AtomicOp.STORE:
            code.effect(spv.Op.AtomicStore, *head, *ids)
            return args[0]
        if op is AtomicOp.COMPARE_EXCHANGE:
            unequal = self._semantics(Order.ACQUIRE if order.acquires else Order.RELAXED)
            return code.scalar(spv.Op.AtomicCompareExchange, type, *head, unequal, *reversed(ids))
        return code.scalar(_ATOMICS[op], type, *head, *ids)

    def _by_swapping(
        self, s: n.Atomic, cell: Type, pointer: int, start: Operand, args: Sequence[Operand]
    ) -> Operand:
        """An atomic on part of an integer cell, or on another type, in workgroup memory."""
        code = self._code
        header, body, latch, merge = (code.label() for _ in range(4))
        code.begin(header)
        code.effect(spv.Op.LoopMerge, merge, latch, spv.LoopControl.None_)
        code.end(spv.Op.Branch, body)
        code.begin(body)
        before = self._atomic(AtomicOp.LOAD, cell, pointer, s.scope, Order.RELAXED)
        old = extract(code, s.type, before, start)
        after = insert(code, _updated(code, s.op, old, args), before, start)
        swap = AtomicOp.COMPARE_EXCHANGE
        seen = self._atomic(swap, cell, pointer, s.scope, s.order, before, after)
        code.end(spv.Op.BranchConditional, apply(code, Op.EQ, seen, before).id, merge, latch)
        code.begin(latch)
        code.end(spv.Op.Branch, header)
        code.begin(merge)
        return old


def _updated(code: Code, op: AtomicOp, old: Operand, args: Sequence[Operand]) -> Operand:
    if op is AtomicOp.LOAD:
        return old
    if op in (AtomicOp.STORE, AtomicOp.EXCHANGE):
        return args[0]
    if op is AtomicOp.COMPARE_EXCHANGE:
        return apply(code, Op.SELECT, apply(code, Op.EQ, old, args[0]), args[1], old)
    return apply(code, Op(op.value), old, args[0])
