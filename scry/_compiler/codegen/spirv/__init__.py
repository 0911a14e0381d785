"""The IR as SPIR-V, so that a transformed program runs on Vulkan. This needs no LLVM."""

from __future__ import annotations

from dataclasses import replace

from scry._compiler.codegen.source import Source
from scry._compiler.codegen.spirv.interface import Binding, Interface, interface_of
from scry._compiler.codegen.spirv.writer import write
from scry._compiler.ir import Hardware, lower
from scry._compiler.spirv.module import Module

__all__ = ["Binding", "Interface", "interface_of", "round_trip", "write"]


def round_trip(
    program: Source,
    *,
    robust: bool,
    ends: tuple[int, ...] = (),
    lanes: int = 0,
    triples: bool = False,
) -> Module:
    """A program's module, lowered to the IR and written out again. See `Interface` for the rest."""
    function = lower(
        program.module,
        program.slots,
        emulation=program.emulation,
        derivation=program.derivation,
        whole_blocks=True,
        check_references=False,
        hardware=Hardware(lanes),
    )
    interface = interface_of(program, robust=robust)
    return write(function, replace(interface, ends=ends, triples=triples and not ends))
