"""SPIR-V to IR."""

from __future__ import annotations

from collections.abc import Sequence

from scry.errors import UnsupportedError
from scry.ir.nodes import Function
from scry.spirv.module import Module


def lower(
    module: Module, slots: Sequence[tuple[int, int]], *, whole_blocks: bool = False
) -> Function:
    """The IR of a module with one entry point and no specialization constants.

    `slots` lists the (set, binding) of each bound view. `whole_blocks` promises that each view
    holds at least its `Region.size` bytes, which spares the checks on a block's fixed part.
    """
    raise UnsupportedError("SPIR-V can't be lowered yet.")
