"""Atomics and barriers."""

from __future__ import annotations

from collections.abc import Callable

from scry._compiler.ir import nodes as n
from scry._compiler.ir.building.draft import Scalars
from scry._compiler.ir.fold import integer
from scry._compiler.ir.lowering import pointers
from scry._compiler.ir.lowering.context import Context, Handler
from scry._compiler.ir.lowering.opaque import Opaque
from scry._compiler.ir.lowering.pointers import MemoryPointer
from scry._compiler.ir.lowering.shapes import Lacking
from scry._compiler.ir.operations import AtomicOp, Op, Order, Scope, Space, Type
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.module import Instruction
from scry._compiler.spirv.names import MemorySemantics as Semantics
from scry._compiler.spirv.names import Op as Spv

# Any wider scope is the device.
_SCOPES = {
    spv.Scope.Invocation: Scope.SUBGROUP,
    spv.Scope.Subgroup: Scope.SUBGROUP,
    spv.Scope.Workgroup: Scope.WORKGROUP,
}
_SPACES = {  # naga's subgroupBarrier names only SubgroupMemory.
    Semantics.UniformMemory | Semantics.ImageMemory | Semantics.SubgroupMemory: Space.BUFFER,
    Semantics.WorkgroupMemory | Semantics.SubgroupMemory: Space.WORKGROUP,
}
_BOTH_WAYS = Semantics.AcquireRelease | Semantics.SequentiallyConsistent
_ORDERS = {
    (False, False): Order.RELAXED,
    (True, False): Order.ACQUIRE,
    (False, True): Order.RELEASE,
    (True, True): Order.ACQUIRE_RELEASE,
}

_Arguments = Callable[[Context, Instruction, Type], Scalars]


def _scope(c: Context, id: int) -> Scope:
    return _SCOPES.get(c.literal(id), Scope.DEVICE)


def _order(op: AtomicOp, semantics: int) -> Order:
    acquires = op is not AtomicOp.STORE and semantics & (Semantics.Acquire | _BOTH_WAYS)
    releases = op is not AtomicOp.LOAD and semantics & (Semantics.Release | _BOTH_WAYS)
    return _ORDERS[bool(acquires), bool(releases)]


def _given(c: Context, inst: Instruction, type: Type) -> Scalars:
    return tuple(map(c.scalar, inst.args[3:]))


def _negated(c: Context, inst: Instruction, type: Type) -> Scalars:
    return (c.b.op(Op.SUB, integer(type, 0), c.scalar(inst.args[3])),)


def _expected_and_new(c: Context, inst: Instruction, type: Type) -> Scalars:
    return c.scalar(inst.args[5]), c.scalar(inst.args[4])


def _atomic(op: AtomicOp, arguments: _Arguments = _given) -> Handler:
    def handler(c: Context, inst: Instruction) -> Scalars | None:
        target = c.object(inst.args[0])
        if not isinstance(target, Opaque):
            target = c.pointer(inst.args[0])
        shape = c.shapes.of(inst.args[0]).element if isinstance(target, Opaque) else target.shape
        if shape.count != 1:
            raise Lacking("atomics on vectors")
        type, missing = shape.scalar, pointers.zeros(shape) if inst.id else ()
        args = arguments(c, inst, type)
        scope, order = _scope(c, inst.args[1]), _order(op, c.literal(inst.args[2]))

        def act(address: n.Address) -> Scalars:
            old = n.Value(type) if inst.id else None
            c.b.emit(n.Atomic(old, op, type, address, args, scope, order, c.b.location))
            return (old,) if old else ()

        def in_memory(place: MemoryPointer) -> Scalars:
            return act(pointers.address(c.b, place, 0, type.size))

        if isinstance(target, Opaque):
            return c.images.atomic(target, missing, act) or None
        return c.access(target, missing, in_memory) or None

    return handler


def _barrier(c: Context, inst: Instruction) -> None:
    *waits, memory, semantics = inst.args
    execution = _scope(c, waits[0]) if waits else None
    if execution is Scope.DEVICE:
        raise Lacking("barriers across workgroups")
    spaces = frozenset(space for bit, space in _SPACES.items() if c.literal(semantics) & bit)
    if execution or spaces:
        c.b.emit(n.Barrier(execution, _scope(c, memory) if spaces else None, spaces, c.b.location))


HANDLERS: dict[int, Handler] = {
    Spv.ControlBarrier: _barrier,
    Spv.MemoryBarrier: _barrier,
    Spv.AtomicLoad: _atomic(AtomicOp.LOAD),
    Spv.AtomicStore: _atomic(AtomicOp.STORE),
    Spv.AtomicExchange: _atomic(AtomicOp.EXCHANGE),
    Spv.AtomicCompareExchange: _atomic(AtomicOp.COMPARE_EXCHANGE, _expected_and_new),
    Spv.AtomicCompareExchangeWeak: _atomic(AtomicOp.COMPARE_EXCHANGE, _expected_and_new),
    Spv.AtomicIIncrement: _atomic(AtomicOp.ADD, lambda c, inst, type: (integer(type, 1),)),
    Spv.AtomicIDecrement: _atomic(AtomicOp.ADD, lambda c, inst, type: (integer(type, -1),)),
    Spv.AtomicIAdd: _atomic(AtomicOp.ADD),
    Spv.AtomicISub: _atomic(AtomicOp.ADD, _negated),
    Spv.AtomicAnd: _atomic(AtomicOp.AND),
    Spv.AtomicOr: _atomic(AtomicOp.OR),
    Spv.AtomicXor: _atomic(AtomicOp.XOR),
    Spv.AtomicUMin: _atomic(AtomicOp.UMIN),
    Spv.AtomicUMax: _atomic(AtomicOp.UMAX),
    Spv.AtomicSMin: _atomic(AtomicOp.SMIN),
    Spv.AtomicSMax: _atomic(AtomicOp.SMAX),
    Spv.AtomicFAddEXT: _atomic(AtomicOp.FADD),
    Spv.AtomicFMinEXT: _atomic(AtomicOp.FMIN),
    Spv.AtomicFMaxEXT: _atomic(AtomicOp.FMAX),
}
