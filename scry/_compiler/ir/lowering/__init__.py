"""SPIR-V to IR. SPIR-V's instructions are understood here, and by no consumer."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from scry._compiler.ir.building.finish import finish
from scry._compiler.ir.building.writing import Writer
from scry._compiler.ir.checks.faults import check_unset
from scry._compiler.ir.checks.options import Checks
from scry._compiler.ir.hardware import Hardware
from scry._compiler.ir.lowering.actors import Network, run_actors
from scry._compiler.ir.lowering.context import Context
from scry._compiler.ir.lowering.control import Walker
from scry._compiler.ir.lowering.elements import Elements, run_over_elements
from scry._compiler.ir.lowering.instructions import HANDLERS
from scry._compiler.ir.lowering.references import Window
from scry._compiler.ir.lowering.shapes import Lacking
from scry._compiler.ir.lowering.watching import Watcher
from scry._compiler.ir.nodes import Function, Region
from scry._compiler.ir.operations import GROUP_COUNTS, GROUP_IDS, Space, Type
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
    around: Elements | Network | None = None,
    checks: Checks | None = None,
    grid: int | None = None,
) -> Function:
    """The verified function, before any pass. `entry.lower` explains the arguments."""
    walker = None
    try:
        (entry,) = module.entry_points
        _check_modes(module)
        window = Window(len(slots), checked=check_references)
        context = Context(module, entry.function, slots, whole_blocks, emulation, window, hardware)
        watcher = checks and Watcher(context, checks)
        walker = Walker(context, HANDLERS, watcher)
        if grid is not None:
            _place_in_grid(Writer(context.b), grid)
        context.allocator.start()
        if watcher:
            watcher.start()
        if isinstance(around, Network):
            run_actors(context, walker, entry.function, around, slots)
        elif around:
            run_over_elements(context, walker, entry.function, around, slots)
        else:
            walker.call(entry.function)
        walker = None
        function = finish(context.b.frame, entry.name, context.allocator.workgroup_size)
        if watcher and watcher.unset:
            function = check_unset(function, watcher.unset)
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


def _place_in_grid(w: Writer, slot: int) -> None:
    """What `passes/grid.py` does to a module, for the ids that only the IR reads too."""
    piece = Region(Space.BUFFER, "grid", 32, slot=slot)
    starts, counts = (w.load(w.address(piece, offset), Type.I32, 3) for offset in (0, 16))
    for builtin, start in zip(GROUP_IDS, starts, strict=True):
        w.b.supply(builtin, (w.input(builtin) + start).value)
    for builtin, count in zip(GROUP_COUNTS, counts, strict=True):
        w.b.supply(builtin, count.value)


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
