"""Seeded random programs in GLSL and WGSL, and their results by an evaluator in plain Python.

`tools/fuzz` runs many of them.
"""

from .evaluator import evaluate
from .generator import generate
from .trial import compile_program, run_on

__all__ = ["compile_program", "evaluate", "generate", "run_on"]
