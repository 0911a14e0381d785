"""HLSL drops a vector's last components to make it fit, and Slang doesn't.

The compiler's complaint names the types, and is answered with a conversion or an overload for them.
"""

from __future__ import annotations

import re
from typing import NamedTuple

_SCALARS = ("bool", "int", "uint", "int64_t", "uint64_t", "half", "float", "double")  # by rank
_TYPE = re.compile(r"(?:vector|matrix)<(\w+),([1-4])(?:,([1-4]))?(?:,\d)?>|(\w+)")
_CONVERSION = re.compile(r"expected an expression of type '(.*)', got '(.*)'")
_CALL = re.compile(r"(?:no overload for|ambiguous call to) '(.*)' .*arguments of type \((.*)\)")
_COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")
_OPERATORS = (*"+-*/%&|^", "<<", ">>")
_TO_SCALAR = ("dot", "distance")
_ELEMENTWISE = (
    "min", "max", "clamp", "lerp", "step", "smoothstep", "pow", "fmod", "atan2", "mad", "reflect",
    "cross", "ldexp",
)  # fmt: skip


class _Type(NamedTuple):
    scalar: str
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return self.scalar + "x".join(map(str, self.shape))

    def cut(self, value: str, shape: tuple[int, ...]) -> str:
        """`value`, of this type, without what lies outside `shape`."""
        if not shape or not self.shape:
            return value + "[0]" * len(self.shape)
        swizzle = "xyzw"[: shape[-1]]
        if len(shape) == 1:
            return f"{value}.{swizzle}"
        rows = ", ".join(f"{value}[{row}].{swizzle}" for row in range(shape[0]))
        return f"{self._replace(shape=shape)}({rows})"


def declaration(message: str) -> str | None:
    """What would make the code legal, if it is HLSL."""
    if found := _CONVERSION.search(message):
        types = _types(f"{found[1]}, {found[2]}")
        return _conversion(*types) if len(types) == 2 else None
    found = _CALL.search(message)
    return _overload(found[1], _types(found[2])) if found else None


def _types(text: str) -> list[_Type]:
    types = []
    for word in text.split(", "):
        found = _TYPE.fullmatch(word)
        if not found or (found[1] or found[4]) not in _SCALARS:
            return []
        types.append(_Type(found[1] or found[4], tuple(int(n) for n in found.group(2, 3) if n)))
    return types


def _conversion(wanted: _Type, given: _Type) -> str | None:
    same_rank = len(wanted.shape) in (0, len(given.shape))
    fits = all(short <= long for short, long in zip(wanted.shape, given.shape, strict=False))
    if not (same_rank and fits) or wanted.shape == given.shape:
        return None
    value = f"({wanted})({given.cut('v', wanted.shape)})"
    # The cost is above that of any of Slang's own, so what compiled before means the same.
    conversion = f"__implicit_conversion(900) __init({given} v) {{ this = {value}; }}"
    return f"extension {wanted} {{ {conversion} }}"


def _overload(name: str, types: list[_Type]) -> str | None:
    shapes = {each.shape for each in types if each.shape}
    if len(shapes) < 2 or any(len(shape) != 1 for shape in shapes):
        return None
    common = _Type(max((each.scalar for each in types), key=_SCALARS.index), min(shapes))
    values = [f"({common})({each.cut(f'v{at}', common.shape)})" for at, each in enumerate(types)]
    parameters = ", ".join(f"{each} v{at}" for at, each in enumerate(types))
    if name in _OPERATORS or name in _COMPARISONS:
        result = common._replace(scalar="bool") if name in _COMPARISONS else common
        return f"{result} operator{name}({parameters}) {{ return {f' {name} '.join(values)}; }}"
    if name[:-1] in _OPERATORS and name[-1] == "=" and types[0].shape == common.shape:
        value = f"({types[0]})({f' {name[:-1]} '.join(values)})"
        return f"{types[0]} operator{name}(inout {parameters}) {{ v0 = {value}; return v0; }}"
    if name in (*_TO_SCALAR, *_ELEMENTWISE):
        result = common._replace(shape=()) if name in _TO_SCALAR else common
        return f"{result} {name}({parameters}) {{ return {name}({', '.join(values)}); }}"
    return None
