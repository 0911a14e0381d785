"""The named operands of an expression, and their declarations in a shader."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from scry import ArgumentError, Buffer, Device
from scry.ops import _numbers
from scry.ops._common import Shape, numeric
from scry.ops._expression import Parsed, Term, as_float32, integer_type
from scry.ops._functions import CONSTANTS
from scry.ops._numbers import BOOL, FLOAT32, FLOAT64, Defines, Number, cell, number_of
from scry.ops._planned import pack_as_doubles

_PUSH_WORDS = 32  # What every device has. More parameters go in a uniform block.
_NEAR_OVERFLOW = 3e38
_UNIFORM = "set = 1, binding = 0"


class Kind(NamedTuple):
    """All that an operand contributes to the shader's text."""

    name: str
    type: Number
    weak: bool = False
    """A Python number, which takes its partner's type."""
    negative: bool = False
    shape: Shape | None = None
    """None for a scalar."""


class Gathered(NamedTuple):
    kinds: tuple[Kind, ...]
    values: list[Any]
    wide: bool
    """Whether anything has 64 bits. Then Python's numbers have too."""


def gather(
    op: str, parsed: Parsed, given: Mapping[str, object], device: Device, *others: object
) -> Gathered:
    """The kind and the value of each operand. `others` are the call's other buffers."""
    for name in parsed.names:
        if name not in given and name not in CONSTANTS:
            raise ArgumentError(f"ops.{op}: the expression uses {name!r}; pass it as {name}=...")
    arrays = (v for v in (*given.values(), *others) if isinstance(v, Buffer | np.ndarray))
    sizes = (each.dtype.itemsize for each in arrays if isinstance(each, Buffer) or each.ndim)
    wide = parsed.wide or 8 in sizes
    if wide:
        pack_as_doubles()
    kinds, values = [], []
    for name, value in given.items():
        if name not in parsed.names:
            raise ArgumentError(f"ops.{op}: {name!r} was passed, but is not in the expression.")
        kind, value = _operand(op, name, value, device, wide)
        kinds.append(kind)
        values.append(value)
    return Gathered(tuple(kinds), values, wide)


def _operand(op: str, name: str, value: Any, device: Device, wide: bool) -> tuple[Kind, Any]:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, Buffer | np.ndarray):
        value = numeric(op, repr(name), value, device)
        return Kind(name, _numbers.of(value), shape=value.shape), value
    own = number_of(value.dtype) if isinstance(value, np.generic) else None
    if own and isinstance(value, np.int32 | np.uint32):
        return Kind(name, own), value
    if isinstance(value, int | np.integer | np.bool_):
        if whole := integer_type(value := int(value), wide):
            return Kind(name, whole, weak=True, negative=value < 0), value
        value = float(max(min(value, 1e308), -1e308))
    elif not (own or isinstance(value, float | np.floating)):
        raise ArgumentError(
            f"ops.{op}: {name!r} must be a Buffer, a NumPy array or a number, "
            f"not {type(value).__name__}."
        )
    value = float(value)
    value = value if wide or abs(value) < _NEAR_OVERFLOW else float(as_float32(value))
    return Kind(name, FLOAT64 if wide else FLOAT32, weak=True), value


class Declarations:
    """Collects the macros that elementwise.comp and stencil.comp share.

    The shader itself takes `bindings` bindings and `parameters` words of parameters.
    """

    def __init__(self, bindings: int, parameters: int, width: int, wide: bool) -> None:
        self._binding = bindings
        self._room = (_PUSH_WORDS - parameters) // (1 + wide)
        self._width = width
        self._wide = wide
        self._buffers: list[str] = []
        self._scalars: list[str] = []
        self._loads: list[str] = []

    def scalar(self, name: str, kind: Kind) -> Term:
        self._scalars.append(f"{kind.type.held} {name};")
        real = f"{'double' if self._wide else 'float'}({name})"
        return Term(name, kind.type, real if kind.weak else None, kind.negative)

    def buffer(self, name: str, number: Number, *, whole_cell: bool) -> None:
        self._declare(self._binding, "readonly", name, cell(number.stored, self._cell(whole_cell)))
        self._binding += 1

    def result(self, binding: int, number: Number) -> None:
        self._declare(binding, "", f"result{binding}", cell(number.stored, self._width))

    def variable(self, number: Number, value: str = "", *, whole_cell: bool = True) -> str:
        name, type_ = f"cell{len(self._loads)}", cell(number.held, self._cell(whole_cell))
        self._loads.append(f"{type_} {name}{' = ' * bool(value)}{value};")
        return name

    def load(self, buffer: str, number: Number, index: str, *, whole_cell: bool) -> Term:
        value = number.load(f"{buffer}[{index}]", self._cell(whole_cell))
        name = self.variable(number, value, whole_cell=whole_cell)
        code = f"PART({name})" if whole_cell else name
        return Term(f"bool({code})" if number is BOOL else code, number)

    def defines(self) -> Defines:
        return {
            "OPERANDS": " ".join(self._buffers),
            "PARAMETERS": "push_constant" if len(self._scalars) <= self._room else _UNIFORM,
            "SCALARS": " ".join(self._scalars),
            "LOADS": " ".join(self._loads),
            "WIDTH": self._width,
            "WIDE": self._wide,
        }

    def _cell(self, whole: bool) -> int:
        return self._width if whole else 1

    def _declare(self, binding: int, access: str, name: str, element: str) -> None:
        block = f"{name.title()} {{ {element} {name}[]; }}"
        self._buffers.append(f"layout(binding = {binding}) {access} buffer {block};")
