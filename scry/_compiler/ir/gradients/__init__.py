"""Reverse-mode gradients, as a pass whose result is an ordinary function.

That function runs the original without its writes to buffers, and then goes back over it. It works
each iteration's values out again, and keeps on a tape only what it can't. To learn what that is, it
is first written with an empty tape, and the values that it then lacks are noted.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import prod
from typing import NamedTuple

from scry._compiler.ir import nodes as n
from scry._compiler.ir.analysis.accesses import by_region
from scry._compiler.ir.building.expressions import Expr
from scry._compiler.ir.building.finish import finish
from scry._compiler.ir.building.writing import Writer
from scry._compiler.ir.gradients.backward import Backward
from scry._compiler.ir.gradients.causes import Causes
from scry._compiler.ir.gradients.forward import Forward, Needs
from scry._compiler.ir.gradients.sums import Adder, Sums
from scry._compiler.ir.gradients.survey import PUSHED, WINDOW, Seed, Survey, Wanted
from scry._compiler.ir.operations import AtomicOp, Builtin, Space, Type
from scry._compiler.ir.passes.dead_code import drop_dead_code
from scry._compiler.ir.verifier import verify

__all__ = ["PUSHED", "WINDOW", "Adder", "Gradient", "Seed", "Wanted", "differentiate"]


class Gradient(NamedTuple):
    function: n.Function
    spills: bool
    """Whether it uses the tape's slot."""
    stored: Mapping[int, int]
    """For the slot of each gradient that is only stored, how many bytes an invocation writes."""
    tape_causes: frozenset[int] | None
    """The slots that decide how much is taped. See `Causes`."""
    read_causes: Mapping[int, frozenset[int]]
    """The same for where an input is read, by its gradient's slot, if it could be only stored."""


def differentiate(
    function: n.Function,
    wanted: Mapping[int, Wanted],
    seeds: Mapping[int, Seed],
    slots: int,
    adder: Adder,
    tape_slot: int,
    may_spill: bool,
) -> Gradient:
    """Both mappings are by slot, of which there are `slots`.

    The function was lowered with `Hardware.slopes`, and its images are emulated.
    """
    invocations = prod(function.workgroup_size)
    adder = adder._replace(lanes=1) if invocations % adder.lanes else adder
    survey, needs = Survey(function, wanted, seeds, slots, adder.lanes), Needs()
    while True:
        w = Writer()
        forward = Forward(w, survey, needs, tape_slot, may_spill)
        backward = Backward(w, function, survey, needs, forward, Sums(w, adder, invocations))
        mirrors = [mirror for mirror, _ in backward.mirrors.values()]
        _clear(w, [*mirrors, *(s.address.region for s in needs.undone)], function)
        forward.run(survey.steps)
        with w.when(_fits(w, forward)):
            backward.run()
        written = drop_dead_code(finish(w.b.frame, function.name, function.workgroup_size))
        if not _learn(needs, written, survey, forward):
            break
    verify(written)
    alone = {each.slot for each in wanted.values() if each.alone}
    stored = {
        region.slot: sum(s.type.size * s.width for s in accesses)
        for region, accesses in by_region(written.body).items()
        if region.slot in alone
    }
    causes = Causes(survey.steps)

    def slots_of(values: Iterable[n.Value] | None) -> frozenset[int] | None:
        regions = None if values is None else causes.of(values)
        return None if regions is None else frozenset(survey.slots[each] for each in regions)

    read_causes = {
        how.slot: found
        for region, how in survey.wanted.items()
        if how.scale == 1 and (found := slots_of(survey.deciders(region))) is not None
    }
    tape_causes = slots_of(repeat.entered for repeat in forward.taping)
    return Gradient(written, forward.tape.spills, stored, tape_causes, read_causes)


def _learn(needs: Needs, written: n.Function, survey: Survey, forward: Forward) -> bool:
    """Whether it needs anything more."""
    before = len(needs.taped), len(needs.undone)
    for value in (value for s in n.walk(written.body) for value in n.results(s)):
        if value in forward.wishes:
            needs.taped.add(forward.wishes[value])
        for store in survey.overwriting(forward.reloads[value]) if value in forward.reloads else ():
            needs.undone.setdefault(store, tuple(n.Value(store.type) for _ in store.values))
    return before != (len(needs.taped), len(needs.undone))


def _clear(w: Writer, regions: Iterable[n.Region], function: n.Function) -> None:
    """Gradients start as zeros, and a store can only keep what was there if something was."""
    invocations, shared = prod(function.workgroup_size), False
    for region in dict.fromkeys(regions):
        type = next((t for t in (Type.I32, Type.I16) if region.size % t.size == 0), Type.I8)
        count = region.size // type.size
        if region.space is Space.LOCAL:
            with w.counting(w.number(count)) as at:
                w.store(w.address(region, 0, (at, type.size, count)), w.number(0, type))
        elif region.space is Space.WORKGROUP and not region.zeroed:
            shared = True
            with w.counting(w.number(-(-count // invocations))) as turn:
                at = turn * invocations + w.input(Builtin.LOCAL_INDEX)
                with w.when(at < count):
                    w.store(w.address(region, 0, (at, type.size, count)), w.number(0, type))
    if shared:
        w.barrier()


def _fits(w: Writer, forward: Forward) -> Expr:
    """Whether the whole workgroup's tapes are complete. Its invocations go back together."""
    if not forward.tape.spills:
        return w.number(1, Type.BOOL)
    flag = w.address(n.Region(Space.WORKGROUP, "overflowed", 4, zeroed=True), 0)
    with w.when(forward.tape.overflowed):
        w.atomic(AtomicOp.OR, flag, Type.I32, w.number(1))
    w.barrier()
    return w.load(flag, Type.I32)[0].equals(0)
