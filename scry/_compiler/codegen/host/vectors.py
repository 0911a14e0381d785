"""A builder for one gang: masks, shuffles, loops over lanes, and variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from scry._compiler.codegen.builder import Builder, Operand, number, type_name
from scry._compiler.codegen.host.abi import ALIGNMENT
from scry._compiler.codegen.host.target import Target
from scry._compiler.ir.operations import Type

TRUE = number(Type.BOOL, 1)
_MOST_UNROLLED = 8  # Loops over lanes, in one kernel. Each is slow to compile.
# Later gangs will want what lies this many bytes on. The CPU's own prefetcher loses track of a
# workgroup that walks many rows, or strides over the whole grid.
_AHEAD = 512
_LIKELY = '!0 = !{!"branch_weights", i32 2000, i32 1}'


class Cell(NamedTuple):
    """A variable. `place` is a pointer into the stack, or an offset into the gang's context."""

    type: Type
    lanes: int
    place: str | int


class Vectors(Builder):
    """Without mask registers, a mask is kept as wide as a lane, so that none is ever packed."""

    def __init__(self, lanes: int, target: Target) -> None:
        super().__init__()
        self.target = target
        self._wide: dict[Operand, Operand] = {}
        self.lanes = lanes
        self.context = ""
        """Points to what the present gang keeps off the stack."""
        self.context_size = 0
        self._allocas = self._unrolled = 0

    def begin_function(self, header: str) -> None:
        super().begin_function(header)
        self._allocas = self.reserve()

    def alloca(self, size: str, *, zeroed: int = 0) -> str:
        """Room on the stack for the LLVM type `size`, with that many bytes cleared at the start."""
        name = self.name()
        self.insert(self._allocas, f"{name} = alloca {size}")
        if zeroed:
            self.insert(self._allocas, clear(name, zeroed))
        return name

    def lasting(self, size: int) -> int:
        """The offset of new room in the context."""
        start = self.context_size + -self.context_size % min(size, ALIGNMENT)
        self.context_size = start + size
        return start

    def cell(self, type: Type, lanes: int, *, lasting: bool = False) -> Cell:
        """A lasting one outlives a barrier. LLVM keeps the others in registers."""
        stored = _stored(type)
        if lasting:
            return Cell(type, lanes, self.lasting(stored.size * lanes))
        return Cell(type, lanes, self.alloca(type_name(stored, lanes)))

    def get(self, cell: Cell) -> Operand:
        value = self.load(_stored(cell.type), cell.lanes, self._pointer(cell))
        return self._narrow(value) if cell.type is Type.BOOL else value

    def set(self, cell: Cell, value: Operand) -> None:
        if value.type is Type.BOOL:
            value = self._widen(value)
        self.store(self.splat(value, cell.lanes), self._pointer(cell))

    def hold(self, value: Operand, *, lasting: bool = False) -> Cell:
        cell = self.cell(value.type, value.lanes, lasting=lasting)
        self.set(cell, value)
        return cell

    def _pointer(self, cell: Cell) -> str:
        return cell.place if isinstance(cell.place, str) else self.at(self.context, cell.place)

    def at(self, pointer: str, offset: Operand | int) -> str:
        if isinstance(offset, int):
            if not offset:
                return pointer
            offset = number(Type.I64, offset)
        return self.assign(f"getelementptr i8, ptr {pointer}, {offset}")

    def load(self, type: Type, lanes: int, pointer: str) -> Operand:
        return self.emit(type, lanes, f"load {type_name(type, lanes)}, ptr {pointer}, align 1")

    def store(self, value: Operand, pointer: str) -> None:
        self.do(f"store {value}, ptr {pointer}, align 1")

    def prefetch(self, pointer: str) -> None:
        """What follows any address, into the second-level cache, where rows collide less."""
        self.declare("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.do(f"call void @llvm.prefetch.p0(ptr {self.at(pointer, _AHEAD)}, i32 0, i32 2, i32 1)")

    def series(self, type: Type, step: int) -> Operand:
        """`lane * step`."""
        items = ", ".join(str(number(type, lane * step)) for lane in range(self.lanes))
        return Operand(type, self.lanes, f"<{items}>")

    def shuffle(self, x: Operand, y: Operand | None, picks: Iterable[int]) -> Operand:
        """Lanes of `x`, and past those, of `y`."""
        items = [f"i32 {pick}" for pick in picks]
        other = y or x._replace(ref="poison")
        order = f"<{len(items)} x i32> <{', '.join(items)}>"
        return self.emit(x.type, len(items), f"shufflevector {x}, {other}, {order}")

    def pick(self, vector: Operand, lane: Operand) -> Operand:
        """One lane, which must exist."""
        if vector.lanes == 1:
            return vector
        return self.emit(vector.type, 1, f"extractelement {vector}, {lane}")

    def both(self, x: Operand, y: Operand) -> Operand:
        if TRUE in (x, y):
            return y if x == TRUE else x
        return self.logic("and", x, y)

    def logic(self, opcode: str, x: Operand, y: Operand) -> Operand:
        """`and`, `or` or `xor` of masks or scalars."""
        lanes = max(x.lanes, y.lanes)
        if lanes == 1 or self.target.mask_registers:
            return self.binary(opcode, self.splat(x, lanes), self.splat(y, lanes))
        x, y = (self.splat(self._widen(operand), lanes) for operand in (x, y))
        return self._narrow(self.binary(opcode, x, y))

    def _widen(self, mask: Operand) -> Operand:
        if mask in self._wide:
            return self._wide[mask]
        wide = self.cast("sext", mask, Type.I32)
        if mask.lanes == 1 or self.target.mask_registers or not mask.ref.startswith("%"):
            return wide
        # The fence costs nothing, and hides from the optimizer that it could use bits again.
        hidden = self.intrinsic("arithmetic.fence", self.cast("bitcast", wide, Type.F32))
        return self.cast("bitcast", hidden, Type.I32)

    def _narrow(self, wide: Operand) -> Operand:
        mask = self.compare("slt", wide, 0)
        self._wide[mask] = wide
        return mask

    def any(self, mask: Operand) -> Operand:
        return self._vote("or", mask)

    def all(self, mask: Operand) -> Operand:
        return self._vote("and", mask)

    def _vote(self, op: str, mask: Operand) -> Operand:
        if mask.lanes == 1:
            return mask
        return self.call(Type.BOOL, 1, f"llvm.vector.reduce.{op}.{mask.suffix}", mask)

    def bits(self, mask: Operand) -> Operand:
        """An I64 with a bit for each lane."""
        packed = self.assign(f"bitcast {self.splat(mask, self.lanes)} to i{self.lanes}")
        if self.lanes == Type.I64.bits:
            return Operand(Type.I64, 1, packed)
        return self.emit(Type.I64, 1, f"zext i{self.lanes} {packed} to i64")

    def lowest(self, bits: Operand) -> Operand:
        """The position of the lowest bit that is set. One must be."""
        return self.intrinsic("cttz", bits, "i1 true")

    def expect(self, condition: Operand, then: str, otherwise: str) -> None:
        """Branch on a condition that nearly always holds."""
        self.declare(_LIKELY)
        self.do(f"br {condition}, label %{then}, label %{otherwise}, !prof !0")

    @contextmanager
    def when(self, condition: Operand) -> Iterator[None]:
        if condition == TRUE:
            yield
            return
        then, end = self.label(), self.label()
        self.branch(condition, then, end)
        self.begin(then)
        yield
        self.jump(end)
        self.begin(end)

    def table(self, vector: Operand) -> str:
        """A copy on the stack, for a loop over the lanes to read or change."""
        pointer = self.alloca(type_name(vector.type, self.lanes))
        self.store(self.splat(vector, self.lanes), pointer)
        return pointer

    def entry(self, table: str, type: Type, lane: Operand) -> str:
        return self.assign(f"getelementptr {type_name(type)}, ptr {table}, {lane}")

    @contextmanager
    def each_lane(self, lanes: Operand) -> Iterator[Operand]:
        """Write a loop over the lanes that `bits` gave, in ascending order."""
        left, head, end = self.hold(lanes), self.label(), self.label()
        self.branch(self.compare("ne", self.get(left), 0), head, end)
        self.begin(head)
        bits = self.get(left)
        yield self.lowest(bits)
        rest = self.binary("and", bits, self.binary("sub", bits, 1))
        self.set(left, rest)
        again = self.compare("ne", rest, 0)
        self.do(f"br {again}, label %{head}, label %{end}, {self.unrolling('disable')}")
        self.begin(end)

    def by_lane(
        self, mask: Operand, operands: Sequence[Operand], step: Callable[..., None], *, quick: bool
    ) -> None:
        """Call `step` to write what each lane of a mask does, given its number and its operands.

        A `quick` step takes less time than a loop adds, so for a full mask it is unrolled.
        """
        end = self.label()
        tables = [self.table(operand) if operand.lanes > 1 else None for operand in operands]

        def own(lane: Operand) -> Iterator[Operand]:
            # Volatile, or LLVM would extract the lanes from the register. Zen 4 then takes all the
            # addresses made of them for the same one, and a histogram is seven times as slow.
            for operand, table in zip(operands, tables, strict=True):
                if table:
                    type, entry = operand.type, self.entry(table, operand.type, lane)
                    operand = self.emit(type, 1, f"load volatile {type_name(type)}, ptr {entry}")
                yield operand

        if quick and self._unrolled < _MOST_UNROLLED:
            self._unrolled += 1
            full, partial = self.label(), self.label()
            self.branch(self.all(mask), full, partial)
            self.begin(full)
            for lane in (number(Type.I64, position) for position in range(self.lanes)):
                step(lane, *own(lane))
            self.jump(end)
            self.begin(partial)
        with self.each_lane(self.bits(mask)) as lane:
            step(lane, *own(lane))
        self.jump(end)
        self.begin(end)

    def unrolling(self, hint: str) -> str:
        """What to write after a loop's branch back, to give LLVM this hint."""
        name = f"!{self.label()[1:]}"
        self.declare(f'{name} = distinct !{{{name}, !{{!"llvm.loop.unroll.{hint}"}}}}')
        return f"!llvm.loop {name}"


def clear(pointer: str, size: int) -> str:
    return f"call void @llvm.memset.p0.i64(ptr {pointer}, i8 0, i64 {size}, i1 false)"


def _stored(type: Type) -> Type:
    return Type.I32 if type is Type.BOOL else type
