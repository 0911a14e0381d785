"""Refuse a malformed SPIR-V module before a pass or a driver sees it.

Each step relies on those before it. What only other stages or images use is checked against the
grammar and no further: scry refuses to run it anyway.
"""

from __future__ import annotations

from scry.spirv.module import Module
from scry.spirv.validate.context import Context
from scry.spirv.validate.declarations import check_declarations
from scry.spirv.validate.decorations import check_decorations
from scry.spirv.validate.entries import check_entry_points
from scry.spirv.validate.flow import check_flow
from scry.spirv.validate.instructions import check_function
from scry.spirv.validate.layout import check_resources
from scry.spirv.validate.structure import check_structure


def validate(module: Module) -> None:
    """Raises CompileError, naming the instruction, or UnsupportedError."""
    context = Context(module)
    check_structure(context)
    check_declarations(context)
    check_decorations(context)
    check_resources(context)
    for function in module.functions.values():
        check_function(context, function)
        check_flow(context, function)
    check_entry_points(context)
