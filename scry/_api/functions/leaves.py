"""A call's arguments as *leaves*: its arrays, numbers and other values, outside any mapping."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from scry._runtime.data.convert import checked_dtype, convert
from scry._runtime.data.layouts import DType, fields_of
from scry._runtime.data.numbers import NUMBERS
from scry._runtime.views import HasView

Path = tuple[Any, ...]
"""An argument's position or keyword, and then the keys that lead to the leaf."""
Shape = tuple[int, ...]


class Indices(NamedTuple):
    shape: Shape


class Sort(Enum):
    ARRAY = auto()
    NUMBERS = auto()
    """A number, or a nested sequence of them, which takes the type of its parameter."""
    INDICES = auto()
    OTHER = auto()


class Kind(NamedTuple):
    """All that a plan knows of a leaf."""

    sort: Sort
    dtype: DType
    shape: Shape = ()
    name: str = ""
    """Of the type of any other value."""

    def __str__(self) -> str:
        if self.sort is Sort.ARRAY:
            return f"an array of {self.dtype} with shape {self.shape}"
        if self.sort is Sort.NUMBERS:
            noun = {"b": "bool", "f": "float"}.get(self.dtype.kind, "int")
            return f"{noun}s with shape {self.shape}" if self.shape else f"a Python {noun}"
        return f"indices{self.shape}" if self.sort is Sort.INDICES else f"a {self.name}"


_NOTHING = np.dtype(object)
_PLAIN = {kind: Kind(Sort.NUMBERS, np.dtype(kind)) for kind in (bool, int, float)}


def flatten(
    items: Iterable[tuple[Any, Any]], above: Path = (), inputs: bool = True
) -> dict[Path, Any]:
    """NumPy's `inputs` are also made fit to bind."""
    leaves: dict[Path, Any] = {}
    for key, value in items:
        if isinstance(value, Mapping) and value:
            leaves |= flatten(value.items(), (*above, key), inputs)
        elif inputs and isinstance(value, np.ndarray | np.void):
            array = np.asarray(value)
            is_odd = array.dtype.names or not array.dtype.isnative
            leaves[*above, key] = (
                convert(array, _aligned(array.dtype), cast=False) if is_odd else array
            )
        else:
            leaves[*above, key] = value
    return leaves


def nest(leaves: Iterable[tuple[Path, Any]]) -> dict[Any, Any]:
    """The inverse of `flatten`."""
    whole: dict[Any, Any] = {}
    for (*above, key), value in leaves:
        inner = whole
        for step in above:
            inner = inner.setdefault(step, {})
        inner[key] = value
    return whole


def is_foreign(leaf: object) -> bool:
    """Whether it is another library's array, or what stands for one while a program is traced."""
    is_array = hasattr(type(leaf), "__dlpack__") or hasattr(leaf, "weak_type")
    return is_array and not isinstance(leaf, np.ndarray | HasView)


def kind_of(leaf: Any) -> Kind:
    if type(leaf) in _PLAIN:
        return _PLAIN[type(leaf)]
    if isinstance(leaf, np.ndarray | HasView):
        return Kind(Sort.ARRAY, leaf.dtype, leaf.shape)  # type: ignore[union-attr]
    if isinstance(leaf, Indices):
        return Kind(Sort.INDICES, _NOTHING, leaf.shape)
    if is_foreign(leaf):
        name = str(leaf.dtype).rpartition(".")[2]
        dtype = NUMBERS[name].dtype if name in NUMBERS else _NOTHING
        return Kind(Sort.ARRAY, dtype, tuple(map(int, leaf.shape)))
    if _is_numbers(leaf):
        try:
            array = np.asarray(leaf)
        except ValueError:  # It is ragged.
            array = np.empty((), _NOTHING)
        if array.dtype.kind in "biuf":
            return _PLAIN[{"b": bool, "f": float}.get(array.dtype.kind, int)]._replace(
                shape=array.shape
            )
    return Kind(Sort.OTHER, _NOTHING, name=type(leaf).__name__)


def _is_numbers(value: object) -> bool:
    while isinstance(value, Sequence) and not isinstance(value, str | bytes) and value:
        value = value[0]
    return isinstance(value, int | float | np.number | np.bool_)


def is_aligned(dtype: DType) -> bool:
    """Whether each scalar of an array of them lies at a multiple of its size."""
    return all(offset % size == 0 for offset, size in _scalars(dtype, 0))


def _scalars(dtype: DType, start: int) -> list[tuple[int, int]]:
    if not dtype.names:
        return [(start, dtype.itemsize)]
    fields = fields_of(dtype).values()
    inner = [each for field, offset in fields for each in _scalars(field.base, start + offset)]
    return inner + [(dtype.itemsize, size) for _, size in inner]


def _aligned(dtype: DType) -> DType:
    if is_aligned(dtype):
        return checked_dtype(dtype)
    fields = fields_of(dtype).items()
    return np.dtype([(name, _aligned(each.base), each.shape) for name, (each, _) in fields], True)
