"""WGSL to SPIR-V: a preprocessor, rewritings of what naga would get wrong, and then naga."""

from scry._compiler.frontends.wgsl.compile import compile_source, parse, specialize

__all__ = ["compile_source", "parse", "specialize"]
