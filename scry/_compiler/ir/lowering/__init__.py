"""SPIR-V to IR. SPIR-V's instructions are understood here, and by no consumer."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from scry._compiler.ir.building.finish import finish
from scry._compiler.ir.hardware import Hardware
from scry._compiler.ir.lowering.context import Context
from scry._compiler.ir.lowering.control import Walker
from scry._compiler.ir.lowering.elements import Elements, run_over_elements
from scry._compiler.ir.lowering.instructions import HANDLERS
from scry._compiler.ir.lowering.references import Window
from scry._compiler.ir.lowering.shapes import Lacking
from scry._compiler.ir.nodes import Function
from scry._compiler.ir.verifier import verify
from scry._compiler.spirv import names as spv
from scry._compiler.spirv.images import Emulation
from scry._compiler.spirv.module import Module, malformed, name_of
from scry.errors import UnsupportedError

# What the handlers raise on operands of the wrong number, kind or type. They don't test for each.
_FAULTS = (LookupError, ValueError, TypeError, ArithmeticError, StopIteration, struct.error)


def translate(
    module: Module,
    slots: Sequence[tuple[int, int]],
    whole_blocks: bool,
    emulation: Emulation | None,
    check_references: bool,
    hardware: Hardware,
    elements: Elements | None = None,
) -> Function:
    """The verified function, before any pass. `entry.lower` explains the arguments."""
    walker = None
    try:
        (entry,) = module.entry_points
        _check_modes(module)
        window = Window(len(slots), checked=check_references)
        context = Context(module, entry.function, slots, whole_blocks, emulation, window, hardware)
        walker = Walker(context, HANDLERS)
        context.allocator.start()
        if elements:
            run_over_elements(context, walker, entry.function, elements, slots)
        else:
            walker.call(entry.function)
        walker = None
        function = finish(context.b.frame, entry.name, context.allocator.workgroup_size)
        verify(function)
    except Lacking as lack:
        subject = _place(walker) or "The shader"
        what = f"needs {lack}, which is" if lack.args else "is"
        raise UnsupportedError(
            f"{subject} {what} not supported on CPU, CUDA and wgpu devices. Try a Vulkan device."
        ) from None
    except RecursionError:
        raise UnsupportedError("The shader nests too deeply for Python's stack.") from None
    except _FAULTS as fault:
        reason = str(fault) if isinstance(fault, ValueError) else "an operand is missing or wrong"
        place = _place(walker)
        raise malformed(f"in {place}, {reason}" if place else reason) from fault
    return function


def _check_modes(module: Module) -> None:
    for inst in module.find(spv.Op.ExecutionMode):
        if inst.args[1] == spv.ExecutionMode.RoundingModeRTZ:
            raise Lacking("the execution mode RoundingModeRTZ")


def _place(walker: Walker | None) -> str:
    """The instruction being lowered, with its source line."""
    if walker is None or walker.current is None:
        return ""
    name, location = name_of(spv.Op, walker.current.op), walker.b.location
    return f"{name} at {location.file}:{location.line}" if location else name
