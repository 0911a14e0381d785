"""GLSL to SPIR-V, through glslang."""

from scry._compiler.frontends.glsl.compile import compile_source

__all__ = ["compile_source"]
