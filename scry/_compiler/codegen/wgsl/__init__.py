"""The IR as WGSL. Unlike the other targets, this one needs no LLVM."""

from scry._compiler.codegen.text.control import PASSES
from scry._compiler.codegen.wgsl.interface import (
    ENTRY,
    PUSH_GROUP,
    Access,
    Binding,
    Options,
    Shader,
)
from scry._compiler.codegen.wgsl.writer import generate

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
