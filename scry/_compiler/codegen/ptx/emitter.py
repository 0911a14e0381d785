"""The IR as an LLVM kernel in which each invocation is a thread.

**Active lanes.** A warp operation needs the mask of the lanes that the IR says are active. An `If`
splits the mask with a ballot. Lanes that take an `Exit` can't be seen by those that go on, so where
a warp operation follows, they first meet the others at the end of the statement that they are
leaving, a `_Meeting`, and vote. Code without subgroup operations pays nothing for this.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import assert_never

from scry._compiler.codegen.arithmetic import compute
from scry._compiler.codegen.builder import NAMES, Builder, Operand, literal, number
from scry._compiler.codegen.ptx import ahead, packed, textures
from scry._compiler.codegen.ptx.abi import ALIGNMENT, ENTRY, WARP_SIZE, Extent, Layout
from scry._compiler.codegen.ptx.instructions import EXACT, FAST, scale_group
from scry._compiler.codegen.ptx.loops import NEVER, Loops
from scry._compiler.codegen.ptx.memory import PARAMETER, Memory, place_shared
from scry._compiler.codegen.ptx.warps import FULL, Warp
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.cooperation import involves_subgroup
from scry._compiler.ir.analysis.counted_loops import Counted
from scry._compiler.ir.analysis.structure import final_blocks, holding
from scry._compiler.ir.analysis.uniformity import in_subgroups
from scry._compiler.ir.operations import (
    GROUP_IDS,
    LOCAL_IDS,
    PACKED_DOTS,
    Builtin,
    Op,
    Scope,
    Space,
    SubgroupOp,
    Type,
)
from scry._compiler.ir.passes.fences import merge_fences
from scry.errors import UnsupportedError

PASSES = (merge_fences,)

_REGISTERS = {
    Builtin.GROUP_X: "ctaid.x",
    Builtin.GROUP_Y: "ctaid.y",
    Builtin.GROUP_Z: "ctaid.z",
    Builtin.GROUPS_X: "nctaid.x",
    Builtin.GROUPS_Y: "nctaid.y",
    Builtin.GROUPS_Z: "nctaid.z",
}


@dataclass
class _Target:
    """The end of a `Block`."""

    label: n.Label
    block: str
    incoming: list[tuple[str, Sequence[Operand]]] = field(default_factory=list)


@dataclass
class _Meeting:
    """Where all lanes that began a statement meet, those that are leaving too."""

    block: str
    leaving: list[tuple[str, n.Label, Sequence[Operand]]] = field(default_factory=list)
    thinned: bool = False
    """Whether some lanes may have ended instead."""


def emit(
    function: n.Function, slots: int, push_size: int, constant: Collection[int], arch: int
) -> tuple[str, Layout]:
    """LLVM text, and how to launch it. `constant` has the slots that stay the same meanwhile."""
    lengths = [value for value in function.inputs if isinstance(value, n.Length)]
    layout = Layout(
        slots=slots,
        extents=tuple(Extent(v.region.slot, v.offset, v.stride) for v in lengths),
        dynamic_shared=place_shared(function.regions)[1],
    )
    regions = {
        region
        for region in function.regions
        if region.slot in constant or region.space in (Space.PUSH, Space.CONSTANT)
    }
    return _Emitter(function, regions, arch).kernel(layout, lengths, push_size), layout


def _needs_mask(s: n.Statement) -> bool:
    """A product of matrices is always the whole warp's."""
    return involves_subgroup(s) and not (isinstance(s, n.Subgroup) and s.op is SubgroupOp.MULTIPLY)


class _Emitter:
    def __init__(self, function: n.Function, constant: set[n.Region], arch: int) -> None:
        self._function = function
        self._arch = arch
        self._b = Builder()
        self._values: MutableMapping[n.Value, Operand] = {}
        self._memory = Memory(self._b, self._value, constant)
        self._loops = Loops(function.body, constant)
        self._mask = FULL
        self._conditions: dict[n.If, Operand] = {}  # In place of their own.
        self._around: list[_Target | _Meeting] = []
        self._cooperating = holding(function.body, _needs_mask)
        # Each shuffle with a mask that isn't a constant costs a test and a branch.
        self._lanes = in_subgroups(function, WARP_SIZE) if self._cooperating else None
        self._final = final_blocks(function.body)
        self._metadata = 1  # `Memory` has the first.

    def kernel(self, layout: Layout, lengths: Sequence[n.Length], push_size: int) -> str:
        b, function = self._b, self._function
        size = max(layout.push_offset + push_size, 1)
        parameter = f"ptr byval([{size} x i8]) align {ALIGNMENT} {PARAMETER}"
        b.begin_function(f"ptx_kernel void @{ENTRY}({parameter}) convergent nounwind")
        bounds = zip("xyz", function.workgroup_size, strict=True)
        notes = [self._note(f'ptr @{ENTRY}, !"maxntid{axis}", i32 {most}') for axis, most in bounds]
        b.declare(f"!nvvm.annotations = !{{{', '.join(notes)}}}")
        self._memory.define(function.regions, layout)
        for position, length in enumerate(lengths):
            pointer = self._memory.parameter(layout.extent_offset(position))
            self._values[length] = b.emit(Type.I32, 1, f"load i32, ptr {pointer}")
        self._begin_invocation()
        if self._body(function.body):
            b.do("ret void")
        b.end_function()
        return b.text()

    def _begin_invocation(self) -> None:
        b, function = self._b, self._function
        builtins = {Builtin.SUBGROUP_SIZE: number(Type.I32, WARP_SIZE)}
        for builtin, register in _REGISTERS.items():
            builtins[builtin] = b.call(Type.I32, 1, f"llvm.nvvm.read.ptx.sreg.{register}")
        index, invocations = number(Type.I32, 0), 1
        for builtin, axis, size in zip(LOCAL_IDS, "xyz", function.workgroup_size, strict=True):
            read = f"call range(i32 0, {size}) i32 @llvm.nvvm.read.ptx.sreg.tid.{axis}()"
            builtins[builtin] = b.emit(Type.I32, 1, read) if size > 1 else number(Type.I32, 0)
            index = b.binary("add", index, b.binary("mul", builtins[builtin], invocations))
            invocations *= size
        builtins[Builtin.LOCAL_INDEX] = index
        for value in function.inputs:
            if isinstance(value, n.Input):
                self._values[value] = builtins[value.builtin]
        if rest := invocations % WARP_SIZE:
            in_last_warp = b.compare("uge", index, invocations - rest)
            self._mask = b.select(in_last_warp, number(Type.I32, 2**rest - 1), FULL)
        if zeroed := [region for region in function.regions if region.zeroed]:
            self._memory.clear(zeroed, index, prod(function.workgroup_size))

    def _value(self, value: n.Value) -> Operand:
        return literal(value) if isinstance(value, n.Const) else self._values[value]

    def _note(self, content: str, *, loop: bool = False) -> str:
        name = f"!{self._metadata}"
        self._metadata += 1
        node = f"distinct !{{{name}, {content}}}" if loop else f"!{{{content}}}"
        self._b.declare(f"{name} = {node}")
        return name

    @property
    def _warp(self) -> Warp:
        return Warp(self._b, self._arch, self._mask)

    def _body(self, body: n.Body, *, repeated: bool = False) -> bool:
        """Returns whether its end can be reached, as do the methods for statements."""
        cooperating = [i for i, s in enumerate(body) if s in self._cooperating]
        mask_needed_until = (len(body) if repeated else cooperating[-1]) if cooperating else 0
        pairs = packed.pairs(body)
        seconds = set[n.Statement](pairs.values())
        for position, s in enumerate(body):
            if isinstance(s, n.If | n.Block):
                mask, meeting = self._mask, None
                thins = self._lanes and s in self._lanes.thinning
                if position < mask_needed_until and thins and s not in self._loops.unanimous:
                    meeting = _Meeting(self._b.label())
                    self._around.append(meeting)
                goes_on = self._if(s) if isinstance(s, n.If) else self._block(s)
                self._mask = mask
                if meeting:
                    self._around.pop()
                    goes_on = self._meet(meeting, goes_on, n.results(s))
                if not goes_on:
                    return False
            elif isinstance(s, n.Loop):
                self._loop(s)
                return False
            elif isinstance(s, n.Exit):
                self._exit(s.label, [self._value(value) for value in s.values])
                return False
            elif isinstance(s, n.Compute) and s in pairs:
                self._pair(s, pairs[s])
            elif s not in seconds:
                self._leaf(s)
        return True

    def _pair(self, first: n.Compute, second: n.Compute) -> None:
        b, sides = self._b, zip(first.args, second.args, strict=True)
        args = [b.pack([self._value(x), self._value(y)]) for x, y in sides]
        both = compute(b, first.op, Type.F16, args, precise=first.precise, native=EXACT)
        self._values.update({first.result: b.extract(both, 0), second.result: b.extract(both, 1)})

    def _leaf(self, s: n.Leaf) -> None:
        values = self._values
        match s:
            case n.Compute(op=Op.MUL, args=(n.Input() as group, n.Const() as size)) if (
                group.builtin in GROUP_IDS
            ):
                values[s.result] = scale_group(self._b, self._value(group), self._value(size))
            case n.Compute() if s.op in PACKED_DOTS:
                values[s.result] = packed.dot(self._b, s.op, [*map(self._value, s.args)])
            case n.Compute():
                args = [self._value(arg) for arg in s.args]
                native = EXACT if s.precise else FAST
                values[s.result] = compute(
                    self._b, s.op, s.result.type, args, precise=s.precise, native=native
                )
            case n.Load():
                values.update(self._memory.load(s))
            case n.Store():
                self._memory.store(s)
            case n.Atomic():
                old = self._memory.atomic(s)
                if s.result and old:
                    values[s.result] = old
            case n.Subgroup(op=SubgroupOp.MULTIPLY):
                sums = packed.multiply(self._b, s, [*map(self._value, s.args)])
                values.update(zip(s.results, sums, strict=True))
            case n.Subgroup():
                results = self._warp.operate(s, [self._value(arg) for arg in s.args])
                values.update(zip(s.results, results, strict=True))
            case n.Barrier():
                self._barrier(s)
            case n.ImageAccess():
                if s.texture is None:
                    raise UnsupportedError("PTX is written only for images that are emulated.")
                point = [self._value(part) for part in s.coordinates]
                texel = textures.sample(self._b, self._value(s.texture), point)
                values.update(zip(s.results, texel, strict=True))
            case n.Print():
                pass  # Only the CPU devices print.
            case _:
                assert_never(s)

    def _barrier(self, s: n.Barrier) -> None:
        # A barrier itself orders memory among those that take part in it.
        memory = s.memory
        if memory and memory is not s.execution and not (s.execution and memory is Scope.SUBGROUP):
            self._memory.fence(memory)
        if s.execution is Scope.SUBGROUP:
            self._warp.barrier()
        elif s.execution:
            self._memory.barrier()

    def _if(self, s: n.If) -> bool:
        b, condition = self._b, self._conditions.get(s) or self._value(s.condition)
        masks = [self._mask] * 2
        if self._lanes and s in self._cooperating and not self._lanes[s.condition].uniform:
            taken = self._warp.ballot(condition)
            masks = [taken, b.binary("xor", self._mask, taken)]
        labels, end, reached = (b.label(), b.label()), b.label(), False
        b.branch(condition, *labels)
        for label, body, mask in zip(labels, n.bodies(s), masks, strict=True):
            b.begin(label)
            self._mask = mask
            if self._body(body):
                b.jump(end)
                reached = True
        if reached:
            b.begin(end)
        return reached

    def _block(self, s: n.Block) -> bool:
        b = self._b
        target = _Target(s.label, b.label())
        self._around.append(target)
        if self._body(s.body):
            self._exit(s.label, ())
        self._around.pop()
        if target.incoming:
            b.begin(target.block)
            for position, result in enumerate(s.label.results):
                sources = ((values[position], block) for block, values in target.incoming)
                self._values[result] = b.phi(sources)
        return bool(target.incoming)

    def _exit(self, label: n.Label, values: Sequence[Operand]) -> None:
        b = self._b
        if label in self._final:  # Waiting at a meeting could hold up the others' barrier.
            for place in self._around:
                if isinstance(place, _Meeting):
                    place.thinned = True
            b.do("ret void")
            return
        for place in reversed(self._around):
            if isinstance(place, _Meeting):
                place.leaving.append((b.block, label, values))
            elif place.label is label:
                place.incoming.append((b.block, values))
            else:
                continue
            b.jump(place.block)
            return

    def _meet(self, meeting: _Meeting, goes_on: bool, results: Sequence[n.Value]) -> bool:
        """Narrow the mask to the lanes that go on, and send the others on their way."""
        b = self._b
        if not meeting.leaving:
            if goes_on and meeting.thinned:
                self._mask = self._warp.ballot(number(Type.BOOL, 1))
            return goes_on
        onward = n.Label(tuple(results))
        arrivals = list(meeting.leaving)
        if goes_on:
            arrivals.append((b.block, onward, [self._values[result] for result in results]))
            b.jump(meeting.block)
        b.begin(meeting.block)
        labels = list(dict.fromkeys([onward, *(label for _, label, _ in arrivals)]))
        way = b.phi((number(Type.I32, labels.index(to)), block) for block, to, _ in arrivals)
        carried = [
            [
                b.phi(
                    (values[position] if to is label else number(result.type, 0), block)
                    for block, to, values in arrivals
                )
                for position, result in enumerate(label.results)
            ]
            for label in labels
        ]
        self._mask = self._warp.ballot(b.compare("eq", way, 0))
        for position in range(1, len(labels)):
            leave, stay = b.label(), b.label()
            b.branch(b.compare("eq", way, position), leave, stay)
            b.begin(leave)
            self._exit(labels[position], carried[position])
            b.begin(stay)
        if not goes_on:
            b.do("unreachable")
        self._values.update(zip(results, carried[0], strict=True))
        return goes_on

    def _loop(self, s: n.Loop) -> None:
        b, mask, unroll = self._b, self._mask, self._loops.unrolling(s)
        if counted := self._loops.checked_ahead.get(s):
            course = ahead.check(b, counted, self._value, lambda p: self._run(counted, p))
            unchecked, checked = b.label(), b.label()
            b.branch(course.safe, unchecked, checked)
            b.begin(unchecked)
            self._repeat(s, unroll, course)
            b.begin(checked)
            self._mask, unroll = mask, unroll if s in self._loops.unrolled else NEVER
        self._repeat(s, unroll, None)

    def _run(self, counted: Counted, params: Mapping[n.Value, Operand]) -> ahead.Lookup:
        outer = self._values
        self._values = known = ChainMap(dict(params), outer)
        for statement in counted.recipe:
            self._leaf(statement)
        self._values = outer
        return lambda value: literal(value) if isinstance(value, n.Const) else known[value]

    def _repeat(self, s: n.Loop, unroll: str | None, course: ahead.Course | None) -> None:
        b = self._b
        initial = [*map(self._value, s.initial), self._mask, number(Type.I32, 0)]
        *params, mask, iteration = phis = [Operand(v.type, 1, b.name()) for v in initial]
        before, head = b.block, b.label()
        b.jump(head)
        b.begin(head)
        place = b.reserve()
        self._values.update(zip(s.params, params, strict=True))
        self._mask = mask
        if course:
            self._memory.proven = course.indices(b, iteration)
            self._conditions = {course.test.statement: course.condition(b, iteration)}
        sources = [f"[{value.ref}, %{before}]" for value in initial]
        if self._body(s.body, repeated=True):
            following = [*map(self._value, s.next), self._mask, b.binary("add nuw", iteration, 1)]
            for position, value in enumerate(following):
                sources[position] += f", [{value.ref}, %{b.block}]"
            hint = f", !llvm.loop {self._note(self._note(unroll), loop=True)}" if unroll else ""
            b.do(f"br label %{head}{hint}")
        self._memory.proven, self._conditions = {}, {}
        for phi, source in zip(phis, sources, strict=True):
            b.insert(place, f"{phi.ref} = phi {NAMES[phi.type]} {source}")
