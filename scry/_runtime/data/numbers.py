"""The numbers that scry's own shaders take, and the GLSL that loads and stores each.

A shader *holds* a small number in 32 bits, so a device needs only to be able to store it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from scry._runtime.data.layouts import DType
from scry.errors import UnsupportedError

_VECTORS = {"float": "vec", "int": "ivec", "uint": "uvec", "double": "dvec"}
# To the nearest, and a NaN stays one. It has no branch, so that it serves vectors too.
_TO_BFLOAT = (
    "({bits} + (0x7FFFu + ({bits} >> 16 & 1u)) * (1u - {nan})) >> 16 | {nan} << 6"
).format(
    bits="floatBitsToUint({0})", nan="(0x7F800000u - (floatBitsToUint({0}) & 0x7FFFFFFFu) >> 31)"
)


def cell(scalar: str, width: int) -> str:
    """A GLSL scalar type, or a vector of it."""
    if width == 1:
        return scalar
    return (
        f"{_VECTORS.get(scalar) or scalar[0] + ''.join(filter(str.isdigit, scalar)) + 'vec'}{width}"
    )


class Number(NamedTuple):
    name: str
    """Its dtype's."""
    kind: str
    """As NumPy's: "b", "i", "u" or "f"."""
    size: int
    stored: str
    held: str

    @property
    def dtype(self) -> DType:
        if self is not BFLOAT16:
            return np.dtype(self.name)
        try:
            from ml_dtypes import bfloat16
        except ImportError:
            raise UnsupportedError("bfloat16 needs ml_dtypes: pip install ml_dtypes") from None
        dtype: DType = np.dtype(bfloat16)
        return dtype

    @property
    def wide(self) -> Number:
        """The number that holds it."""
        return next(each for each in NUMBERS.values() if each.stored == self.held)

    def load(self, stored: str, width: int = 1) -> str:
        if self is BFLOAT16:
            return f"uintBitsToFloat({cell('uint', width)}({stored}) << 16)"
        held = f"{cell(self.held, width)}({stored})"
        return f"min({held}, 1u)" if self is BOOL else held

    def store(self, held: str, width: int = 1) -> str:
        bits = {BFLOAT16: _TO_BFLOAT, BOOL: "min({0}, 1u)"}.get(self, "{0}").format(held)
        return f"{cell(self.stored, width)}({bits})"

    def cast(self, held: str, source: Number) -> str:
        """Another number's value as this one's, as `astype` has it. Both are scalars, as held."""
        if self is BOOL:
            return f"uint(!({held} == {source.held}(0)))"
        if self.kind == "f" or self.size >= 4:
            return f"{self.held}({held})"
        return f"bitfieldExtract({self.held}(int({held})), 0, {8 * self.size})"

    def macros(self, name: str, width: int = 1) -> dict[str, str]:
        """`NAME_CELL` is the type in memory, and `LOAD_NAME` and `STORE_NAME` convert."""
        return {
            f"{name}_CELL": cell(self.stored, width),
            f"LOAD_{name}(value)": self.load("(value)", width),
            f"STORE_{name}(value)": self.store("(value)", width),
        }


BOOL = Number("bool", "b", 1, "uint8_t", "uint")
INT32 = Number("int32", "i", 4, "int", "int")
UINT32 = Number("uint32", "u", 4, "uint", "uint")
INT64 = Number("int64", "i", 8, "int64_t", "int64_t")
UINT64 = Number("uint64", "u", 8, "uint64_t", "uint64_t")
FLOAT16 = Number("float16", "f", 2, "float16_t", "float")
BFLOAT16 = Number("bfloat16", "f", 2, "uint16_t", "float")
FLOAT32 = Number("float32", "f", 4, "float", "float")
FLOAT64 = Number("float64", "f", 8, "double", "double")
_SMALL = (
    Number(f"{held}{8 * size}", held[0], size, f"{held}{8 * size}_t", held)
    for held in ("int", "uint")
    for size in (1, 2)
)
NUMBERS = {
    each.name: each
    for each in (BOOL, *_SMALL, INT32, UINT32, INT64, UINT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
}
_by_type: dict[Any, Number | None] = {}  # A dtype takes microseconds to work its name out.


def number_of(dtype: DType) -> Number | None:
    if dtype.type not in _by_type:
        _by_type[dtype.type] = NUMBERS.get(dtype.name)
    return _by_type[dtype.type]
