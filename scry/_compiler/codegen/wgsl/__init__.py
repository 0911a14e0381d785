"""The IR as WGSL. Unlike the other targets, this one needs no LLVM."""

from scry._compiler.codegen.text import control
from scry._compiler.codegen.wgsl.interface import (
    ENTRY,
    PUSH_GROUP,
    Access,
    Binding,
    Options,
    Shader,
)
from scry._compiler.codegen.wgsl.writer import generate
from scry._compiler.ir.passes.float_classes import classify_by_bits

PASSES = (classify_by_bits, *control.PASSES)

__all__ = [
    "ENTRY",
    "PASSES",
    "PUSH_GROUP",
    "Access",
    "Binding",
    "Options",
    "Shader",
    "generate",
]
