"""Loads, stores and atomics, whatever their type, on a region's array of cells."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager

from scry._compiler.codegen.wgsl import scalars
from scry._compiler.codegen.wgsl.code import WgslCode
from scry._compiler.codegen.wgsl.regions import Array, covers
from scry._compiler.codegen.wgsl.scalars import NAMES
from scry._compiler.ir.nodes import Access, Atomic, Const, Index, Load, Region, Store
from scry._compiler.ir.operations import AtomicOp, Op, Space, Type

_NATIVE = {
    AtomicOp.EXCHANGE: "atomicExchange",
    AtomicOp.ADD: "atomicAdd",
    AtomicOp.AND: "atomicAnd",
    AtomicOp.OR: "atomicOr",
    AtomicOp.XOR: "atomicXor",
    AtomicOp.UMIN: "atomicMin",
    AtomicOp.UMAX: "atomicMax",
}
_WORD = 0xFFFFFFFF


class Memory:
    def __init__(
        self,
        code: WgslCode,
        arrays: Mapping[Region, Array],
        push_size: int,
        proven: Container[tuple[Access, Index]],
        branched: Container[Load],
    ) -> None:
        self._code = code
        self._arrays = arrays
        self._push_words = push_size // 4
        self._proven = proven
        self._branched = branched

    def load(self, load: Load) -> None:
        code, valid = self._code, self._in_bounds(load)
        zero = code[Const(load.type, 0)]
        if valid and load in self._branched:
            values = [code.variable(load.type, zero) for _ in load.results]
            with code.block(f"if {valid}"):
                for variable, value in zip(values, self._values(load, ""), strict=True):
                    code.add(f"{variable} = {value};")
        elif valid:
            values = [f"select({zero}, {value}, {valid})" for value in self._values(load, valid)]
        else:
            values = self._values(load, "")
        for result, value in zip(load.results, values, strict=True):
            if result is not None:
                code.define(result, value)

    def store(self, store: Store) -> None:
        type, array = store.type, self._arrays[store.address.region]
        values = [self._code[each] for each in store.values]
        with self._guarded(store):
            if not covers(store, array.unit):
                for step, value in enumerate(values):
                    self._update(array, store, type, step, lambda _, new=value: new)  # type: ignore[misc]
                return
            cells = _join(values, type, array.cell)
            for step, first in enumerate(range(0, len(cells), array.lanes)):
                value = f"{array.element}({', '.join(cells[first : first + array.lanes])})"
                index = self._index(store, array.unit, step * array.unit)
                self.write(array, index, cells[first] if array.lanes == 1 else value)

    def atomic(self, atomic: Atomic) -> None:
        code, type = self._code, atomic.type
        old = code.variable(type, code[Const(type, 0)])
        with self._guarded(atomic):
            code.add(f"{old} = {self._perform(atomic) or old};")
        if atomic.result is not None:
            code.define(atomic.result, old)

    def write(self, array: Array, index: str, value: str) -> None:
        place = f"{array.name}[{index}]"
        self._code.add(
            f"atomicStore(&{place}, {value});" if array.atomic else f"{place} = {value};"
        )

    def _values(self, load: Load, valid: str) -> list[str]:
        type, array = load.type, self._arrays[load.address.region]
        if not covers(load, array.unit):
            return [self._scalar(array, load, type, i, valid) for i in range(load.width)]
        cells = []
        for step in range(type.size * load.width // array.unit):
            index = self._index(load, array.unit, step * array.unit, valid)
            cells += _lanes(array, self._code.let(self._read(array, index)))
        return _split(cells, array.cell, type)

    def _perform(self, atomic: Atomic) -> str:
        """Gives what the memory held, or nothing for a store."""
        op, type = atomic.op, atomic.type
        array, args = self._arrays[atomic.address.region], [self._code[arg] for arg in atomic.args]
        if op is AtomicOp.LOAD:
            return self._scalar(array, atomic, type, 0, "")
        native = "atomicAdd" if op is AtomicOp.FADD and array.cell is type else _NATIVE.get(op)
        if type.size == array.cell.size and (native or op is AtomicOp.STORE):
            index, (value,) = self._index(atomic, array.unit), _join(args, type, array.cell)
            if not native:
                self.write(array, index, value)
                return ""
            old = self._code.let(f"{native}(&{array.name}[{index}], {value})")
            return _split([old], array.cell, type)[0]

        def change(old: str) -> str:
            if op is AtomicOp.COMPARE_EXCHANGE:
                return f"select({old}, {args[1]}, {old} == {args[0]})"
            if op in (AtomicOp.STORE, AtomicOp.EXCHANGE):
                return args[0]
            return scalars.operation(Op(op.value), (old, args[0]), type, type)

        return self._update(array, atomic, type, 0, change)

    def _update(
        self, array: Array, access: Access, type: Type, step: int, change: Callable[[str], str]
    ) -> str:
        """Change one scalar that lies within a cell, and give its old value."""
        code, cell = self._code, NAMES[array.cell]
        index = code.let(self._index(access, array.unit, step * type.size))
        shift = code.let(self._shift(array, access, step * type.size))
        held, old = code.variable(array.cell, self._read(array, index)), code.variable(type)
        mask = f"({code[Const(array.cell, type.mask)]} << {shift})"
        with code.block("loop" if array.atomic else ""):
            code.add(f"{old} = {_extract(held, shift, array.cell, type)};")
            bits = scalars.to_bits(f"({change(old)})", type)
            new = code.let(f"({held} & ~{mask}) | ({cell}({bits}) << {shift})")
            if array.atomic:
                code.add(f"if {new} == {held} {{ break; }}")
                swap = code.let(f"atomicCompareExchangeWeak(&{array.name}[{index}], {held}, {new})")
                code.add(f"if {swap}.exchanged {{ break; }}")
                code.add(f"{held} = {swap}.old_value;")
            else:
                self.write(array, index, new)
        return old

    def _scalar(self, array: Array, access: Access, type: Type, step: int, valid: str) -> str:
        """Read one scalar of an access that isn't of whole elements."""
        start, cells = step * type.size, []
        for offset in range(start, start + type.size, array.cell.size):
            index = self._index(access, array.cell.size, offset, valid)
            if array.lanes == 1:
                cells.append(self._code.let(self._read(array, index)))
            else:
                element = f"{array.name}[({index}) / {array.lanes}u]"
                cells.append(self._code.let(f"{element}[({index}) % {array.lanes}u]"))
        if type.size >= array.cell.size:
            return _split(cells, array.cell, type)[0]
        return _extract(cells[0], self._shift(array, access, start), array.cell, type)

    def _read(self, array: Array, index: str) -> str:
        if array.region.space is Space.PUSH and array.access != "uniform":
            if index[:-1].isdigit():
                return f"{array.name}.w{index[:-1]}"
            words = ", ".join(f"{array.name}.w{word}" for word in range(self._push_words))
            return f"array({words})[{index}]"
        return f"atomicLoad(&{array.name}[{index}])" if array.atomic else f"{array.name}[{index}]"

    def _shift(self, array: Array, access: Access, extra: int) -> str:
        """The first bit of a scalar within its cell."""
        size = array.cell.size
        if access.address.align % size == 0:
            return f"{extra % size * 8}u"
        return f"(({self._index(access, 1, extra)}) % {size}u * 8u)"

    def _index(self, access: Access, unit: int, extra: int = 0, valid: str = "") -> str:
        """Its address, plus `extra` bytes, in units. Unless `valid` holds it is 0."""
        address = access.address
        offset, terms = address.offset + extra, []
        for index in address.indices:
            known = self._code.resolve(index.value)
            value = self._code[known]
            if isinstance(known, Const) and isinstance(index.length, Const):
                offset += min(known.bits, index.length.bits - 1) * index.stride
            elif isinstance(index.value, Const) and index.value.bits * index.stride < 2**31:
                offset += index.value.bits * index.stride
            elif isinstance(known, Const):  # WGSL refuses a constant offset that overflows.
                terms.append((scalars.at_run_time(value, known.type), index.stride))
            elif (access, index) in self._proven:
                terms.append((value, index.stride))
            elif address.region.space is not Space.BUFFER and isinstance(index.length, Const):
                terms.append((f"min({value}, {index.length.bits - 1}u)", index.stride))
            elif index.stride:
                terms.append((value, index.stride))
        scale = unit if all(stride % unit == 0 for _, stride in terms) else 1
        parts = [value if n == scale else f"{value} * {n // scale}u" for value, n in terms]
        if offset >= scale or not parts:
            parts.append(f"{offset // scale & _WORD}u")
        text = " + ".join(parts) if scale == unit else f"({' + '.join(parts)}) / {unit}u"
        return f"select(0u, {text}, {valid})" if valid else text

    def _in_bounds(self, access: Access) -> str:
        """Outside buffers, indexes are clamped instead."""
        code, address = self._code, access.address
        doubtful = [index for index in address.indices if (access, index) not in self._proven]
        if address.region.space is not Space.BUFFER or not doubtful:
            return ""
        return code.let(" & ".join(f"({code[i.value]} < {code[i.length]})" for i in doubtful))

    @contextmanager
    def _guarded(self, access: Access) -> Iterator[None]:
        valid = self._in_bounds(access)
        if valid:
            with self._code.block(f"if {valid}"):
                yield
        else:
            yield


def _lanes(array: Array, element: str) -> list[str]:
    return [element] if array.lanes == 1 else [f"{element}.{c}" for c in "xyzw"[: array.lanes]]


def _extract(cell: str, shift: str, source: Type, type: Type) -> str:
    mask = scalars.literal(Const(source, type.mask))
    return scalars.from_bits(
        f"{NAMES[scalars.bits_type(type)]}(({cell} >> {shift}) & {mask})", type
    )


def _split(cells: Sequence[str], cell: Type, type: Type) -> list[str]:
    """The scalars that whole cells hold. Cells of another type than theirs are integers."""
    if type is cell:
        return list(cells)
    if type.size > cell.size:
        return [scalars.from_words(cells[at : at + 2], type) for at in range(0, len(cells), 2)]
    if type.size == cell.size:
        return [scalars.from_bits(each, type) for each in cells]
    shifts = range(0, cell.bits, type.bits)
    return [_extract(each, f"{shift}u", cell, type) for each in cells for shift in shifts]


def _join(values: Sequence[str], type: Type, cell: Type) -> list[str]:
    """The inverse of `_split`."""
    if type is cell:
        return list(values)
    if type.size > cell.size:
        return [word for value in values for word in scalars.to_words(value, type)]
    bits = [scalars.to_bits(value, type) for value in values]
    if type.size == cell.size:
        return bits
    each = cell.size // type.size
    placed = [f"({NAMES[cell]}({b}) << {at % each * type.bits}u)" for at, b in enumerate(bits)]
    return [" | ".join(placed[at : at + each]) for at in range(0, len(placed), each)]
