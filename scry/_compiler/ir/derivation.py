"""How a program differs from its module. Each consumer passes this on to `lower`, unread."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from scry._compiler.ir.gradients import PUSHED, WINDOW, Adder, Gradient, Seed, Wanted, differentiate
from scry._compiler.ir.lowering.elements import PUSH, Elements, Place
from scry._compiler.ir.nodes import Function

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
