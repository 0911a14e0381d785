"""The named operands of an expression, and their declarations in a shader."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from scry import ArgumentError, Buffer, Device
from scry.ops._common import SCALARS, Shape, numeric
from scry.ops._expression import Term, as_float32, integer_type
from scry.ops._functions import CONSTANTS

_PUSH_WORDS = 32  # What every device has. More parameters go in a uniform block.
_NEAR_OVERFLOW = 3e38
_UNIFORM = "set = 1, binding = 0"


class Kind(NamedTuple):
    """All that an operand contributes to the shader's text."""

    name: str
    type: str
    weak: bool = False
    """A Python int, which takes its partner's type."""
    negative: bool = False
    shape: Shape | None = None
    """None for a scalar."""


def gather(
    op: str, used: Collection[str], given: Mapping[str, object], device: Device
) -> tuple[tuple[Kind, ...], list[Any]]:
    """The kind and the value of each operand that is used."""
    for name in used:
        if name not in given and name not in CONSTANTS:
            raise ArgumentError(f"ops.{op}: the expression uses {name!r}; pass it as {name}=...")
    kinds, values = [], []
    for name, value in given.items():
        if name not in used:
            raise ArgumentError(f"ops.{op}: {name!r} was passed, but is not in the expression.")
        if isinstance(value, np.ndarray) and not value.ndim:
            value = value[()]
        if isinstance(value, Buffer | np.ndarray):
            value = numeric(op, repr(name), value, device)
            kinds.append(Kind(name, SCALARS[value.dtype], shape=value.shape))
        elif isinstance(value, float | np.floating):
            value = float(value)
            value = value if abs(value) < _NEAR_OVERFLOW else float(as_float32(value))
            kinds.append(Kind(name, "float"))
        elif isinstance(value, np.int32 | np.uint32):
            kinds.append(Kind(name, SCALARS[value.dtype]))
        elif isinstance(value, int | np.integer | np.bool_):
            value = int(value)
            type_ = integer_type(value)
            kinds.append(Kind(name, type_, weak=type_ != "float", negative=value < 0))
            value = float(as_float32(value)) if type_ == "float" else value
        else:
            raise ArgumentError(
                f"ops.{op}: {name!r} must be a Buffer, a NumPy array or a number, "
                f"not {type(value).__name__}."
            )
        values.append(value)
    return tuple(kinds), values


class Declarations:
    """Collects the macros that elementwise.comp and stencil.comp share.

    The shader itself takes `bindings` bindings and `parameters` words of parameters.
    """

    def __init__(self, bindings: int, parameters: int) -> None:
        self._binding = bindings
        self._room = _PUSH_WORDS - parameters
        self._buffers: list[str] = []
        self._scalars: list[str] = []
        self._loads: list[str] = []

    def scalar(self, name: str, kind: Kind) -> Term:
        self._scalars.append(f"{kind.type} {name};")
        return Term(name, kind.type, f"float({name})" if kind.weak else None, kind.negative)

    def buffer(self, name: str, element: str) -> None:
        block = f"{name.title()} {{ {element} {name}[]; }}"
        self._buffers.append(f"layout(binding = {self._binding}) readonly buffer {block};")
        self._binding += 1

    def load(self, buffer: str, type_: str, index: str, *, whole_cell: bool) -> Term:
        name = f"loaded{len(self._loads)}"
        self._loads.append(f"{'cell_' * whole_cell}{type_} {name} = {buffer}[{index}];")
        return Term(f"PART({name})" if whole_cell else name, type_)

    def defines(self, body: str, value: Term) -> dict[str, str]:
        return {
            "OPERANDS": " ".join(self._buffers),
            "PARAMETERS": "push_constant" if len(self._scalars) <= self._room else _UNIFORM,
            "SCALARS": " ".join(self._scalars),
            "LOADS": " ".join(self._loads),
            "BODY": body,
            "VALUE": value.code,
            "RESULT": f"cell_{value.type}",
        }
