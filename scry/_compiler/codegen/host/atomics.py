"""Atomics. One thread runs a whole workgroup, so only those on buffers need the CPU's own."""

from __future__ import annotations

from scry._compiler.codegen.arithmetic import compute
from scry._compiler.codegen.builder import NAMES, Operand, number
from scry._compiler.codegen.host import subgroups
from scry._compiler.codegen.host.places import Place, Places
from scry._compiler.codegen.host.values import Values
from scry._compiler.codegen.host.vectors import Vectors
from scry._compiler.ir.nodes import Atomic
from scry._compiler.ir.operations import AtomicOp, Op, Order, Space

_OPCODES = {AtomicOp.EXCHANGE: "xchg", AtomicOp.SMIN: "min", AtomicOp.SMAX: "max"}
_ORDERINGS = {
    Order.RELAXED: "monotonic",
    Order.ACQUIRE: "acquire",
    Order.RELEASE: "release",
    Order.ACQUIRE_RELEASE: "acq_rel",
}
_EXCHANGES = (AtomicOp.LOAD, AtomicOp.STORE, AtomicOp.EXCHANGE, AtomicOp.COMPARE_EXCHANGE)


def atomic(b: Vectors, s: Atomic, values: Values, places: Places) -> None:
    place = places.resolve(s.address)
    args = [values.each(arg) for arg in s.args]
    if not place.moving and (b.lanes == 1 or s.op is AtomicOp.LOAD):
        old = _checked(b, s, place, args)
    elif not place.moving and s.op not in _EXCHANGES and s.type.is_int:
        # The gang's values are combined first, and contend for the element just once.
        op, mask, each = Op(s.op), values.mask, b.splat(args[0], b.lanes)
        old = _checked(b, s, place, [subgroups.reduce(b, op, each, mask)])
        if s.result:
            before = subgroups.scan(b, op, each, mask, exclusive=True)
            old = compute(b, op, s.type, [old, before])
            old = b.select(place.inside, old, number(s.type, 0, b.lanes))
    else:
        offsets, inside = places.spread(place, s.type.size)
        found = b.table(number(s.type, 0)) if s.result else ""

        def step(lane: Operand, offset: Operand, *own: Operand) -> None:
            held = _apply(b, s, b.at(place.pointer, offset), list(own))
            if found:
                b.store(held, b.entry(found, s.type, lane))

        quick = place.space is not Space.BUFFER
        b.by_lane(b.both(values.mask, inside), [offsets, *args], step, quick=quick)
        if found:
            old = b.load(s.type, b.lanes, found)
    if s.result:
        values[s.result] = old


def _checked(b: Vectors, s: Atomic, place: Place, args: list[Operand]) -> Operand:
    old = b.hold(number(s.type, 0))
    with b.when(place.inside):
        b.set(old, _apply(b, s, place.pointer, args))
    return b.get(old)


def _apply(b: Vectors, s: Atomic, pointer: str, args: list[Operand]) -> Operand:
    """One invocation's operation. Returns what the memory held, except for a store."""
    if s.address.region.space is not Space.BUFFER:
        return _plain(b, s, pointer, args)
    type, order, align = s.type, _ORDERINGS[s.order], f"align {s.type.size}"
    relaxed = s.order is Order.RELAXED
    if s.op is AtomicOp.LOAD:
        order = order if relaxed else "acquire"
        return b.emit(
            type, 1, f"load atomic volatile {NAMES[type]}, ptr {pointer} {order}, {align}"
        )
    if s.op is AtomicOp.STORE:
        b.do(f"store atomic {args[0]}, ptr {pointer} {order if relaxed else 'release'}, {align}")
        return args[0]
    if s.op is AtomicOp.COMPARE_EXCHANGE:
        failure = order if relaxed else "acquire"
        pair = b.assign(f"cmpxchg ptr {pointer}, {args[0]}, {args[1]} {order} {failure}, {align}")
        return b.emit(type, 1, f"extractvalue {{{NAMES[type]}, i1}} {pair}, 0")
    opcode = _OPCODES.get(s.op, s.op)
    return b.emit(type, 1, f"atomicrmw {opcode} ptr {pointer}, {args[0]} {order}, {align}")


def _plain(b: Vectors, s: Atomic, pointer: str, args: list[Operand]) -> Operand:
    old = b.load(s.type, 1, pointer)
    if s.op is AtomicOp.COMPARE_EXCHANGE:
        b.store(b.select(b.compare("eq", old, args[0]), args[1], old), pointer)
    elif s.op not in _EXCHANGES:
        b.store(compute(b, Op(s.op), s.type, [old, args[0]], precise=True), pointer)
    elif args:
        b.store(args[0], pointer)
    return old
