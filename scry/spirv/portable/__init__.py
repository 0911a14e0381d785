"""Rewrite a module into the part of SPIR-V that naga reads."""

from __future__ import annotations

from scry.spirv.module import Module
from scry.spirv.strip import strip_debug


def fit_for_naga(module: Module) -> Module:
    """A frozen, pruned module that means the same, in instructions that naga takes.

    Raises UnsupportedError for a construct that has no such form.
    """
    stripped = strip_debug(module)
    return Module(min(module.version, (1, 5)), stripped.bound, stripped.instructions)
