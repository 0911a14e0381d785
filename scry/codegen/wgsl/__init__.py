"""The IR as WGSL. Unlike the other targets, this one needs no LLVM."""

from scry.codegen.wgsl.interface import ENTRY, PUSH_GROUP, Access, Binding, Options, Shader
from scry.codegen.wgsl.writer import generate

__all__ = ["ENTRY", "PUSH_GROUP", "Access", "Binding", "Options", "Shader", "generate"]
