"""Source to SPIR-V: includes, defines, diagnostics and the shader cache.

The front ends, and glslang and naga behind them, are imported only when the cache misses.
"""

from scry._compiler.frontends.driver import (
    compile_file,
    compile_shader,
    list_entries,
    with_overrides,
)
from scry._compiler.frontends.shader import Override, Shader

__all__ = ["Override", "Shader", "compile_file", "compile_shader", "list_entries", "with_overrides"]
