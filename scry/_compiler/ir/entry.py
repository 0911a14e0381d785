"""The one call by which every consumer gets its function."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

from scry._compiler.ir.hardware import PLAIN, Hardware
from scry._compiler.ir.lowering import translate
from scry._compiler.ir.nodes import Function
from scry._compiler.ir.passes.rewriting import Pass
from scry._compiler.ir.verifier import verify
from scry._compiler.spirv.images import Emulation
from scry._compiler.spirv.module import Module
from scry._support import collector

if TYPE_CHECKING:
    from scry._compiler.ir.derivation import Derivation

VERIFY_PASSES = False
"""The tests set it. Only a fault of scry's can make a pass break a valid function."""


class Slot(Protocol):
    """Where the shader declares something that is bound."""

    @property
    def set(self) -> int: ...
    @property
    def binding(self) -> int: ...


@collector.paused()
def lower(
    module: Module,
    slots: Sequence[Slot],
    *,
    emulation: Emulation | None = None,
    derivation: Derivation | None = None,
    whole_blocks: bool = False,
    check_references: bool = True,
    hardware: Hardware = PLAIN,
    passes: Iterable[Pass] = (),
) -> Function:
    """The IR of a module with one entry point and no specialization constants, after `passes`.

    `slots` has one item for each bound view, in order. `whole_blocks` promises that each view
    holds at least its `Region.size` bytes, which spares the checks on a block's fixed part.
    A function with buffer references has more slots, which `spirv/references.py` describes.
    With `emulation`, images become ordinary memory, and only a texture object is left to sample.
    Raises UnsupportedError for what the IR can't express, and CompileError for invalid SPIR-V.
    """
    places = [(slot.set, slot.binding) for slot in slots]
    if derivation:
        function = derivation.lower(
            module, places, whole_blocks, emulation, check_references, hardware
        )
    else:
        function = translate(module, places, whole_blocks, emulation, check_references, hardware)
    for run in passes:
        function = run(function)
        if VERIFY_PASSES:
            verify(function)
    return function
