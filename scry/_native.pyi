"""The binding of glslang and naga, in native/. The backends use only `c_function`."""

from collections.abc import Callable
from typing import final

class Error(Exception):
    """`args` is a message and the offset of the input's UTF-8 byte at fault, or None."""

    args: tuple[str, int | None]

def c_function(address: int, hold_gil: bool) -> Callable[..., int]:
    """See `scry._backends.direct`."""

def preprocess_glsl(
    text: str, minor: int, include: Callable[[str, bool, int], tuple[str, str] | None]
) -> str:
    """Preprocess for SPIR-V 1.`minor`. `include(name, in_angles, depth)` gives (label, text)."""

def compile_glsl(text: str, minor: int, main: str, names: dict[str, str]) -> bytes:
    """Compile preprocessed text. `names` maps file labels, `main` among them, to OpLine names."""

def check_depth(text: str) -> None:
    """Refuse text whose brackets or operators are nested past the limits."""

def parse_wgsl(text: str) -> WgslModule:
    """Parse and validate preprocessed text."""

def wgsl_constant(text: str, name: str) -> tuple[str, list[int], list[float]] | None:
    """A `const`'s scalar type, shape and numbers. None if it is abstract, or not numbers."""

def translate_spirv(data: bytes, entry: str) -> str:
    """One compute entry point as WGSL."""

def cross_compile(data: bytes, target: str, places: list[tuple[int, ...]], spare: int) -> str:
    """A module of one entry point as "glsl", "hlsl" or "msl".

    Each of `places` is a set, a binding and a count, then Metal's slots for their buffer, texture
    and sampler. `spare` is the first register space, or Metal's first buffer slot, that is free.
    """

def validate_spirv(data: bytes) -> None:
    """The offset in its `Error` is the number of the instruction at fault, from 1."""

@final
class WgslModule:
    def entry_points(self) -> list[tuple[str, str]]:
        """The name and stage of each."""

    def overrides(self) -> list[str]:
        """Their names."""

    def structs(self) -> list[tuple[str, list[tuple[int, str | None]]]]:
        """Each struct, inner ones first: each member's alignment, and the struct that it holds."""

    def to_spirv(
        self, entry: str, values: dict[str, float], files: list[str], lines: list[tuple[int, int]]
    ) -> tuple[bytes, list[tuple[str, int | None, str, float | None, bool]]]:
        """SPIR-V, and each override's name, id, type, value and whether it still needs one.

        A value of NaN is no value. `lines` gives each line of the text its index in `files` and
        its line there.
        """

    def translate(self, entry: str, values: dict[str, float]) -> str:
        """One compute entry point as WGSL."""
