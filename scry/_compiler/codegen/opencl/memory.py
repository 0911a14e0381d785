"""Regions, and the loads, stores, atomics and barriers on them. Any type may lie at any place."""

from __future__ import annotations

import math
import struct
from collections.abc import Collection

from scry._compiler.codegen.opencl.scalars import NAMES, operation, reinterpret
from scry._compiler.codegen.text.code import Code
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import INTEGERS, AtomicOp, Op, Scope, Space, Type

SLACK = 16
"""Bytes past the end of a view that code for a GPU may read, and ignore."""

_SPACES = {
    Space.BUFFER: "global",
    Space.WORKGROUP: "local",
    Space.LOCAL: "private",
    Space.PUSH: "private",
    Space.CONSTANT: "constant",
}
_FENCES = {Space.BUFFER: "CLK_GLOBAL_MEM_FENCE", Space.WORKGROUP: "CLK_LOCAL_MEM_FENCE"}
_ATOMICS = {
    AtomicOp.EXCHANGE: "xchg",
    AtomicOp.STORE: "xchg",
    AtomicOp.COMPARE_EXCHANGE: "cmpxchg",
    AtomicOp.ADD: "add",
    AtomicOp.AND: "and",
    AtomicOp.OR: "or",
    AtomicOp.XOR: "xor",
    AtomicOp.UMIN: "min",
    AtomicOp.UMAX: "max",
    AtomicOp.SMIN: "min",
    AtomicOp.SMAX: "max",
}


class Memory:
    def __init__(
        self,
        code: Code,
        function: n.Function,
        proven: Collection[tuple[n.Access, n.Index]],
        *,
        gpu: bool,
        nvidia: bool,
    ) -> None:
        self._gpu = gpu
        self._code, self._function, self._proven, self._nvidia = code, function, proven, nvidia
        self._names = {region: f"region{at}" for at, region in enumerate(function.regions)}

    def declare(self) -> list[str]:
        """It gives what belongs outside the kernel."""
        code, tables = self._code, []
        for region, name in self._names.items():
            words, space = max(-(-region.size // 4), 1), _SPACES[region.space]
            array = f"{space} uint {name}_words[{words}] __attribute__((aligned(16)))"
            start = f"{name}_words"
            if region.space is Space.BUFFER:
                start = f"slot{region.slot} + views.offset[{region.slot}]"
            elif region.space is Space.PUSH:
                start = "push.words"
            elif region.space is Space.CONSTANT:
                data = struct.unpack(f"<{words}I", region.data.ljust(4 * words, b"\0"))
                tables.append(f"{array} = {{{', '.join(f'{word}u' for word in data)}}};")
            else:
                code.add(f"{array};")
            code.add(f"{space} uchar *const {name} = ({space} uchar *)({start});")
        zeroed = [region for region in self._names if region.zeroed]
        x, y, _ = size = self._function.workgroup_size
        first = f"get_local_id(0) + {x} * (get_local_id(1) + {y} * get_local_id(2))"
        for region in zeroed:
            turns = f"for (uint i = {first}; i < {-(-region.size // 4)}; i += {math.prod(size)})"
            code.add(f"{turns} ((local any_uint *){self._names[region]})[i] = 0;")
        code.lines += ["barrier(CLK_LOCAL_MEM_FENCE);"] * bool(zeroed)
        return tables

    def load(self, s: n.Load) -> None:
        code, name, (place, inside) = self._code, NAMES[s.type], self._place(s)
        near = s.address.offset + s.width * s.type.size <= s.address.region.size + SLACK
        if self._gpu and inside and near and s.type.size == 4 and not s.volatile:
            self._load_unbranched(s, inside)
            return
        if self._is_vector(s):
            whole = code.name()
            value = f"*{self._pointer(s, f'{name}{s.width}', place)}"
            code.add(
                f"const {name}{s.width} {whole} = {_or_zero(value, inside, f'({name}{s.width})0')};"
            )
        for at, result in enumerate(s.results):
            if result and self._is_vector(s):
                code.define(result, f"{whole}.s{at}")
            elif result and s.address.region.space is Space.PUSH and s.type.size == 8:
                words = f"vload2({at}, {self._pointer(s, 'uint', place)})"  # They are only words.
                code.define(result, reinterpret(words, s.type))
            elif result:
                code.define(result, _or_zero(f"{self._pointer(s, name, place)}[{at}]", inside, "0"))

    def _load_unbranched(self, s: n.Load, inside: str) -> None:
        """Branches would keep a GPU's loads from overlapping. Out of bounds, it reads index 0."""
        code, mask, whole = self._code, self._code.name(), self._code.name()
        code.add(f"const uint {mask} = {inside} ? ~0u : 0u;")
        place, _ = self._place(s, mask)
        if self._is_vector(s):
            code.add(f"const uint{s.width} {whole} = *{self._pointer(s, f'uint{s.width}', place)};")
        for at, result in enumerate(s.results):
            word = (
                f"{whole}.s{at}"
                if self._is_vector(s)
                else f"{self._pointer(s, 'uint', place)}[{at}]"
            )
            if result:
                code.define(result, reinterpret(f"{word} & {mask}", s.type))

    def store(self, s: n.Store) -> None:
        code, name, (place, inside) = self._code, NAMES[s.type], self._place(s)
        values = [code[value] for value in s.values]
        if self._is_vector(s):
            vector = f"{name}{s.width}"
            lines = [f"*{self._pointer(s, vector, place)} = ({vector})({', '.join(values)});"]
        else:
            lines = [f"{self._pointer(s, name, place)}[{at}] = {x};" for at, x in enumerate(values)]
        code.add(f"if ({inside}) {{ {' '.join(lines)} }}" if inside else " ".join(lines))

    def atomic(self, s: n.Atomic) -> None:
        code, (place, inside) = self._code, self._place(s)
        old = code.variable(s.type, "0")
        if s.order.releases:
            self._fence(s.scope, set(_FENCES))
        with code.block(f"if ({inside or 'true'})"):
            self._update(s, place, old)
        if s.order.acquires:
            self._fence(s.scope, set(_FENCES))
        if s.result:
            code.define(s.result, old)

    def barrier(self, s: n.Barrier) -> None:
        if s.memory and (s.memory is Scope.DEVICE or s.execution is not Scope.WORKGROUP):
            self._fence(s.memory, s.spaces)
        if s.execution is Scope.WORKGROUP:
            self._code.add(f"barrier({_flags(s.spaces or {Space.WORKGROUP})});")

    def _fence(self, scope: Scope, spaces: Collection[Space]) -> None:
        if self._nvidia and scope is Scope.DEVICE and Space.BUFFER in spaces:
            self._code.add('asm volatile("membar.gl;" ::: "memory");')  # Its own is a workgroup's.
        elif scope is not Scope.SUBGROUP:
            self._code.add(f"mem_fence({_flags(spaces)});")

    def _update(self, s: n.Atomic, place: str, old: str) -> None:
        code, space, args = (
            self._code,
            _SPACES[s.address.region.space],
            [self._code[x] for x in s.args],
        )
        cell = INTEGERS[max(s.type.bits, 32)]
        name, prefix = NAMES[cell], "atom_" if cell is Type.I64 else "atomic_"
        if s.op is AtomicOp.LOAD:
            code.add(f"{old} = *(volatile {space} any_{NAMES[s.type]} *)({place});")
        elif s.op in _ATOMICS and s.type.bits >= 32:
            name = name[1:] if s.op in (AtomicOp.SMIN, AtomicOp.SMAX) else name
            given = ", ".join(f"as_{name}({arg})" for arg in args)
            call = f"{prefix}{_ATOMICS[s.op]}((volatile {space} {name} *)({place}), {given})"
            code.add(f"{old} = {reinterpret(call, s.type)};")
        elif self._nvidia and s.op is AtomicOp.FADD and (s.type, space) == (Type.F32, "global"):
            operands = f'"=f"({old}) : "l"({place}), "f"({args[0]}) : "memory"'
            code.add(f'asm volatile("atom.global.add.f32 %0, [%1], %2;" : {operands});')
        else:  # A half is part of a word.
            inner, own = (
                f"((size_t)({place}) & {cell.size - s.type.size})",
                NAMES[INTEGERS[s.type.bits]],
            )
            code.add(
                f"volatile {space} {name} *cell = (volatile {space} {name} *)({place} - {inner});"
            )
            new = (
                args[0]
                if s.op in _ATOMICS
                else operation(Op(s.op.value), [old, *args], s.type, s.type)
            )
            with code.block(f"for ({name} seen = *cell, was = ~seen; seen != was;)"):
                code.add(
                    f"was = seen; {old} = {reinterpret(f'({own})(was >> 8 * {inner})', s.type)};"
                )
                changed = f"({name})(as_{own}({old}) ^ as_{own}({new})) << 8 * {inner}"
                code.add(f"seen = {prefix}cmpxchg(cell, was, was ^ {changed});")

    def _is_vector(self, s: n.Load | n.Store) -> bool:
        fits = s.width in (2, 4) and s.width * s.type.size <= s.address.align
        return fits and s.address.region.space in (Space.BUFFER, Space.WORKGROUP)

    def _pointer(self, s: n.Load | n.Store, type: str, place: str) -> str:
        return (
            f"(({'volatile ' * s.volatile}{_SPACES[s.address.region.space]} any_{type} *)({place}))"
        )

    def _place(self, s: n.Access, mask: str = "") -> tuple[str, str]:
        """The pointer, and what must hold to use it. Outside a buffer, indices are clamped."""
        address = s.address
        code, terms, tests = self._code, [self._names[address.region]], []
        in_buffer = address.region.space is Space.BUFFER
        for index in address.indices:
            value, length = code[index.value], code[index.length]
            if (s, index) not in self._proven and in_buffer:
                tests.append(f"{value} < {length}")
            elif (s, index) not in self._proven:
                value = f"min({value}, {length} - 1u)"
            value = f"({value} & {mask})" if mask else value
            terms += [f"{value} * {index.stride}{'UL' if in_buffer else 'u'}"] * bool(index.stride)
        terms += [f"{address.offset}"] * bool(address.offset)
        return " + ".join(terms), " && ".join(tests)


def _or_zero(value: str, inside: str, zero: str) -> str:
    return f"{inside} ? {value} : {zero}" if inside else value


def _flags(spaces: Collection[Space]) -> str:
    return " | ".join(flag for space, flag in _FENCES.items() if space in spaces)
