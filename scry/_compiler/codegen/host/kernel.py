"""The function around the statements: a loop over workgroups, and in it one over their gangs.

At a barrier a gang notes where to resume and gives way to the next. The gangs of a workgroup take
turns like that until all have ended, so a barrier that only some of them reach can't hang.
"""

from __future__ import annotations

from scry._compiler.codegen.builder import Operand, number
from scry._compiler.codegen.host import gangs
from scry._compiler.codegen.host.abi import ALIGNMENT, ENTRY, REFUEL_OFFSET, Code
from scry._compiler.codegen.host.control import Statements
from scry._compiler.codegen.host.loops import Loops
from scry._compiler.codegen.host.schedule import Schedule
from scry._compiler.codegen.host.target import Target
from scry._compiler.codegen.host.vectors import TRUE, Cell, Vectors
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.waiting import may_wait
from scry._compiler.ir.operations import GROUP_COUNTS, GROUP_IDS, Space, Type

_PARAMETERS = (
    "ptr noalias %arguments, ptr noalias %push, ptr %thread, ptr noalias align 64 %shared, "
    "ptr noalias align 64 %contexts, i64 %first, i64 %count"
)
_ENDED = -1  # Otherwise a gang's state is the number of barriers written before where it resumes.


def emit(function: n.Function, target: Target, subgroup_size: int) -> tuple[str, Code]:
    """LLVM text, and all that describes its code but the image."""
    return _Kernel(function, target, subgroup_size).write()


class _Kernel:
    def __init__(self, function: n.Function, target: Target, subgroup_size: int) -> None:
        self._function = function
        self._gangs = seating = gangs.seat(function, target.lanes, subgroup_size)
        loops = Loops(function.body)
        self._schedule = Schedule(
            function.body, seating.uniformity.divergent, loops.trips, barriers=seating.count > 1
        )
        self._b = b = Vectors(seating.lanes, target)
        width = f'"min-legal-vector-width"="{target.vector_bits}"'
        b.declare(f"attributes #0 = {{ nounwind {width} }}")
        b.begin_function(f"void @{ENTRY}({_PARAMETERS}) #0")
        unrolled = loops.unrolled - self._schedule.suspending
        self._statements = Statements(b, self, seating.uniformity, self._schedule, unrolled)
        self._fuel = b.hold(b.load(Type.I64, 1, "%thread"))
        self._state = b.cell(Type.I32, 1, lasting=True)
        self._again = b.cell(Type.BOOL, 1)
        self._resumptions: list[str] = []
        self._next_gang, self._end = b.label(), b.label()

    def write(self) -> tuple[str, Code]:
        b, function, statements = self._b, self._function, self._statements
        suspends = bool(self._schedule.suspending)
        statements.places.define(function, suspends=suspends)
        counts = [b.load(Type.I32, 1, b.at("%arguments", 8 * axis)) for axis in range(3)]
        ids, left = self._first_group(counts), b.hold(Operand(Type.I64, 1, "%count"))
        group = b.label()
        b.jump(group)
        b.begin(group)
        builtins = dict(zip(GROUP_IDS + GROUP_COUNTS, [*map(b.get, ids), *counts], strict=True))
        for value in function.inputs:
            if isinstance(value, n.Input) and value.builtin in builtins:
                statements.values[value] = builtins[value.builtin]
        statements.places.clear([region for region in function.regions if region.zeroed])
        context_size = self._workgroup(suspends)
        self.burn(self._schedule.work * self._gangs.count + 1)
        self._advance(ids, counts)
        b.set(left, b.binary("sub", b.get(left), 1))
        more = b.compare("ne", b.get(left), 0)
        b.do(f"br {more}, label %{group}, label %{self._end}, {b.unrolling('disable')}")
        b.begin(self._end)
        b.store(b.get(self._fuel), "%thread")
        if b.target.has_avx:
            b.do("call void @llvm.x86.avx.vzeroupper()")
        b.do("ret void")
        b.end_function()
        self._define_refuel()
        statements.memory.define_helpers()
        contexts = context_size * (self._gangs.count if suspends else 1)
        alignment, waits = _atomic_alignment(function), may_wait(function.body)
        return b.text(), Code(statements.places.shared_size, contexts, alignment, waits, b"")

    def _first_group(self, counts: list[Operand]) -> list[Cell]:
        b, rest, ids = self._b, Operand(Type.I64, 1, "%first"), []
        for count in counts:
            wide = b.cast("zext", count, Type.I64)
            ids.append(b.hold(b.cast("trunc", b.binary("urem", rest, wide), Type.I32)))
            rest = b.binary("udiv", rest, wide)
        return ids

    def _advance(self, ids: list[Cell], counts: list[Operand]) -> None:
        b, carry = self._b, TRUE
        for cell, count in zip(ids, counts, strict=True):
            following = b.binary("add", b.get(cell), b.cast("zext", carry, Type.I32))
            carry = b.compare("eq", following, count)
            b.set(cell, b.select(carry, number(Type.I32, 0), following))

    def _workgroup(self, suspends: bool) -> int:
        """Returns the size of a gang's context."""
        b, seating, statements = self._b, self._gangs, self._statements
        begun = b.hold(number(Type.BOOL, 0))
        turns, turn, start = b.label(), b.label(), b.label()
        b.jump(turns)
        b.begin(turns)
        b.set(self._again, number(Type.BOOL, 0))
        counter = b.hold(number(Type.I32, 0))
        b.jump(turn)
        b.begin(turn)
        gang = b.get(counter)
        b.do(f"call void @llvm.assume({b.compare('ult', gang, seating.count)})")
        offset, stride = Operand(Type.I64, 1, b.name()), b.reserve()
        b.context = b.at("%contexts", offset)
        statements.values[seating.seat] = b.binary("mul nuw nsw", gang, seating.lanes)
        statements.body(seating.prelude)
        state = number(Type.I32, 0)
        if suspends:
            state = b.select(b.get(begun), b.get(self._state), state)
        switch = b.reserve()

        b.begin(start)
        statements.values.mask = statements.values[seating.taken] if seating.taken else TRUE
        statements.body(self._function.body)
        if suspends:
            b.set(self._state, number(Type.I32, _ENDED))
        b.jump(self._next_gang)

        size = b.context_size + -b.context_size % ALIGNMENT
        wide = b.name()
        b.insert(stride, f"{wide} = zext {gang} to i64")
        b.insert(stride, f"{offset.ref} = mul i64 {wide}, {size * suspends}")
        cases = (f"i32 {i}, label %{to}" for i, to in enumerate([start, *self._resumptions]))
        b.insert(switch, f"switch {state}, label %{self._next_gang} [{' '.join(cases)}]")

        b.begin(self._next_gang)
        following, all_went, done = b.binary("add", gang, 1), b.label(), b.label()
        b.set(counter, following)
        more = b.compare("ult", following, seating.count)
        b.do(f"br {more}, label %{turn}, label %{all_went}, {b.unrolling('disable')}")
        b.begin(all_went)
        b.set(begun, TRUE)
        b.do(f"br {b.get(self._again)}, label %{turns}, label %{done}, {b.unrolling('disable')}")
        b.begin(done)
        return size

    def _define_refuel(self) -> None:
        b = self._b
        b.begin_function(
            f"internal {b.target.rare_calls} void @refuel(ptr %thread) cold noinline #0"
        )
        refuel = b.assign(f"load ptr, ptr {b.at('%thread', REFUEL_OFFSET)}")
        b.store(b.emit(Type.I64, 1, f"call i64 {refuel}(ptr %thread)"), "%thread")
        b.do("ret void")
        b.end_function()

    def suspend(self) -> None:
        b = self._b
        self._resumptions.append(b.label())
        b.set(self._state, number(Type.I32, len(self._resumptions)))
        b.set(self._again, TRUE)
        b.jump(self._next_gang)
        b.begin(self._resumptions[-1])

    def burn(self, work: int) -> None:
        b = self._b
        empty, onward = b.label(), b.label()
        left = b.binary("sub", b.get(self._fuel), work)
        b.set(self._fuel, left)
        b.expect(b.compare("sgt", left, 0), onward, empty)
        b.begin(empty)
        b.do(f"call {b.target.rare_calls} void @refuel(ptr %thread)")
        given = b.load(Type.I64, 1, "%thread")
        b.set(self._fuel, given)
        b.branch(b.compare("sgt", given, 0), onward, self._end)
        b.begin(onward)


def _atomic_alignment(function: n.Function) -> int:
    atomics = (s for s in n.walk(function.body) if isinstance(s, n.Atomic))
    return max((s.type.size for s in atomics if s.address.region.space is Space.BUFFER), default=1)
