"""One small scalar IR, lowered from SPIR-V. `nodes` and `operations` define it."""

from scry._compiler.ir.entry import lower
from scry._compiler.ir.hardware import Hardware
from scry._compiler.ir.printer import format_function
from scry._compiler.ir.verifier import verify

__all__ = ["Hardware", "format_function", "lower", "verify"]
