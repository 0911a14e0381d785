"""Loads and stores: a scalar at a uniform address, a vector at consecutive ones, else by lane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from scry._compiler.codegen.builder import Operand, number
from scry._compiler.codegen.host.places import Place, Places
from scry._compiler.codegen.host.values import Values
from scry._compiler.codegen.host.vectors import TRUE, Vectors
from scry._compiler.codegen.host.windows import Windows, vector_lanes
from scry._compiler.ir import nodes as n
from scry._compiler.ir.operations import Space, Type

_WIDEST_STEP = 4  # In scalars. Further apart, shuffling costs as much as gathering.
_NO_REORDERING = 'fence syncscope("singlethread") seq_cst'


class _Run(NamedTuple):
    """Lanes that are `step` scalars apart from `pointer` on, if `holds`."""

    pointer: str
    step: int
    holds: Operand


class Memory:
    def __init__(self, b: Vectors, values: Values, places: Places) -> None:
        self._b = b
        self._values = values
        self._places = places
        self._tables: dict[tuple[str, Type], str] = {}
        self._helpers: dict[tuple[str, Type], None] = {}

    def load(self, s: n.Load) -> None:
        b, type = self._b, s.type
        if s.volatile:
            b.do(_NO_REORDERING)
        place = self._places.resolve(s.address)
        parts = [part for part, result in enumerate(s.results) if result]
        if not place.moving:
            lanes = b.lanes if place.space is Space.LOCAL else 1
            pointer = self._places.readable(place.pointer, place.inside)
            loaded = [b.load(type, lanes, b.at(pointer, i * type.size * lanes)) for i in parts]
        elif run := self._run(place, type, range(_WIDEST_STEP + 1)):
            loaded = self._load_run(place, run, type, parts)
        elif [index.nearby for index in place.moving] == [True] and vector_lanes(b, type):
            loaded = self._load_nearby(place, type, parts)
        else:
            loaded = self._gather(place, type, parts)
        for result, value in zip(n.results(s), loaded, strict=True):
            self._values[result] = value

    def store(self, s: n.Store) -> None:
        b, values, type = self._b, self._values, s.values[0].type
        if s.volatile:
            b.do(_NO_REORDERING)
        place = self._places.resolve(s.address)
        if place.moving:
            vectors = [values.vector(value) for value in s.values]
            if run := self._run(place, type, [len(vectors)]):
                self._store_run(place, run, vectors)
            else:
                self._scatter(place, vectors)
        elif place.space is Space.LOCAL:
            for part, value in enumerate(s.values):
                pointer = b.at(place.pointer, part * type.size * b.lanes)
                self._blend(values.vector(value), pointer, values.mask)
        else:
            with b.when(place.inside):
                parts = [values.each(value) for value in s.values]
                if any(part.lanes > 1 for part in parts):
                    lane = b.lowest(b.bits(values.mask))
                    parts = [b.pick(part, lane) for part in parts]
                for position, scalar in enumerate(parts):
                    b.store(scalar, b.at(place.pointer, position * type.size))

    def _run(self, place: Place, type: Type, steps: Sequence[int]) -> _Run | None:
        """One scalar comparison checks the bounds of all lanes, the inactive ones too."""
        b, values, index = self._b, self._values, place.moving[0]
        pattern = values.uniformity[index.value]
        if len(place.moving) > 1 or place.space is Space.LOCAL or pattern.step is None:
            return None
        step, rest = divmod(pattern.step * index.stride, type.size)
        if rest or step not in steps or not index.stride:
            return None
        if index.nearby and not step:  # A poor guess for texels, as in `imageLoad(half, id / 2)`.
            return None
        first, holds = values[index.value], place.inside
        if not pattern.exact:
            bases = b.binary("sub", first, b.series(Type.I32, pattern.step))
            first = b.extract(bases, 0)
            holds = b.both(holds, b.all(b.compare("eq", bases, b.splat(first, b.lanes))))
        span = number(Type.I32, (b.lanes - 1) * pattern.step)
        limit = b.intrinsic("usub.sat", values[index.length], span)
        pointer = b.at(place.pointer, self._places.scaled(first, index.stride))
        if step and place.space is Space.BUFFER:
            b.prefetch(pointer)
        return _Run(pointer, step, b.both(holds, b.compare("ult", first, limit)))

    def _load_run(self, place: Place, run: _Run, type: Type, parts: list[int]) -> list[Operand]:
        b, size = self._b, type.size
        whole, apart, end = b.label(), b.label(), b.label()
        b.expect(run.holds, whole, apart)
        b.begin(whole)
        if run.step == 0:
            fast = [b.splat(b.load(type, 1, b.at(run.pointer, i * size)), b.lanes) for i in parts]
        elif run.step == 1:
            fast = [b.load(type, b.lanes, b.at(run.pointer, i * size)) for i in parts]
        else:
            fast = self._deinterleave(run, type, parts)
        b.jump(end)
        b.begin(apart)
        slow = []
        for part in parts:
            table = self._table("data", number(type, 0, b.lanes))
            self._call_helper("gather", type, place, part, table, TRUE)
            slow.append(b.load(type, b.lanes, table))
        b.jump(end)
        b.begin(end)
        return [b.phi([(x, whole), (y, apart)]) for x, y in zip(fast, slow, strict=True)]

    def _load_nearby(self, place: Place, type: Type, parts: list[int]) -> list[Operand]:
        b, values, (index,) = self._b, self._values, place.moving
        indices = values.vector(index.value)
        windows = Windows(b, indices, values[index.length], vector_lanes(b, type))
        close, apart, end = b.label(), b.label(), b.label()
        b.branch(b.both(place.inside, windows.hold), close, apart)
        b.begin(close)
        fast = windows.load(place.pointer, index.stride, type, parts)
        b.jump(end)
        b.begin(apart)
        slow = self._gather(place, type, parts)
        b.jump(end)
        b.begin(end)
        return [b.phi([(x, close), (y, apart)]) for x, y in zip(fast, slow, strict=True)]

    def _deinterleave(self, run: _Run, type: Type, parts: list[int]) -> list[Operand]:
        """Two loads, which overlap rather than read past the last lane's last part."""
        b = self._b
        count = (b.lanes - 1) * run.step + parts[-1] + 1
        half = max(b.lanes * run.step // 2, -(-count // 2))
        second = count - half
        low = b.load(type, half, run.pointer)
        high = b.load(type, half, b.at(run.pointer, second * type.size))
        picks = ([lane * run.step + part for lane in range(b.lanes)] for part in parts)
        return [
            b.shuffle(low, high, (i if i < half else i - second + half for i in row))
            for row in picks
        ]

    def _store_run(self, place: Place, run: _Run, vectors: list[Operand]) -> None:
        b, mask, type = self._b, self._values.mask, vectors[0].type
        shared = place.space is Space.WORKGROUP
        maskable = b.target.masked_stores and type.size >= 4 and len(vectors) == 1
        whole, apart, end = b.label(), b.label(), b.label()
        b.expect(run.holds if shared or maskable else b.both(run.holds, b.all(mask)), whole, apart)
        b.begin(whole)
        data = self._interleave(vectors)
        if shared and mask != TRUE:
            self._blend(data, run.pointer, self._interleave([mask] * len(vectors)))
        else:
            if maskable and mask != TRUE:  # Some CPUs are slow at a masked store, even a full one.
                full, partial = b.label(), b.label()
                b.branch(b.all(mask), full, partial)
                b.begin(partial)
                name = f"llvm.masked.store.{data.suffix}.p0"
                b.declare(f"declare void @{name}({data.llvm_type}, ptr, i32, {mask.llvm_type})")
                b.do(f"call void @{name}({data}, ptr {run.pointer}, i32 1, {mask})")
                b.jump(end)
                b.begin(full)
            b.store(data, run.pointer)
        b.jump(end)
        b.begin(apart)
        for part, vector in enumerate(vectors):
            self._call_helper("scatter", type, place, part, self._table("data", vector), mask)
        b.jump(end)
        b.begin(end)

    def _interleave(self, vectors: list[Operand]) -> Operand:
        b, count = self._b, len(vectors)
        if count == 1:
            return vectors[0]
        low, high = vectors[:2]
        if count > 2:
            low = b.shuffle(low, high, range(2 * b.lanes))
            high = b.shuffle(vectors[2], vectors[-1], range(2 * b.lanes))
        picks = (part * b.lanes + lane for lane in range(b.lanes) for part in range(count))
        return b.shuffle(low, high, picks)

    def _blend(self, value: Operand, pointer: str, mask: Operand) -> None:
        """A masked store, to memory that no other thread uses."""
        b = self._b
        if mask != TRUE:
            value = b.select(mask, value, b.load(value.type, value.lanes, pointer))
        b.store(value, pointer)

    def _gather(self, place: Place, type: Type, parts: list[int]) -> list[Operand]:
        """All lanes read, and so none needs a branch: those out of bounds read element 0."""
        b, exists = self._b, place.inside
        offsets, inside = self._places.spread(place, type.size)
        if place.space is Space.BUFFER:
            for index in place.moving:
                exists = b.both(exists, b.compare("ne", self._values[index.length], 0))
            offsets = b.select(exists, offsets, number(offsets.type, 0, b.lanes))
        start = self._places.readable(place.pointer, exists)
        zeros, everyone = number(type, 0, b.lanes), b.splat(TRUE, b.lanes)
        name, pointers = f"llvm.masked.gather.{zeros.suffix}.v{b.lanes}p0", f"<{b.lanes} x ptr>"
        vector = zeros.llvm_type
        b.declare(f"declare {vector} @{name}({pointers}, i32, {everyone.llvm_type}, {vector})")
        loaded = []
        for part in parts:
            each = b.at(b.at(start, part * self._pitch(place, type)), offsets)
            value = b.call(type, b.lanes, name, f"{pointers} {each}", "i32 1", everyone, zeros)
            loaded.append(value if inside == TRUE else b.select(inside, value, zeros))
        return loaded

    def _scatter(self, place: Place, vectors: list[Operand]) -> None:
        b, type = self._b, vectors[0].type
        offsets, inside = self._places.spread(place, type.size)

        def step(_: Operand, offset: Operand, *parts: Operand) -> None:
            pointer = b.at(place.pointer, offset)
            for position, part in enumerate(parts):
                b.store(part, b.at(pointer, position * self._pitch(place, type)))

        b.by_lane(b.both(self._values.mask, inside), [offsets, *vectors], step, quick=True)

    def _pitch(self, place: Place, type: Type) -> int:
        """The bytes from one component of a vector to the next."""
        return type.size * (self._b.lanes if place.space is Space.LOCAL else 1)

    def _call_helper(
        self, kind: str, type: Type, place: Place, part: int, table: str, mask: Operand
    ) -> None:
        """Copy one component of each active lane that is in bounds, to or from a table."""
        b, values, (index,) = self._b, self._values, place.moving
        indices = values.vector(index.value)
        inside = b.both(place.inside, b.compare("ult", indices, values.vector(index.length)))
        self._helpers[kind, type] = None
        where = self._table("indices", indices)
        start, lanes = b.at(place.pointer, part * type.size), b.bits(b.both(mask, inside))
        b.do(
            f"call {b.target.rare_calls} void @{kind}.{type.label}"
            f"(ptr {start}, i64 {index.stride}, ptr {where}, ptr {table}, {lanes})"
        )

    def _table(self, role: str, vector: Operand) -> str:
        """All calls of helpers share a few, or a large kernel would need a large stack."""
        if (role, vector.type) not in self._tables:
            self._tables[role, vector.type] = self._b.alloca(vector.llvm_type)
        self._b.store(vector, self._tables[role, vector.type])
        return self._tables[role, vector.type]

    def define_helpers(self) -> None:
        """The rare way of each run is a call, which keeps the kernel small and quick to compile."""
        b = self._b
        for kind, type in self._helpers:
            b.begin_function(
                f"internal {b.target.rare_calls} void @{kind}.{type.label}"
                "(ptr %start, i64 %stride, ptr %indices, ptr %table, i64 %lanes) cold noinline #0"
            )
            with b.each_lane(Operand(Type.I64, 1, "%lanes")) as lane:
                index = b.load(Type.I32, 1, b.entry("%indices", Type.I32, lane))
                wide = b.cast("zext", index, Type.I64)
                pointer = b.at("%start", b.binary("mul", wide, Operand(Type.I64, 1, "%stride")))
                ends = [pointer, b.entry("%table", type, lane)]
                source, target = ends if kind == "gather" else reversed(ends)
                b.store(b.load(type, 1, source), target)
            b.do("ret void")
            b.end_function()
