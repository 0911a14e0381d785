"""The value of a WGSL constant: a scalar, a vector or a matrix."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

INT, FLOAT = "{AbstractInt}", "{AbstractFloat}"
FLOATS = ("f16", "f32", "f64", FLOAT)
DTYPES = {
    "bool": "?", "i32": "<i4", "u32": "<u4", "f16": "<f2", "f32": "<f4", "f64": "<f8",
    INT: "<i8", FLOAT: "<f8",
}  # fmt: skip
_FORMATS = {
    "i32": "({} + 0i)", "u32": "{}u", "f16": "({}h)", "f32": "({}f)", "f64": "({}lf)",
    INT: "({})", FLOAT: "({})",
}  # fmt: skip
_EXACT = 2**53

Numbers = NDArray[np.float64]


class NoValueError(Exception):
    """This is not a constant, or not a valid one. It is left for naga to run or to refuse."""


class Value(NamedTuple):
    kind: str
    numbers: Numbers
    """A matrix has its columns first."""

    @classmethod
    def of(cls, kind: str, numbers: ArrayLike) -> Value:
        """Floats are rounded to their type."""
        exact = np.asarray(numbers, np.float64)
        if kind not in DTYPES:
            raise NoValueError
        with np.errstate(all="ignore"):
            held = exact.astype(DTYPES[kind]).astype(np.float64)
        fits = np.isfinite(held) if kind in FLOATS else (held == exact) & (abs(exact) < _EXACT)
        if not fits.all():
            raise NoValueError
        return cls(kind, held)

    def to(self, kind: str) -> Value:
        """As WGSL converts by itself, which is only from an abstract type."""
        converts = (self.kind == INT and kind != "bool") or (self.kind == FLOAT and kind in FLOATS)
        if kind != self.kind and not converts:
            raise NoValueError
        return Value.of(kind, self.numbers)

    def concrete(self) -> Value:
        return self.to({INT: "i32", FLOAT: "f32"}.get(self.kind, self.kind))

    def text(self, condition: str = "") -> str:
        """An expression with this value and type, which depends on `condition` if there is one."""
        parts = [self._literal(number) for number in self.numbers.ravel().tolist()]
        if condition:
            parts[0] = f"select({parts[0]}, {parts[0]}, {condition})"
        shape = self.numbers.shape
        constructor = ("", "vec{}", "mat{}x{}")[len(shape)].format(*shape)
        return f"{constructor}({', '.join(parts)})"

    def _literal(self, number: float) -> str:
        if self.kind == "bool":
            return "true" if number else "false"
        return _FORMATS[self.kind].format(repr(number) if self.kind in FLOATS else int(number))
