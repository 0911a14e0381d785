"""How a program differs from its module. Each consumer passes this on to `lower`, unread."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from scry._compiler.ir.checks.faults import check_bounds, explain_assertions
from scry._compiler.ir.checks.log import print_to_log
from scry._compiler.ir.checks.options import Checks
from scry._compiler.ir.gradients import PUSHED, WINDOW, Adder, Gradient, Seed, Wanted, differentiate
from scry._compiler.ir.hardware import Hardware
from scry._compiler.ir.lowering import translate
from scry._compiler.ir.lowering.actors import Network
from scry._compiler.ir.lowering.elements import PUSH, Elements, Place
from scry._compiler.ir.nodes import Function
from scry._compiler.ir.verifier import verify
from scry._compiler.spirv.images import Emulation
from scry._compiler.spirv.module import Module

REFERENCES: Place = (-3, -3)


class Reversal(NamedTuple):
    """A request for a gradient. It names slots by their places, and ignores `Wanted.slot`."""

    wanted: tuple[tuple[Place, Place, Wanted], ...]
    """Each input, and the buffer of its gradient."""
    seeds: tuple[tuple[Place, Seed], ...]
    tape: Place
    adder: Adder
    may_spill: bool = False
    """Set to have the tape's buffer whether or not it is needed."""

    def apply(self, function: Function, places: Sequence[Place]) -> Gradient:
        slots = {place: slot for slot, place in enumerate(places)}
        slots |= {PUSH: PUSHED, REFERENCES: WINDOW}
        wanted = {
            slots[source]: how._replace(slot=slots[target])
            for source, target, how in self.wanted
            if source in slots
        }
        seeds = {slots[place]: seed for place, seed in self.seeds if place in slots}
        tape = slots.get(self.tape, len(places))
        return differentiate(function, wanted, seeds, len(places), self.adder, tape, self.may_spill)


class Derivation(NamedTuple):
    elements: Elements | None = None
    reversal: Reversal | None = None
    checks: Checks | None = None
    logged: bool = False
    """Whether its `Print`s become writes to `checks.log`."""
    network: Network | None = None
    grid: Place | None = None
    """The block that places it in a larger grid, if it is a piece of one."""

    def lower(
        self,
        module: Module,
        places: Sequence[Place],
        whole_blocks: bool,
        emulation: Emulation | None,
        check_references: bool,
        hardware: Hardware,
    ) -> Function:
        around, reversal, checks = self.elements or self.network, self.reversal, self.checks
        grid = places.index(self.grid) if self.grid else None
        if reversal or checks:
            hardware = Hardware(hardware.lanes, slopes=hardware.slopes or bool(reversal))
        if reversal and emulation:
            images = tuple(image._replace(texture=False) for image in emulation.images)
            emulation = replace(emulation, images=images)
        options = whole_blocks, emulation, check_references, hardware
        # A gradient follows a call that has had the checks that need the shader's instructions.
        function = translate(module, places, *options, around, None if reversal else checks, grid)
        if reversal:
            function = reversal.apply(function, places).function
        if checks and checks.bounds:
            defined = (
                [*(image.slot for image in emulation.images), emulation.table] if emulation else []
            )
            function = check_bounds(function, {*defined, len(places), len(places) + 1})
        if checks:
            function = explain_assertions(function)
        if checks and checks.log and self.logged:
            function = print_to_log(function, places.index(checks.log), grid)
            verify(function)
        return function
