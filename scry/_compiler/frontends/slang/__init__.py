"""HLSL and Slang to SPIR-V, through the Slang compiler in the slangpy package."""

from scry._compiler.frontends.slang.compile import compile_hlsl, compile_slang

__all__ = ["compile_hlsl", "compile_slang"]
