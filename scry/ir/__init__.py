"""One small scalar IR, lowered from SPIR-V. `nodes` and `operations` define it."""

from scry.ir.lowering import lower
from scry.ir.printer import format_function
from scry.ir.verifier import verify

__all__ = ["format_function", "lower", "verify"]
