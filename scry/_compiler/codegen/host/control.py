"""The statements of a kernel, for one gang.

Uniform branches and exits are plain branches. Where lanes part, some go on under a mask while the
rest wait at a *meeting*: the other side or the end of an `If`, or the end of a `Block`. Code never
runs with an empty mask: when the last lane leaves, it jumps to the innermost meeting.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol, assert_never

from scry._compiler.codegen.arithmetic import compute
from scry._compiler.codegen.builder import Operand, literal, number
from scry._compiler.codegen.host import subgroups
from scry._compiler.codegen.host.atomics import atomic
from scry._compiler.codegen.host.memory import Memory
from scry._compiler.codegen.host.places import Places
from scry._compiler.codegen.host.schedule import Schedule
from scry._compiler.codegen.host.values import Values
from scry._compiler.codegen.host.vectors import TRUE, Cell, Vectors
from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.uniformity import Uniformity
from scry._compiler.ir.operations import Op, Scope, Space, Type
from scry.errors import UnsupportedError


class Scheduler(Protocol):
    """What the statements need of the kernel around them."""

    def burn(self, work: int) -> None:
        """Account for some work. The kernel may end here."""

    def suspend(self) -> None:
        """Let the other gangs reach their barriers. Only lasting cells outlive this."""


@dataclass(frozen=True)
class _End:
    """The end of a `Block`."""

    label: str
    results: list[Cell]
    arrived: Cell | None
    """The lanes that have reached it, where not all that entered must."""


class Statements:
    def __init__(
        self,
        b: Vectors,
        scheduler: Scheduler,
        uniformity: Uniformity,
        schedule: Schedule,
        unrolled: Collection[n.Loop],
    ) -> None:
        self.values = Values(b, uniformity, schedule, self.leaf)
        self.places = Places(b, self.values)
        self.memory = Memory(b, self.values, self.places)
        self._b = b
        self._scheduler = scheduler
        self._uniformity = uniformity
        self._schedule = schedule
        self._unrolled = unrolled
        self._ends: dict[n.Label, _End] = {}
        self._meetings: list[str] = []

    def body(self, body: n.Body) -> None:
        """It ends in an open block, which may be one that can't be reached."""
        for s in body:
            if isinstance(s, n.Leaf):
                self.leaf(s)
                continue
            match s:
                case n.If() if self._uniformity[s.condition].uniform:
                    self._branch(s)
                case n.If():
                    self._part(s)
                case n.Block():
                    self._block(s)
                case n.Exit():
                    self._exit(s.label, s.values)
                case n.Loop():
                    self._loop(s)
                case _:
                    assert_never(s)

    def leaf(self, s: n.Leaf) -> None:
        b, values = self._b, self.values
        match s:
            case n.Compute() if known := self._uniformity.constant(s.result):
                values[s.result] = literal(known)
            case n.Compute(op=Op.AND | Op.OR | Op.XOR) if s.result.type is Type.BOOL:
                values[s.result] = b.logic(s.op, values[s.args[0]], values[s.args[1]])
            case n.Compute(op=Op.NOT) if s.result.type is Type.BOOL:
                values[s.result] = b.logic("xor", values[s.args[0]], TRUE)
            case n.Compute():
                # The base of an exact result comes from the bases of its arguments.
                read = values.__getitem__ if self._uniformity[s.result].exact else values.each
                args = [read(arg) for arg in s.args]
                values[s.result] = compute(b, s.op, s.result.type, args, precise=s.precise)
            case n.Load():
                self.memory.load(s)
            case n.Store():
                self.memory.store(s)
            case n.Atomic():
                atomic(b, s, values, self.places)
            case n.Subgroup():
                results = subgroups.operate(b, s, list(map(values.each, s.args)), values.mask)
                for result, value in zip(s.results, results, strict=True):
                    values[result] = value
            case n.Barrier():
                self._barrier(s)
            case n.ImageAccess():
                raise UnsupportedError("its images are not emulated")
            case n.Print():
                pass
            case _:
                assert_never(s)

    def _barrier(self, s: n.Barrier) -> None:
        if s.memory is Scope.DEVICE and Space.BUFFER in s.spaces:
            self._b.do("fence acq_rel")
        if s in self._schedule.suspending:
            mask = self._keep_mask(s)
            self._scheduler.suspend()
            self._restore_mask(mask)

    def _keep_mask(self, s: n.Statement) -> Cell | None:
        return None if self.values.full else self._hold(s, self.values.mask)

    def _restore_mask(self, kept: Cell | None) -> None:
        self.values.mask = self._b.get(kept) if kept else TRUE

    def _hold(self, s: n.Statement, value: Operand) -> Cell:
        """A variable for the length of a statement."""
        return self._b.hold(value, lasting=s in self._schedule.suspending)

    def _nobody(self) -> Operand:
        return number(Type.BOOL, 0, self._b.lanes)

    def _arrive(self, arrived: Cell | None) -> None:
        b = self._b
        if arrived:
            b.set(arrived, b.logic("or", b.get(arrived), self.values.mask))

    def _go_on(self, mask: Operand, otherwise: str) -> None:
        """Continue with these lanes, if there are any."""
        b, some = self._b, self._b.label()
        b.branch(b.any(mask), some, otherwise)
        b.begin(some)
        self.values.mask = mask

    def _branch(self, s: n.If) -> None:
        b, values, full = self._b, self.values, self.values.full
        labels, end = (b.label(), b.label()), b.label()
        b.branch(values[s.condition], *labels)
        for label, body in zip(labels, n.bodies(s), strict=True):
            b.begin(label)
            values.full = full
            self.body(body)
            b.jump(end)
        b.begin(end)
        values.full = full and s not in self._uniformity.thinning

    def _part(self, s: n.If) -> None:
        b, condition, mask = self._b, self.values[s.condition], self.values.mask
        masks = b.both(mask, condition), b.both(mask, b.logic("xor", condition, TRUE))
        sides = list(zip(masks, n.bodies(s), strict=True))
        kept = arrived = None
        if s in self._uniformity.thinning:
            arrived = self._hold(s, next((m for m, body in sides if not body), self._nobody()))
        else:
            kept = self._keep_mask(s)
        for lanes, body in [(self._hold(s, lanes), body) for lanes, body in sides if body]:
            meeting = b.label()
            self._go_on(b.get(lanes), meeting)
            self._meetings.append(meeting)
            self.body(body)
            self._meetings.pop()
            self._arrive(arrived)
            b.jump(meeting)
            b.begin(meeting)
        self._meet(kept, arrived)

    def _meet(self, kept: Cell | None, arrived: Cell | None) -> None:
        if arrived:
            self._go_on(self._b.get(arrived), self._meetings[-1])
        else:
            self._restore_mask(kept)

    def _block(self, s: n.Block) -> None:
        b, values, label = self._b, self.values, s.label
        divergent, thins = label in self._uniformity.divergent, s in self._uniformity.thinning
        full = values.full and not thins
        arrived = self._hold(s, self._nobody()) if divergent and thins else None
        kept = self._keep_mask(s) if divergent and not thins else None
        self._ends[label] = end = _End(b.label(), values.variables(label.results), arrived)
        if divergent:
            for cell in end.results:
                b.set(cell, number(cell.type, 0))
            self._meetings.append(end.label)
        self.body(s.body)
        if label.results:
            b.do("unreachable")
        else:
            self._arrive(arrived)
            b.jump(end.label)
        b.begin(end.label)
        values.full = full
        if divergent:
            self._meetings.pop()
            self._meet(kept, arrived)
        values.take(label.results, end.results)

    def _exit(self, label: n.Label, given: tuple[n.Value, ...]) -> None:
        b, values, end = self._b, self.values, self._ends[label]
        divergent = label in self._uniformity.divergent
        for cell, result, value in zip(end.results, label.results, given, strict=True):
            new = values.like(result, value)
            b.set(cell, b.select(values.mask, new, b.get(cell)) if divergent else new)
        self._arrive(end.arrived)
        b.jump(self._meetings[-1] if divergent else end.label)
        b.begin(b.label())

    def _loop(self, s: n.Loop) -> None:
        b, values, head = self._b, self.values, self._b.label()
        cells = values.variables(s.params)

        def assign(sources: tuple[n.Value, ...]) -> None:
            new = [values.like(*pair) for pair in zip(s.params, sources, strict=False)]
            for cell, value in zip(cells, new, strict=False):
                b.set(cell, value)

        assign(s.initial)
        b.jump(head)
        b.begin(head)
        values.full = values.full and s not in self._uniformity.thinning
        values.take(s.params, cells)
        self.body(s.body)
        assign(s.next)
        if s in self._schedule.charges:
            self._scheduler.burn(self._schedule.charges[s])
        b.do(f"br label %{head}, {b.unrolling('full' if s in self._unrolled else 'disable')}")
        b.begin(b.label())
