"""Loads, stores, atomics and fences, with the promise on bounds.

A checked access to a buffer is one predicated instruction, written as assembly: a branch around
it would keep loads from being issued together. Elsewhere, indices are clamped.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from scry._compiler.codegen.builder import (
    INTEGERS,
    NAMES,
    Builder,
    Operand,
    byte_string,
    number,
    type_name,
)
from scry._compiler.codegen.ptx import packed
from scry._compiler.codegen.ptx.abi import ALIGNMENT, Layout
from scry._compiler.codegen.ptx.instructions import PURE
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import AtomicOp, Scope, Space, Type

PARAMETER = "%parameter"

_STATIC_SHARED_LIMIT = 48 << 10
_MAX_ACCESS = 16
_POINTERS = {
    Space.BUFFER: "ptr addrspace(1)",
    Space.WORKGROUP: "ptr addrspace(3)",
    Space.CONSTANT: "ptr addrspace(1)",
    Space.LOCAL: "ptr",
    Space.PUSH: "ptr",
}
# A scalar in assembly: its type in a register, that register's constraint, and its type in memory.
_REGISTERS = {
    Type.I8: (Type.I16, "h", "u8"),
    Type.I16: (Type.I16, "h", "b16"),
    Type.F16: (Type.I16, "h", "b16"),
    Type.I32: (Type.I32, "r", "b32"),
    Type.F32: (Type.F32, "f", "f32"),
    Type.I64: (Type.I64, "l", "b64"),
    Type.F64: (Type.F64, "d", "f64"),
}
_RENAMED_ATOMICS = {AtomicOp.EXCHANGE: "xchg", AtomicOp.SMIN: "min", AtomicOp.SMAX: "max"}


def place_shared(regions: Sequence[n.Region]) -> tuple[dict[n.Region, int], int]:
    """If workgroup memory is too large to declare: each region's offset in it, and its size."""
    offsets, total = {}, 0
    for region in regions:
        if region.space is Space.WORKGROUP:
            offsets[region] = total
            total += -(-region.size // ALIGNMENT) * ALIGNMENT
    return (offsets, total) if total > _STATIC_SHARED_LIMIT else ({}, 0)


class Memory:
    """`constant` holds the regions that nothing changes while the kernel runs."""

    def __init__(
        self, b: Builder, value: Callable[[n.Value], Operand], constant: Collection[n.Region]
    ) -> None:
        self._b = b
        self._value = value
        self._constant = constant
        self._bases: dict[n.Region, str] = {}
        self.proven: Mapping[n.Index, Operand] = {}
        """Indices that are known to be in bounds here, as I64."""
        b.declare("!0 = !{}")

    def define(self, regions: Sequence[n.Region], layout: Layout) -> None:
        b = self._b
        offsets, _ = place_shared(regions)
        for position, region in enumerate(regions):
            array, name = f"[{region.size} x i8]", f"@{region.space}{position}"
            if region.space is Space.BUFFER:
                name = b.assign(f"load ptr addrspace(1), ptr {self.parameter(8 * region.slot)}")
            elif region.space is Space.PUSH:
                name = self.parameter(layout.push_offset)
            elif region.space is Space.LOCAL:
                name = b.assign(f"alloca {array}, align {ALIGNMENT}")
            elif region.space is Space.CONSTANT:
                data = byte_string(region.data)
                b.declare(f"{name} = internal addrspace(1) constant {data}, align {ALIGNMENT}")
            elif offsets:
                b.declare(f"@shared = external addrspace(3) global [0 x i8], align {ALIGNMENT}")
                name = b.assign(
                    f"getelementptr i8, ptr addrspace(3) @shared, i64 {offsets[region]}"
                )
            else:
                b.declare(f"{name} = internal addrspace(3) global {array} undef, align {ALIGNMENT}")
            self._bases[region] = name

    def parameter(self, offset: int) -> str:
        return self._b.assign(f"getelementptr inbounds i8, ptr {PARAMETER}, i64 {offset}")

    def clear(self, regions: Sequence[n.Region], first: Operand, invocations: int) -> None:
        """Zero workgroup regions, each invocation its share, and wait for all of them."""
        b = self._b
        for region in regions:
            unit = Type.I8 if region.size % 4 else Type.I32
            before, head, body, end = b.block, b.label(), b.label(), b.label()
            following = Operand(Type.I32, 1, b.name())
            b.jump(head)
            b.begin(head)
            index = b.phi([(first, before), (following, body)])
            b.branch(b.compare("ult", index, region.size // unit.size), body, end)
            b.begin(body)
            base = f"ptr addrspace(3) {self._bases[region]}"
            pointer = b.assign(f"getelementptr inbounds {NAMES[unit]}, {base}, {index}")
            b.do(f"store {NAMES[unit]} 0, ptr addrspace(3) {pointer}")
            b.do(f"{following.ref} = add {index}, {invocations}")
            b.jump(head)
            b.begin(end)
        self.barrier()

    def barrier(self) -> None:
        self._b.do('call void asm sideeffect "bar.sync 0;", "~{memory}"() convergent nounwind')

    def fence(self, scope: Scope) -> None:
        level = "gpu" if scope is Scope.DEVICE else "cta"
        self._b.do(f'call void asm sideeffect "fence.acq_rel.{level};", "~{{memory}}"() nounwind')

    def load(self, s: n.Load) -> Iterator[tuple[n.Value, Operand]]:
        pointer, inside = self._locate(s.address)
        if s.spread:
            words = packed.spread(self._b, s, self._advance(s.address.region, pointer, 0))
            yield from ((r, word) for r, word in zip(s.results, words, strict=True) if r)
            return
        wanted = [result is not None for result in s.results]
        for start, count in _pieces(s.type, s.address.align, wanted):
            place = self._advance(s.address.region, pointer, start * s.type.size)
            if inside is None:
                scalars = self._plain_load(s, place, count)
            else:
                scalars = self._checked_load(s, place, count, inside)
            for result, scalar in zip(s.results[start:], scalars, strict=False):
                if result is not None:
                    yield result, scalar

    def store(self, s: n.Store) -> None:
        b, type = self._b, s.values[0].type
        pointer, inside = self._locate(s.address)
        for start, count in _pieces(type, s.address.align, [True] * len(s.values)):
            place = self._advance(s.address.region, pointer, start * type.size)
            scalars = [self._value(value) for value in s.values[start : start + count]]
            if inside is None:
                stored = b.pack(scalars) if count > 1 else scalars[0]
                b.do(
                    f"store{' volatile' * s.volatile} {stored}, {place}, align {count * type.size}"
                )
                continue
            register, constraint, suffix = _REGISTERS[type]
            sources = ", ".join(str(self._resize(scalar, register)) for scalar in scalars)
            opcode = f"st{'.volatile' * s.volatile}.global{_vector(count)}.{suffix}"
            assembly = f'"@$0 {opcode} [$1], {_places(2, count)};"'
            constraints = f'"b,l{f",{constraint}" * count},~{{memory}}"'
            b.do(
                f"call void asm sideeffect {assembly}, {constraints}({inside}, {place}, {sources}) "
                "nounwind willreturn memory(argmem: write)"
            )

    def atomic(self, s: n.Atomic) -> Operand | None:
        b = self._b
        pointer, inside = self._locate(s.address)
        if s.order.releases:
            self.fence(s.scope)
        place = self._advance(s.address.region, pointer, 0)
        if inside is None:
            old = self._update(s, place)
        else:
            before, taken, end = b.block, b.label(), b.label()
            b.branch(inside, taken, end)
            b.begin(taken)
            old = self._update(s, place)
            b.jump(end)
            b.begin(end)
            old = old and b.phi([(old, taken), (number(s.type, 0), before)])
        if s.order.acquires:
            self.fence(s.scope)
        return old

    def _update(self, s: n.Atomic, place: str) -> Operand | None:
        b, name = self._b, NAMES[s.type]
        args = [self._value(arg) for arg in s.args]
        # A volatile access is a relaxed atomic one in PTX's memory model.
        if s.op is AtomicOp.LOAD:
            return b.freeze(b.emit(s.type, 1, f"load volatile {name}, {place}"))
        if s.op is AtomicOp.STORE:
            b.do(f"store volatile {args[0]}, {place}")
            return None
        shared = s.address.region.space is Space.WORKGROUP
        order = f'syncscope("{"block" if shared else "device"}") monotonic'
        if s.op is AtomicOp.FADD:
            return self._add_float(place, args[0], "shared" if shared else "global")
        if s.op is AtomicOp.COMPARE_EXCHANGE:
            pair = b.assign(f"cmpxchg {place}, {args[0]}, {args[1]} {order} monotonic")
            return b.emit(s.type, 1, f"extractvalue {{{name}, i1}} {pair}, 0")
        operation = _RENAMED_ATOMICS.get(s.op, s.op)
        operand = self._resize(args[0], INTEGERS[s.type.bits]) if operation == "xchg" else args[0]
        old = b.emit(operand.type, 1, f"atomicrmw {operation} {place}, {operand} {order}")
        return self._resize(old, s.type)

    def _add_float(self, place: str, amount: Operand, space: str) -> Operand:
        """The instruction may flush denormals, for which LLVM would write a loop instead."""
        register, constraint, _ = _REGISTERS[amount.type]
        suffix = "noftz.f16" if amount.type is Type.F16 else amount.type.label
        assembly = f'"atom.{space}.add.{suffix} $0, [$1], $2;"'
        constraints = f'"={constraint},l,{constraint},~{{memory}}"'
        arguments = f"{place}, {self._resize(amount, register)}"
        call = f"call {NAMES[register]} asm sideeffect {assembly}, {constraints}({arguments})"
        return self._resize(self._b.emit(register, 1, f"{call} nounwind"), amount.type)

    def _locate(self, address: n.Address) -> tuple[str, Operand | None]:
        """A pointer, and unless it is always safe, whether it is in bounds."""
        b, region = self._b, address.region
        pointer, inside = self._bases[region], None
        for index in address.indices:
            wide = self.proven.get(index)
            if wide is None:
                value, length = self._value(index.value), self._value(index.length)
                if region.space is Space.BUFFER:
                    check = b.compare("ult", value, length)
                    inside = b.binary("and", inside, check) if inside else check
                else:
                    value = b.intrinsic("umin", value, b.binary("sub", length, 1))
                wide = b.cast("zext", value, Type.I64)
            if index.stride:
                base = f"{_POINTERS[region.space]} {pointer}"
                pointer = b.assign(f"getelementptr [{index.stride} x i8], {base}, {wide}")
        if address.offset:
            pointer = self._advance(region, pointer, address.offset).rpartition(" ")[2]
        return pointer, inside

    def _advance(self, region: n.Region, pointer: str, offset: int) -> str:
        """A pointer further on, with its type."""
        kind = _POINTERS[region.space]
        if offset:
            pointer = self._b.assign(f"getelementptr i8, {kind} {pointer}, i64 {offset}")
        return f"{kind} {pointer}"

    def _plain_load(self, s: n.Load, place: str, count: int) -> list[Operand]:
        b, region = self._b, s.address.region
        load = f"load{' volatile' * s.volatile} {type_name(s.type, count)}, {place}"
        load += f", align {count * s.type.size}"
        if region in self._constant and not s.volatile:
            load += ", !invariant.load !0"
        loaded = b.emit(s.type, count, load)
        scalars = [b.extract(loaded, lane) for lane in range(count)] if count > 1 else [loaded]
        if region.space in (Space.LOCAL, Space.WORKGROUP):  # Undef would defeat later checks.
            return [b.freeze(scalar) for scalar in scalars]
        return scalars

    def _checked_load(self, s: n.Load, place: str, count: int, inside: Operand) -> list[Operand]:
        b = self._b
        register, constraint, suffix = _REGISTERS[s.type]
        constant = s.address.region in self._constant and not s.volatile
        opcode = f"ld{'.volatile' * s.volatile}.global{'.nc' * constant}{_vector(count)}.{suffix}"
        assembly = f'"@${count} {opcode} {_places(0, count)}, [${count + 1}];"'
        # Each result is tied to a zero, which stays if the load isn't made.
        constraints = [f"={constraint}"] * count + ["b", "l", *map(str, range(count))]
        arguments = f"({inside}, {place}{f', {number(register, 0)}' * count})"
        if constant:
            call = f'asm {assembly}, "{",".join(constraints)}"{arguments} {PURE}'
        else:
            call = f'asm sideeffect {assembly}, "{",".join(constraints)},~{{memory}}"{arguments}'
            call += " nounwind" if s.volatile else " nounwind willreturn memory(argmem: read)"
        if count == 1:
            return [self._resize(b.emit(register, 1, f"call {NAMES[register]} {call}"), s.type)]
        fields = f"{{{', '.join([NAMES[register]] * count)}}}"
        loaded = b.assign(f"call {fields} {call}")
        parts = [b.emit(register, 1, f"extractvalue {fields} {loaded}, {i}") for i in range(count)]
        return [self._resize(part, s.type) for part in parts]

    def _resize(self, value: Operand, type: Type) -> Operand:
        if value.type is type:
            return value
        if value.type.bits == type.bits:
            return self._b.cast("bitcast", value, type)
        return self._b.cast("zext" if type.bits > value.type.bits else "trunc", value, type)


def _pieces(type: Type, align: int, wanted: Sequence[bool]) -> Iterator[tuple[int, int]]:
    """The fewest aligned accesses that cover the wanted scalars, each as (first, count)."""
    widest = max(min(align, _MAX_ACCESS) // type.size, 1)
    start = 0
    while start < len(wanted):
        count = next(
            count
            for count in (4, 2, 1)
            if count <= widest
            and start % count == 0
            and start + count <= len(wanted)
            and (count == 1 or any(wanted[start + count // 2 : start + count]))
        )
        if wanted[start] or sum(wanted[start : start + count]) > 1:
            yield start, count
            start += count
        else:
            start += 1


def _vector(count: int) -> str:
    return f".v{count}" if count > 1 else ""


def _places(first: int, count: int) -> str:
    places = ", ".join(f"${first + index}" for index in range(count))
    return f"{{{places}}}" if count > 1 else places
