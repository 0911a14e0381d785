"""What a consumer tells the lowering about its device."""

from __future__ import annotations

from typing import NamedTuple


class Hardware(NamedTuple):
    lanes: int = 0
    """The size of a subgroup, or 0 if that is unknown. Cooperative matrices need it."""
    tensor_cores: bool = False
    """Whether it takes `SubgroupOp.MULTIPLY` and `Load.spread`."""
    packed_dots: bool = False
    """Whether it takes the operations of `PACKED_DOTS`."""
    slopes: bool = False
    """Whether it takes DETACH and SLOPE, as only the pass for gradients does."""


PLAIN = Hardware()
