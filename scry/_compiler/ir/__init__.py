"""One small scalar IR, lowered from SPIR-V. `nodes` and `operations` define it."""

from scry._compiler.ir.entry import lower
from scry._compiler.ir.printer import format_function
from scry._compiler.ir.verifier import verify

__all__ = ["format_function", "lower", "verify"]
