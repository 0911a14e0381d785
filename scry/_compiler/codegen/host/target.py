"""The CPU that code is generated for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

from scry._compiler.codegen import llvm

# The first of these features that a CPU has gives the bits in its vectors.
_VECTOR_BITS = {"+avx512f": 512, "+avx2": 256}


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str = ""

    @property
    def vector_bits(self) -> int:
        present = self.features.split(",")
        return next((bits for name, bits in _VECTOR_BITS.items() if name in present), 128)

    @property
    def lanes(self) -> int:
        """The invocations in a gang. Two vectors of each value hide an instruction's latency."""
        return min(2 * self.vector_bits // 32, 16)

    @property
    def masked_stores(self) -> bool:
        return self.vector_bits > 128

    @property
    def mask_registers(self) -> bool:
        return self.vector_bits > 256

    @property
    def has_avx(self) -> bool:
        return "+avx" in self.features.split(",")

    @property
    def rare_calls(self) -> str:
        """A calling convention in which a call costs the code around it few registers."""
        return "preserve_allcc" if self.has_avx and "windows" not in self.triple else "ccc"

    def machine(self, level: int = 2) -> Any:
        # LLVM would clear the upper halves of the registers that `rare_calls` has just restored.
        features = self.features + ",-vzeroupper" * self.has_avx
        options = {"opt": level, "reloc": "pic", "codemodel": "small", "jit": True}
        triple = self.triple + "-elf" * ("windows" in self.triple)  # LLVM is better at loading ELF.
        return llvm.target_machine(triple, self.cpu, features, **options)


@cache
def this_cpu() -> Target:
    binding = llvm.binding()
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # On some systems LLVM can tell only the model, which implies them.
        features = ""
    return Target(binding.get_process_triple(), binding.get_host_cpu_name(), features)
