"""The IR as SPIR-V, so that a transformed program runs on Vulkan. This needs no LLVM."""

from __future__ import annotations

from collections.abc import Sequence

from scry._compiler.codegen.spirv.interface import Binding, Interface, interface_of
from scry._compiler.codegen.spirv.writer import write
from scry._compiler.ir import lower
from scry._compiler.spirv.module import Module

__all__ = ["Binding", "Interface", "interface_of", "round_trip", "write"]


def round_trip(module: Module, slots: Sequence[tuple[int, int]], *, robust: bool) -> Module:
    """A program's module, lowered to the IR and written out again."""
    function = lower(module, slots, whole_blocks=True)
    return write(function, interface_of(module, slots, robust=robust))
