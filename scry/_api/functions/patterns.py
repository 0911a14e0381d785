"""What is learned of a gradient's calls while their sizes and numbers stay the same."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from scry._api.buffer import Buffer
from scry._api.functions.leaves import Sort
from scry._api.functions.plans import Plan
from scry._compiler.ir.lowering.elements import Place

_LARGEST_VALUE = 1024  # Bytes.
_WORDS_AT_ONCE = 1 << 22


class Reads(Enum):
    """How often a call reads each word of an input."""

    ONCE = auto()
    AT_MOST_ONCE = auto()
    MORE = auto()


@dataclass
class Tally:
    """Of the calls in a row that had one key."""

    key: object = None
    calls: int = 0
    found: Any = None


def key_of(plan: Plan, leaves: Sequence[Any], places: Collection[Place] | None) -> object:
    """What the leaves put at these places. None if the host can't tell."""
    if places is None or any(kind.sort is Sort.OTHER for kind in plan.kinds):
        return None
    key: list[object] = []
    for place in places:
        if not ((indexes := plan.leaves_at(place)) or plan.is_fixed(place)):
            return None
        for at in indexes:
            leaf = leaves[at]
            if plan.kinds[at].sort is Sort.NUMBERS or isinstance(leaf, np.ndarray):
                array = np.asarray(leaf)
                if array.nbytes <= _LARGEST_VALUE:
                    key.append((array.dtype, array.tobytes()))
                    continue
            return None
    return tuple(key)


def reads_in(marks: Buffer[Any]) -> Reads:
    """From what `Wanted.marked` leaves."""
    reads = Reads.ONCE
    for start in range(0, len(marks), _WORDS_AT_ONCE):
        words = marks[start : start + _WORDS_AT_ONCE].download()
        if words.max() > 1:
            return Reads.MORE
        reads = reads if words.min() else Reads.AT_MOST_ONCE
    return reads
